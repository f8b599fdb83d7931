#include "runtimes/dotnet/image.h"
#include "base/minmax.h"

enum {
    DOS_SIGNATURE = 0x5a4d,          /* "MZ" */
    PE_SIGNATURE = 0x4550,           /* "PE" */
    CODEVIEW_SIGNATURE = 0x53445352, /* "RSDS" */
    PE32 = 0x10b,
    PE32_PLUS = 0x20b,
    DEBUG_DIRECTORY = 6,
    CLI_DIRECTORY = 14,
    CODEVIEW_ENTRY = 2,
    EMBEDDED_PDB_ENTRY = 17,
    PORTABLE_CODEVIEW = 0x504d, /* as an entry's minor version */
    MOST_SECTIONS = 96,
    MOST_DEBUG_ENTRIES = 32,
};

/* II.25.2.2, between the signature and the first field of the optional header. */
struct pe_header {
    uint32_t signature;
    uint16_t machine, section_count;
    uint32_t stamp, symbols, symbol_count;
    uint16_t optional_size, characteristics, magic;
};

/* II.25.3. */
struct section_header {
    char name[8];
    uint32_t virtual_size, rva, file_size, file_offset, rest[4];
};

/* II.25.3.3. */
struct cli_header {
    uint32_t size, version;
    struct image_directory metadata;
    uint32_t rest[14];
};

struct debug_entry {
    uint32_t characteristics, stamp;
    uint16_t major_version, minor_version;
    uint32_t type, size, rva, file_offset;
};

/* The path follows it. */
struct codeview {
    uint32_t signature;
    uint8_t guid[16];
    uint32_t age;
};

/* Empty unless one section has all of it. */
static struct extent locate(const struct image *image, bool is_flat, struct image_directory part)
{
    struct section_header section;

    for (size_t i = 0; i < image->section_count; i++) {
        memory_read(image->memory, image->sections + i * sizeof section, &section, sizeof section);

        uint64_t offset = part.rva - section.rva;

        if (part.rva >= section.rva && offset + part.size <= section.file_size)
            return (struct extent){
                image->base + (is_flat ? section.file_offset : section.rva) + offset, part.size};
    }
    return (struct extent){0};
}

static bool find_metadata(const struct image *image, bool is_flat, uint32_t rva,
                          struct cli_header *header, struct extent *metadata)
{
    struct extent at = locate(image, is_flat, (struct image_directory){rva, sizeof *header});

    if (!at.size || !memory_read(image->memory, at.address, header, sizeof *header) ||
        header->size < sizeof *header)
        return false;
    *metadata = locate(image, is_flat, header->metadata);
    return metadata->size &&
           memory_number(image->memory, metadata->address, 4) == METADATA_SIGNATURE;
}

/*
 * Either reading can succeed in the other's layout. An image that is mapped by sections has its
 * file's whole first page, where a small assembly's metadata begins; so sections come first. And an
 * RVA can lead past the end of a flat image into another, whose CLI header then differs.
 */
static bool find_layout(struct image *image, uint32_t cli_rva)
{
    struct cli_header flat, by_sections;
    struct extent flat_metadata = {0};

    image->may_be_flat = find_metadata(image, true, cli_rva, &flat, &flat_metadata);
    image->may_be_by_sections =
        find_metadata(image, false, cli_rva, &by_sections, &image->metadata) &&
        (!image->may_be_flat || memcmp(&flat, &by_sections, sizeof flat) == 0);
    if (!image->may_be_by_sections)
        image->metadata = flat_metadata;
    return image->may_be_flat || image->may_be_by_sections;
}

bool stackring_dotnet_open_image(struct memory *memory, uint64_t base, struct image *image)
{
    uint64_t start = base + memory_number(memory, base + 0x3c, 4);
    uint64_t optional = start + offsetof(struct pe_header, magic);
    struct image_directory directories[CLI_DIRECTORY + 1];
    struct pe_header header;

    if (memory_number(memory, base, 2) != DOS_SIGNATURE ||
        !memory_read(memory, start, &header, sizeof header) || header.signature != PE_SIGNATURE ||
        (header.magic != PE32 && header.magic != PE32_PLUS) || header.section_count > MOST_SECTIONS)
        return false;

    size_t fields_size = header.magic == PE32 ? 96 : 112; /* II.25.2.3 */

    if (header.optional_size < fields_size + sizeof directories ||
        !memory_read(memory, optional + fields_size, directories, sizeof directories))
        return false;
    *image = (struct image){memory, base, .debug = directories[DEBUG_DIRECTORY],
                            .sections = optional + header.optional_size,
                            .section_count = header.section_count};
    return find_layout(image, directories[CLI_DIRECTORY].rva);
}

/* The first entry of each type counts, as in PEReader.TryOpenAssociatedPortablePdb. */
static bool read_debug_directory(const struct image *image, bool is_flat,
                                 struct pdb_reference *reference)
{
    struct extent directory = locate(image, is_flat, image->debug);
    struct debug_entry entry;
    struct codeview codeview;

    *reference = (struct pdb_reference){0};
    for (size_t i = 0; i < MIN(directory.size / sizeof entry, MOST_DEBUG_ENTRIES); i++) {
        memory_read(image->memory, directory.address + i * sizeof entry, &entry, sizeof entry);

        uint64_t data = image->base + (is_flat ? entry.file_offset : entry.rva);

        if (entry.type == EMBEDDED_PDB_ENTRY && !reference->embedded.size)
            reference->embedded = (struct extent){data, entry.size};
        if (entry.type == CODEVIEW_ENTRY && entry.minor_version == PORTABLE_CODEVIEW &&
            !reference->path.size && entry.size > sizeof codeview &&
            memory_read(image->memory, data, &codeview, sizeof codeview) &&
            codeview.signature == CODEVIEW_SIGNATURE) {
            memcpy(reference->id, codeview.guid, sizeof codeview.guid);
            memcpy(reference->id + sizeof codeview.guid, &entry.stamp, sizeof entry.stamp);
            reference->path = (struct extent){data + sizeof codeview, entry.size - sizeof codeview};
        }
    }
    return reference->path.size;
}

bool stackring_dotnet_pdb_reference(const struct image *image, struct pdb_reference *reference)
{
    return (image->may_be_by_sections && read_debug_directory(image, false, reference)) ||
           (image->may_be_flat && read_debug_directory(image, true, reference));
}
