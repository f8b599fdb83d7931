/* Finds the unwind data in an ELF file and compiles it. */
#include "sampler/module/elf_table.h"
#include "base/access.h"
#include "base/file.h"
#include "base/minmax.h"

#include "libring/elf/elf.h"
#include "unwind/cfi/cfi.h"

enum {
    MAX_UNWIND_DATA = 512 << 20, /* bytes that are read whole */
    TABLE_ROOM = 1 << 30,        /* for stackring_table_open() */
    LARGEST_INFERRED = 64 << 10, /* bytes of one function */
};

struct stackring_table {
    struct compiled_file file;
};

static struct unwind_section section_of(const Elf_Data *data, uint64_t address)
{
    return data ? (struct unwind_section){data->d_buf, data->d_size, address}
                : (struct unwind_section){0};
}

static struct unwind_section named_section(struct elf_file *file, const char *name)
{
    uint64_t address = 0;
    const Elf_Data *data = stackring_elf_section(file, name, &address);

    return section_of(data, address);
}

static size_t read_file(void *file, uint64_t address, void *buffer, size_t size)
{
    return stackring_elf_read(file, address, buffer, size);
}

static void release_sections(void *file)
{
    stackring_elf_release(file);
}

/* A static program may have no header that leads to it. It starts with the C runtime's CIE. */
static uint64_t search_for_eh_frame(struct elf_file *file)
{
    static const uint8_t after_length[] = {0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0};

    if (elf_nextscn(file->elf, NULL))
        return 0;
    vector_for_each (segment, &file->segments) {
        const Elf_Data *data = segment->p_type == PT_LOAD && !(segment->p_flags & PF_W)
                                   ? stackring_elf_bytes(file, segment->p_vaddr, UINT64_MAX)
                                   : NULL;
        const uint8_t *bytes = data ? data->d_buf : NULL;

        for (size_t at = 0; bytes && at + sizeof after_length < data->d_size; at += 4)
            if (bytes[at] && memcmp(bytes + at + 1, after_length, sizeof after_length) == 0)
                return segment->p_vaddr + at;
    }
    return 0;
}

/* Section headers are optional, so the program headers are the second way to .eh_frame. */
static struct unwind_input gather(struct elf_file *file, const segment_vector *text)
{
    const GElf_Phdr *header = stackring_elf_segment(file, PT_GNU_EH_FRAME);
    struct unwind_input input = {
        .machine = file->header.e_machine,
        .entry = file->header.e_entry,
        .eh_frame = named_section(file, ".eh_frame"),
        .go = stackring_elf_pclntab(file),
        .landmarks = stackring_find_landmarks(file),
        .code = file->code.items,
        .code_count = file->code.count,
        .text = text->items,
        .text_count = text->count,
        .read = read_file,
        .release = release_sections,
        .context = file,
    };

    if (header)
        input.eh_frame_hdr = section_of(
            stackring_elf_bytes(file, header->p_vaddr, header->p_filesz), header->p_vaddr);
    if (!input.eh_frame.size) {
        uint64_t address = stackring_cfi_locate(&input.eh_frame_hdr) ?: search_for_eh_frame(file);

        if (address)
            input.eh_frame = section_of(stackring_elf_bytes(file, address, UINT64_MAX), address);
    }
    /* Go's is large and compressed, and says less than its own table. */
    if (!input.go.function_count)
        input.debug_frame = named_section(file, ".debug_frame");
    return input;
}

uint64_t stackring_compile_weight(struct elf_file *file)
{
    static const char *const sources[] = {".eh_frame", ".debug_frame", ".gopclntab"};
    uint64_t weight = 0;
    GElf_Shdr header;

    for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
        if (stackring_elf_find_section(file, sources[i], &header))
            weight += header.sh_size;
    /* Code is read too, for the gaps. */
    vector_for_each (segment, &file->segments)
        weight += segment->p_type == PT_LOAD ? segment->p_filesz / 16 : 0;
    return weight;
}

int stackring_compile_file(int fd, const char *name, uint16_t machine, size_t room,
                           struct compiled_file *compiled, struct stackring_error *error)
{
    struct unwind_arch arch;
    struct elf_file file;
    segment_vector text = {0};
    int result = stackring_elf_open(&file, fd, MIN(room, MAX_UNWIND_DATA), name, error);

