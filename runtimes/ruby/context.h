/*
 * Finds the execution context of the fiber that a thread runs. The thread-local variable
 * ruby_current_ec has it, but a stripped file does not say where that is. So the first walk
 * searches the blocks that the thread's dynamic thread vector leads to, and the process remembers
 * the way.
 */
#pragma once

#include "runtimes/ruby/state.h"

enum {
    MOST_VECTOR_WORDS = 256,
    MOST_LOCAL_WORDS = 512,
};

/* glibc and musl agree on x86-64. On arm64 musl's is below the thread pointer, and 0 is at that. */
UNWIND_INLINE uint64_t thread_vector(struct sr_walk *walk)
{
    uint64_t pointer = walk->start.thread_pointer;

    return ARCH.has_link_register ? peek(walk, pointer) ?: peek(walk, pointer - 8)
                                  : peek(walk, pointer + 8);
}

/* glibc has the count before the vector, and two words for each module. musl has it first, and one.
 */
UNWIND_INLINE uint64_t vector_words(struct sr_walk *walk, uint64_t vector)
{
    uint64_t before = 2 * peek(walk, vector - 16), first = peek(walk, vector);

    return AT_MOST(before - 1 < SR_BLOCK ? before : first, MOST_VECTOR_WORDS);
}

/* Whether the variable at an address has a context, and that is its thread's current one. */
GLOBAL int sr_ruby_has_context(sr_handle handle, uint64_t variable)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t context = 0;

    if (!walk || !stack_word(walk, variable, &context) || !is_address(context))
        return false;
    RUBY(walk);

    uint64_t thread = peek(walk, context + layout->context_thread);

    /* The two point to each other from the same offset, but a thread has no size in that place. */
    return is_address(thread) && peek(walk, thread + layout->thread_context) == context &&
           peek(walk, context + layout->context_words) - 1 < UINT32_MAX / 8;
}

/* The way through one word of the vector: its index, and above that the variable's; or 0. */
GLOBAL uint64_t sr_ruby_search_module(sr_handle handle, uint64_t vector, uint64_t index)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t block = walk ? peek(walk, vector + 8 * index) : 0;

    if (!walk || !is_address(block))
        return 0;
    RUBY(walk);

    NO_UNROLL
    for (uint64_t i = 0; i < MOST_LOCAL_WORDS && i < READ_ONCE(layout->local_words); i++)
        if (sr_ruby_has_context(handle, block + 8 * i))
            return i << 32 | index;
    return 0;
}

/*
 * A context says which native stack it runs on, of which Ruby keeps up to a fifth in reserve. On
 * any other, the thread is switching fibers, or is idle and has outlived its context.
 */
UNWIND_INLINE int start_at_context(struct sr_walk *walk, uint64_t context)
{
    const uint64_t outer_frames = 16 << 10;
    RUBY(walk);
    const uint8_t *fields = managed->code_object;

    if (!context || !read_bytes(walk, managed->code_object, context, layout->context_size))
        return STACKRING_END_COMPLETE;

    uint64_t stack = SR_FIELD(uint64_t, fields, layout->context_stack);
    uint64_t top = SR_FIELD(uint64_t, fields, layout->context_machine_top) + outer_frames;
    uint64_t size = SR_FIELD(uint64_t, fields, layout->context_machine_size);

    managed->cursor = own->first = SR_FIELD(uint64_t, fields, layout->context_frame);
    own->end = stack + 8 * SR_FIELD(uint64_t, fields, layout->context_words);
    own->thread = SR_FIELD(uint64_t, fields, layout->context_thread);
    if (!stack || own->first < stack || own->first >= own->end)
        return STACKRING_END_COMPLETE;
    /* At the very start it has not been told. */
    if (!size || top - walk->start.frame.registers.value[ARCH.sp] <= size + size / 4 + outer_frames)
        return WALK_ON;
    return peek(walk, own->thread + layout->thread_context) == context ? STACKRING_END_STACK_SWITCH
                                                                       : STACKRING_END_COMPLETE;
}

GLOBAL int sr_ruby_find_context(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    RUBY(walk);

    uint64_t vector = thread_vector(walk), way = recall_in_process(walk, 0, FACT_WAY_TO_CONTEXT);

    if (!way) {
        own->modules = own->modules ?: (uint16_t)vector_words(walk, vector);
        if (++own->searched > own->modules)
            return STACKRING_END_COMPLETE;
        way = sr_ruby_search_module(handle, vector, own->searched);
        if (!way)
            return WALK_ON;
        remember_in_process(walk, 0, FACT_WAY_TO_CONTEXT, way);
    }

    uint64_t block = peek(walk, vector + 8ULL * (uint32_t)way);

    return start_at_context(walk, is_address(block) ? peek(walk, block + 8 * (way >> 32)) : 0);
}
