#include "libring/elf/elf.h"

#include "libring/base/file.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    MAX_SEGMENTS = 1024,
    MAX_CODE_SEGMENTS = 32,
    MAX_NOTES_SIZE = 64 << 10,
    MAX_SECTION_SIZE = 1 << 30,
    NOTE_GO_BUILD_ID = 4,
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

bool stackring_elf_open_object(struct elf_file *file, int fd)
{
    elf_version(EV_CURRENT);
    *file = (struct elf_file){.elf = elf_begin(fd, ELF_C_READ, NULL), .fd = fd};
    return file->elf && gelf_getehdr(file->elf, &file->header);
}

int stackring_elf_open(struct elf_file *file, int fd, const char *name,
                       struct stackring_error *error)
{
    size_t count = 0;

    if (!stackring_elf_open_object(file, fd))
        return fail(error, ENOEXEC, "%s is not an ELF file; give a program or a shared library",
                    name);
    if (elf_getphdrnum(file->elf, &count) != 0 || count == 0 || count > MAX_SEGMENTS)
        return fail(error, ENOEXEC,
                    "%s has no usable program headers; give a linked program or shared library",
                    name);
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr header;

        if (!gelf_getphdr(file->elf, (int)i, &header))
            return fail(error, ENOEXEC, "%s is cut short or damaged (%s); replace it", name,
                        elf_errmsg(-1));
        if (!add_segment(file, &header))
            return fail_no_memory(error);
    }
    return 0;
}

void stackring_elf_close(struct elf_file *file)
{
    elf_end(file->elf);
    file->elf = NULL;
    vector_free(&file->segments);
    vector_free(&file->code);
}

static void read_notes(Elf_Data *notes, struct elf_identity *identity)
{
    size_t name_at, value_at;
    GElf_Nhdr note;

    for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name_at, &value_at));) {
        const char *name = (const char *)notes->d_buf + name_at;
        const char *value = (const char *)notes->d_buf + value_at;

        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && memcmp(name, "GNU", 4) == 0 &&
            note.n_descsz <= sizeof identity->gnu_build_id) {
            memcpy(identity->gnu_build_id, value, note.n_descsz);
            identity->gnu_build_id_size = note.n_descsz;
        } else if (note.n_type == NOTE_GO_BUILD_ID && note.n_namesz >= 3 &&
                   memcmp(name, "Go", 3) == 0 && note.n_descsz < sizeof identity->go_build_id) {
            memcpy(identity->go_build_id, value, note.n_descsz);
        } else if (note.n_type == 0 && note.n_namesz == 6 && memcmp(name, "Linux", 6) == 0 &&
                   note.n_descsz == sizeof identity->linux_version) {
            memcpy(&identity->linux_version, value, note.n_descsz);
        }
    }
}

void stackring_elf_identify(const struct elf_file *file, struct elf_identity *identity)
{
    *identity = (struct elf_identity){0};
    vector_for_each (segment, &file->segments)
        if (segment->p_type == PT_NOTE && segment->p_filesz <= MAX_NOTES_SIZE)
            read_notes(elf_getdata_rawchunk(file->elf, (int64_t)segment->p_offset,
                                            segment->p_filesz,
                                            segment->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR),
                       identity);
    /* Go's linker leaves this one out of PT_NOTE. */
    if (!identity->gnu_build_id_size)
        read_notes(stackring_elf_section(file, ".note.gnu.build-id", NULL), identity);

    Elf_Data *link = stackring_elf_section(file, ".gnu_debuglink", NULL);

    if (link && link->d_size <= sizeof identity->debug_link) {
        memcpy(identity->debug_link, link->d_buf, link->d_size);
        identity->debug_link_size = link->d_size;
    }
}

const char *stackring_elf_section_name(const struct elf_file *file, const GElf_Shdr *header)
{
    size_t names;

    if (elf_getshdrstrndx(file->elf, &names) != 0)
        return "";
    return elf_strptr(file->elf, names, header->sh_name) ?: "";
}

