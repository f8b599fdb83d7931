#include "runtimes/dotnet/metadata_tables.h"

#include "base/cursor.h"
#include "base/minmax.h"

enum {
    MOST_STREAMS = 16,
    LARGEST_STREAM_HEADER = 8 + 32,
    HAS_EXTRA_WORD = 0x40, /* among the heap sizes: not in ECMA-335, but the runtime honors it */
};

/* What a column holds. A lower number is a row of that table; no column has one of MD_MODULE. */
enum column_type {
    U16 = MD_TABLES,
    U32,
    STRING,
    GUID,
    BLOB,
    TYPE_DEF_OR_REF,
    HAS_CONSTANT,
    HAS_CUSTOM_ATTRIBUTE,
    HAS_FIELD_MARSHAL,
    HAS_DECL_SECURITY,
    MEMBER_REF_PARENT,
    HAS_SEMANTICS,
    METHOD_DEF_OR_REF,
    MEMBER_FORWARDED,
    IMPLEMENTATION,
    CUSTOM_ATTRIBUTE_TYPE,
    RESOLUTION_SCOPE,
    TYPE_OR_METHOD_DEF,
    COLUMN_TYPES,
};

#define OF(table) (1ULL << MD_##table)

/* II.24.2.6: a coded index is a row of one of several tables, above a tag that says which. */
static const struct {
    uint8_t tag_bits;
    uint64_t tables;
} coded_indexes[COLUMN_TYPES] = {
    [TYPE_DEF_OR_REF] = {2, OF(TYPE_DEF) | OF(TYPE_REF) | OF(TYPE_SPEC)},
    [HAS_CONSTANT] = {2, OF(FIELD) | OF(PARAM) | OF(PROPERTY)},
    [HAS_CUSTOM_ATTRIBUTE] = {5, OF(METHOD_DEF) | OF(FIELD) | OF(TYPE_REF) | OF(TYPE_DEF) |
                                     OF(PARAM) | OF(INTERFACE_IMPL) | OF(MEMBER_REF) | OF(MODULE) |
                                     OF(DECL_SECURITY) | OF(PROPERTY) | OF(EVENT) |
                                     OF(STAND_ALONE_SIG) | OF(MODULE_REF) | OF(TYPE_SPEC) |
                                     OF(ASSEMBLY) | OF(ASSEMBLY_REF) | OF(FILE) |
                                     OF(EXPORTED_TYPE) | OF(MANIFEST_RESOURCE) | OF(GENERIC_PARAM) |
                                     OF(GENERIC_PARAM_CONSTRAINT) | OF(METHOD_SPEC)},
    [HAS_FIELD_MARSHAL] = {1, OF(FIELD) | OF(PARAM)},
    [HAS_DECL_SECURITY] = {2, OF(TYPE_DEF) | OF(METHOD_DEF) | OF(ASSEMBLY)},
    [MEMBER_REF_PARENT] = {3, OF(TYPE_DEF) | OF(TYPE_REF) | OF(MODULE_REF) | OF(METHOD_DEF) |
                                  OF(TYPE_SPEC)},
    [HAS_SEMANTICS] = {1, OF(EVENT) | OF(PROPERTY)},
    [METHOD_DEF_OR_REF] = {1, OF(METHOD_DEF) | OF(MEMBER_REF)},
    [MEMBER_FORWARDED] = {1, OF(FIELD) | OF(METHOD_DEF)},
    [IMPLEMENTATION] = {2, OF(FILE) | OF(ASSEMBLY_REF) | OF(EXPORTED_TYPE)},
    [CUSTOM_ATTRIBUTE_TYPE] = {3, OF(METHOD_DEF) | OF(MEMBER_REF)},
    [RESOLUTION_SCOPE] = {2, OF(MODULE) | OF(MODULE_REF) | OF(ASSEMBLY_REF) | OF(TYPE_REF)},
    [TYPE_OR_METHOD_DEF] = {1, OF(TYPE_DEF) | OF(METHOD_DEF)},
};

/*
 * II.22. A table begins where the one before it ends, so every table's columns are needed. The
 * pointer tables have none here, and so are refused: no compiler writes them.
 */
