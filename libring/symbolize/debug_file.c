/* Hands a file to libdw, which trusts its input and its allocations more than it should. */
#include "libring/symbolize/dwarf.h"

#include <elfutils/libdwelf.h>
#include <setjmp.h>
#include <sys/param.h>

/* Where libdw's handler for a lack of memory goes. It has no argument, and may not return. */
static _Thread_local jmp_buf *escape;

static __attribute__((noreturn)) void on_no_memory(void)
{
    longjmp(*escape, 1);
}

int stackring_debug_guard(int (*work)(void *context), void *context)
{
    jmp_buf here, *outer = escape;
    int result;

    escape = &here;
    if (setjmp(here))
        result = -ENOMEM;
    else
        result = work(context);
    escape = outer;
    return result;
}

struct debug_section {
    Elf_Scn *section;
    GElf_Shdr header;
    const char *name;
};

static bool next_section(const struct elf_file *file, struct debug_section *at)
{
    while ((at->section = elf_nextscn(file->elf, at->section)))
        if (gelf_getshdr(at->section, &at->header) &&
            strstr(at->name = stackring_elf_section_name(file, &at->header), "debug"))
            return true;
    return false;
}

static bool is_zdebug(const struct debug_section *at)
{
    return at->name[1] == 'z';
}

/* What libdw would read, or more than `most`. To learn a section's full size, it has to be read. */
static size_t debug_bytes(struct elf_file *file, size_t most)
{
    size_t total = 0;

    for (struct debug_section at = {0}; total <= most && next_section(file, &at);) {
        GElf_Chdr compressed = {0};

        total += MIN(at.header.sh_size, most + 1);
        if (total > most)
            break;
        if (at.header.sh_flags & SHF_COMPRESSED)
            gelf_getchdr(at.section, &compressed);
        else if (is_zdebug(&at))
            compressed.ch_size = (uint64_t)dwelf_scn_gnu_compressed_size(at.section);
        total += MIN(compressed.ch_size, most + 1);
    }
    return total;
}

/* libdw would just leave out a section for which it had no memory. */
static bool read_sections(struct elf_file *file)
{
    for (struct debug_section at = {0}; next_section(file, &at);)
        if (!is_zdebug(&at))
            stackring_elf_contents(file, at.section);
    return file->budget.failure != -ENOMEM;
}

/* It takes for granted that a string ends within its section, so a zero has to follow that. */
static bool end_strings(struct elf_file *elf, struct budget *budget, struct debug_file *file)
{
    for (struct debug_section at = {0}; next_section(elf, &at);) {
        bool has_strings =
            strstr(at.name, "_str") || strstr(at.name, "_info") || strstr(at.name, "_types");
        Elf_Data *data = has_strings ? elf_getdata(at.section, NULL) : NULL;

        if (!data || !data->d_buf || !data->d_size || !((char *)data->d_buf)[data->d_size - 1])
            continue;

        char *copy = calloc(data->d_size + 1, 1);

        if (!copy || !vector_push(&file->copies, copy)) {
            free(copy);
            return false;
        }
        data->d_buf = memcpy(copy, data->d_buf, data->d_size);
        budget_spend(budget, data->d_size);
    }
    return true;
}

int stackring_debug_file_open(struct found_file *found, struct budget *budget,
                              struct debug_file *file)
{
    struct elf_file *elf = &found->elf;
    size_t bytes = debug_bytes(elf, MIN(budget->left, SIZE_MAX / 4));

    *file = (struct debug_file){0};
    if (bytes > budget->left)
        return -E2BIG;
    elf->budget = (struct budget){2 * bytes}; /* a .zdebug section counts at its full size again */
    if (!read_sections(elf))
        return -ENOMEM;
    errno = 0;
    if (elf->section_names)
        file->dwarf = dwarf_begin_elf(elf->elf, DWARF_C_READ, NULL);
    if (!file->dwarf || !end_strings(elf, budget, file)) {
        int result = errno == ENOMEM ? -ENOMEM : -EBADMSG;

        stackring_debug_file_close(file);
        return result;
    }
    dwarf_new_oom_handler(file->dwarf, on_no_memory);
    file->elf = *elf;
    budget_spend(budget, bytes);
    return 0;
}

void stackring_debug_file_close(struct debug_file *file)
{
    dwarf_end(file->dwarf);
    file->dwarf = NULL;
    stackring_elf_close(&file->elf);
    vector_for_each (copy, &file->copies)
        free(*copy);
    vector_free(&file->copies);
}
