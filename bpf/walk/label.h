/*
 * How a runtime's walker gives the sample a label, such as the name of the task that is running. It
 * does so while it copies its list. A sample has one such label at most, and the first stands.
 */
#pragma once

#include "bpf/walk/platform.h"

enum {
    SR_LABEL_RUN = 16, /* characters */
};

/* Text that the compiler turns into numbers. Linux 5.10 refuses the section that a string needs. */
union sr_label_start {
    char text[16];
    uint64_t words[2];
};

_Static_assert(sizeof(union sr_label_start) + SR_LABEL_VALUE + 8 <= 8ULL * SR_WALKERS_LABEL_WORDS,
               "The longest label fits, and a word can be written at its end.");

/* Begins a label, unless there is one. The key and the start of the value are literals. */
#define BEGIN_LABEL(walk, key, start)                                                              \
    begin_label(walk, (union sr_label_start){key "\0" start}, sizeof(key), sizeof(start))

UNWIND_INLINE bool begin_label(struct sr_walk *walk, union sr_label_start start, uint32_t key_size,
                               uint32_t value_size)
{
    struct sr_label *label = &walk->label;

    if (label->size)
        return false;
    SR_SET_FIELD(uint64_t, label->text, 0, start.words[0]);
    SR_SET_FIELD(uint64_t, label->text, 8, start.words[1]);
    label->size = key_size + value_size;
    label->limit = key_size + SR_LABEL_VALUE + 1;
    return true;
}

/* Adds a code point to the value. One that does not fit ends the value, and so does a zero. */
GLOBAL int sr_add_to_label(sr_handle handle, uint32_t character)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;

    struct sr_label *label = &walk->label;
    struct sr_utf8 encoded = sr_utf8(character);

    if (!character || label->size + encoded.size > label->limit) {
        label->limit = 0;
        return false;
    }
    SR_SET_FIELD(uint64_t, label->text + AT_MOST(label->size - 1, sizeof label->text - 8), 0,
                 encoded.bytes);
    label->size += encoded.size;
    return true;
}

/* Adds some of the code points in `head`. False once there are no more to add. */
GLOBAL int sr_add_label_run(sr_handle handle, uint64_t first, uint64_t count, uint64_t width)
{
    struct sr_walk *walk = walk_of(handle);
    uint32_t mask = UINT32_MAX >> (32 - 8 * width) % 32;

    NO_UNROLL
    for (uint64_t i = 0; walk && i < SR_LABEL_RUN; i++) {
        const uint8_t *at = walk->managed.head + AT_MOST((first + i) * width, SR_DIGEST_CHUNK);

        if (first + i >= count || !sr_add_to_label(handle, SR_FIELD(uint32_t, at, 0) & mask))
            return false;
    }
    return true;
}

/*
 * Adds `count` code points from the process's memory. Each has 1, 2 or 4 bytes, as `width` says. If
 * they cannot be read, it takes the label back and returns false.
 */
UNWIND_INLINE bool add_text_to_label(struct sr_walk *walk, uint64_t address, uint64_t count,
                                     uint64_t width)
{
    count = AT_MOST(count, SR_LABEL_VALUE);
    walk->managed.head_size = 0;
    if (!width || !read_bytes(walk, walk->managed.head, address,
                              (uint32_t)AT_MOST(count * width, SR_DIGEST_CHUNK))) {
        walk->label.size = 0;
        return false;
    }
    NO_UNROLL
    for (uint64_t first = 0; first < SR_LABEL_VALUE; first += SR_LABEL_RUN)
        if (!sr_add_label_run(walk->handle, first, count, width))
            break;
    return true;
}

/* Adds a number below 10^19, in decimal. */
GLOBAL int sr_add_number_to_label(sr_handle handle, uint64_t number)
{
    NO_UNROLL
    for (uint64_t i = 0, unit = 1000000000000000000; i < 19; i++, unit /= 10) {
        OPAQUE(number);
        if (number >= unit || unit == 1)
            sr_add_to_label(handle, (uint32_t)('0' + number / unit % 10));
    }
    return 0;
}
