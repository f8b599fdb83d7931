/*
 * Go's table of functions, which even a stripped binary has: Go 1.18 and later, as in the runtime's
 * symtab.go. It gives both unwind rules and names.
 */
#pragma once

#include "base/cursor.h"

struct pclntab {
    struct cursor bytes;
    uint64_t text; /* what functions' addresses count from; 0 if the header does not say */
    uint64_t function_count; /* 0 if there is no table */
    uint64_t address;        /* of the table in its file, if that is known */
    uint64_t names, units, files, values, functions; /* offsets */
    uint8_t quantum;                                 /* the smallest instruction */
    bool has_start_lines;
};

enum go_function_flags {
    GO_TOP_FRAME = 1,
    GO_WRITES_SP = 2,
    GO_ASSEMBLY = 4
};

#define GO_NO_DATA UINT32_MAX

struct go_function {
    uint64_t start, end;  /* the end includes any padding */
    struct cursor name;   /* see go_function_name() */
    struct cursor depths; /* for stackring_pclntab_next_depth() */
    uint8_t id, flags;
    /* Offsets of more tables of values, or 0. */
    uint32_t files, lines, inlined_calls;
    uint32_t start_line;  /* 0 before Go 1.20 */
    uint32_t unit;        /* where its files start in the table of units */
    uint32_t inline_tree; /* from the runtime's `gofunc`; GO_NO_DATA if nothing is inlined */
};

/* The length of its name, up to `most`. There may be no terminator after that. */
static inline size_t go_function_name(const struct go_function *function, size_t most,
                                      const char **name)
{
    const struct cursor *at = &function->name;
    size_t left = at->failed ? 0 : at->end - at->at;

    *name = (const char *)at->bytes + at->at;
    return strnlen(*name, left < most ? left : most);
}

static inline bool go_function_is(const struct go_function *function, const char *wanted)
{
    const char *name;

    return go_function_name(function, strlen(wanted) + 1, &name) == strlen(wanted) &&
           memcmp(name, wanted, strlen(wanted)) == 0;
}

/* Leaves `function_count` at 0 unless the bytes start with a table. */
struct pclntab stackring_pclntab_open(const void *bytes, size_t size);

/* False if the entry is damaged. */
bool stackring_pclntab_function(const struct pclntab *table, uint64_t index,
                                struct go_function *function);

/* From `start` to `end`, the stack pointer is `depth` below where it was at entry. */
struct go_range {
    uint64_t start, end;
    int32_t depth;
};

#define GO_RANGE_BEFORE(function) ((struct go_range){(function)->start, (function)->start, -1})

bool stackring_pclntab_next_depth(const struct pclntab *table, struct go_function *function,
                                  struct go_range *range);

/* What one of a function's tables of values has for an address; -1 if nothing. */
int32_t stackring_pclntab_value(const struct pclntab *table, const struct go_function *function,
                                uint32_t values, uint64_t address);

/* The text at an offset into the table; NULL unless it ends there. */
const char *stackring_pclntab_text(const struct pclntab *table, uint64_t offset);
