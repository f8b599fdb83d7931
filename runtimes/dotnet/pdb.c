#include "runtimes/dotnet/pdb.h"
#include "base/minmax.h"

#include <stdio.h>
#include <zlib.h>

enum {
    LARGEST_PDB = 32 << 20,
    LARGEST_DEFLATED = 15 << 20,      /* it must fit a sample's reads */
    MOST_BYTES = 16 << 20,            /* for all PDBs. Past that, all are forgotten. */
    MOST_BYTES_EACH = MOST_BYTES / 2, /* so that two PDBs never keep pushing each other out */
    BYTES_PER_ENTRY = 256,
    /* A compiler's PDB deflates to about a third. Past a small size, this ratio means a bomb. */
    HIGHEST_RATIO = 16,
    ALWAYS_INFLATED = 1 << 20,
    EMBEDDED_SIGNATURE = 0x4244504d, /* "MPDB" */
};

/* A process can claim any PDB's id, so each has PDBs of its own. */
struct own_pdbs {
    struct interner ids;
    VECTOR(struct pdb_lines) pdbs; /* in the order of `ids`; empty for one that is not to be had */
    size_t bytes;
};

struct pdb_cache {
    struct map by_owner;
    size_t bytes;
};

/* The compiler may have run on Windows, so both separators count in its path. */
static bool read_beside(struct memory *memory, const struct pdb_reference *reference,
                        const char *assembly, byte_vector *file)
{
    char written[SR_MAX_NAME], path[SR_MAX_NAME];
    const char *name = written, *slash = strrchr(assembly, '/');

    memory_text(memory, reference->path.address, written,
                MIN(reference->path.size + 1, sizeof written));
    for (const char *at = written; *assembly && *at; at++)
        if (*at == '/' || *at == '\\')
            name = at + 1;
    return (size_t)snprintf(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - assembly) : 0,
                            assembly, name) < sizeof path &&
           *path == '/' && memory->read_file && memory->read_file(memory, path, LARGEST_PDB, file);
}

/* The entry has a signature, the size of the PDB, and a raw deflate stream that must match it. */
static bool inflate_embedded(struct memory *memory, struct extent entry, struct budget *budget,
                             byte_vector *file)
{
    uint64_t size = entry.size > 8 ? memory_number(memory, entry.address + 4, 4) : 0;
    uint8_t piece[16 << 10];
    z_stream stream = {0};
    int status = Z_OK;

    file->count = 0;
    if (!size || size > LARGEST_PDB || entry.size > LARGEST_DEFLATED ||
        size > MAX(entry.size * HIGHEST_RATIO, ALWAYS_INFLATED) ||
        memory_number(memory, entry.address, 4) != EMBEDDED_SIGNATURE ||
        !budget_check(budget,
                      vector_reserve(file, size) && inflateInit2(&stream, -MAX_WBITS) == Z_OK))
        return false;
    stream.next_out = file->items;
    stream.avail_out = (uInt)size;
    /* Input is left over only when the output is full. */
    for (size_t at = 8; at < entry.size && status == Z_OK && !stream.avail_in; at += sizeof piece) {
        stream.next_in = piece;
        stream.avail_in = MIN(entry.size - at, sizeof piece);
        if (memory_read(memory, entry.address + at, piece, stream.avail_in))
            status = inflate(&stream, Z_NO_FLUSH);
    }
    file->count = stream.total_out;
    inflateEnd(&stream);
    return budget_check(budget, status != Z_MEM_ERROR) && status == Z_STREAM_END &&
           file->count == size;
}

/* Once a sample has used up its reads they all fail, which says nothing about the PDB. */
static bool can_still_read(const struct image *image)
{
    uint8_t byte;

    memory_refresh(image->memory, image->base, 1);
    return memory_read(image->memory, image->base, &byte, 1);
}

static void free_own(void *value)
{
    struct own_pdbs *own = value;

    vector_for_each (lines, &own->pdbs)
        stackring_dotnet_lines_free(lines);
    vector_free(&own->pdbs);
    stackring_interner_free(&own->ids);
    free(own);
}

static void forget_all(struct pdb_cache *cache)
{
    stackring_map_free(&cache->by_owner, free_own);
    cache->bytes = 0;
}

/* NULL when out of memory. */
static struct own_pdbs *pdbs_of(struct pdb_cache *cache, uint64_t owner)
{
    return stackring_map_get_or_add(&cache->by_owner, owner, sizeof(struct own_pdbs));
}

/* The index of the PDB among the owner's. Negative if there is no telling yet whether it has one.
 */
static int find_pdb(struct pdb_cache *cache, uint64_t owner, const struct image *image,
                    const struct pdb_reference *reference, const char *path)
{
    struct own_pdbs *own = map_get(&cache->by_owner, owner);
    int index = own ? stackring_interned_id(&own->ids, reference->id, PDB_ID_SIZE) : -ENOENT;

    if (index >= 0)
        return index;
    if (cache->bytes > MOST_BYTES)
        forget_all(cache);
    if (!(own = pdbs_of(cache, owner)))
        return -ENOMEM;

    struct budget budget = {MOST_BYTES_EACH};
    struct pdb_lines lines = {0};
    byte_vector file = {0};
    bool is_found = (read_beside(image->memory, reference, path, &file) &&
                     stackring_dotnet_extract_lines(&file, reference->id, &budget, &lines)) ||
                    (inflate_embedded(image->memory, reference->embedded, &budget, &file) &&
                     stackring_dotnet_extract_lines(&file, reference->id, &budget, &lines));

    vector_free(&file);
    if (budget.failure == -ENOMEM || !vector_reserve(&own->pdbs, 1))
        index = -ENOMEM;
    else if (is_found || can_still_read(image))
        index = stackring_intern(&own->ids, reference->id, PDB_ID_SIZE);
    if (index < 0) {
        stackring_dotnet_lines_free(&lines);
        return index;
    }

    size_t bytes = BYTES_PER_ENTRY + (is_found ? budget.used : 0);

    own->pdbs.items[own->pdbs.count++] = lines;
    own->bytes += bytes;
    cache->bytes += bytes;
    return index;
}

bool stackring_dotnet_sequence_points(struct pdb_cache **cache, uint64_t owner,
                                      const struct image *image, const char *path, uint32_t row,
                                      struct description *description,
                                      sequence_point_vector *points)
{
    struct pdb_reference reference;

    if (!stackring_dotnet_pdb_reference(image, &reference))
        return false;
    *cache = *cache ?: calloc(1, sizeof **cache);

    int index = *cache ? find_pdb(*cache, owner, image, &reference, path) : -ENOMEM;

    description->is_out_of_memory |= index == -ENOMEM;
    return index >= 0 && stackring_dotnet_decode_points(&pdbs_of(*cache, owner)->pdbs.items[index],
                                                        row, description, points);
}

void stackring_dotnet_pdb_cache_forget(struct pdb_cache *cache, uint64_t owner)
{
    struct own_pdbs *own = cache ? stackring_map_remove(&cache->by_owner, owner) : NULL;

    if (!own)
        return;
    cache->bytes -= own->bytes;
    free_own(own);
}

void stackring_dotnet_pdb_cache_free(struct pdb_cache *cache)
{
    if (cache)
        forget_all(cache);
    free(cache);
}
