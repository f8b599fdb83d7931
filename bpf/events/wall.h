/*
 * wall: the waits of offcpu, and samples of the time between them.
 *
 * A clock only decides where a running thread is sampled. The weight comes out of the time that the
 * thread is known to have run: see running.h. So a tick that is missed, throttled or late changes
 * no total. What is left when the thread exits gets a sample without a stack.
 */
#pragma once

#include "bpf/events/sleeper.h"

/*
 * A tick weighs about a period, and not all that has collected. Otherwise the code with which a
 * burst starts would get the time of all earlier bursts that no tick has met. A long gap between
 * two ticks of one burst is different: the CPU was stolen, or stuck, where the thread is now.
 */
UNWIND_INLINE uint64_t draw_weight(struct sr_wait *wait, uint64_t period, uint64_t ran_ns)
{
    const uint64_t ticks_to_catch_up = 16;
    uint64_t unsampled_ns = wait->unsampled_ns;
    uint64_t weight =
        (ran_ns > 2 * period ? ran_ns - period : period) + unsampled_ns / ticks_to_catch_up;

    weight = weight < unsampled_ns ? weight : unsampled_ns;
    wait->unsampled_ns = unsampled_ns - weight;
    return weight;
}

/* Returns the weight of this tick's sample, or 0. */
GLOBAL uint64_t sr_weigh_wall_tick(void)
{
    struct sr_status *status = array_at(&sr_statuses, first_slot());
    uint64_t now = bpf_ktime_get_ns(), tid = kernel_tid();

    if (!status || !tid || !READ_ONCE(settings.is_on))
        return 0;

    uint32_t target = sampled_target();
    struct sr_wait *wait = target ? &thread_at(tid)->wait : NULL;
    uint64_t seen_ns = status->seen_ns;

    /* This interrupt may have come in the middle of on_thread_exit(), or of on_resume(). */
    if (wait && (wait->is_settling || (wait->since_ns && status->running_tid != tid)))
        return 0;
    status->seen_ns = now;
    status->ticks++;
    if (!wait || has_died(current_task())) {
        stop_counting();
        return 0;
    }
    if (wait->since_ns)
        end_unseen_wait(tid, now);
    note_thread(wait, current_pid(), current_tid(), target);
    wait->cpu = (uint16_t)bpf_get_smp_processor_id();

    uint64_t ran_ns = count_running(wait, seen_ns, now), period = tick_weight(period_for(target));

    return period ? draw_weight(wait, period, ran_ns) : 0;
}

UNWIND_INLINE void on_wall_tick(void *context)
{
    uint64_t weight = sr_weigh_wall_tick();
    enum origin origin = arch_interrupted_kernel(context) ? FROM_KERNEL : FROM_USER;
    struct sr_slot *slot = weight ? begin_sample(weight, origin) : NULL;

    if (slot)
        pass_to_native(context, slot);
}

/* A new thread waits for a CPU before any switch has shown it. */
UNWIND_INLINE void on_new_thread(struct task_struct *task)
{
    if (!READ_ONCE(settings.is_on) || !settings.can_resume)
        return;

    uint32_t pid = tid_in_view(BPF_CORE_READ(task, group_leader));
    uint32_t target =
        (uint32_t)sr_filter(pid, (uint64_t)BPF_CORE_READ(task, cgroups, dfl_cgrp), (uint64_t)task);
    struct sr_wait *wait =
        period_for(target) && target != UNKNOWN_TARGET ? enter_thread(task, pid, target) : NULL;

    if (!wait)
        return;
    wait->period = 1; /* The thread may not live for a period, so this wait is not thinned out. */
    wait->is_preempted = true;
    WRITE_ONCE(wait->since_ns, bpf_ktime_get_ns());
    note_unsampled_wait();
}

UNWIND_INLINE void on_thread_exit(void *context)
{
    const struct sr_status *status = array_at(&sr_statuses, first_slot());
    uint32_t target = READ_ONCE(settings.is_on) ? sampled_target() : 0;
    struct sr_wait *wait = target ? &thread_at(kernel_tid())->wait : NULL;

    if (!status || !wait)
        return;
    note_thread(wait, current_pid(), current_tid(), target);
    WRITE_ONCE(wait->is_settling, true);

    uint64_t now = bpf_ktime_get_ns();

    count_running(wait, READ_ONCE(status->seen_ns), now);

    uint64_t weight = READ_ONCE(wait->unsampled_ns);

    WRITE_ONCE(wait->unsampled_ns, 0);
    WRITE_ONCE(wait->is_settling, false);

    struct sr_slot *slot = weight ? begin_sample(weight, FROM_SYSTEM_CALL) : NULL;

    if (slot) {
        slot->walk.sample.flags |= SR_BETWEEN_TICKS;
        pass_to_native(context, slot);
    }
}
