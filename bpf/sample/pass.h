/*
 * The native walker's program. A pass is one run of it. It takes a sample through its stages, hands
 * over to the runtimes' walkers, which call it back, and calls itself to walk further.
 */
#pragma once

#include "bpf/sample/capture.h"
#include "bpf/sample/wait_kind.h"

UNWIND_INLINE void deliver_and_count(struct sr_slot *slot, struct sr_status *status, uint32_t end)
{
    struct sr_counts *counts = &status->counts[0];

    if (config.classifies_waits) {
        if (slot->record.wait_kind == SR_WAIT_UNCLASSIFIED) {
            slot->walk.sample.event++;
            counts++;
        }
        count(&counts->taken);
    }

    uint32_t result = (uint32_t)sr_deliver(slot->id, end);

    if (result == DELIVERED)
        count(&counts->written);
    else
        count(&counts->lost[AT_MOST(result - 1, SR_LOSS_CAUSES - 1)]);
}

/* Merges the lists in. Returns the stack's end, or WALK_DEFER if the sampler has to see it first.
 */
GLOBAL int sr_finish_managed(uint32_t slot_id, uint32_t end)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return WALK_DEFER;
    end = (uint32_t)sr_merge_lists(slot_id, end);
    if (slot->walk.hides_native)
        slot->record.kernel_frames = slot->record.kernel_is_cut = 0;
    /* The sampler learns of a runtime from its samples. */
    for (uint32_t i = 0; i < SR_RUNTIMES && i < READ_ONCE(slot->walk.runtimes.count); i++)
        if (!(slot->walk.runtimes.each[i].flags & SR_RUNTIME_IS_READY))
            slot->record.is_known = false;
    if (!slot->record.function_requests && slot->record.is_known)
        return (int)end;
    slot->record.is_walked = true;
    slot->walk.sample.end = (uint8_t)end;
    return WALK_DEFER;
}

/* Sends the sample to one ring or the other, and counts it. */
GLOBAL int sr_conclude(uint32_t slot_id, uint32_t outcome)
{
    struct sr_status *status = array_at(&sr_statuses, slot_id);
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!status || !slot)
        return 0;
    if (config.classifies_waits && slot->record.wait_kind == SR_WAIT_IDLE) {
        release_slot(status);
        return 0;
    }
    if (slot->walk.runtimes.count && outcome != WALK_DEFER)
        outcome = (uint32_t)sr_finish_managed(slot_id, outcome);
    if (outcome != WALK_DEFER) {
        deliver_and_count(slot, status, outcome);
    } else if (sr_defer(slot_id)) {
        count(&status->counts[0].deferred);
    } else {
        if (config.classifies_waits)
            count(&status->counts[0].taken);
        count(&status->counts[0].lost[STACKRING_LOSS_BACKLOG]);
    }
    note_sample_ended();
    release_slot(status);
    if (READ_ONCE(control.is_quiet))
        control.is_quiet = false;
    if (READ_ONCE(control.is_backed_off)) {
        uint32_t alarm = SR_PRIVATE_ALARM;

        control.is_backed_off = false;
        ring_output(&sr_private_ring, &alarm, sizeof alarm, BPF_RB_FORCE_WAKEUP);
    }
    return 0;
}

/* Gives a job to the next runtime that has all of the flags. False if there is none. */
GLOBAL int sr_give_job(uint32_t slot_id, uint32_t job, uint32_t flags)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    for (uint32_t i = 0; slot && i < SR_RUNTIMES && i < READ_ONCE(slot->walk.runtimes.count); i++) {
        if (i >= slot->next_runtime && (slot->walk.runtimes.each[i].flags & flags) == flags) {
            slot->next_runtime = i + 1;
            slot->walk.managed.current = i;
            slot->walk.managed.job = job;
            return true;
        }
    }
    return false;
}

/* Has each runtime in turn say whether a futex wait is for one of its locks. */
GLOBAL int sr_find_runtime_lock(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot || slot->record.wait_kind != SR_WAIT_UNKNOWN)
        return WALK_ON;

    struct sr_deferred *record = &slot->record;

    if (slot->next_runtime && slot->walk.managed.answer) {
        record->attributes[AT_MOST(slot->address_word, SR_SMALL_ATTRIBUTE_WORDS)] =
            slot->walk.managed.answer;
        record->wait_kind = SR_WAIT_CONTENDED;
        return WALK_ON;
    }
    return sr_give_job(slot_id, SR_JOB_LOCK, SR_RUNTIME_HAS_LOCKS | SR_RUNTIME_IS_READY)
               ? WALK_HAND_OVER
               : WALK_ON;
}

