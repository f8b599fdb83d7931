/*
 * The frame loop: it walks native code from `start`, by the rules of the unwind tables, and writes
 * a frame for each step. The kernel runs it on the live stack, and the sampler on a copy.
 */
#pragma once

#include "bpf/contract/waits.h"
#include "bpf/walk/cache.h"
#include "bpf/walk/called.h"
#include "bpf/walk/lists.h"
#include "bpf/walk/rules.h"

/* The platform supplies these too, and WALK_ENV(walk), which gives the environment of
 * unwind/step.h. */

/* These fill in the parts of `state.thread` that few walks need. */
UNWIND_INLINE void find_goroutine(struct sr_walk *walk);
UNWIND_INLINE void find_stacks(struct sr_walk *walk);

/* Whether the last frame's sentinel return address marks a root: see SR_QUESTION_END. */
UNWIND_INLINE int judge_sentinel(struct sr_walk *walk);

/* Leaves code that no file holds by a rule that has been learnt, or returns WALK_BY_TABLE. */
UNWIND_INLINE int step_in_jit_code(struct sr_walk *walk);

/* Unless it is told of the alignment, clang copies byte by byte. */
#define copy_words(to, from, size)                                                                 \
    __builtin_memcpy((uint64_t *)(to), (const uint64_t *)(from), size)

GLOBAL int sr_clear_own_states(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    for (uint32_t i = 0; walk && i < SR_RUNTIMES && i < walk->runtimes.count; i++)
        __builtin_memset(walk->managed.own[i], 0, sizeof walk->managed.own[i]);
    return 0;
}

/* Puts the walk at the leaf, as it was sampled. It leaves the gap for the lists. */
GLOBAL int sr_rewind(sr_handle handle)
{
    const uint64_t pc_at = __builtin_offsetof(struct unwind_frame, registers.value[UNWIND_PC]);
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return WALK_DEFER;

    const uint8_t *leaf = (const uint8_t *)&walk->start.frame;
    uint8_t *frame = (uint8_t *)&walk->state.frame;

    /* The registers of the other architecture are left out. */
    copy_words(frame, leaf, ARCH.registers * sizeof(uint64_t));
    copy_words(frame + pc_at, leaf + pc_at, sizeof walk->state.frame - pc_at);
    walk->words = walk->user_start + (uint32_t)walk->listed;
    walk->depth = walk->returns_used = 0;
    walk->callee.frame = 0;
    walk->hides_native = walk->hides_from_start;
    walk->anchor = SR_NO_ANCHOR;
    if (walk->runtimes.count) {
        walk->managed.declined = walk->managed.offered = 0;
        walk->managed.steps = walk->managed.is_listing = 0;
        for (uint32_t i = 0; i < SR_RUNTIMES; i++)
            walk->lists[i].anchors_passed = 0;
        sr_clear_own_states(handle);
        sr_pass_anchors(handle, 0);
    }
    return WALK_RESTARTED;
}

/* A walk tracks only the stack and frame pointers, until that is not enough. */
UNWIND_INLINE int restart_with_all_registers(struct sr_walk *walk)
{
    walk->keeps_all_registers = true;
    return sr_rewind(walk->handle);
}

UNWIND_INLINE bool lacks_registers_for_runtime(const struct sr_walk *walk)
{
    const struct unwind_registers *registers = &walk->state.frame.registers;
    uint32_t index = walk->managed.current % SR_RUNTIMES;

    return (walk->runtimes.each[index].flags & SR_RUNTIME_NEEDS_REGISTERS) &&
           !walk->keeps_all_registers && (ARCH.callee_saved & ~registers->known) &&
           registers->value[ARCH.sp] > walk->lists[index].reach;
}

/* Fills in `code`. Most addresses are in the same file as the one that was looked up before. */
GLOBAL int sr_find_code(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    walk->code.mapping = find_mapping(walk, address);
    walk->code.serial = 0;
    if (sr_has_table(&walk->code.mapping)) {
        walk->code.header = unwind_table_header(WALK_ENV(walk), walk->code.mapping.table);
        walk->code.serial = walk->serial;
    }
    return 0;
}

