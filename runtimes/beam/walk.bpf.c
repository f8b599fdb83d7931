/*
 * BEAM. Where the native walk reaches its code, this goes on with the stack of the Erlang process,
 * down to the function with which that has started. A process is its own root, as a goroutine is.
 */
#include "runtimes/beam/witness.h"

/* Fills in `managed.frame`, if the address is in a function. */
GLOBAL int sr_beam_name_code(sr_handle handle, uint64_t address, uint64_t is_innermost)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    BEAM(walk);

    int sort = sr_beam_examine(handle, address);

    /* Tracing also keeps pointers to its own data on the stack. */
    if (sort == CODE_FOREIGN)
        return sr_own_code(handle, address) ? STACKRING_END_BAD_RUNTIME_FRAME : WALK_ON;
    if (sort != CODE_STUB && !is_as_sampled(walk, address))
        return vouched_key(walk, address) == WAS_UNREADABLE ? STACKRING_END_READ_FAULT
                                                            : STACKRING_END_BAD_RUNTIME_FRAME;
    if (own->line && address == REGISTER(walk, UNWIND_PC))
        mark_approximate(walk);
    if ((sort == CODE_BODY || (sort == CODE_HEADER && is_innermost)) && !own->is_unreadable)
        managed->frame = function_frame(handle, walk);
    remember(walk, address, KEPT_FRAME, managed->frame);
    return WALK_ON;
}

GLOBAL int sr_beam_name_nif(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    BEAM(walk);

    struct mfa mfa;

    if (!stack_word(walk, address, &mfa.module) || !stack_word(walk, address + 8, &mfa.function) ||
        !stack_word(walk, address + 16, &mfa.arity))
        return STACKRING_END_READ_FAULT;
    if (!begin_mfa(walk, mfa))
        return STACKRING_END_BAD_RUNTIME_FRAME;
    managed->frame = function_frame(handle, walk);
    return WALK_ON;
}

/*
 * The stack has ended without its first return address. A process that exits has popped that, or
 * has freed its heap, and then the allocator may have put a size there.
 */
UNWIND_INLINE int judge_end(struct sr_walk *walk)
{
    BEAM(walk);
    uint64_t last;

    if (!stack_word(walk, own->stack_end - 8, &last))
        return STACKRING_END_READ_FAULT;
    return last == layout->stack_bottom || (last % 8 == 0 && last <= UINT32_MAX)
               ? STACKRING_END_COMPLETE
               : STACKRING_END_BAD_RUNTIME_FRAME;
}

UNWIND_INLINE int take_step(sr_handle handle, struct sr_walk *walk)
{
    BEAM(walk);
    uint64_t next = own->next, stage = own->stage;

    if (stage == BEAM_ENTERS)
        return sr_beam_enter(handle);
    if (next) {
        own->next = own->has_link ? REGISTER(walk, ARM64_LR) - 1 : 0;
        own->has_link = false;
        own->stage = BEAM_NAMES_CODE;
        return stage == BEAM_NAMES_NIF ? sr_beam_name_nif(handle, next)
                                       : sr_beam_name_code(handle, next, true);
    }
    if (own->is_bare)
        return STACKRING_END_COMPLETE;

    uint64_t word = scan_frame(handle);

    if (word <= SCAN_FAULTS)
        return word == SCAN_ENDS     ? judge_end(walk)
               : word == SCAN_FAULTS ? STACKRING_END_READ_FAULT
                                     : STACKRING_END_BAD_RUNTIME_FRAME;
    /* It comes early in a stack that a collection is moving within its heap. */
    if (word == layout->stack_bottom)
        return own->stack_end == managed->cursor || own->stack_end == NO_STACK_END
                   ? STACKRING_END_COMPLETE
                   : STACKRING_END_BAD_RUNTIME_FRAME;
    return recall(walk, word - 1, KEPT_FRAME, &managed->frame)
               ? WALK_ON
               : sr_beam_name_code(handle, word - 1, false);
}

/* This and take_step() are inlined as most kernels allow only eight nested calls. */
UNWIND_INLINE int beam_step(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    BEAM(walk);

    int outcome = take_step(handle, walk);

    /* The walk may come back, further down the native stack. */
    if (outcome == WALK_DECLINED)
        own->stage = BEAM_ENTERS;
    if (!own->is_unreadable)
        return outcome;
    managed->frame = 0;
    return managed->heap == SR_HEAP_AS_SAMPLED ? WALK_DEFER : STACKRING_END_RUNTIME_NOT_READY;
}

RUNTIME_WALKER(beam, NO_STEP, beam_step, NO_STEP, beam_witness)
