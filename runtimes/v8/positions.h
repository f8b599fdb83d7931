/* V8's tables that lead from an offset in code to a position in a script. */
#pragma once

#include "runtimes/v8/heap.h"

/* From `offset` on, the code is for this position, in the function that has this inlining id. */
struct code_position {
    uint32_t offset;
    int32_t position, inlining; /* each is -1 for none */
};

typedef VECTOR(struct code_position) position_vector;

/* A SourcePosition. */
static inline struct code_position position_from(uint32_t offset, uint64_t bits)
{
    return (struct code_position){offset, (int32_t)(bits >> 1 & ((1 << 30) - 1)) - 1,
                                  (int32_t)(bits >> 31 & UINT16_MAX) - 1};
}

/* Each gives the positions in order of their offsets, and returns false if it cannot be read. */
bool stackring_v8_bytecode_positions(const struct heap *heap, uint64_t bytecode,
                                     position_vector *positions);
bool stackring_v8_baseline_positions(const struct heap *heap, uint64_t code, uint64_t bytecode,
                                     position_vector *positions);
bool stackring_v8_optimized_positions(const struct heap *heap, uint64_t code,
                                      position_vector *positions, bool *has_only_calls);
