/*
 * Reads little-endian data that cannot be trusted. A read past the end yields zero and marks the
 * cursor as failed for good, so a parser checks once, after a group of reads.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A string literal as two arguments: its bytes, and their count without the terminator. */
#define LITERAL(text) text, sizeof(text) - 1

struct cursor {
    const uint8_t *bytes;
    size_t at, end;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.bytes = bytes ?: "", .end = size};
}

static inline bool cursor_has_more(const struct cursor *cursor)
{
    return !cursor->failed && cursor->at < cursor->end;
}

static inline void cursor_seek(struct cursor *cursor, uint64_t position)
{
    if (position > cursor->end)
        cursor->failed = true;
    else
        cursor->at = position;
}

/* The next `size` bytes, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
    if (cursor->failed || size > cursor->end - cursor->at) {
        cursor->failed = true;
        return NULL;
    }
    cursor->at += size;
    return cursor->bytes + cursor->at - size;
}

/* A cursor over the next `size` bytes. Positions in it count from the same origin. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t size)
{
    struct cursor part = *cursor;

    cursor_take(cursor, size);
    part.end = cursor->at;
    part.failed = cursor->failed;
    return part;
}

/* A number of 1 to 8 bytes. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
    const uint8_t *bytes = cursor_take(cursor, size);
    uint64_t value = 0;

    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

/* The four bytes at a position, such as an instruction; 0 if they are not all there. */
static inline uint32_t u32_at(const void *bytes, size_t size, uint64_t position)
{
    struct cursor cursor = cursor_over(bytes, size);

    cursor_seek(&cursor, position);
    return (uint32_t)cursor_unsigned(&cursor, 4);
}

static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline int64_t cursor_signed(struct cursor *cursor, size_t size)
{
    return sign_extend(cursor_unsigned(cursor, size), 8 * (unsigned)size);
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
    if (cursor_has_more(cursor))
        return cursor->bytes[cursor->at++];
    cursor->failed = true;
    return 0;
}

/* DWARF 5, section 7.6. Bits past the 64th are dropped, and no number takes more than 16 bytes. */
static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    unsigned bits = 0;
    uint8_t byte;

    if (!is_signed && cursor_has_more(cursor) && cursor->bytes[cursor->at] < 0x80)
        return cursor->bytes[cursor->at++];
    do {
        cursor->failed |= bits == 16 * 7;
        byte = cursor_byte(cursor);
        if (bits < 64)
            value |= (uint64_t)(byte & 0x7f) << bits;
        bits += 7;
    } while (byte & 0x80);
    return is_signed && bits < 64 ? (uint64_t)sign_extend(value, bits) : value;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
    return (int64_t)cursor_leb128(cursor, true);
}

/* A string that ends with a zero byte; "" on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
    size_t length =
        cursor->bytes && cursor_has_more(cursor)
            ? strnlen((const char *)cursor->bytes + cursor->at, cursor->end - cursor->at)
            : 0;
    const uint8_t *text = cursor_take(cursor, length + 1);

    return text ? (const char *)text : "";
}
