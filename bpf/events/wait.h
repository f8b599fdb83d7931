/* What offcpu, wall and lock share. contract/waits.h says how a wait comes to be sampled. */
#pragma once

#include "bpf/events/running.h"

UNWIND_INLINE void begin_wait(struct sr_wait *wait, uint64_t since_ns, uint32_t target)
{
    note_thread(wait, current_pid(), current_tid(), target);
    wait->period = wait_period_for(target);
    wait->cpu = (uint16_t)bpf_get_smp_processor_id();
    wait->pair_key = wait->is_older = 0;
    WRITE_ONCE(wait->since_ns, since_ns);
}

UNWIND_INLINE void note_unsampled_wait(void)
{
    if (!READ_ONCE(settings.has_unsampled_waits))
        WRITE_ONCE(settings.has_unsampled_waits, true);
}

/*
 * Call this once the wait is no longer in sr_threads, or has lost its start there. It returns the
 * weight of the sample that is to be taken now, or 0. A wait shorter than the period is sampled in
 * proportion, and weighs a whole one.
 */
GLOBAL uint64_t sr_end_wait(uint64_t key, uint64_t since_ns, uint64_t now, uint64_t period)
{
    uint64_t pair_key = sr_adoption_key(key, since_ns);
    uint64_t length = now > since_ns ? now - since_ns : 0;

    /* The sampler adopts none that is younger, and `now` may have been read a little earlier. */
    if (bpf_ktime_get_ns() - since_ns >= SR_LEAST_ADOPTED_NS &&
        bpf_map_delete_elem(&sr_adopted, &pair_key) == 0) {
        for (uint32_t i = 0; i < (config.classifies_waits ? SR_EVENT_IDS : 1); i++)
            sr_send_completion(settings.event + i, pair_key, since_ns, now);
        return 0;
    }
    if (length >= period)
        return length;
    return bpf_get_prandom_u32() % period < length ? period : 0;
}

UNWIND_INLINE struct sr_slot *begin_ended_wait(uint64_t weight, uint64_t since_ns,
                                               enum origin origin)
{
    struct sr_slot *slot = weight ? begin_sample(weight, origin) : NULL;

    if (slot)
        add_word(slot, STACKRING_ATTRIBUTE_SINCE, since_ns);
    return slot;
}

/* Finishes a sample of lock. One of a kind that is unknown gets classified. */
UNWIND_INLINE void sample_wait(void *context, struct sr_slot *slot, uint64_t address, uint16_t kind)
{
    if (!slot)
        return;
    slot->record.wait_kind = kind;
    add_word(slot, STACKRING_ATTRIBUTE_ADDRESS, address);
    slot->address_word = slot->record.attribute_words - 1;
    pass_to_native(context, slot);
}

/*
 * A runtime's task, by its number within the process, begins to wait for a lock. Its frames are
 * about to leave the stack, so it gets an open sample now.
 */
UNWIND_INLINE void begin_task_wait(void *context, uint64_t task, uint64_t lock, uint8_t task_state)
{
    uint64_t key = sr_task_key(current_pid(), task);
    struct sr_wait *wait = &thread_at(key)->wait;

    if (!wait || wait->since_ns)
        return;

    struct sr_slot *slot = begin_sample(0, FROM_USER);

    if (!slot) {
        forget_thread(key);
        return;
    }
    wait->waiter = SR_WAITER_TASK;
    wait->task_state = task_state;
    begin_wait(wait, slot->walk.sample.time_ns, slot->walk.sample.target);
    wait->pair_key = add_pair_key(slot);
    slot->walk.sample.flags |= STACKRING_SAMPLE_OPEN;
    sample_wait(context, slot, lock, SR_WAIT_CONTENDED);
}

/* That wait, or NULL. */
UNWIND_INLINE const struct sr_wait *task_wait(uint64_t task)
{
    return READ_ONCE(settings.is_on) ? hash_at(&sr_threads, sr_task_key(current_pid(), task))
                                     : NULL;
}

UNWIND_INLINE void end_task_wait(uint64_t task, const struct sr_wait *wait)
{
    sr_send_completion(settings.event, wait->pair_key, wait->since_ns, bpf_ktime_get_ns());
    forget_thread(sr_task_key(current_pid(), task));
}