/* Such a frame needs no hand-over: see reached_list.h. */
UNWIND_INLINE bool is_at_listed_anchor(const struct sr_walk *walk, const struct sr_runtime *runtime)
{
    return (runtime->flags & SR_RUNTIME_REACHES_LIST) && !walk->state.frame.exact &&
           walk->state.frame.registers.value[ARCH.sp] == walk->anchor;
}

/*
 * Code in a mapping that is not known yet may be that of a runtime whose list has to be reached.
 * The list cannot wait for the sampler, so that runtime is asked. False if there is none.
 */
GLOBAL int sr_offer_unknown_code(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);

    for (uint32_t i = 0; walk && i < SR_RUNTIMES && i < READ_ONCE(walk->runtimes.count); i++) {
        if ((walk->runtimes.each[i].flags & SR_RUNTIME_REACHES_LIST) && !walk->is_short &&
            walk->managed.heap == SR_HEAP_AS_SAMPLED) {
            walk->managed.current = i;
            walk->managed.offered = address;
            return true;
        }
    }
    return false;
}

/* Fills in `found` and caches it. With a reason for a result, `found` is the walk's last frame. */
GLOBAL int sr_resolve(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t marks = 0;

    if (!walk)
        return WALK_DEFER;

    bool is_declined = walk->runtimes.count && address == walk->managed.declined;

    for (uint32_t i = 0; i < SR_RUNTIMES && i < READ_ONCE(walk->runtimes.count); i++) {
        if (range_holds(&walk->runtimes.each[i].code, address) && !is_declined) {
            walk->managed.current = i;
            if (!is_at_listed_anchor(walk, &walk->runtimes.each[i]))
                return WALK_HAND_OVER;
            is_declined = true;
            break;
        }
        marks |= sr_loop_mark(handle, i, address);
    }

    const union sr_mapping *mapping = &walk->code.mapping;

    if (walk->code.serial != walk->serial || address < mapping->start || address >= mapping->end)
        sr_find_code(handle, address);
    if ((mapping->state == SR_MAPPING_PENDING || mapping->state == SR_MAPPING_STOP) &&
        !mapping->module && !is_declined && sr_offer_unknown_code(handle, address))
        return WALK_HAND_OVER;
    if (mapping->state == SR_MAPPING_PENDING) {
        walk->blocked_at = address;
        return WALK_DEFER;
    }
    if (mapping->state == SR_MAPPING_RUNTIME && !is_declined) {
        walk->managed.current = mapping->runtime;
        return WALK_HAND_OVER;
    }
    if (mapping->state == SR_MAPPING_STOP && !mapping->module) {
        walk->found = (struct sr_cache_entry){.frame = SR_UNMAPPED_FRAME};
        return mapping->reason;
    }
    sr_describe(WALK_ENV(walk), mapping, &walk->code.header, address, walk->fallback_rule,
                &walk->found);
    walk->found.frame |= marks;
    if (walk->found.frame & STACKRING_FRAME_WIDE)
        walk->bias = mapping->bias;
    if (mapping->state == SR_MAPPING_STOP)
        return mapping->reason;
    if (!walk->bias && mapping->state != SR_MAPPING_RUNTIME && !is_declined)
        cache_found(walk);
    return WALK_ON;
}

/* The verifier checks a global function once. Inlined in its loop, this would double its work. */
GLOBAL int sr_apply(sr_handle handle, uint32_t at)
{
    struct sr_walk *walk = walk_of(handle);

    return walk ? unwind_apply(WALK_ENV(walk), &ARCH, at, &walk->state) : UNWIND_READ_FAULT;
}

UNWIND_INLINE enum unwind_status apply_apart(struct unwind_env *env, const struct unwind_arch *arch,
                                             uint32_t at, struct unwind_state *state)
{
    const struct sr_walk *walk =
        (void *)((char *)state - __builtin_offsetof(struct sr_walk, state));

    return (enum unwind_status)sr_apply(walk->handle, at);
}

