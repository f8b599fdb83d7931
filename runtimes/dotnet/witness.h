/*
 * The witness of .NET: see bpf/contract/runtime.h. It vouches for each function on the stack whose
 * code can be freed. It leaves native frames by their frame pointers, which the runtime's own code
 * keeps, since their tables may be what the sample is deferred for.
 */
#pragma once

#include "runtimes/dotnet/frame.h"

enum {
    WITNESS_ROUNDS = 8 /* of 256 frames */
};

/* Whether a method has called the innermost code, and that has pushed nothing. */
GLOBAL int sr_dotnet_is_bare_leaf(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t address;

    return walk && walk->state.frame.interrupted &&
           stack_word(walk, REGISTER(walk, ARCH.sp), &address) &&
           sr_dotnet_find_section(handle, address) >= CODE_COMPILED &&
           sr_dotnet_call_before(handle, address) == SOME_CALL;
}

GLOBAL int sr_dotnet_witness_frame(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    DOTNET(walk);

    uint64_t address = frame_address(walk);

    own->rule.word = walk->state.frame.exact ? 0 : recall_in_process(walk, address, KEPT_RULE);
    if (own->rule.word || sr_dotnet_find_hijack_rule(handle))
        return sr_dotnet_leave(handle);
    sr_dotnet_note_fault(handle);
    address = frame_address(walk);

    bool has_rule = examine_code(walk, find_code(walk, address));

    if (own->is_collectible)
        vouch_for_code(walk, address, managed->function.key);
    if (!has_rule || own->failure)
        own->rule = sr_dotnet_is_bare_leaf(handle) ? (union rule){{8}} : BY_FRAME_POINTER;
    return sr_dotnet_leave(handle);
}

GLOBAL int sr_dotnet_witness_a_while(sr_handle handle)
{
    return UNTIL_OUTCOME(sr_dotnet_witness_frame(handle));
}

UNWIND_INLINE uint64_t dotnet_witness(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    int outcome = WALK_ON;

    if (!walk)
        return 0;
    return_to_leaf(walk);
    NO_UNROLL
    for (int i = 0; i < WITNESS_ROUNDS && outcome == WALK_ON; i++)
        outcome = sr_dotnet_witness_a_while(handle);
    return 0;
}
