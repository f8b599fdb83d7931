/* A way to read an address space: a live process, a copy of a stack, or a recording in a test. */
#pragma once

#include "base/vector.h"

/* The first member of what implements it. */
struct memory {
    /* Reads some of the first `size` bytes, and returns how many; 0 if the first cannot be read. */
    size_t (*read)(struct memory *memory, uint64_t address, void *buffer, size_t size);
    /* Optional. Makes the next reads of those bytes see what is there by then. */
    void (*refresh)(struct memory *memory, uint64_t address, size_t size);
    /*
     * Optional. Appends a file to `bytes`, as the process would find it, if that has no more than
     * `most` bytes and the process's user may read it.
     */
    bool (*read_file)(struct memory *memory, const char *path, size_t most, byte_vector *bytes);
};

/* Returns how many of the first bytes could be read. The rest are then zeros. */
static inline size_t memory_read_part(struct memory *memory, uint64_t address, void *buffer,
                                      size_t size)
{
    uint8_t *bytes = buffer;
    size_t done = 0;

    for (size_t more = 1; more && done < size; done += more)
        more = memory->read(memory, address + done, bytes + done, size - done);
    memset(bytes + done, 0, size - done);
    return done;
}

/* False unless all of it could be read. */
static inline bool memory_read(struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    return memory_read_part(memory, address, buffer, size) == size;
}

/* A number of 1 to 8 bytes, or 0. */
static inline uint64_t memory_number(struct memory *memory, uint64_t address, size_t size)
{
    uint64_t number = 0;

    memory_read(memory, address, &number, size);
    return number;
}

/* A number of 8 bytes, such as a pointer, or 0. */
static inline uint64_t memory_word(struct memory *memory, uint64_t address)
{
    return memory_number(memory, address, 8);
}

/* As much of a C string as fits, and can be read. Returns `text`. */
static inline char *memory_text(struct memory *memory, uint64_t address, char *text, size_t size)
{
    memory_read(memory, address, text, size - 1);
    text[size - 1] = '\0';
    return text;
}

static inline void memory_refresh(struct memory *memory, uint64_t address, size_t size)
{
    if (memory->refresh)
        memory->refresh(memory, address, size);
}