    if (result < 0)
        goto out;
    if (file.header.e_ident[EI_CLASS] != ELFCLASS64 ||
        !stackring_unwind_arch(file.header.e_machine, &arch) ||
        (machine && machine != arch.machine)) {
        result = fail(error, ENOEXEC, OTHER_ARCHITECTURE, name);
        goto out;
    }
    budget_check(&file.budget, stackring_elf_text(&file, &text));

    struct unwind_input input = gather(&file, &text);

    compiled->go_labels = stackring_find_go_labels(&file, &input.go);
    input.room = room - file.budget.used;
    result = file.budget.failure ?: stackring_unwind_compile(&input, &compiled->table);
    if (file.budget.failure == -ETIMEDOUT) {
        vector_free(&compiled->table.words);
        result = fail(error, ETIMEDOUT, NO_ANSWER, name);
    } else if (result == -E2BIG)
        result = fail(error, E2BIG,
                      "the unwind data of %s is too large, or takes over %zu MiB to compile; "
                      "see docs/limits.md",
                      name, room >> 20);
    else if (result < 0)
        result = fail_no_memory(error);
out:
    vector_free(&text);
    stackring_elf_close(&file);
    return result;
}

/* The header of the unwind data lists the starts of a stripped file's functions too. */
static struct range function_at(struct elf_file *file, uint64_t address)
{
    if (!stackring_elf_segment(file, PT_GNU_EH_FRAME))
        return stackring_elf_function_at(file, address);

    struct range function = {0};
    word_vector starts = stackring_function_starts(file);

    vector_for_each (start, &starts) {
        if (*start <= address)
            function = (struct range){*start, LARGEST_INFERRED};
        else if (*start - function.start < function.size)
            function.size = *start - function.start;
    }
    budget_free(&file->budget, &starts);
    return function;
}

int stackring_infer_function(struct elf_file *file, uint64_t address, struct unwind_table *table)
{
    struct range function = function_at(file, address);
    struct stackring_segment code = {function.start, .size = MIN(function.size, LARGEST_INFERRED)};
    struct unwind_input input = {
        .machine = file->header.e_machine,
        .function = function.start,
        .code = &code,
        .code_count = 1,
        .text = &code,
        .text_count = 1,
        .read = read_file,
        .context = file,
        .room = file->budget.left,
    };

    *table = (struct unwind_table){0};
    return code.size ? stackring_unwind_compile(&input, table) : file->budget.failure;
}

int stackring_table_open(const char *path, struct stackring_table **table,
                         struct stackring_error *error)
{
    int fd = stackring_open_regular("%s", path);

    *table = NULL;
    if (fd == -ENOEXEC)
        return fail(error, ENOEXEC, "%s is not a regular file; give an ELF file", path);
    if (fd < 0)
        return fail(error, -fd, "cannot open %s: %m; check the path and its permissions", path);
    *table = calloc(1, sizeof **table);

    int result = *table ? stackring_compile_file(fd, path, 0, TABLE_ROOM, &(*table)->file, error)
                        : fail_no_memory(error);

    close(fd);
    if (result < 0) {
        free(*table);
        *table = NULL;
    }
    return result;
}

void stackring_table_close(struct stackring_table *table)
{
    if (table)
        vector_free(&table->file.table.words);
    free(table);
}

void stackring_table_stats(const struct stackring_table *table, struct stackring_table_stats *stats)
{
    stackring_options_write(stats, &table->file.table.stats, sizeof table->file.table.stats);
}

void stackring_table_print(const struct stackring_table *table, FILE *out)
{
    stackring_unwind_print(&table->file.table, out);
}

word_vector stackring_function_starts(struct elf_file *file)
{
    const GElf_Phdr *header = stackring_elf_segment(file, PT_GNU_EH_FRAME);
    const Elf_Data *data =
        header ? stackring_elf_bytes(file, header->p_vaddr, header->p_filesz) : NULL;
    word_vector starts = {0};

    if (data)
        stackring_cfi_starts(&(struct unwind_section){data->d_buf, data->d_size, header->p_vaddr},
                             &file->budget, &starts);
    return starts;
}
