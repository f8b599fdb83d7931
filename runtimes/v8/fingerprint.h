/*
 * An object that the collector has dropped can stay intact, while newer objects take the places
 * that it points to. Its own id then proves nothing of the names that it leads to. So a request has
 * a fingerprint: a hash of the function's number, name and script, and then the same of each
 * function that it inlines. The walker takes it with the sample, and the sampler again as it reads
 * the names.
 */
#pragma once

#include "runtimes/v8/layout.h"

/* Reads the word at an offset in an object, or gives 0. Its calls are direct once inlined. */
typedef uint64_t v8_reader(void *context, uint64_t object, uint64_t offset);

UNWIND_INLINE uint16_t v8_read_type(v8_reader *read, void *context, const struct v8_layout *layout,
                                    uint64_t object)
{
    return v8_is_pointer(object)
               ? (uint16_t)read(context, read(context, object, 0), layout->map_type)
               : UINT16_MAX;
}

/* 0 for what is no string. */
UNWIND_INLINE uint32_t v8_read_length(v8_reader *read, void *context,
                                      const struct v8_layout *layout, uint64_t string)
{
    return v8_read_type(read, context, layout, string) < layout->types.no_string
               ? (uint32_t)(read(context, string, layout->string_length - 4U) >> 32)
               : 0;
}

/*
 * How far a hash of a string's ending has got: `left` characters precede what it has, and `end` of
 * them are in `piece`. The walker keeps this where the verifier does not follow it.
 */
struct v8_ending {
    uint64_t hash, words, left, piece, end;
};

/* Hashes up to 24 bytes at the end of a string that is in the heap, in one piece or in a few. */
UNWIND_INLINE uint64_t v8_hash_ending(v8_reader *read, void *context,
                                      const struct v8_layout *layout, uint64_t string,
                                      volatile struct v8_ending *at)
{
    const unsigned most_steps = 8, most_words = 3;
    uint64_t text = layout->string_text;

    at->hash = at->left = at->end = v8_read_length(read, context, layout, string);
    at->piece = string;
    at->words = 0;
    for (unsigned step = 0; step < most_steps && at->words < most_words && at->left; step++) {
        uint64_t piece = at->piece, end = at->end;
        uint16_t type = v8_read_type(read, context, layout, piece), shape = type & SHAPE;

        if (type >= layout->types.no_string || shape == EXTERNAL || shape == SLICED)
            break;
        if (shape == SEQUENTIAL) {
            uint64_t width = type & ONE_BYTE ? 1 : 2, size = end * width < 8 ? end * width : 8;

            at->hash = sr_mix(at->hash,
                              read(context, piece, text + end * width - 8) >> (64 - 8 * size) % 64);
            at->end = at->left -= size / width;
            at->piece = string;
            at->words++;
            continue;
        }

        uint64_t first = read(context, piece, text + FIRST);
        uint64_t before = v8_read_length(read, context, layout, first);

        at->piece = end > before ? read(context, piece, text + SECOND) : first;
        at->end = end > before ? end - before : end;
    }
    return at->hash;
}

/* Hashes a script's id, the length of its source and the end of its name. */
UNWIND_INLINE uint64_t v8_hash_script(v8_reader *read, void *context,
                                      const struct v8_layout *layout, uint64_t script,
                                      struct v8_ending *ending)
{
    uint64_t name = read(context, script, layout->script_name);
    uint64_t hash = v8_hash_ending(read, context, layout, name, ending);
    uint32_t length =
        v8_read_length(read, context, layout, read(context, script, layout->script_source));

    return sr_mix(hash, read(context, script, layout->script_id) | length);
}

/* What a ScopeInfo says of its function. A name that it lacks is 0. */
struct v8_scope {
    uint64_t name, inferred_name;
    uint32_t start; /* the position in the source */
};

/* The parts of a ScopeInfo that may be missing follow its variables: see V8's scope-info.tq. */
UNWIND_INLINE struct v8_scope v8_read_scope(v8_reader *read, void *context,
                                            const struct v8_layout *layout, uint64_t scope)
{
    const uint64_t class_variable = 1 << 10, function_name = 3 << 12, inferred_name = 1 << 14;
    const uint64_t most_listed = 75, fixed_slots = 3;
    bool has_early_position = layout->scope_variables > fixed_slots;
    uint64_t flags = read(context, scope, 8) >> (layout->has_plain_scope_flags ? 0 : 32);
    uint64_t variables = (uint32_t)v8_smi(read(context, scope, 8 * fixed_slots));
    uint64_t slot = 1U + layout->scope_variables + (variables < most_listed ? variables : 1) +
                    variables + !!(flags & class_variable);
    struct v8_scope found = {0};

    if (flags & function_name)
        found.name = read(context, scope, 8 * slot);
    slot += flags & function_name ? 2 : 0;
    if (flags & inferred_name)
        found.inferred_name = read(context, scope, 8 * slot++);

    int32_t start = v8_smi(read(context, scope, 8 * (has_early_position ? 1 + fixed_slots : slot)));

    found.start = start < 0 ? 0 : (uint32_t)start;
    return found;
}

/* Hashes where a function starts, and the end of its name. `scope` may be no ScopeInfo. */
UNWIND_INLINE uint64_t v8_hash_scope(v8_reader *read, void *context, const struct v8_layout *layout,
                                     uint64_t scope, struct v8_ending *ending)
{
    if (v8_read_type(read, context, layout, scope) != layout->types.scope)
        return 0;

    struct v8_scope found = v8_read_scope(read, context, layout, scope);
    uint64_t name =
        v8_read_length(read, context, layout, found.name) ? found.name : found.inferred_name;

    return sr_mix(v8_hash_ending(read, context, layout, name, ending), found.start);
}

UNWIND_INLINE uint32_t v8_add_to_fingerprint(uint32_t fingerprint, uint64_t script_hash,
                                             uint64_t scope_hash, uint32_t number)
{
    return (uint32_t)(sr_mix(sr_mix(sr_mix(fingerprint, script_hash), scope_hash), number) >> 32);
}
