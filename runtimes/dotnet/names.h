/* Begins the function for code that has been found: see union dotnet_numbers, and vm/method.hpp. */
#pragma once

#include "runtimes/dotnet/state.h"

enum {
    CLASSIFICATION = 7, /* among a MethodDesc's flags */
    IS_DYNAMIC = 7,
    IS_IL_STUB = 1 << 15, /* among a dynamic one's */
};

UNWIND_INLINE void begin_numbered(struct sr_walk *walk, uint8_t kind, enum sr_sharing sharing,
                                  union dotnet_numbers numbers)
{
    begin_function(walk, kind, sharing, numbers.words[0], numbers.words[1]);
    walk->managed.function.numbers[2] = numbers.words[2];
}

UNWIND_INLINE void begin_stub(struct sr_walk *walk)
{
    begin_numbered(walk, STACKRING_FRAME_JIT, SR_SHARED,
                   (union dotnet_numbers){.what = DOTNET_STUB});
}

UNWIND_INLINE void begin_precompiled(struct sr_walk *walk)
{
    DOTNET(walk);

    begin_numbered(walk, managed->runtime.kind, SR_IN_PROCESS,
                   (union dotnet_numbers){.what = DOTNET_PRECOMPILED,
                                          .row = (uint32_t)own->row,
                                          .offset = own->body.begin,
                                          .address = own->base,
                                          .owner = own->owner});
}

/*
 * Code is freed in two ways. A dynamic method goes by itself, and is told from its successor by its
 * name and size. An assembly goes with its loader allocator, whose serial number tells it from the
 * next.
 */
GLOBAL int sr_dotnet_begin_compiled(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    DOTNET(walk);

    uint64_t method = FETCH(uint64_t, walk, own->header + layout->header_method);

    fetch_object(walk, method, 8);
    if ((OBJECT_FIELD(uint16_t, walk, layout->method_flags) & CLASSIFICATION) == IS_DYNAMIC) {
        bool is_stub = FETCH(uint32_t, walk, method + layout->dynamic_flags) & IS_IL_STUB;

        begin_numbered(walk, is_stub ? STACKRING_FRAME_JIT : managed->runtime.kind, SR_SHARED,
                       (union dotnet_numbers){.what = DOTNET_DYNAMIC});
        managed->function.key = sr_mix(managed->function.key, own->body.end - own->body.begin);
        return sr_add_c_string(handle, 0, FETCH(uint64_t, walk, method + layout->dynamic_name));
    }

    /* Its chunk has the upper bits of its row. */
    uint32_t bits = layout->method_row_bits % ROW_BITS;
    uint32_t row = OBJECT_FIELD(uint16_t, walk, layout->method_row) & ((1U << bits) - 1);

    fetch_object(walk,
                 method - layout->chunk_size -
                     (uint64_t)layout->method_alignment *
                         OBJECT_FIELD(uint8_t, walk, layout->method_chunk_index),
                 24);

    union dotnet_numbers numbers = {
        .what = DOTNET_COMPILED,
        .row = row | (uint32_t)OBJECT_FIELD(uint16_t, walk, layout->chunk_rows) << bits,
        .address = own->header,
        .owner = OBJECT_FIELD(uint64_t, walk, layout->chunk_type)};
    uint64_t module = 0;

    if (own->is_collectible) {
        module = FETCH(uint64_t, walk, numbers.owner + layout->type_module);

        uint64_t allocator = FETCH(uint64_t, walk, module + layout->module_allocator);

        numbers.serial =
            FETCH(uint32_t, walk, allocator + layout->allocator_references + ALLOCATOR_SERIAL);
    }
    begin_numbered(walk, managed->runtime.kind, SR_IN_PROCESS, numbers);
    /* A generic method's code goes with its type arguments, while its own module may stay. */
    managed->function.key =
        sr_mix(sr_mix(managed->function.key, module), own->body.end - own->body.begin);
    return 0;
}
