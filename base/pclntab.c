#include "base/pclntab.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* The runtime's PCDATA_InlTreeIndex and FUNCDATA_InlTree. */
enum {
    INLINED_CALLS = 2,
    INLINE_TREE = 3
};

struct pclntab stackring_pclntab_open(const void *bytes, size_t size)
{
    struct cursor header = cursor_over(bytes, size);
    struct pclntab table = {.bytes = header};
    uint64_t magic = cursor_unsigned(&header, 6);

    table.has_start_lines = magic == MAGIC_1_20;
    table.quantum = cursor_byte(&header);

    uint8_t pointer_size = cursor_byte(&header);
    uint64_t count = cursor_unsigned(&header, 8);

    cursor_take(&header, 8); /* the number of files */
    table.text = cursor_unsigned(&header, 8);
    table.names = cursor_unsigned(&header, 8);
    table.units = cursor_unsigned(&header, 8);
    table.files = cursor_unsigned(&header, 8);
    table.values = cursor_unsigned(&header, 8);
    table.functions = cursor_unsigned(&header, 8);
    if (!header.failed && (magic == MAGIC_1_18 || magic == MAGIC_1_20) && pointer_size == 8 &&
        (table.quantum == 1 || table.quantum == 4) && table.names < table.values &&
        table.values < table.functions && table.functions < size &&
        count < (size - table.functions) / 8)
        table.function_count = count;
    return table;
}

static struct cursor cursor_from(const struct pclntab *table, uint64_t offset)
{
    struct cursor cursor = table->bytes;

    cursor_seek(&cursor, offset);
    return cursor;
}

/* Takes an array of 32-bit numbers, and returns one of them. */
static uint32_t element(struct cursor *entry, uint64_t count, uint64_t index, uint32_t otherwise)
{
    struct cursor array = cursor_split(entry, 4 * count);

    cursor_take(&array, 4 * index);

    uint32_t value = (uint32_t)cursor_unsigned(&array, 4);

    return array.failed ? otherwise : value;
}

bool stackring_pclntab_function(const struct pclntab *table, uint64_t index,
                                struct go_function *function)
{
    struct cursor pair = cursor_from(table, table->functions + 8 * index);
    uint64_t start = cursor_unsigned(&pair, 4);
    struct cursor entry = cursor_from(table, table->functions + cursor_unsigned(&pair, 4));
    uint64_t end = cursor_unsigned(&pair, 4);
    bool is_sound = cursor_unsigned(&entry, 4) == start && start < end;
    struct cursor name = cursor_from(table, table->names + cursor_unsigned(&entry, 4));

    cursor_take(&entry, 8); /* the size of the arguments, and where deferred calls return */

    uint64_t depths = cursor_unsigned(&entry, 4);

    *function = (struct go_function){
        .start = table->text + start,
        .end = table->text + end,
        .name = name,
        /* C functions have none. */
        .depths = cursor_from(table, depths ? table->values + depths : UINT64_MAX),
    };
    function->files = (uint32_t)cursor_unsigned(&entry, 4);
    function->lines = (uint32_t)cursor_unsigned(&entry, 4);

    uint64_t value_tables = cursor_unsigned(&entry, 4);

    function->unit = (uint32_t)cursor_unsigned(&entry, 4);
    function->start_line = table->has_start_lines ? (uint32_t)cursor_unsigned(&entry, 4) : 0;
    function->id = cursor_byte(&entry);
    function->flags = cursor_byte(&entry);
    is_sound &= !pair.failed && !entry.failed;

    uint64_t data = cursor_unsigned(&entry, 2) >> 8;

    function->inlined_calls = element(&entry, value_tables, INLINED_CALLS, 0);
    function->inline_tree = element(&entry, data, INLINE_TREE, GO_NO_DATA);
    return is_sound;
}

/* False at the end of the table. */
static bool next_value(const struct pclntab *table, struct cursor *values, struct go_range *range,
                       bool is_first)
{
    uint32_t zigzag = (uint32_t)cursor_uleb(values);
    uint64_t length = (uint32_t)cursor_uleb(values) * (uint64_t)table->quantum;

    range->start = range->end;
    range->end += length;
    range->depth = (int32_t)((uint32_t)range->depth + (zigzag >> 1 ^ -(zigzag & 1)));
    return (zigzag || is_first) && length && !values->failed;
}

int32_t stackring_pclntab_value(const struct pclntab *table, const struct go_function *function,
                                uint32_t values, uint64_t address)
{
    struct cursor cursor = cursor_from(table, table->values + values);
    struct go_range range = GO_RANGE_BEFORE(function);

    while (values && address < function->end &&
           next_value(table, &cursor, &range, range.end == function->start))
        if (address < range.end)
            return range.depth;
    return -1;
}

const char *stackring_pclntab_text(const struct pclntab *table, uint64_t offset)
{
    struct cursor cursor = cursor_from(table, offset);
    const char *text = cursor_string(&cursor);

    return cursor.failed ? NULL : text;
}

bool stackring_pclntab_next_depth(const struct pclntab *table, struct go_function *function,
                                  struct go_range *range)
{
    return next_value(table, &function->depths, range, false) && range->end <= function->end &&
           range->depth >= 0 && range->depth < 1 << 30;
}
