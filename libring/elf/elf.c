#include "libring/elf/elf.h"

#include "base/minmax.h"
#include "base/remote.h"
#include "base/text.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_SEGMENTS = 1024,
    MAX_CODE_SEGMENTS = 32,
    MAX_SECTIONS = 16384,
    MAX_SECTION_NAMES = 256 << 10, /* bytes */
    BYTES_PER_SECTION = 320,       /* that libelf keeps */
};

static bool add_segment(struct elf_file *file, const GElf_Phdr *header)
{
    const struct stackring_segment *last = file->code.count ? vector_last(&file->code) : NULL;
    bool is_code = header->p_type == PT_LOAD && (header->p_flags & PF_X) && header->p_filesz &&
                   header->p_vaddr < 1ULL << 62 && header->p_filesz < 1ULL << 40 &&
                   file->code.count < MAX_CODE_SEGMENTS &&
                   (!last || header->p_vaddr >= last->address + last->size);

    return vector_push(&file->segments, *header) &&
           (!is_code ||
            vector_push(&file->code, (struct stackring_segment){header->p_vaddr, header->p_offset,
                                                                header->p_filesz}));
}

/* Fills in a part of a remote file's copy, which libelf is about to look at. */
static bool fetch(struct elf_file *file, uint64_t offset, uint64_t size)
{
    if (!file->copy || offset >= file->size)
        return true;
    size = MIN(size, file->size - offset);
    return stackring_elf_read_at(file, offset, file->copy + offset, size) == size;
}

/* libelf's own reads could not be given up on, so it gets memory that is filled in as needed. */
static Elf *begin_remote(struct elf_file *file, size_t sections)
{
    void *copy = mmap(NULL, file->size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    const Elf64_Ehdr *header = copy;

    if (copy == MAP_FAILED)
        return NULL;
    file->copy = copy;
    return fetch(file, 0, sizeof *header) && header->e_ident[EI_CLASS] == ELFCLASS64 &&
                   fetch(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)) &&
                   fetch(file, header->e_shoff, sections * sizeof(Elf64_Shdr))
               ? elf_memory(copy, file->size)
               : NULL;
}

/* libelf sets memory aside for all the sections that a file claims, before it has read any. */
static int count_sections(struct elf_file *file, size_t *count)
{
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header;

    if (stackring_elf_read_at(file, 0, &header, sizeof header) != sizeof header ||
        memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
        return -ENOEXEC;
    if (header.wide.e_ident[EI_DATA] != ELFDATA2LSB)
        return -EPROTO;

    bool is_wide = header.wide.e_ident[EI_CLASS] == ELFCLASS64;
    uint64_t offset = is_wide ? header.wide.e_shoff : header.narrow.e_shoff, extended = 0;

    *count = is_wide ? header.wide.e_shnum : header.narrow.e_shnum;
    /* A large count is the size of section 0. */
    if (*count == 0 && offset &&
        stackring_elf_read_at(
            file,
            offset + (is_wide ? offsetof(Elf64_Shdr, sh_size) : offsetof(Elf32_Shdr, sh_size)),
            &extended, is_wide ? 8 : 4))
        *count = extended;
    return *count > MAX_SECTIONS ? -E2BIG : 0;
}

static void read_section_names(struct elf_file *file)
{
    GElf_Shdr header;
    size_t index = 0;
    Elf_Scn *section =
        elf_getshdrstrndx(file->elf, &index) == 0 ? elf_getscn(file->elf, index) : NULL;
    const Elf_Data *names = gelf_getshdr(section, &header) && header.sh_size <= MAX_SECTION_NAMES &&
                                    !(header.sh_flags & SHF_COMPRESSED)
                                ? stackring_elf_contents(file, section)
                                : NULL;

    if (names && ((const char *)names->d_buf)[names->d_size - 1] == '\0')
        file->section_names = names;
}

static int read_headers(struct elf_file *file, const char *name, struct stackring_error *error)
{
    size_t count = 0;
    struct stat status;
    GElf_Shdr first;
    int result = count_sections(file, &count);

    if (result == -EPROTO)
        return fail(error, ENOEXEC, OTHER_ARCHITECTURE, name);
    if (result == -E2BIG || !budget_take(&file->budget, count * BYTES_PER_SECTION))
        return fail(error, E2BIG,
                    "%s has %zu sections, too many for the memory; link it with under %d", name,
                    count, MAX_SECTIONS);
    elf_version(EV_CURRENT);
    if (result == 0 && stackring_file_status(file->fd, &status) == 0) {
        file->size = (uint64_t)status.st_size;
        file->elf = FROM_LIBELF(file, file->is_remote ? begin_remote(file, count)
                                                      : elf_begin(file->fd, ELF_C_READ, NULL));
    }
    if (!gelf_getehdr(file->elf, &file->header))
        return fail(error, ENOEXEC, "%s is not an ELF file; give a program or a shared library",
                    name);
    if (FROM_LIBELF(file, gelf_getshdr(elf_getscn(file->elf, 0), &first)))
        read_section_names(file);
    if (elf_getphdrnum(file->elf, &count) != 0 || count == 0 || count > MAX_SEGMENTS)
        return fail(error, ENOEXEC,
                    "%s has no usable program headers; give a linked program or shared library",
                    name);
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr header;

        if (!FROM_LIBELF(file, gelf_getphdr(file->elf, (int)i, &header)))
            return fail(error, ENOEXEC, "%s is cut short or damaged (%s); replace it", name,
                        elf_errmsg(-1));
        budget_check(&file->budget, add_segment(file, &header));
    }
    return 0;
}

int stackring_elf_open(struct elf_file *file, int fd, size_t room, const char *name,
                       struct stackring_error *error)
{
    *file = (struct elf_file){
        .fd = fd, .is_remote = stackring_is_remote(fd), .budget = {MIN(room, MAX_ELF_ROOM)}};

