/* The step's environment in user space. */
#pragma once

#include "unwind/arm64.h"
#include "unwind/step.h"
#include "unwind/x86_64.h"

#include <stddef.h>

#ifdef __aarch64__
#define UNWIND_NATIVE UNWIND_ARM64
#else
#define UNWIND_NATIVE UNWIND_X86_64
#endif

struct unwind_env {
    const struct unwind_arch *arch;
    const uint64_t *words; /* the tables */
    size_t word_count;
    bool (*read_stack)(void *context, uint64_t address, uint64_t *word);
    void *context;
};

/* Runs the expression at word `expression`: a length in bytes, followed by the DWARF. */
enum unwind_status stackring_unwind_evaluate(struct unwind_env *env, uint32_t expression,
                                             const struct unwind_registers *registers,
                                             uint64_t *value);

UNWIND_INLINE uint64_t unwind_table_word(const struct unwind_env *env, uint32_t index)
{
    return index < env->word_count ? env->words[index] : 0;
}

UNWIND_INLINE uint64_t unwind_table_bits(const struct unwind_env *env, uint32_t index, uint64_t bit)
{
    index += (uint32_t)(bit / 64);
    return unwind_join_words(unwind_table_word(env, index), unwind_table_word(env, index + 1), bit);
}

UNWIND_INLINE bool unwind_stack_word(struct unwind_env *env, uint64_t address, uint64_t *word)
{
    return env->read_stack(env->context, address, word);
}

UNWIND_INLINE enum unwind_status unwind_evaluate(struct unwind_env *env, uint32_t expression,
                                                 const struct unwind_registers *registers,
                                                 uint64_t *value)
{
    return stackring_unwind_evaluate(env, expression, registers, value);
}
