/* A sample's attributes, as the keys and values that exports give them. */
#pragma once

#include "libring/stream/service.h"

#include <stackring/reader.h>

enum {
    MAX_LABELS = STACKRING_MAX_LABELS + 40, /* a target's, and a sample's own */
};

struct label {
    const char *key, *value;
};

/* No key appears twice. The text lasts as long as this and the sample do. */
struct label_list {
    struct label items[MAX_LABELS];
    size_t count;
    size_t of_target; /* those come first, so that a process cannot override them */
    const struct stackring_reader *reader;
    const struct stackring_sample *sample;
    char trace_id[33], span_id[17], lock[20], cookie[24];
};

/* Whether the sample's event has that name. */
bool stackring_sample_is_of(const struct stackring_reader *reader,
                            const struct stackring_sample *sample, const char *event);

/* Whether the sample's weight is a stretch of time with a known start. */
bool stackring_sample_is_wait(const struct stackring_reader *reader,
                              const struct stackring_sample *sample);

void stackring_labels_list(const struct stackring_reader *reader,
                           const struct stackring_sample *sample, struct label_list *list);

/*
 * The value for the first `length` bytes of `key`, or NULL. Past those in the list, it goes by the
 * labels of the sample's process, and "service.name" is always there.
 */
const char *stackring_labels_find(const struct label_list *list, const char *key, size_t length);

/* The name of the root frame that shows a target's labels, in `buffer`; NULL if it has none. */
enum {
    LABEL_FRAME_SIZE = STACKRING_MAX_LABEL_BYTES + 4
};
const char *stackring_labels_frame(const struct stackring_target *target,
                                   char buffer[LABEL_FRAME_SIZE]);
