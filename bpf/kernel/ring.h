/* The rule by which a sample gets into the public ring, from a walk or from the sampler. */
#pragma once

/* A unit test supplies its own ring, which refuses as the kernel's does in an NMI. */
#ifdef __bpf__
#include "bpf/kernel/maps.h"
#endif
#include "bpf/kernel/wake.h"

enum {
    DELIVERED = 0
};

/* Otherwise the next watermark wakes the reader. */
UNWIND_INLINE bool needs_reader(uint64_t used)
{
    return used >= config.ring_size / 4;
}

UNWIND_INLINE uint64_t used_with(uint64_t size)
{
    return bpf_ringbuf_query(&sr_ring, BPF_RB_AVAIL_DATA) + STACKRING_FRAMING_SIZE + size;
}

UNWIND_INLINE bool is_ring_full(void)
{
    return used_with(SR_BLOCK) > config.ring_size - config.ring_headroom;
}

/* Returns DELIVERED, or the cause of the loss plus one. `payload` starts after the framing. */
UNWIND_INLINE int output_sample(void *payload, uint64_t size)
{
    uint64_t limit = config.ring_size - config.ring_headroom;
    uint64_t used = used_with(size);

    if (used > limit)
        return 1 + (STACKRING_FRAMING_SIZE + size > limit ? STACKRING_LOSS_TOO_LARGE
                                                          : STACKRING_LOSS_RING_FULL);
    /* There was room, so another writer held the lock, or took the room meanwhile. */
    return ring_output(&sr_ring, payload, size, wake_flag(SR_PUBLIC_RING, needs_reader(used)))
               ? 1 + STACKRING_LOSS_RING_BUSY
               : DELIVERED;
}
