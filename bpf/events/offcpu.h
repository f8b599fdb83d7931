/*
 * offcpu: an open sample when a thread leaves its CPU, and the completion when it is back.
 *
 * Each switch puts its thread a period into debt, which time pays off. A thread that is more than
 * a burst in debt leaves without a sample, and its wait is chosen by its length instead: see
 * contract/waits.h.
 *
 * These programs also take the waits of wall, and count the time between them.
 */
#pragma once

#include "bpf/events/wait.h"

UNWIND_INLINE uint64_t state_of(struct task_struct *task)
{
    struct task_struct___5_13 *older = (void *)task;

    return bpf_core_field_exists(task->__state) ? BPF_CORE_READ(task, __state)
                                                : (uint64_t)BPF_CORE_READ(older, state);
}

/* The next thread's memory is out of reach until the switch is over, so its sample has to wait. */
GLOBAL int sr_after_waking(uint64_t tid, uint64_t now, uint32_t has_its_stack)
{
    struct sr_wait *wait = hash_at(&sr_threads, tid);
    uint64_t since_ns = wait ? READ_ONCE(wait->since_ns) : 0;

    if (!since_ns)
        return 0;
    now = now > since_ns ? now : since_ns;
    if (config.counts_running)
        wait->counted_ns = now;
    WRITE_ONCE(wait->since_ns, 0);
    if (wait->pair_key)
        return sr_send_completion(settings.event, wait->pair_key, since_ns, now);

    uint64_t weight = config.counts_running ? thin_evenly(wait, sr_end_wait(tid, since_ns, now, 1))
                                            : sr_end_wait(tid, since_ns, now, wait->period);
    struct sr_status *status = weight ? array_at(&sr_statuses, first_slot()) : NULL;
    bool can_sample = has_its_stack && settings.can_resume;

    if (!status)
        return 0;
    /* The kernel has skipped the program that was to take the last one. */
    if (status->resumed.weight || !can_sample)
        count_loss(STACKRING_LOSS_SKIPPED);
    if (can_sample)
        status->resumed = (struct sr_resumed){weight, since_ns, (uint32_t)tid, wait->is_preempted};
    return 0;
}

/*
 * A kernel may run no program for a switch away from certain tasks, such as those of a sandbox. So
 * a thread that is running may still seem to wait, and would until the profile's end.
 */
UNWIND_INLINE void end_unseen_wait(uint64_t tid, uint64_t now)
{
    struct task_struct *task = current_task();
    uint64_t ran_ns =
        BPF_CORE_READ(task, se.sum_exec_runtime) - BPF_CORE_READ(task, se.prev_sum_exec_runtime);

    sr_after_waking(tid, ran_ns < now ? now - ran_ns : 0, false);
}

UNWIND_INLINE bool is_in_debt(struct sr_wait *wait, uint64_t now)
{
    const uint64_t burst = 256;
    uint64_t period = wait->period, elapsed = now - wait->changed_ns;
    uint64_t debt = (elapsed < wait->debt_ns ? wait->debt_ns - elapsed : 0) + period;

    wait->changed_ns = now;
    wait->debt_ns = debt < 2 * burst * period ? debt : 2 * burst * period;
    return debt > burst * period;
}

UNWIND_INLINE void on_switch(void *context, bool is_preempted, struct task_struct *next)
{
    uint64_t now = bpf_ktime_get_ns(), tid = kernel_tid();
    uint64_t state = state_of(current_task());
    struct sr_status *status = array_at(&sr_statuses, first_slot());

    /* The sampler now completes whoever is asleep, from what is here. */
    if (!status || !READ_ONCE(settings.is_on))
        return;

    uint64_t seen_ns = status->seen_ns;

    status->seen_ns = now;
    if (status->running_tid != tid)
        end_unseen_wait(tid, now);
    status->running_tid = (uint32_t)BPF_CORE_READ(next, pid);
    sr_after_waking(status->running_tid, now, true);
    if (state & TASK_DEAD) {
        forget_thread(tid);
        return;
    }

    uint32_t target = tid ? sampled_target() : 0;
    struct sr_wait *wait = target ? &thread_at(tid)->wait : NULL;

    if (!wait) {
        if (config.counts_running && tid)
            stop_counting();
        return;
    }
    if (config.counts_running) {
        count_running(wait, seen_ns, now);
        if (is_as_good_as_joined(current_task())) {
            wait->counted_ns = 0;
            return;
        }
    }
    wait->is_preempted = is_preempted || state == 0;
    begin_wait(wait, now, target);

    /* With the ring full, the sample has a better chance later. */
    if (settings.can_resume && (is_in_debt(wait, now) || is_ring_full())) {
        note_unsampled_wait();
        return;
    }

    struct sr_slot *slot = begin_sample(0, FROM_TRACEPOINT);

    if (!slot) {
        WRITE_ONCE(wait->since_ns, 0);
        return;
    }
    slot->walk.sample.flags |=
        STACKRING_SAMPLE_OPEN | (wait->is_preempted ? STACKRING_SAMPLE_PREEMPTED : 0);
    slot->record.waiter = tid;
    wait->pair_key = add_pair_key(slot);
    /* That is how a reader tells wall's waits from its ticks. */
    if (config.counts_running)
        add_word(slot, STACKRING_ATTRIBUTE_SINCE, now);
    pass_to_native(context, slot);
}

/* The switch is over, and the current thread is the one that was waiting. */
UNWIND_INLINE void on_resume(void *context, enum origin origin)
{
    struct sr_status *status = array_at(&sr_statuses, first_slot());

    if (status && status->running_tid != kernel_tid() && READ_ONCE(settings.is_on)) {
        status->seen_ns = bpf_ktime_get_ns();
        sr_after_waking(kernel_tid(), status->seen_ns, true);
        WRITE_ONCE(status->running_tid, kernel_tid());
    }
    if (!status || !status->resumed.weight)
        return;

    struct sr_resumed resumed = status->resumed;

    status->resumed.weight = 0;
    if (resumed.tid != kernel_tid()) {
        count_loss(STACKRING_LOSS_SKIPPED);
        return;
    }

    struct sr_slot *slot = begin_ended_wait(resumed.weight, resumed.since_ns, origin);

    if (slot) {
        slot->walk.sample.flags |= resumed.is_preempted ? STACKRING_SAMPLE_PREEMPTED : 0;
        pass_to_native(context, slot);
    }
}
