/*
 * Finds a thread's Erlang process, and the return addresses on its stack. What changes as the
 * process runs is read with stack_word(), so that the sampler reads it as it was: see witness.h.
 */
#pragma once

#include "runtimes/beam/state.h"

enum {
    CACHE_LINE = 64,
    SCAN_RUN = 64, /* in words */
};

/* Whether an address is that of the thread's ErtsSchedulerData. */
GLOBAL int sr_beam_is_scheduler(sr_handle handle, uint64_t address)
{
    const uint32_t sorts = 3; /* normal, dirty for CPU work, and dirty for I/O */
    struct sr_walk *walk = walk_of(handle);

    /* The C library's own struct for the thread is full of pointers into itself. */
    if (!walk || is_this_thread(walk, address) ||
        !is_this_thread(walk, peek(walk, address + SCHEDULER_THREAD)))
        return false;

    uint64_t registers = peek(walk, address);

    return registers && registers % CACHE_LINE == 0 &&
           peek_32(walk, address + SCHEDULER_SORT) < sorts;
}

/* Looks for it among some words. */
GLOBAL uint64_t sr_beam_scheduler_among(sr_handle handle, uint64_t words)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !read_bytes(walk, walk->managed.large_object, words, SR_LARGE_OBJECT_SIZE))
        return 0;
    NO_UNROLL
    for (uint64_t at = 0; at < SR_LARGE_OBJECT_SIZE; at += 8) {
        uint64_t word = SR_FIELD(uint64_t, walk->managed.large_object + at, 0);

        if (word && word % CACHE_LINE == 0 && sr_beam_is_scheduler(handle, word))
            return word;
    }
    return 0;
}

/*
 * The thread's ErtsSchedulerData, or 0. It is the value of a pthread key, and glibc and musl keep
 * the first keys' values near the thread pointer. No scheduler ever ends.
 */
GLOBAL uint64_t sr_beam_find_scheduler(sr_handle handle)
{
    const int64_t reach = 4LL * SR_LARGE_OBJECT_SIZE;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    uint64_t thread = walk->start.thread_pointer;
    uint64_t found = recall_in_process(walk, thread, KEPT_SCHEDULER);

    if (found)
        return found;
    NO_UNROLL
    for (int64_t at = ARCH.has_link_register ? -reach : 0; at < reach && !found;
         at += SR_LARGE_OBJECT_SIZE)
        found = sr_beam_scheduler_among(handle, thread - thread % SR_LARGE_OBJECT_SIZE + at);
    if (found)
        remember_in_process(walk, thread, KEPT_SCHEDULER, found);
    return found;
}

/*
 * Sets `stack_end`, and returns where the heap starts. Process has its start, its end, and two
 * words on its size in words. Just after a collection has moved the stack, they still tell of the
 * old heap.
 */
GLOBAL uint64_t sr_beam_find_heap(sr_handle handle, uint64_t process, uint64_t stack)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t start, end, size;

    if (!walk)
        return 0;
    BEAM(walk);

    /* The first few fields after the stack pointer are others, which can look the same. */
    uint64_t fields = process + layout->process_stack + 32;

    own->stack_end = NO_STACK_END;
    NO_UNROLL
    for (int i = 0; i < 20; i++, fields += 8) {
        if (!stack_word(walk, fields, &start) || !stack_word(walk, fields + 8, &end) ||
            !stack_word(walk, fields + 24, &size))
            break;
        if (end - start == 8 * size && stack - start <= end - start && size && start % 8 == 0) {
            own->stack_end = end;
            return start;
        }
        /* Hibernation sets the end first, with a stack of one word. */
        if (end == stack + 8)
            own->stack_end = end;
    }
    return stack;
}

enum scan_result {
    SCAN_GOES_ON,
    SCAN_ENDS,
    SCAN_FAULTS, /* any higher result is a word of the stack */
};

/* Moves the cursor on by up to SCAN_RUN words, or past one that may be a return address. */
GLOBAL uint64_t sr_beam_scan_a_while(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return SCAN_FAULTS;
    BEAM(walk);

    NO_UNROLL
    for (int i = 0; i < SCAN_RUN; i++) {
        uint64_t at = READ_ONCE(managed->cursor), word;

        if (at >= READ_ONCE(own->stack_end))
            return SCAN_ENDS;
        if (!stack_word(walk, at, &word))
            return SCAN_FAULTS;
        managed->cursor = at + 8;
        /* With +JPperf, each frame also points to the next. */
        if (word % 4 == 0 && word >= SR_BLOCK && word - at > 8ULL * LARGEST_FRAME)
            return word;
    }
    return SCAN_GOES_ON;
}

/* The same, for as far as a frame can reach. */
UNWIND_INLINE uint64_t scan_frame(sr_handle handle)
{
    uint64_t result = SCAN_GOES_ON;

    NO_UNROLL
    for (int i = 0; i <= LARGEST_FRAME / SCAN_RUN && result == SCAN_GOES_ON; i++)
        result = sr_beam_scan_a_while(handle);
    return result;
}
