/* The sampled blocks that have not been freed. It takes no lock, so it is safe across fork(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    BUCKET_BITS = 14,
    BUCKET_SIZE = 8
};

/* Nearly every free() reads only this, which stays in the cache. */
static uint8_t bucket_counts[1 << BUCKET_BITS];
static void *buckets[1 << BUCKET_BITS][BUCKET_SIZE];

static inline uint64_t bucket_of(const void *block)
{
    return (uintptr_t)block * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS);
}

static inline bool may_be_sampled(const void *block)
{
    return __atomic_load_n(&bucket_counts[bucket_of(block)], __ATOMIC_RELAXED);
}

/* Puts `block` in the place of nothing, or the reverse. False if the bucket has no such place. */
static bool exchange(void *block, bool adds)
{
    for (int i = 0; block && i < BUCKET_SIZE; i++) {
        void **place = &buckets[bucket_of(block)][i], *expected = adds ? 0 : block;

        if (__atomic_load_n(place, __ATOMIC_RELAXED) == expected &&
            __atomic_compare_exchange_n(place, &expected, adds ? block : 0, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED)) {
            __atomic_fetch_add(&bucket_counts[bucket_of(block)], adds ? 1 : -1, __ATOMIC_RELAXED);
            return true;
        }
    }
    return false;
}
