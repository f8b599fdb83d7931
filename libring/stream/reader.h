/* The state of a reader, for the parts of the library that open one or take over its stream. */
#pragma once

#include "libring/stream/capture.h"
#include "libring/stream/definitions.h"
#include "libring/stream/held.h"
#include "libring/stream/join.h"
#include "libring/stream/ring.h"

#include <sys/types.h>

struct stackring_reader {
    int fd;
    pid_t owner;
    struct ring ring;       /* one of */
    struct capture capture; /* these two */
    bool is_served;         /* `fd` is a socket that brings a byte for each wake-up */
    bool is_resumable;      /* its server keeps what has not been committed */
    struct definitions definitions;
    struct joiner joiner;
    bool batch_has_halves; /* an open sample or a completion */
    bool has_lost_waits;   /* for lack of memory */
    struct held_samples held;
    uint64_t delivered, complete, deferred;
    bool finished;
};

/* Keeps a duplicate of `wake_fd`, and none of the ring's own. */
int stackring_reader_open_served(const struct stackring_ring *ring, int wake_fd,
                                 struct stackring_reader **reader, struct stackring_error *error);

/*
 * A reader without a carrier, which keeps what the records that it is shown define, and the waits
 * among them. Each record is a batch of its own, and is trusted. False when out of memory.
 */
struct stackring_reader *stackring_reader_open_bare(void);
bool stackring_reader_show(struct stackring_reader *reader, const struct stackring_record *record);

/* As stackring_reader_read(), but the joiner is not shown the batch. */
int stackring_reader_read_batch(struct stackring_reader *reader,
                                const struct stackring_record **records, size_t capacity,
                                struct stackring_error *error);

/* Whether the joiner has to see the batch. */
static inline bool reader_has_halves(const struct stackring_reader *reader)
{
    return reader->batch_has_halves || reader->joiner.waiting.count;
}
