/* The entries of .dynsym and .symtab. */
#include "libring/elf/elf.h"

/* Any number of entries can point at one long name, so each look at it is paid for. */
const char *stackring_elf_string(struct elf_file *file, const Elf_Data *strings, uint64_t offset)
{
    if (!strings || offset >= strings->d_size || file->budget.failure)
        return NULL;

    const char *text = (const char *)strings->d_buf + offset;
    size_t length = strnlen(text, strings->d_size - offset);

    return budget_take(&file->budget, length) && length < strings->d_size - offset ? text : NULL;
}

struct elf_symbols stackring_elf_symbol_table(struct elf_file *file, Elf_Scn *section)
{
    GElf_Shdr header;

    if (!gelf_getshdr(section, &header))
        return (struct elf_symbols){0};
    return (struct elf_symbols){
        stackring_elf_contents(file, section),
        stackring_elf_contents(file, elf_getscn(file->elf, header.sh_link))};
}

static void visit_symbols(struct elf_file *file, bool all, symbol_visitor *visit, void *context)
{
    static const char *const names[] = {".dynsym", ".symtab"};

    for (size_t name = 0; name < ARRAY_SIZE(names); name++) {
        GElf_Shdr header;
        GElf_Sym symbol;
        struct elf_symbols table = stackring_elf_symbol_table(
            file, stackring_elf_find_section(file, names[name], &header));

        for (int i = 0; gelf_getsym(table.entries, i, &symbol); i++) {
            int type = GELF_ST_TYPE(symbol.st_info);

            if ((all || type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF)
                visit(context, stackring_elf_string(file, table.names, symbol.st_name) ?: "",
                      &symbol);
        }
    }
}

void stackring_elf_symbols(struct elf_file *file, symbol_visitor *visit, void *context)
{
    visit_symbols(file, true, visit, context);
}

void stackring_elf_functions(struct elf_file *file, symbol_visitor *visit, void *context)
{
    visit_symbols(file, false, visit, context);
}

static void find_function(void *context, const char *name, const GElf_Sym *symbol)
{
    struct range *function = context;

    if (!function->size && function->start - symbol->st_value < symbol->st_size)
        *function = (struct range){symbol->st_value, symbol->st_size};
}

struct range stackring_elf_function_at(struct elf_file *file, uint64_t address)
{
    struct range function = {address};

    stackring_elf_functions(file, find_function, &function);
    return function;
}

static bool find_symbol(struct elf_file *file, const char *table, const char *strings,
                        const char *name, bool is_defined, GElf_Sym *symbol)
{
    const Elf_Data *names = stackring_elf_section(file, strings, NULL);
    size_t size = strlen(name) + 1;
    Elf_Data *symbols = names && memmem(names->d_buf, names->d_size, name, size)
                            ? stackring_elf_section(file, table, NULL)
                            : NULL;

    for (int i = 0; symbols && gelf_getsym(symbols, i, symbol); i++)
        if ((symbol->st_shndx != SHN_UNDEF) == is_defined &&
            symbol->st_name <= names->d_size - size &&
            memcmp((const char *)names->d_buf + symbol->st_name, name, size) == 0)
            return true;
    return false;
}

bool stackring_elf_symbol(struct elf_file *file, const char *name, GElf_Sym *symbol)
{
    GElf_Shdr header;

    if (stackring_elf_find_section(file, ".dynsym", &header) && header.sh_size > 4 * sizeof *symbol)
        return find_symbol(file, ".dynsym", ".dynstr", name, true, symbol);
    return find_symbol(file, ".symtab", ".strtab", name, true, symbol);
}

bool stackring_elf_imports(struct elf_file *file, const char *name)
{
    GElf_Sym symbol;

    return find_symbol(file, ".dynsym", ".dynstr", name, false, &symbol);
}
