/*
 * perf:NAME: a sample when a counter overflows. Each CPU has one counter, for all that runs there.
 * A software counter overflows at every hit, and the hits are thinned out here, after the filter,
 * so that no other process has a share in a sample's weight.
 *
 * On x86-64 a hardware counter overflows in an NMI. The kernel runs no perf event's program inside
 * another, so one slot is enough: see bpf_overflow_handler(). An NMI only tries a ring's lock, and
 * takes no map's: see pid_target().
 */
#pragma once

#include "bpf/sample/sample.h"

/*
 * Of each run of hits, one is chosen at random and weighs them all. That has no bias, falls into
 * step with no loop, and leaves a total less than one run off. An adaptive run is as long as a
 * small part of the thread's recent hits, so a thread with few has each sampled.
 */
GLOBAL uint64_t sr_thin_hits(uint32_t period, uint32_t is_adaptive)
{
    const uint64_t half_life_ns = 1 << 25, samples_in_memory = 256;
    struct sr_status *status = array_at(&sr_statuses, first_slot());

    if (!status)
        return 0;

    struct sr_hits *hits = &status->hits[kernel_tid() % SR_THINNED_THREADS];
    uint64_t now = bpf_ktime_get_ns(), halvings = (now - hits->halved_ns) / half_life_ns;

    if (halvings) {
        hits->recent = halvings < 32 ? hits->recent >> halvings : 0;
        hits->halved_ns = now;
    }

    uint32_t length = is_adaptive ? 1 + hits->recent++ / samples_in_memory : period;

    if (!hits->left || (is_adaptive ? length <= hits->length / 2 : length != hits->length)) {
        hits->length = hits->left = length;
        hits->chosen = bpf_get_prandom_u32() % length;
    }
    return --hits->left == hits->chosen ? hits->length : 0;
}

/*
 * `counted` is the counter's progress since this program last ran on this CPU. Returns the weight
 * of the sample, or 0.
 */
GLOBAL uint64_t sr_weigh_overflow(uint64_t counted)
{
    struct sr_status *status = array_at(&sr_statuses, first_slot());
    const struct sr_rate *rate = READ_ONCE(settings.is_on) ? rate_for(current_target()) : NULL;
    uint64_t between = READ_ONCE(settings.counter_period);

    if (!status || !rate)
        return 0;
    /* The kernel keeps changing the period to hold a frequency, so only the counter knows it. */
    if (!between)
        return counted;

    /* The kernel runs no program while the CPU is in another, or in a call on a BPF map. */
    uint64_t overflows = (counted + between / 2) / between, period = rate->period;

    if (overflows > 1) {
        status->counts[0].taken += overflows - 1;
        status->counts[0].lost[STACKRING_LOSS_SKIPPED] += overflows - 1;
    }
    if (between == 1)
        return sr_thin_hits((uint32_t)period, rate->is_adaptive);
    if (period <= between)
        return between;
    return bpf_get_prandom_u32() % period < between ? period : 0;
}

UNWIND_INLINE void on_overflow(void *context)
{
    struct sr_status *status = array_at(&sr_statuses, first_slot());
    struct bpf_perf_event_value value;

    if (!status)
        return;
    if (bpf_perf_prog_read_value(context, &value, sizeof value) != 0) {
        if (current_period())
            count_loss(STACKRING_LOSS_SKIPPED);
        return;
    }

    uint64_t weight = sr_weigh_overflow(value.counter - status->counter);
    bool in_kernel = arch_interrupted_kernel(context);

    status->counter = value.counter;
    if (!weight)
        return;
    /* From 6.15 an NMI waits for a ring's lock, until it finds that its own CPU has it. */
    if (in_kernel && READ_ONCE(*ring_writer())) {
        count_loss(STACKRING_LOSS_RING_BUSY);
        return;
    }

    struct sr_slot *slot = begin_sample(weight, in_kernel ? FROM_KERNEL : FROM_USER);

    if (!slot)
        return;
    if (in_kernel &&
        arch_is_saving_registers(context, (uint64_t)OF_CURRENT(stack) + control.registers_offset))
        slot->walk.sample.end = STACKRING_END_STACK_SWITCH;
    pass_to_native(context, slot);
}
