/* The frame loop's pure functions: from an address to its rule and its frame, and from a status to
 * an end. */
#pragma once

#include "bpf/walk/state.h"
#include "unwind/step.h"

/* An interrupted instruction is a frame wherever it is; other addresses are only stack bytes. */
#define SR_UNMAPPED_FRAME (STACKRING_FRAME_OF(STACKRING_FRAME_NATIVE, 0) | STACKRING_FRAME_WIDE)

UNWIND_INLINE bool sr_has_table(const union sr_mapping *mapping)
{
    return mapping->state == SR_MAPPING_TABLE || mapping->state == SR_MAPPING_HIDDEN;
}

/* Looks an address up in a mapping that is not pending. `header` is its table's, if it has one. */
UNWIND_INLINE void sr_describe(const struct unwind_env *env, const union sr_mapping *mapping,
                               const union unwind_table_header *header, uint64_t address,
                               uint32_t fallback_rule, struct sr_cache_entry *entry)
{
    uint64_t relative = address - mapping->bias;

    entry->address = address;
    entry->rule = sr_has_table(mapping)
                      ? unwind_table_search(env, mapping->table, *header, relative)
                      : mapping->table;
    entry->quick.word = entry->rule ? unwind_table_word(env, entry->rule) : 0;
    if (entry->quick.kind == UNWIND_RULE_NONE && fallback_rule) {
        entry->rule = fallback_rule;
        entry->quick.word = unwind_table_word(env, fallback_rule);
    }
    entry->frame = STACKRING_FRAME_OF(STACKRING_FRAME_NATIVE, mapping->module) |
                   (relative < SR_MAX_ADDRESS ? relative : STACKRING_FRAME_WIDE);
    if (mapping->state >= SR_MAPPING_JIT && mapping->state <= SR_MAPPING_RUNTIME)
        entry->frame = STACKRING_FRAME_OF(STACKRING_FRAME_JIT, 0) | STACKRING_FRAME_WIDE;
    if (mapping->state == SR_MAPPING_LEARNT || mapping->state == SR_MAPPING_RUNTIME ||
        (mapping->state == SR_MAPPING_LOOP && entry->quick.kind == UNWIND_RULE_QUICK_SP))
        entry->quick.kind = UNWIND_RULE_LEARNT;
    if (mapping->state == SR_MAPPING_LOOP)
        entry->frame |= SR_MARK(mapping->runtime);

    /* The innermost loop writes one word a frame. */
    if (mapping->state == SR_MAPPING_HIDDEN)
        entry->frame = 0;
    if ((!entry->frame || (entry->frame & STACKRING_FRAME_WIDE)) &&
        entry->quick.kind > UNWIND_RULE_GENERAL)
        entry->quick.kind = UNWIND_RULE_GENERAL;

    /* A signal handler returns to the first instruction of its trampoline, which nothing calls. */
    if (entry->quick.kind == UNWIND_RULE_GENERAL &&
        ((union unwind_body){.word = unwind_table_word(env, entry->rule + 1)}.flags &
         UNWIND_SIGNAL_FRAME))
        entry->frame |= STACKRING_FRAME_EXACT;
}

/* A frame's first word. A wide one is followed by the pc, less its mapping's bias. */
UNWIND_INLINE uint64_t sr_frame_word(uint64_t described, const struct unwind_frame *frame)
{
    if (frame->guessed)
        described |= STACKRING_FRAME_GUESSED;
    if (frame->exact)
        return described | STACKRING_FRAME_EXACT;
    return described & STACKRING_FRAME_WIDE ? described : described + 1;
}

/* No call leaves a sentinel return address, so it is not a frame. */
UNWIND_INLINE bool sr_is_sentinel(const struct unwind_frame *frame, uint8_t rule_kind)
{
    return !frame->interrupted &&
           (rule_kind == UNWIND_RULE_PADDING || rule_kind == UNWIND_RULE_BOTTOM ||
            frame->registers.value[UNWIND_PC] == 0);
}

/*
 * For a frame whose rule is to be learnt, the rule of the interpreter's loop in which its code
 * runs; or 0. That rule holds unless the code has moved the stack pointer, as PHP's stubs do.
 */
UNWIND_INLINE union unwind_quick sr_rule_of_loop(const struct unwind_env *env,
                                                 const struct sr_cache_entry *entry)
{
    union unwind_quick rule = {.word = unwind_table_word(env, entry->rule)};

    return rule.kind == UNWIND_RULE_QUICK_SP ? rule : (union unwind_quick){.word = 0};
}

/* Steps by a rule that has been learnt. It needs only the stack pointer. */
UNWIND_INLINE bool sr_step_as_learnt(struct unwind_env *env, const struct unwind_arch *arch,
                                     union unwind_quick rule, struct unwind_state *state)
{
    struct unwind_frame *frame = &state->frame;
    uint64_t unknown = rule.fp_below ? 0 : ~frame->registers.known & UNWIND_BIT(arch->fp);

    frame->guessed = false;
    frame->registers.known |= UNWIND_BIT(arch->fp);
    if (!unwind_step_quickly(env, arch, &rule, state))
        return false;
    frame->registers.known &= ~unknown;
    return true;
}

UNWIND_INLINE uint8_t sr_end_of(enum unwind_status status)
{
    switch (status) {
    case UNWIND_ROOT:
        return STACKRING_END_COMPLETE;
    case UNWIND_NO_RULE:
        return STACKRING_END_NO_UNWIND_INFO;
    case UNWIND_READ_FAULT:
        return STACKRING_END_READ_FAULT;
    case UNWIND_NO_PROGRESS:
        return STACKRING_END_NO_PROGRESS;
    case UNWIND_SWITCHING:
        return STACKRING_END_STACK_SWITCH;
    default:
        return STACKRING_END_UNSUPPORTED_RULE;
    }
}
