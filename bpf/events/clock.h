/* cpu: a sample at each tick of the clock, and a loss for each tick that the kernel keeps from us.
 */
#pragma once

#include "bpf/sample/sample.h"

UNWIND_INLINE struct sr_slot *begin_tick(void *context)
{
    struct sr_status *status = array_at(&sr_statuses, first_slot());

    if (status) {
        status->has_ticked = true;
        status->ticks++;
    }
    return begin_sample(0, arch_interrupted_kernel(context) ? FROM_KERNEL : FROM_USER);
}

/*
 * The kernel runs no perf event's program while that CPU is inside bpf(2)'s calls on maps, or
 * another perf event's or kprobe's program, and it counts nothing: see bpf_prog_active. A raw
 * tracepoint's program is exempt. So this one follows every timer, still in its interrupt, and
 * looks for the clock's.
 */
UNWIND_INLINE void after_timer(uint64_t timer)
{
    /* Most timers find the CPU idle, and unless that is sampled its clock has nothing to skip. */
    if (!bpf_get_current_pid_tgid() && !settings.samples_idle)
        return;

    struct sr_status *status = array_at(&sr_statuses, first_slot());

    if (!status || timer != READ_ONCE(status->clock_timer))
        return;
    if (!status->has_ticked) {
        status->ticks++;
        if (tick_weight(current_period()))
            count_loss(STACKRING_LOSS_SKIPPED);
    }
    status->has_ticked = false;
}
