/*
 * Makes a stream that stands alone out of part of another: it opens with the live definitions and
 * the warnings that still hold, has the names that its samples need, and counts from zero. A wait
 * that goes on across its start or its end weighs the part within. Captures and served rings are
 * both relays.
 */
#pragma once

#include "libring/writer/namer.h"

/* Start it with stackring_relay_begin(). The calls return false when out of memory. */
struct relay {
    const struct stackring_reader *reader;
    struct namer namer;
    struct map tallies; /* by event */
    struct map earlier; /* by pair: the nanoseconds of a wait that lie before this stream */
    struct encoder encoder;
    bool is_verbatim; /* it has had every sample of the stream, so the counts hold as they are */
    bool is_finished;
};

bool stackring_relay_begin(struct relay *relay, struct stackring_symbolizer *symbolizer,
                           enum stackring_names names, struct outlet outlet);

/* The same without the waits that are going on, which a joined reader will give when they end. */
bool stackring_relay_begin_joined(struct relay *relay, struct stackring_symbolizer *symbolizer,
                                  enum stackring_names names, struct outlet outlet);

/* Goes on with the held samples that have not been released. */
bool stackring_relay_carry_held(struct relay *relay);

/* Passes on a record of the reader's current batch. Call stackring_finder_begin() once for each. */
bool stackring_relay_pass(struct relay *relay, const struct stackring_record *record);

/* The same for a sample, in steps: its names, and then either the sample or its loss. */
static inline bool relay_name(struct relay *relay, const struct stackring_sample *sample)
{
    return stackring_namer_cover(&relay->namer, sample);
}

bool stackring_relay_deliver(struct relay *relay, const struct stackring_sample *sample);
bool stackring_relay_lose(struct relay *relay, uint16_t event, uint64_t count,
                          enum stackring_loss cause);

/* Counts a sample that has been delivered as lost after all. */
void stackring_relay_take_back(struct relay *relay, const struct stackring_sample *sample);

/*
 * Goes on with the outgoing stream of `other`, which has passed on all that this relay has sent so
 * far, from some point on. The names and counts are then those of that stream.
 */
bool stackring_relay_take_over(struct relay *relay, struct relay *other);

/* Sends each event's counts, if they have changed. */
bool stackring_relay_count(struct relay *relay);

/* Gives each wait that is still going on its time so far, ahead of the end. */
bool stackring_relay_complete_waits(struct relay *relay);

/* Ends it in good order, unless its stream has. */
bool stackring_relay_finish(struct relay *relay);

void stackring_relay_free(struct relay *relay);
