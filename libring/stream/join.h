/* Holds open samples back until their completions come. All zeros is a new one. */
#pragma once

#include "libring/base/map.h"
#include "libring/stream/record.h"

struct joiner {
    struct map waiting; /* by pair: a copy of whichever half came first */
    size_t bytes;       /* of those */
    VECTOR(const struct stackring_record *) ready;
    size_t given;                            /* of `ready` */
    VECTOR(struct stackring_record *) owned; /* the copies among them */
};

static inline bool joiner_has_more(const struct joiner *joiner)
{
    return joiner->given < joiner->ready.count;
}

void stackring_joiner_free(struct joiner *joiner);

/* What the two halves of a pair have in common. */
static inline uint64_t pair_of(uint16_t event, uint64_t key)
{
    return map_mix(key) ^ event;
}

/* False if the sample has no key. */
bool stackring_sample_pair(const struct stackring_sample *sample, uint64_t *pair);
