/* What is known of a frame at one instruction, and how the instruction changes that. */
#pragma once

#include "unwind/code/instruction.h"

enum {
    DEPTH_UNKNOWN = INT32_MIN
};

struct shape {
    int32_t depth;      /* the CFA, less the stack pointer */
    int32_t base_depth; /* the CFA, less the base register */
    uint8_t base;       /* a copy of the stack pointer, or NO_REGISTER */
    uint32_t lost;      /* the caller's registers that have been overwritten without being saved */
    int8_t saved[32];   /* in words from the CFA; 0 if the register is not saved */
};

/* At a function's first instruction. */
struct shape stackring_shape_at_entry(const struct unwind_arch *arch);

/* False if no function could do this to its frame. */
bool stackring_shape_apply(struct shape *shape, const struct unwind_arch *arch,
                           const struct instruction *instruction);

/* Keeps what `other` agrees with. False if they then have no way to the CFA in common. */
bool stackring_shape_meet(struct shape *shape, const struct shape *other);

/* False if the shape does not lead to the caller. */
bool stackring_shape_rule(const struct shape *shape, const struct unwind_arch *arch,
                          bool is_root_in_child, struct draft *rule);
