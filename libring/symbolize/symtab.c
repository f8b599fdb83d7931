/* Names from ELF symbol tables. */
#include "base/minmax.h"
#include "libring/symbolize/symbols.h"

#include "base/file.h"

/* The bytes from a symbol to the end of its section, if that holds code; else 0. */
static uint64_t room_in_code(struct elf_file *file, const GElf_Sym *symbol)
{
    GElf_Shdr header;

    if (symbol->st_shndx >= SHN_LORESERVE ||
        !gelf_getshdr(elf_getscn(file->elf, symbol->st_shndx), &header) ||
        !(header.sh_flags & SHF_EXECINSTR) || symbol->st_value - header.sh_addr >= header.sh_size)
        return 0;
    return header.sh_addr + header.sh_size - symbol->st_value;
}

/* Without what a linker adds and people leave out. */
static size_t plain_length(const char *name)
{
    /* Go's linker marks assembly functions in .symtab. Its stack traces do not. */
    static const char go_suffix[] = ".abi0";
    /* A version, as in "memcpy@@GLIBC_2.14". */
    size_t length = strcspn(name, "@"), suffix = strlen(go_suffix);

    /* mold's own names for PLT entries give way to the usual ones. */
    if (strstr(name, "$plt"))
        return 0;
    return length > suffix && strcmp(name + length - suffix, go_suffix) == 0 ? length - suffix
                                                                             : length;
}

static bool is_function(const GElf_Sym *entry)
{
    int type = GELF_ST_TYPE(entry->st_info);

    return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
           entry->st_shndx != SHN_UNDEF;
}

/* `room` bounds a symbol that has no size. */
static bool add_entry(struct symbol_table *table, const GElf_Sym *entry, const char *name,
                      uint64_t room)
{
    struct symbol symbol = {.address = entry->st_value,
                            .size = (uint32_t)MIN(entry->st_size ?: room, UINT32_MAX),
                            .is_local = symbol_is_local(entry),
                            .is_unsized = entry->st_size == 0};

    /* $x and $d only mark code and data on arm64. */
    return !name || (GELF_ST_TYPE(entry->st_info) == STT_NOTYPE && name[0] == '$') ||
           stackring_symbols_add(table, symbol, name, plain_length(name));
}

static bool add_section(struct symbol_table *table, struct elf_file *file, const char *name,
                        uint64_t bias, bool is_whole)
{
    GElf_Shdr header;
    struct elf_symbols symbols =
        stackring_elf_symbol_table(file, stackring_elf_find_section(file, name, &header));
    GElf_Sym entry;

    for (int i = 0; gelf_getsym(symbols.entries, i, &entry); i++) {
        uint64_t room = is_function(&entry) ? room_in_code(file, &entry) : 0;

        entry.st_value += bias;
        /* In a table that leaves functions out, the next symbol is no bound. */
        if (room &&
            !add_entry(table, &entry, stackring_elf_string(file, symbols.names, entry.st_name),
                       is_whole ? room : 1))
            return false;
    }
    return true;
}

/* A file without section headers still has the table that the loader uses. */
static bool add_dynamic(struct symbol_table *table, struct elf_file *file)
{
    const GElf_Phdr *segment = stackring_elf_segment(file, PT_DYNAMIC);
    const Elf_Data *tags =
        segment ? stackring_elf_bytes(file, segment->p_vaddr, segment->p_filesz) : NULL;
    uint64_t value[DT_STRSZ + 1] = {0}, end = UINT64_MAX;

    if (!tags || file->header.e_ident[EI_CLASS] != ELFCLASS64)
        return true;
    /* Nothing gives its size, but it ends where the next thing that a tag points to begins. */
    for (int pass = 0; pass < 2; pass++) {
        struct cursor cursor = cursor_over(tags->d_buf, tags->d_size);

        for (uint64_t tag; (tag = cursor_unsigned(&cursor, 8)) != DT_NULL;) {
            uint64_t number = cursor_unsigned(&cursor, 8);

            if (tag < ARRAY_SIZE(value))
                value[tag] = number;
            if (pass && number > value[DT_SYMTAB] &&
                (tag == DT_STRTAB || tag == DT_HASH || tag == DT_GNU_HASH || tag == DT_VERSYM))
                end = MIN(end, number);
        }
    }

    const Elf_Data *names = stackring_elf_bytes(file, value[DT_STRTAB], value[DT_STRSZ]);
    const Elf_Data *symbols = stackring_elf_bytes(file, value[DT_SYMTAB], end - value[DT_SYMTAB]);
    GElf_Sym entry;

    for (size_t at = 0; names && symbols && at + sizeof entry <= symbols->d_size;
         at += sizeof entry) {
        memcpy(&entry, (const uint8_t *)symbols->d_buf + at, sizeof entry);
        if (is_function(&entry) &&
            !add_entry(table, &entry, stackring_elf_string(file, names, entry.st_name), 1))
            return false;
    }
    return true;
}

static bool add_go_functions(struct symbol_table *table, struct elf_file *file)
{
    struct pclntab functions = stackring_elf_pclntab(file);
    struct go_function function;

    /* Their size takes in the padding, so one from .symtab would lie inside, and win. */
    for (uint64_t i = 0; i < functions.function_count; i++) {
        const char *name;

        if (!stackring_pclntab_function(&functions, i, &function))
            continue;

        size_t length = go_function_name(&function, MAX_SYMBOL_NAME, &name);
        struct symbol symbol = {function.start, (uint32_t)(function.end - function.start)};

        if (!budget_take(&file->budget, length))
            break;
        if (!stackring_symbols_add(table, symbol, name, length))
            return false;
    }
    return true;
}

static bool add_minidebug(struct symbol_table *table, struct elf_file *file)
{
    int fd = stackring_elf_open_minidebug(file);
    struct elf_file inner;

    if (fd < 0)
        return true;
    stackring_elf_open(&inner, fd, file->budget.left, "", NULL);

    bool added = add_section(table, &inner, ".symtab", 0, false);

    file->budget.failure = file->budget.failure ?: inner.budget.failure;
    stackring_elf_close(&inner);
    close_fd(&fd);
    return added;
}

bool stackring_symbols_add_elf(struct symbol_table *table, struct elf_file *file)
{
    GElf_Shdr header;

    return add_go_functions(table, file) && stackring_symbols_add_debug(table, file, 0) &&
           (stackring_elf_find_section(file, ".dynsym", &header)
                ? add_section(table, file, ".dynsym", 0, false)
                : add_dynamic(table, file)) &&
           add_minidebug(table, file) && stackring_symbols_add_plt(table, file);
}

bool stackring_symbols_add_debug(struct symbol_table *table, struct elf_file *file, uint64_t bias)
{
    return add_section(table, file, ".symtab", bias, true);
}
