/* Shows the unwind table that the sampler would build for a file. Needs no privilege. */
#ifndef STACKRING_TABLE_H
#define STACKRING_TABLE_H

#include <stackring/error.h>

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stackring_table;

struct stackring_table_stats {
    size_t size;               /* of this struct; set by the caller */
    uint64_t rows;             /* in the file's unwind data, before merging */
    uint64_t merged_rows;      /* in the table, the rows that mark gaps included */
    uint64_t rules;            /* distinct */
    uint64_t bytes;            /* all that the kernel would hold */
    uint64_t unsupported_rows; /* of `rows`, those that end a walk in unsupported_rule */
    uint64_t sampler_rows;     /* of `rows`, those that only the sampler can evaluate */
    uint64_t inferred_rows;    /* read off the machine code, where there is no unwind data */
    uint64_t damaged_entries;  /* entries of the unwind data that could not be used */
};

/* Compiles the table of an x86-64 or arm64 ELF file, on either architecture. */
int stackring_table_open(const char *path, struct stackring_table **table,
                         struct stackring_error *error);

/* Frees the table. */
void stackring_table_close(struct stackring_table *table);

/* Fills in the table's figures. */
void stackring_table_stats(const struct stackring_table *table,
                           struct stackring_table_stats *stats);

/* Prints each row as the walker's look-up finds it, in the notation of `readelf -wF`. */
void stackring_table_print(const struct stackring_table *table, FILE *out);

#ifdef __cplusplus
}
#endif

#endif
