/* Makes frames of V8's functions. */
#pragma once

#include "runtimes/v8/take_fingerprint.h"

/* What sr_v8_read_function() returns, unless it is a script's id plus IN_SCRIPT. */
enum {
    NO_FUNCTION,
    NOT_IN_SCRIPT,
    IN_SCRIPT,
};

#define SHARED_FIELD(type, walk, offset) SR_FIELD(type, (walk)->managed.code_object, offset)

UNWIND_INLINE void begin_v8_function(struct sr_walk *walk, enum v8_function what, uint64_t identity,
                                     uint64_t address)
{
    struct sr_function *function = &walk->managed.function;

    /* No function has this identity. */
    if (walk->managed.heap == SR_HEAP_CHANGED && what != V8_STUB) {
        what = V8_INTERPRETED;
        identity = address = 0;
    }
    begin_function(walk, what == V8_STUB ? STACKRING_FRAME_JIT : walk->managed.runtime.kind,
                   SR_IN_PROCESS, what | (uint64_t)walk->sample.tid << 8, identity);
    function->numbers[V8_ADDRESS] = address;
    function->key = sr_mix(function->key, address);
}

/* Only a request needs one, and it is no part of the key. */
UNWIND_INLINE bool needs_fingerprint(struct sr_walk *walk)
{
    return walk->managed.heap != SR_HEAP_CHANGED && !is_function_known(walk);
}

/* The frame of a function that cannot be told any more. */
UNWIND_INLINE uint64_t unknown_frame(struct sr_walk *walk)
{
    begin_v8_function(walk, V8_INTERPRETED, 0, 0);
    return sr_frame_at(sr_find_function(walk->handle), SR_NO_POSITION);
}

/*
 * Reads a function's SharedFunctionInfo. The function itself is not checked: if the collector has
 * moved it since the sample was taken, all but its map is still there for a while.
 */
GLOBAL uint64_t sr_v8_read_function(sr_handle handle, uint64_t function)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !v8_is_pointer(function))
        return NO_FUNCTION;
    V8(walk);

    own->shared = field(walk, function, layout->function_shared);
    if (!v8_is_pointer(own->shared) ||
        !read_bytes(walk, managed->code_object, own->shared - 1, layout->shared_number + 4U))
        return NO_FUNCTION;

    uint64_t map = SHARED_FIELD(uint64_t, walk, 0), result;
    uint64_t script = SHARED_FIELD(uint64_t, walk, layout->shared_script);

    if (map != own->shared_map && type_in_map(walk, map) != layout->types.shared)
        return NO_FUNCTION;
    own->shared_map = map;
    if (recall(walk, script, 0, &result))
        return result;

    uint16_t type = type_of(walk, script);
    uint64_t held = script;

    if (layout->debug_info_script && type == layout->types.debug_info) {
        held = field(walk, script, layout->debug_info_script);
        type = type_of(walk, held);
    }
    result = type == layout->types.script
                 ? IN_SCRIPT + (uint64_t)(uint32_t)v8_smi(field(walk, held, layout->script_id))
                 : NOT_IN_SCRIPT;
    remember(walk, script, 0, result);
    return result;
}

/* The range of the function that has been read last, which is in a script. */
UNWIND_INLINE uint64_t script_function(struct sr_walk *walk, enum v8_function what, uint64_t script)
{
    V8(walk);

    begin_v8_function(walk, what,
                      v8_identity((uint32_t)(script - IN_SCRIPT),
                                  SHARED_FIELD(uint32_t, walk, layout->shared_number)),
                      own->shared);
    if (needs_fingerprint(walk))
        managed->function.numbers[V8_WHAT] |= add_to_fingerprint(walk, 0, own->shared) << 32;
    return sr_find_function(walk->handle);
}

/* Whether it has that bytecode: by itself, in its baseline code, or in an InterpreterData. */
UNWIND_INLINE bool has_bytecode(struct sr_walk *walk, uint64_t bytecode)
{
    V8(walk);
    uint64_t data = SHARED_FIELD(uint64_t, walk, layout->shared_data);

    if (data != bytecode && type_of(walk, data) == layout->types.code)
        data = field(walk, data, layout->code_data);
    return data == bytecode || field(walk, data, 8) == bytecode;
}

/* A string's hash and length, which are one word. */
UNWIND_INLINE uint64_t string_identity(struct sr_walk *walk, uint64_t string)
{
    V8(walk);

    return type_of(walk, string) < layout->types.no_string
               ? field(walk, string, layout->string_length - 4U)
               : 0;
}

/* For a function that is in no script, and has been read last. 0 if it has no name. */
GLOBAL uint64_t sr_v8_builtin_frame(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    V8(walk);

    uint64_t name = SHARED_FIELD(uint64_t, walk, layout->shared_name);
    uint64_t identity = string_identity(walk, name);

    if (identity >> 32 == 0)
        return 0;
    begin_v8_function(walk, V8_BUILTIN, identity, name);
    return sr_frame_at(sr_find_function(handle), SR_NO_POSITION);
}

