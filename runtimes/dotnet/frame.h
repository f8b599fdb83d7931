/* Examines the frame at hand and leaves it, for the walk and for the witness. */
#pragma once

#include "runtimes/dotnet/code.h"
#include "runtimes/dotnet/names.h"
#include "runtimes/dotnet/rules.h"

/* Moves to the caller by `rule`. */
GLOBAL int sr_dotnet_leave(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    DOTNET(walk);

    struct unwind_frame *frame = &walk->state.frame;
    uint64_t sp = REGISTER(walk, ARCH.sp), fp = REGISTER(walk, ARCH.fp), pc;
    uint64_t caller_sp = (own->rule.is_from_fp ? fp : sp) + own->rule.size;
    uint64_t lacks_fp = ~frame->registers.known & UNWIND_BIT(ARCH.fp);

    if (own->rule.is_from_fp && lacks_fp)
        return STACKRING_END_UNSUPPORTED_RULE;
    if (caller_sp <= sp)
        return STACKRING_END_NO_PROGRESS;
    if ((own->rule.fp_below && !stack_word(walk, caller_sp - own->rule.fp_below, &fp)) ||
        !stack_word(walk, caller_sp - 8, &pc))
        return STACKRING_END_READ_FAULT;
    frame->guessed = false;
    unwind_quick_arrive(&ARCH, frame, pc, caller_sp, fp);
    if (!own->rule.fp_below)
        frame->registers.known &= ~lacks_fp;
    return WALK_ON;
}

/*
 * To throw for a null reference, the runtime makes a frame whose return address is the instruction
 * that has faulted: ExecuteHandlerOnCustomStack() in pal/src/arch/amd64/signalhandlerhelper.cpp.
 */
GLOBAL int sr_dotnet_note_fault(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (walk && !walk->state.frame.exact)
        walk->state.frame.exact =
            sr_dotnet_call_before(handle, REGISTER(walk, UNWIND_PC)) == NO_CALL;
    return 0;
}

/*
 * For a frame in the trampoline of hijack.c, fills in `rule`. False unless it has the true return
 * address by now.
 */
GLOBAL int sr_dotnet_find_hijack_rule(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t address;

    if (!walk)
        return false;
    DOTNET(walk);

    own->rule = (union rule){{layout->hijack_frame_size, 16}};
    return REGISTER(walk, UNWIND_PC) == managed->runtime.code.start + layout->hijack_return &&
           stack_word(walk, REGISTER(walk, ARCH.sp) + own->rule.size - 8, &address) &&
           sr_dotnet_call_before(handle, address) == SOME_CALL;
}

/* Begins the function for code of a sort. True if that is a method's, and has filled in `rule`. */
UNWIND_INLINE bool examine_code(struct sr_walk *walk, int sort)
{
    if (sort == CODE_COMPILED)
        sr_dotnet_begin_compiled(walk->handle);
    else if (sort == CODE_PRECOMPILED)
        begin_precompiled(walk);
    else
        begin_stub(walk);
    return sort >= CODE_COMPILED && sr_dotnet_find_rule(walk->handle);
}
