/*
 * Finds the code object that holds an address. A function's own may be another by now, and V8's
 * index of them is in none of its tables. But each starts with the same map, and is aligned.
 */
#pragma once

#include "runtimes/v8/state.h"

enum {
    CODE_ALIGNMENT = 32, /* of the first instruction */
    CODE_HEADER = 64,    /* has all the fields that the walker needs */
    BLOCKS_AT_ONCE = 64,
    LARGEST_FUNCTION = 4 << 20,
    LARGEST_STUB = 64 << 10,
};

enum code_search {
    SEARCH_GOES_ON,
    SEARCH_FOUND,
    SEARCH_FAILED,
};

#define CODE_FIELD(type, walk, offset) SR_FIELD(type, (walk)->managed.large_object, offset)

/* These two are for the code that has been found last. Only optimized code has such items. */
UNWIND_INLINE uint64_t code_kind(struct sr_walk *walk)
{
    const uint32_t kind_mask = 15;
    V8(walk);

    return CODE_FIELD(uint32_t, walk, layout->code_flags) & kind_mask;
}

UNWIND_INLINE uint64_t deopt_item(struct sr_walk *walk, uint64_t index)
{
    V8(walk);

    return field(walk, CODE_FIELD(uint64_t, walk, layout->code_data),
                 layout->array_items + 8 * index);
}

/* Tries whether a code object starts at `stream`, and if so, whether it holds the address. */
GLOBAL int sr_v8_try_code(sr_handle handle, uint64_t stream, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !read_bytes(walk, walk->managed.large_object, stream, CODE_HEADER))
        return SEARCH_GOES_ON;
    V8(walk);

    uint64_t map = CODE_FIELD(uint64_t, walk, 0);

    if (map != own->stream_map && type_in_map(walk, map) != layout->types.stream)
        return SEARCH_GOES_ON;
    own->stream_map = map;
    own->code = layout->stream_code ? CODE_FIELD(uint64_t, walk, layout->stream_code) : stream + 1;
    own->code_start = stream + layout->stream_start;
    if (layout->stream_code &&
        (!read_bytes(walk, managed->large_object, own->code - 1, CODE_HEADER) ||
         CODE_FIELD(uint64_t, walk, layout->code_stream) != stream + 1))
        return SEARCH_GOES_ON;
    return address - own->code_start < CODE_FIELD(uint32_t, walk, layout->code_size)
               ? SEARCH_FOUND
               : SEARCH_FAILED;
}

/* Searches backwards from the object that would start at `last`, to the start of its block. */
GLOBAL int sr_v8_search_code_block(sr_handle handle, uint64_t last, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t start = last - last % SR_FRAME_BLOCK + last % CODE_ALIGNMENT;
    uint64_t size = AT_MOST(last - start + 8, SR_FRAME_BLOCK);

    if (!walk || start < walk->managed.own_code[0].range.start ||
        !read_bytes(walk, walk->managed.frame_block, start, (uint32_t)size))
        return SEARCH_FAILED;
    NO_UNROLL
    for (int64_t at = SR_FRAME_BLOCK - CODE_ALIGNMENT; at >= 0; at -= CODE_ALIGNMENT) {
        if ((uint64_t)at >= untracked(walk, size) ||
            !v8_is_pointer(SR_FIELD(uint64_t, walk->managed.frame_block + at, 0)))
            continue;

        int result = sr_v8_try_code(handle, start + (uint64_t)at, address);

        if (result != SEARCH_GOES_ON)
            return result;
    }
    return SEARCH_GOES_ON;
}

UNWIND_INLINE uint64_t blocks_back(uint64_t last, uint64_t blocks)
{
    uint64_t end = last - last % SR_FRAME_BLOCK - (blocks - 1) * SR_FRAME_BLOCK;

    return end - CODE_ALIGNMENT + last % CODE_ALIGNMENT;
}

GLOBAL int sr_v8_search_code_blocks(sr_handle handle, uint64_t last, uint64_t address)
{
    int result = sr_v8_search_code_block(handle, last, address);

    NO_UNROLL
    for (uint64_t i = 1; i < BLOCKS_AT_ONCE && result == SEARCH_GOES_ON; i++)
        result = sr_v8_search_code_block(handle, blocks_back(last, i), address);
    return result;
}

/* Sets `code` and `code_start`. What was found for the address last time is only a hint. */
GLOBAL int sr_v8_find_code(sr_handle handle, uint64_t address, uint64_t largest)
{
    const uint64_t stride = (uint64_t)BLOCKS_AT_ONCE * SR_FRAME_BLOCK;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    V8(walk);

    uint64_t line = address - address % CODE_ALIGNMENT, last = line - layout->stream_start;
    uint64_t hint = recall_in_process(walk, line, 0);

    if (hint && sr_v8_try_code(handle, hint, address) == SEARCH_FOUND)
        return true;

    int result = SEARCH_GOES_ON;

    NO_UNROLL
    for (uint64_t done = 0; done < LARGEST_FUNCTION && result == SEARCH_GOES_ON; done += stride) {
        OPAQUE(largest);
        if (done >= largest)
            break;
        result = sr_v8_search_code_blocks(handle, last, address);
        last = blocks_back(last, BLOCKS_AT_ONCE);
    }
    if (result == SEARCH_FOUND)
        remember_in_process(walk, line, 0, own->code_start - layout->stream_start);
    return result == SEARCH_FOUND;
}