/* For the frame at the frame pointer, if the interpreter runs it; else 0. */
GLOBAL uint64_t sr_v8_interpreted_frame(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    V8(walk);

    uint64_t function = frame_slot(walk, FRAME_FUNCTION), slot = frame_slot(walk, FRAME_POSITION);
    uint64_t bytecode = frame_slot(walk, FRAME_BYTECODE), range;
    /* It counts from the pointer to the bytecode's object. */
    uint64_t position = (own->position ?: (uint64_t)v8_smi(slot)) + 1 - layout->bytecode_start;

    own->position = 0;
    if (!slot || (uint32_t)slot)
        return 0;
    if (!recall(walk, function, bytecode, &range)) {
        uint64_t script = sr_v8_read_function(handle, function);

        if (script == NOT_IN_SCRIPT || !v8_is_pointer(bytecode))
            return 0;
        /* In a deferred walk, the collector may have moved either. */
        if (script == NO_FUNCTION || !has_bytecode(walk, bytecode)) {
            uint16_t type = type_of(walk, bytecode);

            return type == layout->types.bytecode || type == UINT16_MAX ? unknown_frame(walk) : 0;
        }
        range = script_function(walk, V8_INTERPRETED, script);
        remember(walk, function, bytecode, range);
    }
    return sr_frame_at(range, position);
}

/* For a position in the code that has been found last. Only baseline code needs its function. */
GLOBAL uint64_t sr_v8_compiled_frame(sr_handle handle, uint64_t kind, uint64_t function,
                                     uint64_t position)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t range;

    if (!walk)
        return 0;
    V8(walk);

    if (kind == layout->baseline_kind) {
        uint64_t script = sr_v8_read_function(handle, function);

        if (script < IN_SCRIPT || SHARED_FIELD(uint64_t, walk, layout->shared_data) != own->code)
            return unknown_frame(walk);
        range = script_function(walk, V8_BASELINE, script);
    } else {
        begin_v8_function(walk, V8_OPTIMIZED, deopt_item(walk, layout->deopt_id), own->code);
        if (needs_fingerprint(walk))
            managed->function.numbers[V8_WHAT] |= sr_v8_code_fingerprint(handle) << 32;
        range = sr_find_function(handle);
    }
    return sr_frame_at(range, position);
}

/* `regexp` is what its compiled code is given: a JSRegExp, or from V8 12.9 a RegExpData. */
GLOBAL uint64_t sr_v8_regexp_frame(sr_handle handle, uint64_t regexp)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    V8(walk);

    uint8_t offset = type_of(walk, regexp) == layout->types.regexp ? layout->regexp_source
                                                                   : layout->regexp_data_source;
    uint64_t pattern = v8_is_pointer(regexp) ? field(walk, regexp, offset) : 0;
    uint64_t identity = string_identity(walk, pattern);

    begin_v8_function(walk, V8_REGEXP, identity, identity ? pattern : 0);
    return sr_frame_at(sr_find_function(handle), SR_NO_POSITION);
}

/* The first field of an object that is of a type; 0 if it has none. Where it was is only a hint. */
GLOBAL uint64_t sr_v8_field_of_type(sr_handle handle, uint64_t object, uint64_t type)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !v8_is_pointer(object) || !type)
        return 0;

    uint64_t hint = recall_in_process(walk, type, 1);

    NO_UNROLL
    for (uint64_t i = 0; i < WASM_INSTANCE_WORDS; i++) {
        uint64_t offset = untracked(walk, i ? 8 * i : hint), held = field(walk, object, offset);

        if (untracked(walk, type_of(walk, held)) == untracked(walk, type)) {
            if (offset != hint)
                remember_in_process(walk, type, 1, offset);
            return held;
        }
    }
    return 0;
}

/* The id of the script that stands for an instance's module; 0 if it is no instance. */
GLOBAL uint64_t sr_v8_wasm_script(sr_handle handle, uint64_t instance)
{
    const uint64_t of_instance = 2;
    struct sr_walk *walk = walk_of(handle);
    uint64_t id;

    if (!walk)
        return 0;
    V8(walk);

    if (recall(walk, instance, of_instance, &id))
        return id;

    /* From V8 12.2 a frame has an instance's trusted data, and not the instance itself. */
    uint64_t object = type_of(walk, instance) == layout->types.wasm_instance
                          ? instance
                          : sr_v8_field_of_type(handle, instance, layout->types.wasm_instance);

    object = sr_v8_field_of_type(handle, object ?: instance, layout->types.wasm_module);
    object = sr_v8_field_of_type(handle, object, layout->types.script);
    id = object ? (uint32_t)v8_smi(field(walk, object, layout->script_id)) : 0;
    remember(walk, instance, of_instance, id);
    return id;
}

/*
 * No object in the heap knows where a function of WebAssembly starts, so the sampler names each
 * aligned line of code. The key has its module and its bytes, as V8 reuses addresses. The instance
 * is only a way to the module.
 */
GLOBAL uint64_t sr_v8_wasm_frame(sr_handle handle, uint64_t instance)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    uint64_t line = frame_address(walk) - frame_address(walk) % CODE_ALIGNMENT;
    uint64_t script = sr_v8_wasm_script(handle, instance);

    if (!script || walk->managed.heap == SR_HEAP_CHANGED)
        return unknown_frame(walk);
    begin_v8_function(walk, V8_WASM, script, line);
    walk->managed.function.numbers[V8_ADDRESS] = instance;
    add_table(walk, 0, line, line, CODE_ALIGNMENT);
    return sr_frame_at(sr_find_function(handle), SR_NO_POSITION);
}

/* For the glue between JavaScript and WebAssembly. */
GLOBAL uint64_t sr_v8_stub_frame(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !is_shown(walk, STACKRING_FRAME_JIT))
        return 0;
    begin_v8_function(walk, V8_STUB, 0, 0);
    return sr_frame_at(sr_find_function(handle), SR_NO_POSITION);
}
