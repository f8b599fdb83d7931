/* Hands a file to libdw, which trusts its input and its allocations more than it should. */
#include "base/minmax.h"
#include "libring/symbolize/dwarf.h"

#include <setjmp.h>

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

/* What libdw would read, or more than `most`. */
static size_t debug_bytes(struct elf_file *file, size_t most)
{
    size_t total = 0;

    for (struct debug_section at = {0}; total <= most && next_section(file, &at);) {
        uint64_t plain = stackring_elf_plain_size(file, &at.header);

        total += MIN(at.header.sh_size, most + 1) + MIN(plain, most + 1);
    }
    return total;
}

/* libdw would just leave out a section for which it had no memory. */
static bool read_sections(struct elf_file *file)
{
    for (struct debug_section at = {0}; next_section(file, &at);)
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
        stackring_elf_substitute(at.section, memcpy(copy, data->d_buf, data->d_size), data->d_size);
        budget_spend(budget, data->d_size);
    }
    return true;
}

int stackring_debug_file_begin(struct debug_file *file, Elf *elf)
{
    errno = 0;
    file->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (!file->dwarf)
        return errno == ENOMEM ? -ENOMEM : -EBADMSG;
    dwarf_new_oom_handler(file->dwarf, on_no_memory);
    return 0;
}

static int load(struct found_file *found, struct budget *budget, bool is_for_libdw,
                struct debug_file *file)
{
    struct elf_file *elf = &found->elf;
    size_t bytes = debug_bytes(elf, MIN(budget->left, SIZE_MAX / 4));

    *file = (struct debug_file){0};
    if (bytes > budget->left)
        return -E2BIG;
    elf->budget = (struct budget){bytes};
    if (!read_sections(elf))
        return -ENOMEM;

    int result = elf->section_names ? 0 : -EBADMSG;

    if (result == 0 && is_for_libdw)
        result = stackring_debug_file_begin(file, elf->elf);
    if (result < 0 || !end_strings(elf, budget, file)) {
        stackring_debug_file_close(file);
        return result ?: -ENOMEM;
    }
    file->elf = *elf;
    budget_spend(budget, bytes);
    return 0;
}

int stackring_debug_file_open(struct found_file *found, struct budget *budget,
                              struct debug_file *file)
{
    return load(found, budget, true, file);
}

int stackring_debug_file_read(struct found_file *found, struct budget *budget,
                              struct debug_file *file)
{
    return load(found, budget, false, file);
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
