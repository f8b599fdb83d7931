/* The kernel's side of walk/frames.h: what the sampler has published, or else a deferral. */
#pragma once

#include "bpf/sample/goroutine.h"
#include "bpf/sample/platform.h"
#include "bpf/walk/frames.h"

UNWIND_INLINE void find_goroutine(struct sr_walk *walk)
{
    sr_find_goroutine((uint32_t)walk->handle);
}

UNWIND_INLINE void find_stacks(struct sr_walk *walk)
{
    locate_stacks(current_task(), &walk->state.thread);
}

GLOBAL uint64_t sr_answer(sr_handle handle, uint32_t question, uint64_t subject)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    uint64_t key = sr_question_key(READ_ONCE(control.answers_salt),
                                   slot_of(walk)->known.snapshot.key, question, subject);

    return sr_answer_in(answer_set(walk, sr_answer_index(key)), key);
}

UNWIND_INLINE int judge_sentinel(struct sr_walk *walk)
{
    uint64_t answer = sr_answer(walk->handle, SR_QUESTION_END, last_word(walk));

    return answer ? (uint8_t)(answer - 1) : WALK_DEFER;
}

UNWIND_INLINE bool fits_rule_of_loop(struct sr_walk *walk)
{
    union unwind_quick loop = sr_rule_of_loop(WALK_ENV(walk), &walk->found);
    uint64_t sp = walk->state.frame.registers.value[ARCH.sp], pc;

    return loop.kind && stack_word(walk, unwind_quick_slots(&loop, sp, 0).ra, &pc) &&
           sr_answer(walk->handle, SR_QUESTION_RETURN, pc & walk->state.thread.address_mask);
}

GLOBAL int sr_step_in_jit_code(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return WALK_DEFER;
    if (fits_rule_of_loop(walk))
        return WALK_BY_TABLE;

    uint64_t address = walk->found.address;
    union unwind_quick rule = {.word =
                                   sr_answer(handle, SR_QUESTION_RULE,
                                             sr_code_subject(address, user_word(address & -8ULL)))};

    if (rule.kind == UNWIND_RULE_GENERAL || (ARCH.has_link_register && walk->state.frame.guessed))
        return WALK_BY_TABLE;
    /* The code may be only like that for which the rule was learnt. */
    if (sr_step_as_learnt(WALK_ENV(walk), &ARCH, rule, &walk->state) &&
        sr_answer(handle, SR_QUESTION_RETURN, walk->state.frame.registers.value[UNWIND_PC]))
        return WALK_ON;
    walk->blocked_at = address;
    return WALK_DEFER;
}

UNWIND_INLINE int step_in_jit_code(struct sr_walk *walk)
{
    return sr_step_in_jit_code(walk->handle);
}
