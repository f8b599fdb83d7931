/* Walks the user stack of the current thread into its slot's sample. */
#pragma once

#include "bpf/task.h"

/* runtime/runtimes.h */
GLOBAL int sr_step_in_runtime(uint32_t slot_id);

struct unwind_env {
    struct sr_slot *slot;
};

UNWIND_INLINE bool window_has(const struct sr_slot *slot, uint64_t address)
{
    return address - slot->window_start < slot->window_words_end;
}

UNWIND_INLINE uint64_t window_word(const struct sr_slot *slot, uint64_t offset)
{
    return *(const uint64_t *)(slot->window + offset % SR_WINDOW);
}

/*
 * Reads from a little before `address` to the end of its block. One read serves dozens of frames.
 * It fails whole if a page is missing, so it touches no page but those that the word itself is in.
 */
GLOBAL int sr_refill(uint32_t slot_id, uint64_t address)
{
    const uint64_t saved_registers = 128;
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    uint64_t start =
        address - (address % SR_BLOCK < saved_registers ? address % SR_BLOCK : saved_registers);
    uint64_t size = ((address + 7) | (SR_BLOCK - 1)) + 1 - start;

    OPAQUE(size);
    if (!slot || size > SR_WINDOW)
        return false;
    slot->window_start = start;
    slot->window_words_end = 0;
    if (bpf_probe_read_user(slot->window, (uint32_t)size, (const void *)start) != 0)
        return false;
    slot->window_words_end = size - 7;
    return true;
}

UNWIND_INLINE bool unwind_stack_word(struct unwind_env *env, uint64_t address, uint64_t *word)
{
    if (!window_has(env->slot, address) && !sr_refill(env->slot->id, address))
        return false;
    *word = window_word(env->slot, address - env->slot->window_start);
    return true;
}

UNWIND_INLINE enum unwind_status unwind_evaluate(struct unwind_env *env, uint32_t expression,
                                                 const struct unwind_registers *registers,
                                                 uint64_t *value)
{
    return UNWIND_NO_EVALUATOR;
}

/* Two entries share a set, and a cache line: with one, a deep stack would evict its own frames. */
UNWIND_INLINE struct sr_cache_entry *cache_set(struct sr_slot *slot, uint64_t address)
{
    return slot->cache[(address ^ address >> 10) % SR_CACHE_SETS];
}

UNWIND_INLINE const struct sr_cache_entry *cache_find(struct sr_slot *slot, uint64_t address)
{
    const struct sr_cache_entry *entry = cache_set(slot, address);

    if (entry->address != address || entry->serial != slot->image.serial)
        entry++;
    return entry->address == address && entry->serial == slot->image.serial ? entry : NULL;
}

GLOBAL int sr_find_mapping(uint64_t mappings, uint64_t address)
{
    return (int)sr_mapping_near(NULL, (union sr_span){.word = mappings}, address);
}

/* Fills in `found` and caches it. With a reason for a result, `found` is the walk's last frame. */
GLOBAL int sr_resolve(uint32_t slot_id, uint64_t address)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return WALK_DEFER;

    union sr_mapping mapping =
        sr_mapping_at(NULL, (uint32_t)sr_find_mapping(slot->image.mappings.word, address));

    if (!slot->image.mappings.count || address < mapping.start || address >= mapping.end) {
        slot->found = (struct sr_cache_entry){.frame = SR_UNMAPPED_FRAME};
        /* exec moves the leaf into new code before the hook on system calls has seen any. */
        return slot->image.is_exhaustive && slot->depth ? STACKRING_END_UNMAPPED : WALK_DEFER;
    }
    if (mapping.state == SR_MAPPING_PENDING)
        return WALK_DEFER;
    sr_describe(NULL, &mapping, address, slot->image.fallback_rule, &slot->runtime, &slot->found);
    if (mapping.state == SR_MAPPING_STOP)
        return mapping.reason;

    struct sr_cache_entry *set = cache_set(slot, address);

    slot->found.serial = slot->image.serial;
    set[1] = set[0];
    set[0] = slot->found;
    return WALK_ON;
}

/* Where the sample's next word goes, with SR_SPARE_WORDS of room. */
UNWIND_INLINE uint64_t *next_word(struct sr_slot *slot)
{
    uint64_t words = slot->words;

    OPAQUE(words);
    return words <= config.frame_words ? slot->frames + words : NULL;
}

UNWIND_INLINE uint64_t *slot_word(struct sr_slot *slot, uint64_t index)
{
    return sr_word_at(slot->frames, index, sr_last_word(&config));
}

UNWIND_INLINE void take_anchor(struct sr_slot *slot, uint32_t index)
{
    slot->anchors_used = index;
    slot->anchor = index < slot->late.list.groups
                       ? *slot_word(slot, sr_anchors_start(&config) + index)
                       : SR_NO_ANCHOR;
}

/* Puts the walk at the leaf, as it was sampled. It leaves room to merge an interpreter's list. */
UNWIND_INLINE void rewind_walk(struct sr_slot *slot)
{
    slot->state.frame = slot->late.frame;
    slot->words = slot->user_start + slot->late.list.count;
    slot->depth = slot->returns_used = slot->hides_native = 0;
    __builtin_memset(slot->managed.own, 0, sizeof slot->managed.own);
    take_anchor(slot, 0);
}

