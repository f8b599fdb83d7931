#include "runtimes/dotnet/metadata.h"

#include "base/minmax.h"
#include "runtimes/dotnet/metadata_tables.h"

enum {
    DEEPEST_NESTING = 64, /* which also ends a cycle */
    STRING_PIECE = 64,    /* most names are shorter, so the next page is seldom read in vain */
};

/* The columns, from ECMA-335 II.22.26, II.22.32 and II.22.37. */
enum {
    METHOD_NAME = 3
};
enum {
    NESTED_CLASS,
    ENCLOSING_CLASS
};
enum {
    TYPE_NAME = 1,
    TYPE_NAMESPACE = 2,
    TYPE_METHOD_LIST = 5
};

struct naming {
    struct metadata metadata;
    char *name;
    size_t length;
    bool has_failed;
};

static uint32_t cell(struct naming *naming, enum metadata_table table, uint32_t row, size_t column)
{
    uint32_t value;

    naming->has_failed |= !stackring_dotnet_cell(&naming->metadata, table, row, column, &value);
    return value;
}

/* In a table that is sorted by `column`: the last row that has at most `value` there, or 0. */
static uint32_t search(struct naming *naming, enum metadata_table table, size_t column,
                       uint32_t value)
{
    uint32_t low = 0, high = naming->metadata.tables[table].rows;

    while (low < high) {
        uint32_t middle = low + (high - low) / 2;

        if (cell(naming, table, middle + 1, column) <= value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint32_t enclosing_type(struct naming *naming, uint32_t type)
{
    uint32_t row = search(naming, MD_NESTED_CLASS, NESTED_CLASS, type);

    return row && cell(naming, MD_NESTED_CLASS, row, NESTED_CLASS) == type
               ? cell(naming, MD_NESTED_CLASS, row, ENCLOSING_CLASS)
               : 0;
}

/* Appends a string of the heap, after a dot unless it comes first. */
static void add_part(struct naming *naming, uint32_t index)
{
    struct extent heap = naming->metadata.strings;

    if (naming->length && naming->length < SR_MAX_NAME - 1)
        naming->name[naming->length++] = '.';
    while (naming->length < SR_MAX_NAME - 1 && !naming->has_failed) {
        char *piece = naming->name + naming->length;
        size_t size = MIN(SR_MAX_NAME - 1 - naming->length, STRING_PIECE);

        size = index < heap.size ? MIN(size, heap.size - index) : 0;
        size = memory_read_part(naming->metadata.memory, heap.address + index, piece, size);
        naming->has_failed = !size;

        size_t length = strnlen(piece, size);

        naming->length += length;
        index += length;
        if (length < size)
            break;
    }
    naming->name[naming->length] = '\0';
}

static void add_type(struct naming *naming, uint32_t type, unsigned depth)
{
    uint32_t outer = enclosing_type(naming, type);

    if (!outer)
        add_part(naming, cell(naming, MD_TYPE_DEF, type, TYPE_NAMESPACE));
    else if (depth < DEEPEST_NESTING)
        add_type(naming, outer, depth + 1);
    else
        naming->has_failed = true;
    add_part(naming, cell(naming, MD_TYPE_DEF, type, TYPE_NAME));
}

bool stackring_dotnet_method_name(struct memory *memory, struct extent metadata, uint32_t row,
                                  char name[SR_MAX_NAME])
{
    struct naming naming = {.name = name};

    if (!stackring_dotnet_open_metadata(memory, metadata, &naming.metadata))
        return false;
    /* A type without methods has the same MethodList as the next, so the last such row owns it. */
    add_type(&naming, search(&naming, MD_TYPE_DEF, TYPE_METHOD_LIST, row), 0);
    add_part(&naming, cell(&naming, MD_METHOD_DEF, row, METHOD_NAME));
    return !naming.has_failed;
}