static const uint8_t columns[MD_TABLES][MD_MOST_COLUMNS] = {
    [MD_MODULE] = {U16, STRING, GUID, GUID, GUID},
    [MD_TYPE_REF] = {RESOLUTION_SCOPE, STRING, STRING},
    [MD_TYPE_DEF] = {U32, STRING, STRING, TYPE_DEF_OR_REF, MD_FIELD, MD_METHOD_DEF},
    [MD_FIELD] = {U16, STRING, BLOB},
    [MD_METHOD_DEF] = {U32, U16, U16, STRING, BLOB, MD_PARAM},
    [MD_PARAM] = {U16, U16, STRING},
    [MD_INTERFACE_IMPL] = {MD_TYPE_DEF, TYPE_DEF_OR_REF},
    [MD_MEMBER_REF] = {MEMBER_REF_PARENT, STRING, BLOB},
    [MD_CONSTANT] = {U16, HAS_CONSTANT, BLOB},
    [MD_CUSTOM_ATTRIBUTE] = {HAS_CUSTOM_ATTRIBUTE, CUSTOM_ATTRIBUTE_TYPE, BLOB},
    [MD_FIELD_MARSHAL] = {HAS_FIELD_MARSHAL, BLOB},
    [MD_DECL_SECURITY] = {U16, HAS_DECL_SECURITY, BLOB},
    [MD_CLASS_LAYOUT] = {U16, U32, MD_TYPE_DEF},
    [MD_FIELD_LAYOUT] = {U32, MD_FIELD},
    [MD_STAND_ALONE_SIG] = {BLOB},
    [MD_EVENT_MAP] = {MD_TYPE_DEF, MD_EVENT},
    [MD_EVENT] = {U16, STRING, TYPE_DEF_OR_REF},
    [MD_PROPERTY_MAP] = {MD_TYPE_DEF, MD_PROPERTY},
    [MD_PROPERTY] = {U16, STRING, BLOB},
    [MD_METHOD_SEMANTICS] = {U16, MD_METHOD_DEF, HAS_SEMANTICS},
    [MD_METHOD_IMPL] = {MD_TYPE_DEF, METHOD_DEF_OR_REF, METHOD_DEF_OR_REF},
    [MD_MODULE_REF] = {STRING},
    [MD_TYPE_SPEC] = {BLOB},
    [MD_IMPL_MAP] = {U16, MEMBER_FORWARDED, STRING, MD_MODULE_REF},
    [MD_FIELD_RVA] = {U32, MD_FIELD},
    [MD_ENC_LOG] = {U32, U32},
    [MD_ENC_MAP] = {U32},
    [MD_ASSEMBLY] = {U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING},
    [MD_ASSEMBLY_PROCESSOR] = {U32},
    [MD_ASSEMBLY_OS] = {U32, U32, U32},
    [MD_ASSEMBLY_REF] = {U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB},
    [MD_ASSEMBLY_REF_PROCESSOR] = {U32, MD_ASSEMBLY_REF},
    [MD_ASSEMBLY_REF_OS] = {U32, U32, U32, MD_ASSEMBLY_REF},
    [MD_FILE] = {U32, STRING, BLOB},
    [MD_EXPORTED_TYPE] = {U32, U32, STRING, STRING, IMPLEMENTATION},
    [MD_MANIFEST_RESOURCE] = {U32, U32, STRING, IMPLEMENTATION},
    [MD_NESTED_CLASS] = {MD_TYPE_DEF, MD_TYPE_DEF},
    [MD_GENERIC_PARAM] = {U16, U16, TYPE_OR_METHOD_DEF, STRING},
    [MD_METHOD_SPEC] = {METHOD_DEF_OR_REF, BLOB},
    [MD_GENERIC_PARAM_CONSTRAINT] = {MD_GENERIC_PARAM, TYPE_DEF_OR_REF},
    [MD_DOCUMENT] = {BLOB, GUID, BLOB, GUID},
    [MD_METHOD_DEBUG_INFORMATION] = {MD_DOCUMENT, BLOB},
};

/* II.24.2.6. The number of rows of each table that is present follows it. */
struct tables_header {
    uint32_t reserved;
    uint8_t major_version, minor_version, heap_sizes, padding;
    uint64_t present, sorted;
};

