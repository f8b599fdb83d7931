#include "runtimes/dotnet/sequence_points.h"

#include "base/cursor.h"
#include "base/minmax.h"
#include "runtimes/dotnet/metadata_tables.h"

enum {
    MOST_RECORDS = 1 << 17, /* of one method: a description has no room for more */
    HIDDEN_LINE = 0xfeefee,
    POSITION_LIMIT = 0x20000000, /* lines and IL offsets are below it */
};

/* The columns of Document and of MethodDebugInformation. */
enum {
    DOCUMENT_NAME
};
enum {
    METHOD_DOCUMENT,
    METHOD_POINTS
};

struct pdb_file {
    struct memory memory; /* in which an address is an offset in the file */
    const byte_vector *bytes;
    struct metadata metadata;
};

static size_t read_pdb(struct memory *memory, uint64_t offset, void *buffer, size_t size)
{
    const byte_vector *bytes = ((struct pdb_file *)memory)->bytes;

    if (offset >= bytes->count)
        return 0;
    size = MIN(size, bytes->count - offset);
    memcpy(buffer, bytes->items + offset, size);
    return size;
}

/* ECMA-335 II.23.2: 7, 14 or 29 bits, big-endian. A signed number has its sign in the lowest. */
static int32_t compressed(struct cursor *cursor, bool is_signed)
{
    uint8_t first = cursor_byte(cursor);
    unsigned bits = first < 0x80 ? 7 : first < 0xc0 ? 14 : 29;
    int32_t value = first & ((1 << bits % 8) - 1);

    cursor->failed |= first >= 0xe0;
    for (unsigned i = 0; i < bits / 8; i++)
        value = value << 8 | cursor_byte(cursor);
    return is_signed ? (value >> 1) - ((value & 1) << (bits - 1)) : value;
}

/* II.24.2.4. The blob at 0 is empty, even without a heap. */
static struct cursor blob_at(const struct pdb_file *pdb, uint32_t index)
{
    struct extent blobs = pdb->metadata.blobs;
    struct cursor heap = cursor_over(pdb->bytes->items + blobs.address, blobs.size);

    cursor_seek(&heap, index);

    uint32_t size = index ? compressed(&heap, false) : 0;

    return cursor_split(&heap, size);
}

/* Returns how many bytes it has appended, which is no more than `most`. */
static size_t append(struct pdb_lines *lines, struct budget *budget, struct cursor from,
                     size_t most)
{
    size_t size = MIN(from.end - from.at, most);

    if (!size || !budget_reserve(budget, &lines->bytes, size))
        return 0;
    memcpy(lines->bytes.items + lines->bytes.count, from.bytes + from.at, size);
    lines->bytes.count += size;
    return size;
}

/* A name is a separator, or 0 for none, and then the indexes of the parts that it separates. */
static bool add_document(struct pdb_lines *lines, struct budget *budget, const struct pdb_file *pdb,
                         uint32_t row)
{
    uint32_t index;

    if (!stackring_dotnet_cell(&pdb->metadata, MD_DOCUMENT, row, DOCUMENT_NAME, &index))
        return false;

    struct cursor name = blob_at(pdb, index);
    uint8_t separator = cursor_byte(&name);
    size_t room = SR_MAX_NAME - 1;

    /* Empty parts take time but no room, and all documents could share a long list of them. */
    if (!budget_take(budget, name.end - name.at) ||
        !budget_push(budget, &lines->documents, (uint32_t)lines->bytes.count))
        return false;
    while (cursor_has_more(&name)) {
        struct cursor part = blob_at(pdb, compressed(&name, false));

        name.failed |= part.failed;
        room -= append(lines, budget, part, room);
        if (separator && cursor_has_more(&name))
            room -= append(lines, budget, cursor_over(&separator, 1), room);
    }
    return !name.failed && budget_push(budget, &lines->bytes, 0);
}

