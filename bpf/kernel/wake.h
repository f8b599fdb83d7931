/*
 * Whether a write wakes a ring's reader. The kernel delivers a wake-up in an interrupt on the same
 * CPU, where it can hit a probe. If that sample could wake the reader again, the CPU would never
 * leave the interrupt. So the kernel's probes pause their wake-ups after each one. A pause counts
 * only the time between their samples, since a deep stack may take longer than the whole pause.
 * Each sample counts for a least time, so that a busy probe does not fill its ring in one pause.
 */
#pragma once

/* A unit test supplies its own CPU. */
#ifdef __bpf__
#include "bpf/kernel/maps.h"
#endif

UNWIND_INLINE struct sr_wake_ups *wake_ups_of_cpu(void)
{
    uint64_t index = bpf_get_smp_processor_id() % SR_WRITING_CPUS;

    return &control.wake_ups[AT_MOST(index, SR_WRITING_CPUS - 1)];
}

UNWIND_INLINE void note_sample_begun(uint64_t now)
{
    if (!config.probes_kernel)
        return;

    struct sr_wake_ups *own = wake_ups_of_cpu();
    const int64_t least_ns = SR_WAKE_PAUSE_NS / SR_WAKE_PAUSE_SAMPLES;
    /* This is negative if an interrupt has taken a sample since the caller read the clock. */
    int64_t gap_ns = (int64_t)(now - READ_ONCE(own->mark_ns));

    own->between_ns += (uint64_t)(gap_ns > least_ns ? gap_ns : least_ns);
    own->mark_ns = now;
}

UNWIND_INLINE void note_sample_ended(void)
{
    if (config.probes_kernel)
        wake_ups_of_cpu()->mark_ns = bpf_ktime_get_ns();
}

UNWIND_INLINE uint64_t wake_flag(enum sr_ring_id ring, bool wants_wake_up)
{
    if (wants_wake_up && config.probes_kernel) {
        struct sr_wake_ups *own = wake_ups_of_cpu();

        if (own->between_ns < own->paused_until_ns[ring])
            return BPF_RB_NO_WAKEUP;
        own->paused_until_ns[ring] = own->between_ns + SR_WAKE_PAUSE_NS;
    }
    return wants_wake_up ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}