static bool is_wide(const struct metadata *metadata, uint8_t heap_sizes, uint8_t type)
{
    if (type < MD_TABLES)
        return metadata->tables[type].rows >> 16;
    if (type >= STRING && type <= BLOB)
        return heap_sizes >> (type - STRING) & 1;
    for (uint64_t left = coded_indexes[type].tables; left; left &= left - 1)
        if (metadata->tables[__builtin_ctzll(left)].rows >> (16 - coded_indexes[type].tag_bits))
            return true;
    return type == U32;
}

static bool place_tables(struct metadata *metadata, struct extent stream, bool is_uncompressed)
{
    struct tables_header header;
    uint32_t counts[64];

    if (!memory_read(metadata->memory, stream.address, &header, sizeof header))
        return false;

    size_t counts_size = __builtin_popcountll(header.present) * sizeof *counts;
    uint64_t end = sizeof header + counts_size + (header.heap_sizes & HAS_EXTRA_WORD ? 4 : 0);

    if (!memory_read(metadata->memory, stream.address + sizeof header, counts, counts_size))
        return false;
    for (size_t table = 0, next = 0; table < MD_TABLES; table++)
        if (header.present >> table & 1)
            metadata->tables[table].rows = counts[next++];
    for (size_t table = 0; table < MD_TABLES; table++) {
        uint8_t *offsets = metadata->tables[table].offsets;

        if (!metadata->tables[table].rows)
            continue;
        if (!columns[table][0])
            return false;
        for (size_t i = 0; i < MD_MOST_COLUMNS; i++) {
            uint8_t type = columns[table][i];

            offsets[i + 1] =
                offsets[i] + (type ? 2 << is_wide(metadata, header.heap_sizes, type) : 0);
        }
        metadata->tables[table].address = stream.address + end;
        end += (uint64_t)metadata->tables[table].rows * offsets[MD_MOST_COLUMNS];
    }
    /* Only "#~" has to keep NestedClass in the order that a binary search needs. */
    return end <= stream.size && (!is_uncompressed || header.sorted & OF(NESTED_CLASS) ||
                                  metadata->tables[MD_NESTED_CLASS].rows < 2);
}

/* II.24.2.1 and II.24.2.2: the streams' headers follow a version string, flags and their count. */
bool stackring_dotnet_open_metadata(struct memory *memory, struct extent extent,
                                    struct metadata *metadata)
{
    uint64_t flags = extent.address + 16 + memory_number(memory, extent.address + 12, 4);
    uint64_t count = memory_number(memory, flags + 2, 2);
    uint8_t headers[MOST_STREAMS * LARGEST_STREAM_HEADER];
    struct cursor cursor =
        cursor_over(headers, memory_read_part(memory, flags + 4, headers, sizeof headers));
    struct extent tables = {0};
    bool is_uncompressed = false;

    *metadata = (struct metadata){memory};
    if (memory_number(memory, extent.address, 4) != METADATA_SIGNATURE || count > MOST_STREAMS)
        return false;
    while (count--) {
        uint64_t offset = cursor_unsigned(&cursor, 4);
        struct extent stream = {extent.address + offset, (uint32_t)cursor_unsigned(&cursor, 4)};
        const char *name = cursor_string(&cursor);

        cursor_seek(&cursor, roundup(cursor.at, 4));
        /* "#JTD" marks the changes to an edited module, in which all indexes are wide. */
        if (cursor.failed || offset + stream.size > extent.size || strcmp(name, "#JTD") == 0)
            return false;
        if (strcmp(name, "#~") == 0 || strcmp(name, "#-") == 0) {
            tables = stream;
            is_uncompressed = name[1] == '-';
        } else if (strcmp(name, "#Strings") == 0) {
            metadata->strings = stream;
        } else if (strcmp(name, "#Blob") == 0) {
            metadata->blobs = stream;
        } else if (strcmp(name, "#Pdb") == 0) {
            metadata->pdb = stream;
        }
    }
    return tables.size && place_tables(metadata, tables, is_uncompressed);
}

bool stackring_dotnet_cell(const struct metadata *metadata, enum metadata_table table, uint32_t row,
                           size_t column, uint32_t *value)
{
    const uint8_t *offsets = metadata->tables[table].offsets;
    uint64_t start = metadata->tables[table].address + (row - 1ULL) * offsets[MD_MOST_COLUMNS];

    *value = 0;
    return row && row <= metadata->tables[table].rows &&
           memory_read(metadata->memory, start + offsets[column], value,
                       offsets[column + 1] - offsets[column]);
}