GLOBAL int sr_step_by_rule(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return WALK_DEFER;

    struct unwind_env *env = WALK_ENV(walk);
    union unwind_body body = {.word = unwind_table_word(env, walk->found.rule + 1)};

    if (body.flags & UNWIND_ENTERS_GOROUTINE)
        find_goroutine(walk);
    walk->callee = (struct sr_callee){walk->found.frame, walk->state.frame.interrupted};

    enum unwind_status status =
        unwind_step_through(env, &ARCH, walk->found.rule, &walk->state, apply_apart);

    if (status == UNWIND_OK)
        return WALK_ON;
    if (status == UNWIND_UNKNOWN_REGISTER && !walk->keeps_all_registers)
        return restart_with_all_registers(walk);
    /* A DWARF expression, which only the sampler evaluates, may have given that register. */
    return status == UNWIND_UNKNOWN_REGISTER || status == UNWIND_NO_EVALUATOR ? WALK_DEFER
                                                                              : sr_end_of(status);
}

/*
 * On the thread's own stack a sentinel return address is damage. Elsewhere it marks the bottom of a
 * coroutine's, unless wrong unwind data has led to some other word.
 */
GLOBAL int sr_end_at_sentinel(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return WALK_DEFER;
    if (walk->found.quick.kind == UNWIND_RULE_BOTTOM)
        return STACKRING_END_COMPLETE;
    find_stacks(walk);
    if (walk->state.frame.guessed ||
        unwind_stack_top(&walk->state.thread, walk->state.frame.registers.value[ARCH.sp]))
        return STACKRING_END_BAD_RETURN_ADDRESS;
    return judge_sentinel(walk);
}

/* Puts back a return address that a uretprobe has replaced. */
UNWIND_INLINE void restore_return(struct sr_walk *walk)
{
    const struct sr_returns *returns = &walk->start.returns;
    uint64_t *pc = &walk->state.frame.registers.value[UNWIND_PC];

    if (walk->returns_used < returns->count && *pc == returns->trampoline)
        *pc = returns->addresses[walk->returns_used++ % SR_RETURNS];
}

/* Moves from a leaf that has returned already to its caller, which takes no rule. */
UNWIND_INLINE bool leave_returned(struct sr_walk *walk)
{
    struct unwind_frame *frame = &walk->state.frame;

    if (!walk->start.returned_to || !frame->exact ||
        frame->registers.value[UNWIND_PC] != walk->start.frame.registers.value[UNWIND_PC])
        return false;
    frame->registers.value[UNWIND_PC] = walk->start.returned_to;
    frame->exact = frame->interrupted = false;
    return true;
}

/* Moves from the frame that `found` describes to its caller. */
GLOBAL int sr_leave_frame(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    int outcome = WALK_ON;

    if (!walk)
        return WALK_DEFER;
    walk->callee.frame = 0;
    if (leave_returned(walk))
        return WALK_ON;
    if (walk->found.quick.kind == UNWIND_RULE_ROOT)
        return STACKRING_END_COMPLETE;
    if (walk->found.quick.kind == UNWIND_RULE_LEARNT)
        outcome = sr_leave_called_code(handle) ? WALK_ON : step_in_jit_code(walk);
    else if (walk->keeps_all_registers ||
             !unwind_step_quickly(WALK_ENV(walk), &ARCH, &walk->found.quick, &walk->state))
        outcome = WALK_BY_TABLE;
    return outcome == WALK_BY_TABLE ? sr_step_by_rule(handle) : outcome;
}

UNWIND_INLINE void count_frame(struct sr_walk *walk, uint64_t word)
{
    walk->words += word & STACKRING_FRAME_WIDE ? 2 : 1;
    walk->depth++;
}