    int result = read_headers(file, name, error);

    if (file->budget.failure == -ETIMEDOUT)
        return fail(error, ETIMEDOUT, NO_ANSWER, name);
    return file->budget.failure == -ENOMEM ? fail_no_memory(error) : result;
}

void stackring_elf_release(struct elf_file *file)
{
    elf_end(file->elf);
    if (file->copy)
        munmap(file->copy, file->size);
    file->elf = NULL;
    file->copy = NULL;
}

void stackring_elf_close(struct elf_file *file)
{
    stackring_elf_release(file);
    file->section_names = NULL;
    stackring_map_free(&file->contents, NULL);
    vector_for_each (buffer, &file->buffers)
        free(*buffer);
    vector_free(&file->buffers);
    vector_free(&file->segments);
    vector_free(&file->code);
}

const char *stackring_elf_section_name(const struct elf_file *file, const GElf_Shdr *header)
{
    const Elf_Data *names = file->section_names;

    return names && header->sh_name < names->d_size ? (const char *)names->d_buf + header->sh_name
                                                    : "";
}

/* GNU's old way to compress a section also renames it, from .debug_NAME to .zdebug_NAME. */
static bool is_named(const char *name, const char *wanted)
{
    return strcmp(name, wanted) == 0 ||
           (starts_with(name, ".zdebug") && strcmp(name + 2, wanted + 1) == 0);
}

Elf_Scn *stackring_elf_find_section(const struct elf_file *file, const char *name,
                                    GElf_Shdr *header)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS && header->sh_size &&
            is_named(stackring_elf_section_name(file, header), name))
            return section;
    return NULL;
}

/* What lies past the end of the file is damage, and no reason to refuse the rest. */
static bool take_room(struct elf_file *file, uint64_t offset, uint64_t size)
{
    return size && offset <= file->size && size <= file->size - offset &&
           budget_take(&file->budget, size) && fetch(file, offset, size);
}

Elf_Data *stackring_elf_contents(struct elf_file *file, Elf_Scn *section)
{
    Elf_Data *data = section ? map_get(&file->contents, elf_ndxscn(section)) : NULL;
    GElf_Shdr header;

    if (data || !gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
        !take_room(file, header.sh_offset, header.sh_size))
        return data;
    if (!stackring_elf_decompress(file, section, &header))
        return NULL;
    data = FROM_LIBELF(file, elf_getdata(section, NULL));
    return data && data->d_buf && data->d_size &&
                   budget_check(&file->budget, map_put(&file->contents, elf_ndxscn(section), data))
               ? data
               : NULL;
}

Elf_Data *stackring_elf_section(struct elf_file *file, const char *name, uint64_t *address)
{
    GElf_Shdr header;
    Elf_Scn *section = stackring_elf_find_section(file, name, &header);
    Elf_Data *data = section ? stackring_elf_contents(file, section) : NULL;

    if (data && address)
        *address = header.sh_addr;
    return data;
}

Elf_Data *stackring_elf_chunk(struct elf_file *file, uint64_t offset, uint64_t size, Elf_Type type)
{
    return take_room(file, offset, size)
               ? FROM_LIBELF(file, elf_getdata_rawchunk(file->elf, (int64_t)offset, size, type))
               : NULL;
}

bool stackring_elf_text(const struct elf_file *file, segment_vector *text)
{
    for (Elf_Scn *section = NULL;
         text->count < MAX_CODE_SEGMENTS && (section = elf_nextscn(file->elf, section));) {
        const struct stackring_segment *last = text->count ? vector_last(text) : NULL;
        GElf_Shdr header;

        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) &&
            header.sh_addr < 1ULL << 62 && header.sh_size < 1ULL << 40 &&
            (!last || header.sh_addr >= last->address + last->size) &&
            !vector_push(
                text, (struct stackring_segment){header.sh_addr, header.sh_offset, header.sh_size}))
            return false;
    }
    return text->count || vector_append(text, file->code.items, file->code.count);
}

const GElf_Phdr *stackring_elf_segment(const struct elf_file *file, uint32_t type)
{
    vector_for_each (segment, &file->segments)
        if (segment->p_type == type)
            return segment;
    return NULL;
}

const GElf_Phdr *stackring_elf_load_at(const struct elf_file *file, uint64_t address)
{
    vector_for_each (segment, &file->segments)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return segment;
    return NULL;
}

/* Cuts `size` to what the segment holds from `address` on, and returns the file offset. */
static int64_t locate(const struct elf_file *file, uint64_t address, uint64_t *size)
{
    const GElf_Phdr *segment = stackring_elf_load_at(file, address);

    *size = segment ? MIN(*size, segment->p_filesz - (address - segment->p_vaddr)) : 0;
    return segment ? (int64_t)(segment->p_offset + (address - segment->p_vaddr)) : 0;
}

Elf_Data *stackring_elf_bytes(struct elf_file *file, uint64_t address, uint64_t limit)
{
    int64_t offset = locate(file, address, &limit);

    return stackring_elf_chunk(file, (uint64_t)offset, limit, ELF_T_BYTE);
}

size_t stackring_elf_read_at(struct elf_file *file, uint64_t offset, void *buffer, size_t size)
{
    ssize_t result = stackring_read_at(file->fd, buffer, size, offset);

    if (result == -ETIMEDOUT)
        file->budget.failure = -ETIMEDOUT;
    return result < 0 ? 0 : (size_t)result;
}

size_t stackring_elf_read(struct elf_file *file, uint64_t address, void *buffer, size_t size)
{
    int64_t offset = locate(file, address, &size);

    return stackring_elf_read_at(file, (uint64_t)offset, buffer, size);
}
