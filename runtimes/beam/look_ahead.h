/*
 * A function makes its frame first, and fills it in only by the time that it calls, collects or may
 * fail. Until then a slot holds what was there before, which is often an old return address. BEAM
 * keeps no frame sizes, so the walker reads the innermost function's code from the pc on, as far as
 * its next call or its return. A slot that the code writes or pops on the way is *unsafe*: it is
 * within the frame, and so is not the return address. Every path does that to all stale slots.
 *
 * The same reading tells where the Erlang stack pointer is while C code runs. The code after the
 * call takes it back from a register, or from the process if the call may have moved the stack.
 */
#pragma once

#include "runtimes/beam/state.h"

enum {
    LOOKED_FAR_ENOUGH = STACKRING_END_COMPLETE
};

/* What is left of a call that is not yet known to return. */
enum pending_call {
    NO_CALL,
    CALL_HAS_RESULT, /* and flags */
    CALL_HAS_FLAGS,
};

#define NO_DESTINATION (-0x7fffffff)

enum stack_source {
    STACK_UNKNOWN,
    STACK_IN_REGISTER,
    STACK_IN_PROCESS,
};

/* The reading pauses where it first learns of the source. */
UNWIND_INLINE int leave_c(struct look_ahead *ahead, enum stack_source source)
{
    ahead->is_in_c = false;
    if (ahead->source != STACK_UNKNOWN)
        return WALK_ON;
    ahead->source = source;
    return LOOKED_FAR_ENOUGH;
}

UNWIND_INLINE void note_unsafe(struct look_ahead *ahead, int64_t end)
{
    if (ahead->popped + end > ahead->unsafe)
        ahead->unsafe = (int32_t)(ahead->popped + end);
}

UNWIND_INLINE void note_pop(struct look_ahead *ahead, int64_t size)
{
    ahead->popped += (int32_t)size;
    note_unsafe(ahead, 0);
}

/* What an instruction that follows a call does. */
enum aftermath {
    USES_FLAGS, /* or pops what was pushed for the call */
    USES_RESULT,
    ONLY_MOVES,
    REPLACES_RESULT, /* and only moves */
    DOES_OTHER_WORK,
};

/*
 * A guard's call needs no whole frame, so the reading has to go on after it. But some other calls
 * never return, and then another clause's code follows. That would use neither the flags nor the
 * result that the call has left.
 */
UNWIND_INLINE bool may_pass_call(struct look_ahead *ahead, enum aftermath aftermath)
{
    if (ahead->is_in_c || aftermath == USES_FLAGS ||
        (aftermath == USES_RESULT && ahead->call == CALL_HAS_RESULT))
        ahead->call = NO_CALL;
    if (ahead->call != NO_CALL && aftermath == REPLACES_RESULT)
        ahead->call = CALL_HAS_FLAGS;
    return ahead->call == NO_CALL || aftermath == ONLY_MOVES || aftermath == REPLACES_RESULT;
}
