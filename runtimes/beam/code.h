/* What the walker reads off the code, on either architecture: see look_ahead.h. */
#pragma once

#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#include "runtimes/beam/code_arm64.h"
#else
#include "runtimes/beam/code_x86_64.h"
#endif

/* Besides return addresses, BEAM keeps where a process is to resume, and where it has failed. */
UNWIND_INLINE uint64_t lookup_address(struct sr_walk *walk, uint64_t address)
{
    return address - follows_call(walk, address);
}

GLOBAL int sr_beam_look_a_while(sr_handle handle)
{
    return UNTIL_OUTCOME(sr_beam_look_ahead(handle));
}

/* The code that builds a binary stays with C from its first segment to its last. */
UNWIND_INLINE void look_ahead(sr_handle handle)
{
    const int most_rounds = 16;

    NO_UNROLL
    for (int i = 0; i < most_rounds && sr_beam_look_a_while(handle) == WALK_ON; i++)
        continue;
}

/* Moves the cursor past the unsafe slots of a function's frame. `ahead` must be ready. */
UNWIND_INLINE void skip_unsafe(sr_handle handle, struct sr_walk *walk)
{
    BEAM(walk);

    look_ahead(handle);
    if (own->ahead.unsafe <= 8 * LARGEST_FRAME)
        managed->cursor += (uint32_t)own->ahead.unsafe & ~7U;
    own->module.end = 0;
}

/* Reads from an address on until the code takes the stack back from C. False if it does not. */
GLOBAL int sr_beam_find_source(sr_handle handle, uint64_t pc)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    BEAM(walk);

    bool is_in_c = may_be_in_c(walk);

    own->ahead = (struct look_ahead){pc, .destination = NO_DESTINATION, .is_in_c = is_in_c,
                                     .source = is_in_c ? STACK_UNKNOWN : STACK_IN_REGISTER};
    if (is_in_c)
        look_ahead(handle);
    return own->ahead.source != STACK_UNKNOWN;
}