/* If none does, the code that waits has to tell. This is inlined as most kernels allow only eight
 * nested calls. */
UNWIND_INLINE int find_lock(struct sr_slot *slot)
{
    struct sr_deferred *record = &slot->record;
    int outcome = sr_find_runtime_lock(slot->id);

    if (outcome != WALK_ON || record->wait_kind != SR_WAIT_UNKNOWN)
        return outcome;
    if (record->is_known)
        record->wait_kind =
            (uint16_t)sr_classify(slot->id, (uint32_t)sr_walk_to_classify(slot->id));
    record->is_known &= record->wait_kind != SR_WAIT_UNKNOWN;
    return record->wait_kind == SR_WAIT_IDLE ? STACKRING_END_COMPLETE : WALK_ON;
}

/* Whether a walker has had the sample's subject, if it has one. */
GLOBAL int sr_is_subject_listed(uint32_t slot_id)
{
    struct sr_walk *walk = walk_of(slot_id);

    if (!walk || !walk->start.subject)
        return true;
    for (uint32_t i = 0; i < SR_RUNTIMES && i < READ_ONCE(walk->runtimes.count); i++)
        if (walk->runtimes.each[i].walker == walk->start.subject_walker && walk->lists[i].root)
            return true;
    return false;
}

/* Has the lists copied, and then puts the walk at its leaf. Only the kernel can copy them in time.
 */
UNWIND_INLINE int begin_frames(struct sr_slot *slot)
{
    uint32_t slot_id = slot->id;

    if (slot->walk.runtimes.count && sr_give_job(slot_id, SR_JOB_LIST, SR_RUNTIME_HAS_LIST))
        return WALK_HAND_OVER;
    slot->stage = STAGE_FRAMES;
    /* A native sample need not touch that page. */
    if (slot->walk.runtimes.count)
        slot->walk.managed.job = SR_JOB_FRAMES;

    const union sr_snapshot *snapshot = &slot->known.snapshot;

    if (snapshot->go_labels && slot->context.state != CONTEXT_HAS_LABELS) {
        sr_find_goroutine(slot_id);
        sr_add_go_labels(slot_id, snapshot->go_labels, snapshot->go_labels_are_listed);
    }
    if (slot->walk.label.size)
        sr_add_walkers_label(slot_id);
    if (slot->record.wait_kind == SR_WAIT_UNKNOWN ||
        (slot->walk.start.subject && !sr_is_subject_listed(slot_id)))
        return WALK_DEFER;
    return sr_begin_walk(slot_id);
}

/* Whether the stream has defined all that the sample names so far. */
UNWIND_INLINE bool is_defined(const struct sr_slot *slot)
{
    return slot->record.is_known &&
           (!slot->record.kernel_frames || sr_encode_kernel_frames(slot->id));
}

/* Whether a walk by the mappings that were published last may reach a list. */
GLOBAL int sr_may_reach_list(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    uint32_t flags = 0;

    for (uint32_t i = 0; slot && i < SR_RUNTIMES && i < READ_ONCE(slot->walk.runtimes.count); i++)
        flags |= slot->walk.runtimes.each[i].flags;
    return (flags & SR_RUNTIME_REACHES_LIST) && slot->known.snapshot.runtimes;
}

/* Takes the sample as far as this program can: to its end, a hand-over, or the end of the pass. */
UNWIND_INLINE int advance(void *context, struct sr_slot *slot)
{
    int outcome = WALK_ON;

    if (slot->stage == STAGE_WITNESS)
        return WALK_DEFER;
    if (slot->stage == STAGE_NEW) {
        take_kernel_frames(context, slot);
        outcome = capture(slot);
        if (outcome != WALK_ON)
            return is_defined(slot) ? outcome : WALK_DEFER;
        slot->stage = config.classifies_waits ? STAGE_LOCKS : STAGE_LISTS;
    } else if (slot->walk.managed.outcome != WALK_ON) {
        return (int)slot->walk.managed.outcome;
    }
    if (config.classifies_waits && slot->stage == STAGE_LOCKS) {
        if ((outcome = find_lock(slot)) != WALK_ON)
            return outcome;
        slot->stage = STAGE_LISTS;
        slot->next_runtime = 0;
    }
    if (slot->stage == STAGE_LISTS) {
        if ((outcome = begin_frames(slot)) != WALK_ON)
            return outcome;
        slot->only_lists = !is_defined(slot);
        if (slot->only_lists && !sr_may_reach_list(slot->id))
            return WALK_DEFER;
    }
    return sr_walk(slot->id);
}

