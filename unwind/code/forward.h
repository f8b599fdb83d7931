/*
 * Works a rule out for code that has no unwind data and no known start, such as a JIT compiler's.
 * It follows the code forwards to a return, and adds up what is taken off the stack on the way.
 */
#pragma once

#include "unwind/code/instruction.h"

struct running_code {
    const struct unwind_arch *arch;
    uint64_t start; /* of its mapping */
    /* Leaves zeros for what it cannot read. */
    void (*read)(void *context, uint64_t address, void *buffer, size_t size);
    /* Whether the stack bears a rule out: it has a return address where the rule says. */
    bool (*fits)(void *context, union unwind_quick rule);
    void *context;
    /* For code that an interpreter's loop jumps to, and that jumps back: the rule of that loop. */
    union unwind_quick loop;
};

/* Whether the instruction that ends at `address` can be a call. */
bool stackring_follows_call(const struct running_code *code, uint64_t address);

/*
 * The quick rule, based on the stack pointer, for the instruction at `pc`. Its kind is
 * UNWIND_RULE_NONE if no return is in reach, or the code takes its stack pointer from a register.
 */
union unwind_quick stackring_rule_by_return(const struct running_code *code, uint64_t pc);
