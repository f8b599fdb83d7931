/* A module's functions as ranges of addresses, each with the one name that people expect. */
#pragma once

#include "libring/elf/elf.h"

enum {
    MAX_SYMBOL_NAME = 64 << 10
};

struct symbol {
    uint64_t address;
    uint32_t size;
    uint32_t name : 30; /* an offset into the table's names */
    uint32_t is_local : 1;
    uint32_t is_unsized : 1; /* `size` is only an upper bound: it ends at the next symbol */
};

/*
 * A range of addresses, counted as its frames' are. `name` is NULL if no symbol covers it. The
 * range is then the one that unwind data gives, or else empty.
 */
struct function {
    struct range range;
    const char *name;
    bool is_from_stream;
};

typedef VECTOR(struct symbol) symbol_vector;

struct symbol_table {
    symbol_vector symbols; /* once settled: by address, without overlap */
    VECTOR(char) names;
    size_t limit; /* bytes; past it, adding fails */
};

static inline size_t symbols_bytes(const struct symbol_table *table)
{
    return table->symbols.count * sizeof(struct symbol) + table->names.count;
}

static inline bool symbols_are_too_many(const struct symbol_table *table)
{
    return symbols_bytes(table) > table->limit;
}

static inline bool symbol_is_local(const GElf_Sym *entry)
{
    return GELF_ST_BIND(entry->st_info) == STB_LOCAL;
}

/* As for qsort(): of two names for one function, the one that people know comes first. */
int stackring_alias_order(const char *a, bool a_is_local, const char *b, bool b_is_local);

static inline const char *symbol_name(const struct symbol_table *table, const struct symbol *symbol)
{
    return table->names.items + symbol->name;
}

/* Add symbols in any order, then settle the table. These return false when out of memory. */
bool stackring_symbols_add(struct symbol_table *table, struct symbol symbol, const char *name,
                           size_t length);
bool stackring_symbols_settle(struct symbol_table *table);

struct symbol *stackring_symbols_find(const struct symbol_table *table, uint64_t address);

void stackring_symbols_free(struct symbol_table *table);

/* Adds those of a binary: .symtab, .dynsym, .gopclntab, MiniDebugInfo and its PLT entries. */
bool stackring_symbols_add_elf(struct symbol_table *table, struct elf_file *file);
bool stackring_symbols_add_plt(struct symbol_table *table, struct elf_file *file);

/* Adds those of a debug file's .symtab, moved by `bias`. */
bool stackring_symbols_add_debug(struct symbol_table *table, struct elf_file *file, uint64_t bias);