static bool add_method(struct pdb_lines *lines, struct budget *budget, const struct pdb_file *pdb,
                       uint32_t row)
{
    struct pdb_method method = {.start = (uint32_t)lines->bytes.count};
    enum metadata_table table = MD_METHOD_DEBUG_INFORMATION;
    uint32_t index;

    if (!stackring_dotnet_cell(&pdb->metadata, table, row, METHOD_DOCUMENT, &method.document) ||
        !stackring_dotnet_cell(&pdb->metadata, table, row, METHOD_POINTS, &index))
        return false;
    method.size = (uint32_t)append(lines, budget, blob_at(pdb, index), SIZE_MAX);
    return budget_push(budget, &lines->methods, method) && !budget->failure;
}

bool stackring_dotnet_extract_lines(const byte_vector *file, const uint8_t id[PDB_ID_SIZE],
                                    struct budget *budget, struct pdb_lines *lines)
{
    struct pdb_file pdb = {{read_pdb}, file};
    struct metadata *metadata = &pdb.metadata;
    struct extent whole = {0, (uint32_t)file->count};
    bool is_good = stackring_dotnet_open_metadata(&pdb.memory, whole, metadata) &&
                   metadata->pdb.size >= PDB_ID_SIZE &&
                   memcmp(file->items + metadata->pdb.address, id, PDB_ID_SIZE) == 0;

    for (uint32_t row = 1; is_good && row <= metadata->tables[MD_DOCUMENT].rows; row++)
        is_good = add_document(lines, budget, &pdb, row);
    for (uint32_t row = 1; is_good && row <= metadata->tables[MD_METHOD_DEBUG_INFORMATION].rows;
         row++)
        is_good = add_method(lines, budget, &pdb, row);
    if (!is_good)
        stackring_dotnet_lines_free(lines);
    return is_good;
}

/* `known` saves hashing a long name for each point. */
static uint32_t file_of(const struct pdb_lines *lines, uint32_t document, struct map *known,
                        struct description *description)
{
    const char *name = (const char *)lines->bytes.items + lines->documents.items[document - 1];
    uint32_t file = (uint32_t)map_get_number(known, document);

    if (!file && (file = stackring_description_text(description, name)))
        description->is_out_of_memory |= !stackring_map_put_number(known, document, file);
    return file;
}

bool stackring_dotnet_decode_points(const struct pdb_lines *lines, uint32_t row,
                                    struct description *description, sequence_point_vector *points)
{
    if (!row || row > lines->methods.count || !lines->methods.items[row - 1].size)
        return false;

    struct pdb_method method = lines->methods.items[row - 1];
    struct cursor blob = cursor_over(lines->bytes.items + method.start, method.size);

    compressed(&blob, false); /* The signature of its locals. */

    uint32_t document = method.document ?: (uint32_t)compressed(&blob, false);
    uint32_t il_offset = 0, line = 0;
    size_t before = points->count;
    bool has_line = false;
    struct map files = {0};

    for (size_t record = 0; cursor_has_more(&blob) && record < MOST_RECORDS; record++) {
        uint32_t step = compressed(&blob, false);

        if (record && !step) {
            document = compressed(&blob, false);
            continue;
        }
        il_offset += step;
        blob.failed |= il_offset >= POSITION_LIMIT;

        /* A point that spans neither lines nor columns is hidden. */
        int32_t height = compressed(&blob, false), width = compressed(&blob, height != 0);

        if (!height && !width)
            continue;
        line += compressed(&blob, has_line);
        compressed(&blob, has_line); /* Its column. */
        has_line = true;
        blob.failed |= line >= POSITION_LIMIT || !document || document > lines->documents.count;
        if (!blob.failed && line != HIDDEN_LINE) {
            uint32_t file = file_of(lines, document, &files, description);

            description->is_out_of_memory |=
                !vector_push(points, (struct sequence_point){il_offset, line, file});
        }
    }
    stackring_map_free(&files, NULL);
    if (blob.failed)
        points->count = before;
    return points->count > before;
}

void stackring_dotnet_lines_free(struct pdb_lines *lines)
{
    vector_free(&lines->methods);
    vector_free(&lines->documents);
    vector_free(&lines->bytes);
}