/* Writes the current frame and moves to its caller, whatever that takes. */
GLOBAL int sr_step(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return WALK_DEFER;
    restore_return(walk);
    walk->steps_left--;
    walk->bias = 0;

    struct unwind_frame *frame = &walk->state.frame;
    uint64_t pc = frame->registers.value[UNWIND_PC];
    uint64_t address = unwind_lookup_address(pc, frame->exact);
    const struct sr_cache_entry *cached = cache_find(walk, address, &walk->cache_at);
    int outcome = WALK_ON;

    if (cached)
        walk->found = *cached;
    else
        outcome = sr_resolve(handle, address);
    if (outcome == WALK_HAND_OVER && lacks_registers_for_runtime(walk)) {
        restart_with_all_registers(walk);
        return WALK_ON;
    }
    if (outcome == WALK_DEFER || outcome == WALK_HAND_OVER)
        return outcome;
    if (sr_is_sentinel(frame, walk->found.quick.kind)) {
        outcome = sr_end_at_sentinel(handle);
        return outcome == WALK_RESTARTED ? WALK_ON : outcome;
    }
    if (outcome != WALK_ON && walk->found.frame == SR_UNMAPPED_FRAME && !frame->interrupted)
        return outcome;

    uint64_t *word = next_word(walk);

    if (walk->depth >= walk_config(walk)->max_depth || !word)
        return STACKRING_END_DEPTH_LIMIT;
    /* Of a frame that is left out, only the marks are written, if it has any. */
    word[0] = walk->found.frame & ~SR_MARKS && !walk->hides_native
                  ? sr_frame_word(walk->found.frame, frame)
                  : walk->found.frame & SR_MARKS;
    word[1] = pc - walk->bias;
    if (word[0])
        count_frame(walk, word[0]);
    if (outcome == WALK_ON)
        outcome = sr_leave_frame(handle);
    if (outcome == WALK_ON && frame->registers.value[ARCH.sp] > walk->anchor) {
        uint64_t marks = sr_pass_anchors(handle, frame->registers.value[ARCH.sp]);

        if (marks && !word[0])
            count_frame(walk, marks);
        word[0] |= marks;
    }
    return outcome == WALK_RESTARTED ? WALK_ON : outcome;
}

/* The highest offset that a caller's stack pointer may have within the window, short of an anchor.
 */
UNWIND_INLINE uint64_t run_limit(const struct sr_walk *walk)
{
    uint64_t to_anchor = walk->anchor - walk->window.start;

    if (walk->anchor < walk->window.start)
        return 0;
    return to_anchor < walk->window.words_end ? to_anchor : walk->window.words_end - 1;
}

/*
 * Does what sr_step() would, for as long as each frame is the common case: a cached return address
 * with a quick rule, whose slots are in the window. Nearly all frames pass through this loop, so it
 * works in offsets into the window, and keeps few enough values for BPF's ten registers.
 * Returns whether it has stopped only to let the verifier see an end.
 */
GLOBAL int sr_run(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;

    struct unwind_frame *frame = &walk->state.frame;
    uint64_t *word = next_word(walk);
    uint64_t left = walk_config(walk)->max_depth - walk->depth;
    uint64_t sp = frame->registers.value[ARCH.sp] - walk->window.start;

    left = AT_MOST(left < walk->steps_left ? left : walk->steps_left, SR_RUN_FRAMES);
    if (!word || !left || sp >= walk->window.words_end || walk->keeps_all_registers ||
        walk->hides_native || frame->exact || !unwind_can_go_quickly(&ARCH, frame))
        return false;
    WRITE_ONCE(walk->run_length, left);
    WRITE_ONCE(walk->run_limit, run_limit(walk));

    uint64_t address = unwind_lookup_address(frame->registers.value[UNWIND_PC], false);
    uint64_t at = walk->cache_at, *fp = &frame->registers.value[ARCH.fp];

    NO_UNROLL
    do {
        const struct sr_cache_entry *entry = cache_find(walk, address, &at);
        uint64_t cfa = sp;

        if (!entry)
            break;
        if (entry->quick.kind != UNWIND_RULE_QUICK_SP) {
            if (entry->quick.kind != UNWIND_RULE_QUICK_FP)
                break;
            cfa = READ_ONCE(*fp) - READ_ONCE(walk->window.start);
        }
        cfa += entry->quick.cfa_offset;

        uint64_t ra_at = cfa - entry->quick.ra_below, fp_at = ra_at - entry->quick.fp_below;

        if (cfa > READ_ONCE(walk->run_limit) || (int64_t)fp_at < (int64_t)sp)
            break;
        *word++ = entry->frame + 1;
        sp = cfa;
        if (fp_at != ra_at)
            WRITE_ONCE(*fp, window_word(walk, fp_at));
        address = window_word(walk, ra_at);
        if (ARCH.has_link_register)
            address &= READ_ONCE(walk->state.thread.address_mask);
        address = unwind_lookup_address(address, false);
    } while ((int64_t)--left > 0); /* 5.10 learns nothing from != */

    uint32_t count = (uint32_t)(READ_ONCE(walk->run_length) - left);

    /* It has looked one entry further than it went, unless it ran its full length. */
    walk->cache_at = at - (left != 0);
    if (count)
        unwind_quick_arrive(&ARCH, frame, address + 1, sp + walk->window.start, *fp);
    walk->words += count;
    walk->depth += count;
    walk->steps_left -= count;
    return count == SR_RUN_FRAMES;
}

