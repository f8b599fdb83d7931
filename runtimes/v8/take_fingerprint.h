/* The walker's half of fingerprint.h. */
#pragma once

#include "runtimes/v8/code.h"

enum {
    INLININGS_AT_ONCE = 8
};

UNWIND_INLINE uint64_t read_for_walk(void *walk, uint64_t object, uint64_t offset)
{
    return untracked(walk, v8_is_pointer(object) ? field(walk, object, offset) : 0);
}

/* `script` is what a SharedFunctionInfo has in that field. */
GLOBAL uint64_t sr_v8_hash_script(sr_handle handle, uint64_t script)
{
    const uint64_t of_script = 3;
    struct sr_walk *walk = walk_of(handle);
    uint64_t hash, held = script;

    if (!walk)
        return 0;
    V8(walk);

    if (recall(walk, script, of_script, &hash))
        return hash;
    if (layout->debug_info_script && type_of(walk, script) == layout->types.debug_info)
        held = field(walk, script, layout->debug_info_script);
    hash = v8_hash_script(read_for_walk, walk, layout, held, &own->ending);
    remember(walk, script, of_script, hash);
    return hash;
}

GLOBAL uint64_t sr_v8_hash_scope(sr_handle handle, uint64_t scope)
{
    const uint64_t of_scope = 4;
    struct sr_walk *walk = walk_of(handle);
    uint64_t hash;

    if (!walk)
        return 0;
    V8(walk);

    if (recall(walk, scope, of_scope, &hash))
        return hash;
    hash = v8_hash_scope(read_for_walk, walk, layout, scope, &own->ending);
    remember(walk, scope, of_scope, hash);
    return hash;
}

/* The pointer to the SharedFunctionInfo may be weak, and may be to a wrapper. */
UNWIND_INLINE uint64_t add_to_fingerprint(struct sr_walk *walk, uint64_t fingerprint,
                                          uint64_t shared)
{
    V8(walk);

    shared &= ~(uint64_t)V8_WEAK;
    if (type_of(walk, shared) != layout->types.shared)
        shared = field(walk, shared, 8);
    return v8_add_to_fingerprint(
        (uint32_t)fingerprint,
        sr_v8_hash_script(walk->handle, field(walk, shared, layout->shared_script)),
        sr_v8_hash_scope(walk->handle, field(walk, shared, layout->shared_name)),
        (uint32_t)field(walk, shared, layout->shared_number));
}

/* Adds the callees of some of the code's inlinings, from the one with the index `first` on. */
GLOBAL uint64_t sr_v8_add_inlinings(sr_handle handle, uint64_t fingerprint, uint64_t inlinings,
                                    uint64_t first, uint64_t count)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    V8(walk);

    NO_UNROLL
    for (uint64_t i = 0; i < INLININGS_AT_ONCE && first + i < untracked(walk, count); i++) {
        uint64_t offset = layout->array_items + (first + i) * sizeof(struct v8_inlining) +
                          __builtin_offsetof(struct v8_inlining, literal);
        int32_t literal = (int32_t)field(walk, inlinings, offset);
        uint64_t shared = literal < 0 ? deopt_item(walk, layout->deopt_shared)
                                      : field(walk, deopt_item(walk, layout->deopt_literals),
                                              layout->array_items + 8 * (uint64_t)literal);

        fingerprint = add_to_fingerprint(walk, fingerprint, shared);
    }
    return fingerprint;
}

/* For the optimized code that has been found last. */
GLOBAL uint64_t sr_v8_code_fingerprint(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    V8(walk);

    uint64_t inlinings = deopt_item(walk, layout->deopt_inlinings);
    uint64_t size = (uint32_t)v8_smi(field(walk, inlinings, layout->array_length));
    uint64_t count = size / sizeof(struct v8_inlining);
    uint64_t fingerprint = add_to_fingerprint(walk, 0, deopt_item(walk, layout->deopt_shared));

    NO_UNROLL
    for (uint64_t i = 0; i < MOST_INLININGS && i < untracked(walk, count); i += INLININGS_AT_ONCE)
        fingerprint = sr_v8_add_inlinings(handle, fingerprint, inlinings, i, count);
    return fingerprint;
}
