/* A module's functions as ranges of addresses, each with the one name that people expect. */
#pragma once

#include "libring/elf/elf.h"

enum {
    MAX_SYMBOL_NAME = 64 << 10
};

struct symbol {
    uint64_t address;
    uint32_t size;
    uint32_t name : 29; /* an offset into the table's names */
    uint32_t is_local : 1;
    uint32_t is_unsized : 1; /* `size` is only an upper bound: it ends at the next symbol */
    uint32_t kept : 1;       /* a capture holds it already */
};

typedef VECTOR(struct symbol) symbol_vector;

struct symbol_table {
    symbol_vector symbols; /* once settled: by address, without overlap */
    VECTOR(char) names;
};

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

/* Adds those of .symtab, .dynsym and .gopclntab. */
bool stackring_symbols_add_elf(struct symbol_table *table, const struct elf_file *file);

/* Adds those of the running kernel, or of one of its modules, relative to where it is loaded. */
bool stackring_symbols_add_kernel(struct symbol_table *table, const char *module);
