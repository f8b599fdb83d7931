/* CPython's three line tables: Objects/lnotab_notes.txt, and InternalDocs/code_objects.md. */
#include "libring/base/cursor.h"
#include "sampler/runtime/runtime.h"

enum {
    FIRST_ONE_LINE_FORM = 10,
    NO_COLUMN_FORM = 13,
    LONG_FORM = 14,
    NO_LOCATION = 15,
};

/* Pairs of steps, in bytes and in lines, each of which leads to the start of a line. */
static int64_t line_in_3_9(struct cursor table, int64_t line, int64_t offset)
{
    while (cursor_has_more(&table) && (offset -= cursor_byte(&table)) >= 0)
        line += cursor_signed(&table, 1);
    return line;
}

/* The same pairs, but each covers its bytes. */
static int64_t line_in_3_10(struct cursor table, int64_t line, int64_t offset)
{
    while (cursor_has_more(&table)) {
        offset -= cursor_byte(&table);

        int64_t step = cursor_signed(&table, 1);

        line += step == INT8_MIN ? 0 : step;
        if (offset < 0)
            return step == INT8_MIN ? 0 : line;
    }
    return 0;
}

static int64_t signed_varint(struct cursor table)
{
    uint64_t value = 0;
    uint8_t byte = 64;

    for (unsigned shift = 0; (byte & 64) && shift < 36; shift += 6) {
        byte = cursor_byte(&table);
        value |= (uint64_t)(byte & 63) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Only an entry's first byte has its top bit set, so its columns need no decoding. */
static int64_t line_from_3_11(struct cursor table, int64_t line, int64_t offset)
{
    while (cursor_has_more(&table)) {
        uint8_t first = cursor_byte(&table), form = first >> 3 & 15;

        if (!(first & 128))
            continue;
        if (form == NO_COLUMN_FORM || form == LONG_FORM)
            line += signed_varint(table);
        else if (form >= FIRST_ONE_LINE_FORM && form != NO_LOCATION)
            line += form - FIRST_ONE_LINE_FORM;
        offset -= 2LL * ((first & 7) + 1);
        if (offset < 0)
            return form == NO_LOCATION ? 0 : line;
    }
    return 0;
}

uint32_t stackring_python_line(unsigned minor, const void *table, size_t size, int64_t first_line,
                               int64_t offset)
{
    struct cursor cursor = cursor_over(table, size);
    int64_t line = first_line;

    if (offset >= 0 && minor > 10)
        line = line_from_3_11(cursor, line, offset);
    else if (offset >= 0)
        line = (minor == 10 ? line_in_3_10 : line_in_3_9)(cursor, line, offset);
    return line > 0 && line <= UINT32_MAX ? (uint32_t)line : 0;
}