Elf_Scn *stackring_elf_find_section(const struct elf_file *file, const char *name,
                                    GElf_Shdr *header)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS && header->sh_size &&
            strcmp(stackring_elf_section_name(file, header), name) == 0)
            return section;
    return NULL;
}

Elf_Data *stackring_elf_section(const struct elf_file *file, const char *name, uint64_t *address)
{
    GElf_Shdr header;
    GElf_Chdr compressed;
    Elf_Scn *section = stackring_elf_find_section(file, name, &header);

    if (!section || header.sh_size > MAX_SECTION_SIZE)
        return NULL;
    if ((header.sh_flags & SHF_COMPRESSED) &&
        (!gelf_getchdr(section, &compressed) || compressed.ch_size > MAX_SECTION_SIZE ||
         elf_compress(section, 0, 0) < 0))
        return NULL;

    Elf_Data *data = elf_getdata(section, NULL);

    if (!data || !data->d_buf || !data->d_size)
        return NULL;
    if (address)
        *address = header.sh_addr;
    return data;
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

Elf_Data *stackring_elf_bytes(const struct elf_file *file, uint64_t address, uint64_t limit)
{
    uint64_t size = MIN(limit, MAX_SECTION_SIZE);
    int64_t offset = locate(file, address, &size);

    return size ? elf_getdata_rawchunk(file->elf, offset, size, ELF_T_BYTE) : NULL;
}

size_t stackring_elf_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size)
{
    int64_t offset = locate(file, address, &size);
    ssize_t result = pread(file->fd, buffer, size, offset);

    return result < 0 ? 0 : (size_t)result;
}

static void visit_symbols(const struct elf_file *file, bool all, symbol_visitor *visit,
                          void *context)
{
    static const char *const tables[] = {".dynsym", ".symtab"};

    for (size_t table = 0; table < ARRAY_SIZE(tables); table++) {
        GElf_Shdr header;
        GElf_Sym symbol;
        Elf_Data *data = stackring_elf_find_section(file, tables[table], &header)
                             ? stackring_elf_section(file, tables[table], NULL)
                             : NULL;

        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            int type = GELF_ST_TYPE(symbol.st_info);

            if ((all || type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF)
                visit(context, elf_strptr(file->elf, header.sh_link, symbol.st_name) ?: "",
                      &symbol);
        }
    }
}

void stackring_elf_symbols(const struct elf_file *file, symbol_visitor *visit, void *context)
{
    visit_symbols(file, true, visit, context);
}

void stackring_elf_functions(const struct elf_file *file, symbol_visitor *visit, void *context)
{
    visit_symbols(file, false, visit, context);
}

static bool find_symbol(const struct elf_file *file, const char *table, const char *strings,
                        const char *name, GElf_Sym *symbol)
{
    const Elf_Data *names = stackring_elf_section(file, strings, NULL);
    size_t size = strlen(name) + 1;
    Elf_Data *symbols = names && memmem(names->d_buf, names->d_size, name, size)
                            ? stackring_elf_section(file, table, NULL)
                            : NULL;

    for (int i = 0; symbols && gelf_getsym(symbols, i, symbol); i++)
        if (symbol->st_shndx != SHN_UNDEF && symbol->st_name <= names->d_size - size &&
            memcmp((const char *)names->d_buf + symbol->st_name, name, size) == 0)
            return true;
    return false;
}

bool stackring_elf_symbol(const struct elf_file *file, const char *name, GElf_Sym *symbol)
{
    GElf_Shdr header;

    if (stackring_elf_find_section(file, ".dynsym", &header) && header.sh_size > 4 * sizeof *symbol)
        return find_symbol(file, ".dynsym", ".dynstr", name, symbol);
    return find_symbol(file, ".symtab", ".strtab", name, symbol);
}

int stackring_elf_open_vdso(void)
{
    const ElfW(Ehdr) *image = (const void *)getauxval(AT_SYSINFO_EHDR);

    if (!image)
        return -ENOENT;

    /* The section headers come last. */
    size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
    int fd = memfd_create("vdso", MFD_CLOEXEC);

    if (fd < 0)
        return -errno;
    if (write(fd, image, size) == (ssize_t)size)
        return fd;
    close(fd);
    return -EIO;
}
