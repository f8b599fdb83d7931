/* Which targets an event is on for, and at what period. A target may have a period of its own. */
#pragma once

#include "bpf/kernel/filter.h"
#include "bpf/sample/slot.h"

/* NULL if the event is not on for the target, or the id is 0. */
UNWIND_INLINE const struct sr_rate *rate_for(uint32_t target)
{
    const struct sr_rate *own =
        target && READ_ONCE(settings.has_periods) ? hash_at(&sr_periods, target) : NULL;

    if (own)
        return own;
    return target && READ_ONCE(settings.is_general) ? &settings.rate : NULL;
}

UNWIND_INLINE uint32_t wait_period_for(uint32_t target)
{
    const struct sr_rate *rate = rate_for(target);

    return rate ? READ_ONCE(rate->wait_period) : 0;
}

/* 0 if there is no rate. */
UNWIND_INLINE uint64_t period_for(uint32_t target)
{
    const struct sr_rate *rate = rate_for(target);

    return rate ? READ_ONCE(rate->period) : 0;
}

/* The same for the current thread. */
UNWIND_INLINE uint64_t current_period(void)
{
    return period_for(current_target());
}

/* The id of the current thread's target if the event is on for it; else 0. */
UNWIND_INLINE uint32_t sampled_target(void)
{
    uint32_t target = current_target();

    return period_for(target) ? target : 0;
}

/*
 * The clock ticks at the event's least period. For a longer one, this CPU's latest tick counts if a
 * multiple of that period has passed since the one before. Returns the tick's weight, or 0.
 */
UNWIND_INLINE uint64_t tick_weight(uint64_t period)
{
    uint64_t between = READ_ONCE(settings.counter_period);

    if (period <= between)
        return period ? between : 0;

    const struct sr_status *status = array_at(&sr_statuses, first_slot());

    return status && status->ticks * between % period < between ? period : 0;
}
