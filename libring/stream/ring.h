/* The consumer's end of a ring with the layout of the kernel's BPF ring buffer. */
#pragma once

#include "base/barrier.h"
#include "base/error.h"

#include <stackring/reader.h>

struct ring {
    void *mapping;
    size_t mapping_size;
    uint64_t *consumer;
    const uint64_t *producer;
    const uint8_t *data; /* and then its start again, so that no record wraps */
    uint64_t size;
    uint64_t position; /* of the next record; ahead of `consumer` until it is released */
    uint64_t released;
};

/* A producer in user space maps it all writable. */
int stackring_ring_map(struct ring *ring, const struct stackring_ring *description,
                       bool is_producer, struct stackring_error *error);
void stackring_ring_unmap(struct ring *ring);

static inline uint64_t ring_end(const struct ring *ring)
{
    return load_acquire(ring->producer);
}

/* Of a served ring that has a name. */
static inline uint64_t *ring_committed(const struct ring *ring)
{
    return ring->consumer + 1;
}

/* A record's bytes, framing and padding included. */
static inline uint64_t ring_span(uint32_t length)
{
    length &= ~(STACKRING_LENGTH_BUSY | STACKRING_LENGTH_DISCARD);
    return (length + STACKRING_FRAMING_SIZE + 7) & ~7ULL;
}

/*
 * Finds the next record before `end` without moving past it. Returns 1, or 0 if there is none yet,
 * or -EBADMSG if it does not lie within what the producer has published.
 */
static inline int ring_peek(struct ring *ring, uint64_t end, const struct stackring_record **record)
{
    while (ring->position != end) {
        *record = (const void *)(ring->data + (ring->position & (ring->size - 1)));

        uint32_t length = load_acquire(&(*record)->length);

        if (length & STACKRING_LENGTH_BUSY)
            return 0;
        if (end - ring->position > ring->size || ring_span(length) > end - ring->position ||
            ring_span(length) > STACKRING_MAX_RECORD)
            return -EBADMSG;
        if (!(length & STACKRING_LENGTH_DISCARD))
            return 1;
        ring->position += ring_span(length);
    }
    return 0;
}

static inline void ring_advance(struct ring *ring, const struct stackring_record *record)
{
    ring->position += ring_span(record->length);
}

/* Lets the producer reuse all that has been advanced past. */
static inline void ring_release(struct ring *ring)
{
    ring->released = ring->position;
    store_release(ring->consumer, ring->position);
}