/* Takes up to SR_STEPS_PER_PASS steps. */
GLOBAL int sr_walk(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    int is_running = false;

    if (!walk)
        return WALK_DEFER;
    walk->steps_left = SR_STEPS_PER_PASS;
    for (int i = 0; i < SR_STEPS_PER_PASS && walk->steps_left; i++) {
        int outcome = is_running ? WALK_ON : sr_step(handle);

        if (outcome != WALK_ON)
            return outcome;
        is_running = sr_run(handle);
    }
    return WALK_ON;
}

/*
 * Notes whether native frames are hidden from the start. Returns 0 for a runtime without frames in
 * the sample, 1 for one whose list has all of them, and more for one that needs the native walk.
 */
GLOBAL int sr_frames_of_runtime(sr_handle handle, uint64_t index)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    const struct sr_runtime *runtime = &walk->runtimes.each[index % SR_RUNTIMES];
    const struct sr_list *list = &walk->lists[index % SR_RUNTIMES];

    if (runtime->flags & SR_RUNTIME_REACHES_LIST)
        walk->hides_from_start |= list->count && walk_config(walk)->hides_native;
    if (!(runtime->flags & SR_RUNTIME_INTERPRETS))
        return 2;
    if (!list->count && !list->end)
        return 0;
    walk->hides_from_start = walk_config(walk)->hides_native;
    return 1;
}

/*
 * Begins the walk, once the lists have been copied. Returns STACKRING_END_COMPLETE if it needs no
 * step: native frames are hidden, and one interpreter's list is the whole stack.
 */
GLOBAL int sr_begin_walk(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    int runtimes = 0;

    if (!walk)
        return WALK_DEFER;
    walk->keeps_all_registers = walk->hides_from_start = walk->is_short = false;
    for (uint64_t i = 0; i < SR_RUNTIMES && i < READ_ONCE(walk->runtimes.count); i++)
        runtimes += sr_frames_of_runtime(handle, i);
    sr_rewind(handle);
    return walk->hides_from_start && runtimes == 1 ? STACKRING_END_COMPLETE : WALK_ON;
}

UNWIND_INLINE bool sr_is_in_a_file(uint64_t frame)
{
    return frame >> STACKRING_BIT_KIND == STACKRING_FRAME_NATIVE && !(frame & STACKRING_FRAME_WIDE);
}

/* Whether the walk that classifies a wait goes on, after a step with this outcome. */
GLOBAL int sr_judge_short_walk(sr_handle handle, uint32_t outcome)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || (outcome != WALK_ON && outcome != WALK_HAND_OVER))
        return (int)outcome;
    return outcome == WALK_HAND_OVER || walk->depth >= SR_WAIT_FRAMES ||
                   (walk->found.frame && !sr_is_in_a_file(walk->found.frame))
               ? STACKRING_END_DEPTH_LIMIT
               : WALK_ON;
}

/*
 * The short walk by which a wait is classified. It ends at code that no file holds. Its frames
 * follow the gap, and may have marks.
 */
GLOBAL int sr_walk_to_classify(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    int outcome = WALK_ON;

    if (!walk)
        return WALK_DEFER;
    walk->keeps_all_registers = walk->hides_from_start = false;
    walk->is_short = true;
    sr_rewind(handle);
    /* It may start again, to recover all registers. */
    for (int i = 0; i < 3 * SR_WAIT_FRAMES && outcome == WALK_ON; i++)
        outcome = sr_judge_short_walk(handle, (uint32_t)sr_step(handle));
    return outcome;
}
