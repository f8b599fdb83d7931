/*
 * Reads rules off machine code: PLTs, the C runtime's start-up code, assembly without CFI.
 *
 * It supposes that an address starts a function, and follows the stack pointer along every path
 * from there. The rules are kept only if that is borne out: all paths agree where they meet, and
 * the stack is back where it began at every return, of which there is at least one.
 */
#pragma once

#include "unwind/code/instruction.h"

/* Covers what it can from `start` to `end`. `known` are the rows from the unwind data. */
void stackring_infer(struct builder *builder, const row_vector *known, const struct code *code,
                     uint64_t start, uint64_t end);
