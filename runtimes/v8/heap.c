#include "runtimes/v8/heap.h"

#include <stdio.h>

enum {
    MOST_PIECES = 64,
    LARGEST_ARRAY = 4 << 20,
};

static uint32_t length_of(const struct heap *heap, uint64_t string)
{
    return (uint32_t)heap_number(heap, string, heap->layout->string_length, 4);
}

static uint64_t part_of(const struct heap *heap, uint64_t string, uint64_t which)
{
    return heap_field(heap, string, heap->layout->string_text + which);
}

bool stackring_v8_characters(const struct heap *heap, uint64_t string, struct sr_text *text)
{
    uint64_t length = length_of(heap, string), offset = 0;

    for (int i = 0; i < 4 && length <= INT32_MAX && heap_is_string(heap, string); i++) {
        uint16_t type = heap_type(heap, string), shape = type & SHAPE;
        uint32_t width = type & ONE_BYTE ? 1 : 2;
        uint64_t start = string - 1 + heap->layout->string_text;

        /* If the string does not keep the address, its resource does, after its virtual table. */
        if (shape == EXTERNAL)
            start = type & UNCACHED
                        ? memory_number(heap->memory, part_of(heap, string, FIRST) + 8, 8)
                        : part_of(heap, string, SECOND);
        if (shape == SEQUENTIAL || shape == EXTERNAL) {
            *text = (struct sr_text){start + offset * width, (uint32_t)length * width, width};
            return true;
        }
        if (shape == CONS && length_of(heap, part_of(heap, string, SECOND)))
            break;
        if (shape == SLICED)
            offset += (uint32_t)v8_smi(part_of(heap, string, SECOND));
        string = part_of(heap, string, FIRST);
    }
    return false;
}

bool stackring_v8_text(const struct heap *heap, uint64_t string, char text[SR_MAX_NAME])
{
    uint64_t waiting[MOST_PIECES + 1] = {string};
    char piece[SR_MAX_NAME];
    size_t count = 1;

    *text = '\0';
    for (size_t i = 0; count && i < MOST_PIECES; i++) {
        uint64_t next = waiting[--count];
        size_t used = strlen(text);
        struct sr_text characters;

        if (stackring_v8_characters(heap, next, &characters) &&
            stackring_read_text(&characters, heap->memory, piece)) {
            snprintf(text + used, SR_MAX_NAME - used, "%s", piece);
        } else if (heap_is_string(heap, next) && (heap_type(heap, next) & SHAPE) == CONS) {
            waiting[count++] = part_of(heap, next, SECOND);
            waiting[count++] = part_of(heap, next, FIRST);
        } else {
            *text = '\0';
            return false;
        }
    }
    return true;
}

bool stackring_v8_bytes(const struct heap *heap, uint64_t array, size_t start, byte_vector *bytes)
{
    size_t length = (uint32_t)v8_smi(heap_field(heap, array, heap->layout->array_length));

    bytes->count = 0;
    if (heap_type(heap, array) == UINT16_MAX || length > LARGEST_ARRAY ||
        !vector_reserve(bytes, length) ||
        !memory_read(heap->memory, array - 1 + start, bytes->items, length))
        return false;
    bytes->count = length;
    return true;
}
