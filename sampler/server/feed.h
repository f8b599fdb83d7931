/*
 * One client's ring. The client can write to every byte of it, so nothing is read back but its two
 * positions, and those only decide how much room there is and what is kept.
 *
 * A ring that has a name has a journal too, and its stream goes on into that while its client is
 * away.
 */
#pragma once

#include "libring/stream/ring.h"
#include "sampler/server/journal.h"

enum {
    MAX_RING_NAME = 255
};

struct feed {
    int memory_fd, wake_fd;
    uint32_t uid;
    char name[MAX_RING_NAME + 1];
    struct journal *journal; /* NULL without a name */
    struct ring ring; /* `position` is the producer's. It is not mapped while the client is away. */
    uint64_t consumed; /* as last believed */
    struct relay relay;
    struct map lost_pairs; /* of recent samples that the client did not get */
    byte_vector queue;     /* what may not be lost, and has had no room so far */
    size_t sent;           /* bytes at the front of the queue */
    size_t most_queued;
    uint64_t woken; /* the position at the last wake-up */
    uint64_t lost;
    bool is_over; /* its stream has been ended */
};

/*
 * Set `uid` and any `name` first. `client_fds` get the ring and the other end of `wake_fd`. Call
 * stackring_feed_close() anyway.
 */
int stackring_feed_open(struct feed *feed, uint64_t size, struct stackring_symbolizer *symbolizer,
                        enum stackring_names names, int client_fds[2],
                        struct stackring_error *error);

/* Takes the ring and `wake_fd` from a feed's client, who has gone or is to be cut off. */
void stackring_feed_leave(struct feed *feed);

/* Gives a feed whose client is away a new ring. If its stream `is_over` after a failure, close it.
 */
int stackring_feed_resume(struct feed *feed, uint64_t size, int client_fds[2],
                          struct stackring_error *error);

void stackring_feed_write(struct feed *feed, const struct stackring_record *const *records,
                          size_t count);

/* Ends the stream with its counts, whatever the state of the ring. `warning` may be NULL. */
void stackring_feed_end(struct feed *feed, const char *warning);

/* A client that has not left can still read the rest. */
void stackring_feed_close(struct feed *feed);
