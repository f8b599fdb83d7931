/*
 * The functions that no symbol covers, as ranges of addresses. Stripping a file leaves its
 * .eh_frame, which has an FDE for each function, or for each part of one that the compiler has
 * split.
 */
#pragma once

#include "libring/symbolize/symbols.h"

typedef VECTOR(struct range) fde_ranges; /* by address, without overlap */

/*
 * Fills in `ranges`, but for those that lie within one of `symbols`, which must be settled. Damaged
 * entries are left out. The memory comes out of the file's budget: check its `failure`.
 */
void stackring_fde_ranges_read(fde_ranges *ranges, struct elf_file *file,
                               const struct symbol_table *symbols);

/* The range that holds an address. Its size is 0 if none does. */
struct range stackring_fde_ranges_find(const fde_ranges *ranges, uint64_t address);
