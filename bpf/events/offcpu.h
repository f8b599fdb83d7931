/* offcpu: an open sample when a thread leaves its CPU, and the completion when it is back. */
#pragma once

#include "bpf/sample.h"

UNWIND_INLINE uint64_t state_of(struct task_struct *task)
{
    struct task_struct___5_13 *older = (void *)task;

    return bpf_core_field_exists(task->__state) ? BPF_CORE_READ(task, __state)
                                                : (uint64_t)BPF_CORE_READ(older, state);
}

UNWIND_INLINE void after_waking(struct task_struct *task, uint64_t now)
{
    struct sr_thread *thread = hash_at(&sr_threads, (uint32_t)BPF_CORE_READ(task, pid));

    if (!thread || !thread->pair_key)
        return;

    struct stackring_completion completion = {
        .record = {.type = STACKRING_RECORD_COMPLETION, .head_size = sizeof completion},
        .event = (uint16_t)config.event,
        .time_ns = now,
        .weight = sr_sleep_weight(thread, now),
        .pair_key = thread->pair_key,
    };

    thread->pair_key = 0;
    output_second_half(&completion, sizeof completion);
}

/*
 * Each sample puts its thread a period into debt, which time pays off. Past a burst, only one
 * switch in 2^n is sampled, and weighs as much more. That is decided before the sleep's length is
 * known, so totals have no bias.
 */
UNWIND_INLINE bool is_chosen(struct sr_thread *thread, uint64_t now)
{
    const uint64_t burst = 256, periods_per_halving = 16, most_halvings = 12;
    uint64_t period = READ_ONCE(settings.period), elapsed = now - thread->since_ns;

    thread->debt_ns -= elapsed < thread->debt_ns ? elapsed : thread->debt_ns;
    thread->since_ns = now;

    uint64_t periods = thread->debt_ns / period;
    uint64_t halvings = periods < burst ? 0 : 1 + (periods - burst) / periods_per_halving;

    thread->halvings = halvings < most_halvings ? halvings : most_halvings;
    if (bpf_get_prandom_u32() & ((1U << thread->halvings) - 1))
        return false;
    thread->debt_ns += period;
    return true;
}

UNWIND_INLINE void on_switch(void *context, bool is_preempted, struct task_struct *next)
{
    uint64_t now = bpf_ktime_get_ns(), tid = (uint32_t)bpf_get_current_pid_tgid();
    uint64_t state = state_of(current_task());

    /* The sampler now completes whoever is asleep, from what is here. */
    if (!READ_ONCE(settings.is_on))
        return;
    after_waking(next, now);
    if (state & TASK_DEAD) {
        bpf_map_delete_elem(&sr_threads, &tid);
        return;
    }
    if (tid == 0 || !is_target())
        return;

    struct sr_thread *thread = own_thread();
    struct sr_slot *slot =
        thread && is_chosen(thread, now) ? begin_sample(0, FROM_TRACEPOINT) : NULL;

    if (!slot)
        return;
    slot->sample.flags |=
        STACKRING_SAMPLE_OPEN | (is_preempted || state == 0 ? STACKRING_SAMPLE_PREEMPTED : 0);
    thread->pair_key = add_pair_key(slot);
    finish_sample(context, slot);
}
