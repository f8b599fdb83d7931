/* What the fuzz targets share. Each says how it divides its input; seeds.py writes inputs so. */
#pragma once

#include "base/cursor.h"
#include "base/minmax.h"
#include "base/vector.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

/* Declares what the linker calls in place of a function of the library. */
#define STAND_IN(name)                                                                             \
    __typeof__(stackring_##name) stand_in_##name __asm__("__wrap_stackring_" #name)

/* In a block of exactly its size, so that a read past its end is seen. The caller frees it. */
struct part {
    uint8_t *bytes;
    size_t size;
};

static inline struct part take_rest(struct cursor *input, size_t most)
{
    size_t size = input->failed ? 0 : MIN(most, input->end - input->at);
    struct part part = {malloc(size), size};

    if (size)
        memcpy(part.bytes, cursor_take(input, size), size);
    return part;
}

/* Two bytes of length, and then as much of that as there is. */
static inline struct part take_part(struct cursor *input)
{
    return take_rest(input, cursor_unsigned(input, 2));
}

static inline void fill(struct cursor *input, void *value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)value)[i] = cursor_byte(input);
}

static inline int file_of(const void *bytes, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);

    REQUIRE(pwrite(fd, bytes, size, 0) == (ssize_t)size);
    return fd;
}

/* Has the sanitizer look at each byte. */
static inline void touch(const char *text)
{
    __asm__ volatile("" : : "r"(strlen(text ?: "")));
}
