/*
 * Finds the application's own code on a stack. Every wait ends in the scheduler, and every
 * allocation in the allocator, so their leaves tell a reader nothing.
 */
#include "libring/report/rank/rank.h"

enum {
    NO_CODE = TRAIT_KERNEL | TRAIT_ADDED
};

/* The best first. An interpreter's own native functions are no more the application's than libc's.
 */
static const struct choice {
    uint64_t with, without;
    bool needs_file; /* a managed function without one is built into its runtime */
} choices[] = {
    {TRAIT_MANAGED, TRAIT_LIBRARY | TRAIT_ADDED, true},
    {TRAIT_MANAGED, TRAIT_LIBRARY | TRAIT_ADDED},
    {TRAIT_MANAGED, TRAIT_ADDED},
    {0, NO_CODE | TRAIT_LIBRARY},
    {0, NO_CODE},
};

static bool fits(const struct source_frame *frame, const struct choice *choice)
{
    return (frame->traits & choice->with) == choice->with && !(frame->traits & choice->without) &&
           (frame->file || !choice->needs_file);
}

/* Past the watched function, and what is inlined in it. Managed code allocates without a call. */
static size_t skip_call(const struct profile *profile, const struct blamed_stack *stack)
{
    for (size_t level = 0; level < stack->depth; level++) {
        uint64_t traits = source_frame(profile, stack->frames[level])->traits;

        if (traits & TRAIT_MANAGED)
            return level;
        if (!(traits & (TRAIT_INLINED | NO_CODE)))
            return level + 1;
    }
    return 0;
}

/* The outermost frame that a user would know as a call: not one of an interpreter's own. */
static size_t find_call(const struct profile *profile, const struct blamed_stack *stack)
{
    if (source_frame(profile, stack->frames[0])->traits & TRAIT_ADDED)
        return 0;
    for (size_t level = stack->level; level--;) {
        uint64_t traits = source_frame(profile, stack->frames[level])->traits;

        if ((traits & (TRAIT_LIBRARY | TRAIT_MANAGED | TRAIT_KERNEL)) && !(traits & TRAIT_ADDED))
            return level;
    }
    return stack->level - (stack->level > 0);
}

struct blamed_stack stackring_blame(const struct profile *profile, size_t row)
{
    enum sample_cause cause = profile_context(profile, row)->cause;
    struct blamed_stack stack = {0};

    stack.frames = profile_stack(profile, profile_row(profile, row)->stack, &stack.depth);
    if (cause == CAUSE_LEAF)
        return stack;

    size_t first = cause == CAUSE_CALL ? skip_call(profile, &stack) : 0;

    for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
        for (stack.level = first; stack.level < stack.depth; stack.level++) {
            if (fits(source_frame(profile, stack.frames[stack.level]), &choices[i])) {
                stack.call = find_call(profile, &stack);
                return stack;
            }
        }
    }
    /* A thread of the kernel's. The function that has called the scheduler says what it does. */
    for (stack.level = 0; stack.level + 1 < stack.depth; stack.level++) {
        const struct source_frame *frame = source_frame(profile, stack.frames[stack.level]);

        if (!(frame->traits & TRAIT_ADDED) &&
            !strstr(profile_text(profile, frame->name), "schedule"))
            break;
    }
    stack.call = find_call(profile, &stack);
    return stack;
}
