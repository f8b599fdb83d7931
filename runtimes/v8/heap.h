/* Reads objects in the heap of a V8 that is running. Any of them may have been moved by now. */
#pragma once

#include "runtimes/v8/layout.h"
#include "sampler/runtime/plugin.h"

enum {
    V8_SCALES = 3, /* of a bytecode's operands: 1, 2 or 4 bytes */
};

/* What the sampler keeps for one file of V8. */
struct v8_file {
    uint8_t bytecode_sizes[V8_SCALES][UINT8_MAX + 1];
    struct map scripts;    /* by their contents */
    struct map script_ids; /* for each process a map of the same, by where it has them */
    size_t script_bytes;
    struct {
        uint64_t script, address;
    } wasm_modules[16]; /* that have been seen last */
    size_t wasm_module_count;
    size_t wasm_bytes_word; /* in a NativeModule, once it is known */
};

struct heap {
    const struct v8_layout *layout;
    struct memory *memory;
    struct v8_file *file;
    uint64_t process, thread;
};

static inline uint64_t heap_number(const struct heap *heap, uint64_t object, uint64_t offset,
                                   size_t size)
{
    return v8_is_pointer(object) ? memory_number(heap->memory, object - 1 + offset, size) : 0;
}

static inline uint64_t heap_field(const struct heap *heap, uint64_t object, uint64_t offset)
{
    return heap_number(heap, object, offset, 8);
}

/* The same, but not from a page that has been read before. */
static inline uint64_t heap_field_now(const struct heap *heap, uint64_t object, uint64_t offset)
{
    memory_refresh(heap->memory, object - 1 + offset, 8);
    return heap_field(heap, object, offset);
}

/* UINT16_MAX for what is no object, or has been moved. */
static inline uint16_t heap_type(const struct heap *heap, uint64_t object)
{
    uint64_t map = heap_field(heap, object, 0);

    return v8_is_pointer(map) ? (uint16_t)heap_number(heap, map, heap->layout->map_type, 2)
                              : UINT16_MAX;
}

static inline bool heap_is_string(const struct heap *heap, uint64_t object)
{
    return heap_type(heap, object) < heap->layout->types.no_string;
}

/* An item of an array of values, of any sort; 0 past its end. A weak pointer is made a plain one.
 */
static inline uint64_t heap_item(const struct heap *heap, uint64_t array, uint64_t index)
{
    int32_t length = v8_smi(heap_field(heap, array, heap->layout->array_length));
    uint64_t item = length > 0 && index < (uint64_t)length
                        ? heap_field(heap, array, heap->layout->array_items + 8 * index)
                        : 0;

    return item % 2 ? item & ~(uint64_t)V8_WEAK : item;
}

/* heap.c. Where the characters of a string are. False unless it is one, and is in one piece. */
bool stackring_v8_characters(const struct heap *heap, uint64_t string, struct sr_text *text);

/* A string as UTF-8. What is no string gives an empty text, and false. */
bool stackring_v8_text(const struct heap *heap, uint64_t string, char text[SR_MAX_NAME]);

/* Replaces `bytes` with those of an object whose length is in the usual place. */
bool stackring_v8_bytes(const struct heap *heap, uint64_t array, size_t start, byte_vector *bytes);

/* describe.c */
bool stackring_v8_describe(const struct attached_runtime *runtime,
                           const struct sr_function *function, struct memory *memory,
                           struct description *description);

/* wasm.c. `instance` leads to the script with that id, unless the collector has moved it. */
bool stackring_v8_describe_wasm(const struct heap *heap, uint64_t instance, uint64_t script_id,
                                uint64_t address, struct description *description);
