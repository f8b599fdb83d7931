/*
 * Where one build of V8 keeps things. Nearly all of it comes from the file's v8dbg_* symbols.
 *
 * A value is one word. A small integer, or Smi, is in its upper half. A pointer is an object's
 * address plus one, and an object starts with a pointer to its map, which has its type. The names
 * in the comments are those of V8's classes.
 */
#pragma once

#include "bpf/contract/runtime.h"

struct v8_layout {
    struct {
        uint16_t shared, script, debug_info, scope, bytecode, code, stream, regexp, oddball;
        uint16_t no_string; /* the first that is not a string's */
        uint16_t wasm_module, wasm_instance;
    } types;
    uint8_t value_size, map_type, array_length, array_items, string_length, string_text;

    /* JSFunction; and SharedFunctionInfo, which is what the closures of one function share. */
    uint8_t function_shared;
    uint8_t shared_data, shared_name, shared_script, shared_number;

    uint8_t script_source, script_name, script_line, script_id, script_url;
    uint8_t script_map_url, script_wasm, debug_info_script;
    uint8_t scope_variables; /* the index of a ScopeInfo's first slot that may be missing */
    uint8_t bytecode_start, bytecode_positions;
    uint8_t regexp_source, regexp_data_source;

    /*
     * An InstructionStream has machine code, and leads to the Code that describes it. Before V8
     * 11.3 they are one object, and `stream_code` is 0.
     */
    uint8_t stream_start, stream_code;
    uint8_t code_start, code_data, code_positions, code_stream, code_flags, code_size;
    uint8_t regexp_kind, baseline_kind; /* the optimizers' kinds follow the second */

    /* Indexes into the DeoptimizationData of optimized code. */
    uint8_t deopt_literals, deopt_id, deopt_shared, deopt_inlinings, deopt_exits;

    /* A frame that is no function's has twice one of these in the place of a context. */
    struct {
        uint8_t entry, construct_entry, exit, builtin_exit, internal, wasm, wasm_to_js;
    } frames;
    uint8_t bytecode_register, position_register;

    /* How its tables are encoded. */
    uint8_t has_plain_scope_flags, has_breakable_positions, has_slots_in_safepoints;
};

_Static_assert(sizeof(struct v8_layout) <= 8 * SR_LAYOUT_WORDS, "it must fit a runtime");

enum {
    V8_WEAK = 2,              /* the bit that makes a pointer a weak one */
    WASM_INSTANCE_WORDS = 48, /* that are searched for the way to its module */
    MOST_INLININGS = 2048,    /* in one piece of code: V8 inlines about 5 KB of bytecode at most */
};

/* The bits of a string's type, and the fields that follow its length: see V8's objects/string.h. */
enum {
    SHAPE = 7,
    SEQUENTIAL = 0,
    CONS = 1,
    EXTERNAL = 2,
    SLICED = 3,
    THIN = 5,
    ONE_BYTE = 8,
    UNCACHED = 16,
    FIRST = 0,
    SECOND = 8,
};

/* An InliningPosition: one call that optimized code has inlined. */
struct v8_inlining {
    uint64_t call;   /* its source position */
    int32_t literal; /* the callee's index among the literals; negative for a call of itself */
};

/* What a function is. */
enum v8_function {
    V8_INTERPRETED, /* at a SharedFunctionInfo. A position is an offset in its bytecode. */
    V8_BASELINE,    /* the same, but a position is an offset in its machine code */
    V8_OPTIMIZED,   /* at a Code, in whose machine code a position is an offset */
    V8_BUILTIN,     /* at a name */
    V8_REGEXP,      /* at a pattern, or at 0 */
    V8_WASM,        /* at an instance; its identity is its script's id, and its text is code */
    V8_STUB,
};

/*
 * A function's numbers. The collector moves objects and reuses their addresses, so the identity
 * says what has to be at the address. Each thread has an isolate of its own, which counts its
 * scripts and its optimized code from the start.
 */
enum {
    V8_WHAT, /* in its low byte. Then come the thread's id, and from bit 32 a fingerprint. */
    V8_IDENTITY,
    V8_ADDRESS,
};

UNWIND_INLINE bool v8_is_pointer(uint64_t value)
{
    const uint64_t past_addresses = 48;

    return value % 8 == 1 && value > SR_BLOCK && value >> past_addresses == 0;
}

UNWIND_INLINE int32_t v8_smi(uint64_t value)
{
    return (int32_t)(value >> 32);
}

/* A script's id and a function's number in it. */
UNWIND_INLINE uint64_t v8_identity(uint32_t script, uint32_t number)
{
    return (uint64_t)script << 32 | number;
}
