/* Names from ELF symbol tables. */
#include "libring/symbolize/symbols.h"

#include <sys/param.h>

/* The bytes from a symbol to the end of its section, if that holds code; else 0. */
static uint64_t room_in_code(const struct elf_file *file, const GElf_Sym *symbol)
{
    GElf_Shdr header;

    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE ||
        !gelf_getshdr(elf_getscn(file->elf, symbol->st_shndx), &header) ||
        !(header.sh_flags & SHF_EXECINSTR) || symbol->st_value - header.sh_addr >= header.sh_size)
        return 0;
    return header.sh_addr + header.sh_size - symbol->st_value;
}

/* Go's linker marks assembly functions in .symtab. Its stack traces, which people know, do not. */
static size_t plain_length(const char *name)
{
    static const char go_suffix[] = ".abi0";
    /* Without the version either, as in "memcpy@@GLIBC_2.14". */
    size_t length = strcspn(name, "@"), suffix = strlen(go_suffix);

    return length > suffix && strcmp(name + length - suffix, go_suffix) == 0 ? length - suffix
                                                                             : length;
}

static bool add_section(struct symbol_table *table, const struct elf_file *file, Elf_Scn *section,
                        const GElf_Shdr *header)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym entry;

    for (int i = 0; data && gelf_getsym(data, i, &entry); i++) {
        int type = GELF_ST_TYPE(entry.st_info);

        if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE)
            continue;

        const char *name = elf_strptr(file->elf, header->sh_link, entry.st_name);
        uint64_t size = entry.st_size, room = room_in_code(file, &entry);

        /* $x and $d only mark code and data on arm64. */
        if (!name || !room || (type == STT_NOTYPE && name[0] == '$'))
            continue;
        /* .dynsym leaves most functions out, so its next symbol is no bound. */
        if (size == 0)
            size = header->sh_type == SHT_SYMTAB ? room : 1;

        struct symbol symbol = {.address = entry.st_value,
                                .size = (uint32_t)MIN(size, UINT32_MAX),
                                .is_local = GELF_ST_BIND(entry.st_info) == STB_LOCAL,
                                .is_unsized = entry.st_size == 0};

        if (!stackring_symbols_add(table, symbol, name, plain_length(name)))
            return false;
    }
    return true;
}

static bool add_go_functions(struct symbol_table *table, const struct elf_file *file)
{
    struct pclntab functions = stackring_elf_pclntab(file);
    struct go_function function;

    /* Their size takes in the padding, so one from .symtab would lie inside, and win. */
    for (uint64_t i = 0; i < functions.function_count; i++)
        if (stackring_pclntab_function(&functions, i, &function) &&
            !stackring_symbols_add(
                table, (struct symbol){function.start, (uint32_t)(function.end - function.start)},
                function.name, strnlen(function.name, MAX_SYMBOL_NAME)))
            return false;
    return true;
}

bool stackring_symbols_add_elf(struct symbol_table *table, const struct elf_file *file)
{
    if (!add_go_functions(table, file))
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;

        if (gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM) &&
            !add_section(table, file, section, &header))
            return false;
    }
    return true;
}
