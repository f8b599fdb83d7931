/*
 * V8's witness: see bpf/contract/runtime.h. It hashes the fingerprints of the functions along the
 * frame pointers. It asks nothing of the mappings, which may be what the sample is deferred for.
 */
#pragma once

#include "runtimes/v8/functions.h"

enum {
    WITNESS_REACH = 64 << 10, /* above the stack pointer */
    WITNESS_BLOCKS = 8,       /* of code, before the innermost instruction */
};

GLOBAL int sr_v8_witness_function(sr_handle handle, uint64_t function)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t script = sr_v8_read_function(handle, function);

    if (!walk || script < IN_SCRIPT)
        return 0;
    V8(walk);

    managed->answer = sr_mix(
        managed->answer,
        v8_add_to_fingerprint(
            0, sr_v8_hash_script(handle, SHARED_FIELD(uint64_t, walk, layout->shared_script)),
            sr_v8_hash_scope(handle, SHARED_FIELD(uint64_t, walk, layout->shared_name)),
            SHARED_FIELD(uint32_t, walk, layout->shared_number)));
    return 0;
}

/* The innermost code may have no frame. Then only it, or a register, says what its function is. */
GLOBAL int sr_v8_witness_leaf(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    V8(walk);

    uint64_t pc = walk->start.frame.registers.value[UNWIND_PC];
    uint64_t last = pc - pc % CODE_ALIGNMENT - layout->stream_start;

    managed->own_code[0].range.start = 0;

    int result = sr_v8_search_code_block(handle, last, pc);

    NO_UNROLL
    for (uint64_t i = 1; i < WITNESS_BLOCKS && result == SEARCH_GOES_ON; i++)
        result = sr_v8_search_code_block(handle, blocks_back(last, i), pc);
    if (result != SEARCH_FOUND)
        return 0;
    managed->answer = sr_mix(managed->answer, own->code_start);
    if (code_kind(walk) > layout->baseline_kind)
        managed->answer = sr_mix(managed->answer, deopt_item(walk, layout->deopt_id) |
                                                      sr_v8_code_fingerprint(handle));
    else
        sr_v8_witness_function(handle, walk->start.frame.registers.value[FUNCTION_REGISTER]);
    return 0;
}

/*
 * Takes the frame at `cursor`. Native code may have had another use for the frame pointer. So until
 * a function turns up, each word of the stack is tried as one in turn, and `lap` says which.
 */
GLOBAL int sr_v8_witness_frame(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    V8(walk);

    uint64_t sp = walk->start.frame.registers.value[ARCH.sp], fp = managed->cursor;

    if (fp - sp >= WITNESS_REACH || fp % 8) {
        managed->cursor = on_stack(walk, sp + 8 * managed->lap++);
        return managed->answer ? STACKRING_END_COMPLETE : WALK_ON;
    }

    uint64_t context = fp - sp >= -FRAME_FUNCTION ? on_stack(walk, fp + FRAME_CONTEXT) : 0;

    if (context % 2)
        sr_v8_witness_function(handle, on_stack(walk, fp + FRAME_FUNCTION));
    else if (context && is_type(context, layout->frames.wasm))
        managed->answer =
            sr_mix(managed->answer, sr_v8_wasm_script(handle, on_stack(walk, fp + FRAME_FUNCTION)));

    uint64_t caller = on_stack(walk, fp);

    managed->cursor = caller > fp ? caller : 0;
    return WALK_ON;
}

GLOBAL uint64_t sr_v8_witness(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    walk->managed.cursor = walk->start.frame.registers.value[ARCH.fp];
    walk->managed.answer = walk->managed.lap = 0;
    UNTIL_OUTCOME(sr_v8_witness_frame(handle));
    if (walk->managed.answer)
        sr_v8_witness_leaf(handle);
    return walk->managed.answer;
}