GLOBAL int sr_step_by_rule(uint32_t slot_id)
{
    struct unwind_env env = {array_at(&sr_slots, slot_id)};
    struct sr_slot *slot = env.slot;

    if (!slot)
        return WALK_DEFER;

    enum unwind_status status = unwind_step(&env, &ARCH, slot->found.rule, &slot->state);

    if (status == UNWIND_OK)
        return WALK_ON;
    if (status == UNWIND_UNKNOWN_REGISTER && !slot->careful) {
        slot->careful = true;
        rewind_walk(slot);
        return WALK_ON;
    }
    if (status == UNWIND_UNKNOWN_REGISTER || status == UNWIND_NO_EVALUATOR)
        return WALK_DEFER;
    return sr_end_of(status);
}

/* Emits the current frame and moves to its caller, whatever that takes. */
GLOBAL int sr_step(uint32_t slot_id)
{
    struct unwind_env env = {array_at(&sr_slots, slot_id)};
    struct sr_slot *slot = env.slot;

    if (!slot)
        return WALK_DEFER;

    struct unwind_frame *frame = &slot->state.frame;

    sr_restore_return(&slot->late.returns, &slot->returns_used, frame);

    uint64_t pc = frame->registers.value[UNWIND_PC];
    uint64_t address = unwind_lookup_address(pc, frame->exact);
    const struct sr_cache_entry *cached = cache_find(slot, address);
    int verdict = WALK_ON;

    slot->steps_left--;
    if (slot->runtime.kind && address - slot->runtime.code.start < slot->runtime.code.size)
        return sr_step_in_runtime(slot_id);
    if (cached)
        slot->found = *cached;
    else
        verdict = sr_resolve(slot_id, address);

    if (verdict == WALK_DEFER) {
        slot->late.blocked_at = address;
        return verdict;
    }
    if (sr_is_planted(frame, slot->found.quick.kind)) {
        locate_stacks(&slot->state.thread);
        return sr_planted_end(&ARCH, &slot->state, slot->found.quick.kind);
    }
    if (verdict == STACKRING_END_UNMAPPED && !frame->interrupted)
        return verdict;

    uint64_t *word = next_word(slot);

    if (slot->depth >= config.max_depth || !word)
        return STACKRING_END_DEPTH_LIMIT;
    /* Mappings that are wide and have a bias are left to the sampler. */
    word[0] = sr_frame_word(slot->found.frame, frame);
    word[1] = pc;
    if (slot->found.frame && !slot->hides_native) {
        slot->words += word[0] & STACKRING_FRAME_WIDE ? 2 : 1;
        slot->depth++;
    }

    if (verdict != WALK_ON)
        return verdict;
    if (slot->careful || !unwind_step_quickly(&env, &ARCH, &slot->found.quick, &slot->state))
        verdict = sr_step_by_rule(slot_id);
    if (verdict == WALK_ON && sr_has_passed(slot->anchor, frame->registers.value[ARCH.sp])) {
        word[0] |= SR_MARK;
        take_anchor(slot, slot->anchors_used + 1);
    }
    return verdict;
}

/*
 * Does what sr_step() would, for as long as each frame is the common case: a cached return address
 * with a quick rule, whose slots are in the window. Nearly all frames pass through this loop.
 */
GLOBAL int sr_run(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return 0;

    struct unwind_frame *frame = &slot->state.frame;
    uint64_t *words = next_word(slot);
    uint64_t room = config.max_depth - slot->depth, count;

    if (!words || slot->careful || slot->hides_native || frame->exact ||
        !unwind_can_go_quickly(&ARCH, frame))
        return 0;
    if (room > slot->steps_left)
        room = slot->steps_left;

    uint64_t pc = frame->registers.value[UNWIND_PC], sp = frame->registers.value[ARCH.sp];
    uint64_t fp = frame->registers.value[ARCH.fp];

#pragma nounroll
    for (count = 0; count < SR_RUN_FRAMES; count++) {
        const struct sr_cache_entry *entry = cache_find(slot, unwind_lookup_address(pc, false));

        if (count >= room || !entry || entry->quick.kind < UNWIND_RULE_QUICK_SP)
            break;

        struct unwind_slots slots = unwind_quick_slots(&entry->quick, sp, fp);

        if (slots.cfa <= sp || slots.cfa > slot->anchor || !window_has(slot, slots.ra) ||
            !window_has(slot, slots.fp))
            break;
        words[count] = entry->frame + 1;
        if (slots.fp != slots.ra)
            fp = window_word(slot, slots.fp - slot->window_start);
        pc = window_word(slot, slots.ra - slot->window_start) & slot->state.thread.address_mask;
        sp = slots.cfa;
    }
    if (count == 0)
        return 0;
    unwind_quick_arrive(&ARCH, frame, pc, sp, fp);
    slot->words += count;
    slot->depth += count;
    slot->steps_left -= count;
    return 1;
}

/* Takes up to SR_STEPS_PER_PASS steps. */
GLOBAL int sr_walk(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return WALK_DEFER;
    slot->steps_left = SR_STEPS_PER_PASS;
    for (int i = 0; i < SR_STEPS_PER_PASS && slot->steps_left; i++) {
        int verdict = sr_step(slot_id);

        if (verdict != WALK_ON)
            return verdict;
        sr_run(slot_id);
    }
    return WALK_ON;
}