/*
 * For a sample whose stack the sampler will walk. False if no runtime has a witness. Only one is
 * asked, and a runtime that vouches is safe without: it names nothing that may have been replaced.
 */
GLOBAL int sr_ask_for_witness(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot || slot->stage != STAGE_FRAMES)
        return false;
    slot->next_runtime = 0;
    if (!sr_give_job(slot_id, SR_JOB_WITNESS, SR_RUNTIME_HAS_WITNESS) &&
        !sr_give_job(slot_id, SR_JOB_WITNESS, SR_RUNTIME_VOUCHES))
        return false;
    slot->stage = STAGE_WITNESS;
    slot->walk.managed.answer = 0;
    __builtin_memset(slot->walk.managed.other_stacks, 0, sizeof slot->walk.managed.other_stacks);
    return true;
}

/* There has to be a tail call left for the way back, and two for a witness that may be needed. */
UNWIND_INLINE void hand_over(void *context, struct sr_slot *slot)
{
    const struct sr_runtime *runtime =
        &slot->walk.runtimes.each[slot->walk.managed.current % SR_RUNTIMES];
    bool may_witness = (runtime->flags & (SR_RUNTIME_HAS_WITNESS | SR_RUNTIME_VOUCHES)) &&
                       slot->stage != STAGE_WITNESS;

    if (slot->tail_calls + (may_witness ? 4 : 2) > SR_TAIL_CALLS)
        return;
    pass_on(context, slot, runtime->walker);
    /* The call has come back, so that walker is not loaded. */
    if (slot->stage == STAGE_WITNESS)
        slot->walk.managed.answer = SR_WITNESS_MISSING;
}

/* Whether the walk has got to a frame whose list only the kernel could copy, and has no call left.
 */
GLOBAL int sr_is_list_out_of_reach(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot || slot->stage != STAGE_FRAMES || slot->tail_calls + 2 <= SR_TAIL_CALLS)
        return false;

    const struct sr_walk *walk = &slot->walk;
    const struct sr_runtime *runtime = &walk->runtimes.each[walk->managed.current % SR_RUNTIMES];

    return (runtime->flags & SR_RUNTIME_REACHES_LIST) &&
           range_holds(&runtime->code, walk->state.frame.registers.value[UNWIND_PC]);
}

/*
 * `has_tail_calls` must be a literal: where tail calls are refused, later kernels refuse even one
 * that is never reached.
 */
UNWIND_INLINE void run_pass(void *context, struct sr_slot *slot, bool has_tail_calls)
{
    int outcome = advance(context, slot);
    struct sr_walk *walk = &slot->walk;

    if (outcome == WALK_HAND_OVER) {
        if (has_tail_calls)
            hand_over(context, slot);
        outcome = sr_is_list_out_of_reach(slot->id) ? STACKRING_END_TAIL_CALL_LIMIT : WALK_DEFER;
    } else if (outcome == WALK_ON) {
        bool may_go_on = has_tail_calls && slot->passes++ < config.max_tail_calls;

        walk->managed.outcome = WALK_ON;
        if (may_go_on)
            pass_on(context, slot, 0);
        if (walk->depth >= config.max_depth)
            outcome = STACKRING_END_DEPTH_LIMIT;
        else /* Hand-overs may have used up calls that the options allow for depth. */
            outcome =
                may_go_on && walk->runtimes.count ? WALK_DEFER : STACKRING_END_TAIL_CALL_LIMIT;
    }
    if (slot->only_lists)
        outcome = WALK_DEFER;
    if (has_tail_calls && outcome == WALK_DEFER && sr_ask_for_witness(slot->id))
        hand_over(context, slot);
    sr_conclude(slot->id, (uint32_t)outcome);
}
