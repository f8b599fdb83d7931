/* Gets from a stub to the function that has called it, or that has last called any. */
#pragma once

#include "runtimes/beam/code.h"
#include "runtimes/beam/modules.h"
#include "runtimes/beam/process.h"

/*
 * The first return address into a module, among a few words; that of a stub may be at any byte. If
 * there is one, this moves the cursor past it. While an exception is raised, it may be just the
 * place that has failed.
 */
GLOBAL uint64_t sr_beam_find_first_return(sr_handle handle, uint64_t is_raising)
{
    const uint64_t most_pushed = 6;
    struct sr_walk *walk = walk_of(handle);

    NO_UNROLL
    for (uint64_t i = 0; walk && i < most_pushed; i++) {
        BEAM(walk);
        uint64_t at = managed->cursor + 8 * i, word;

        if (at >= own->stack_end || !stack_word(walk, at, &word) || word == layout->stack_bottom)
            break;
        if (sr_beam_find_module(handle, word) ? is_raising || follows_call(walk, word)
                                              : vouched_key(walk, word - 1) != 0) {
            managed->cursor = at + 8;
            return word;
        }
    }
    return 0;
}

/* Where a call of a fun has failed, x86-64's stub pushes its address onto its return address. */
UNWIND_INLINE void skip_failed_call(struct sr_walk *walk, uint64_t link)
{
    const uint64_t longest_call = 8;
    BEAM(walk);
    uint64_t word;

    if (ARCH.has_link_register || !stack_word(walk, managed->cursor, &word))
        return;
    /* With +JPperf, a frame pointer lies between the two. */
    uint64_t at = managed->cursor + (word - managed->cursor <= 8ULL * LARGEST_FRAME ? 8 : 0);

    if (stack_word(walk, at, &word) && word - link <= longest_call)
        managed->cursor = at + 8;
}

/*
 * Whether a link is to a function that the stack lacks. In a stub that was jumped to, it can be the
 * one that the function has pushed. And to raise an exception, a stub pushes where that has
 * happened.
 */
GLOBAL int sr_beam_is_new_link(sr_handle handle, uint64_t link)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !sr_beam_find_module(handle, link))
        return false;
    BEAM(walk);

    uint64_t top = managed->cursor, first = scan_frame(handle);
    bool is_raising = managed->cursor == top + 8 && sr_beam_find_module(handle, first) &&
                      !follows_call(walk, first);

    managed->cursor = top;
    return first != link && !is_raising;
}

/* A stub has no frame of its own. The function that has called it is the innermost. */
UNWIND_INLINE void leave_stub(sr_handle handle, struct sr_walk *walk)
{
    BEAM(walk);
    uint64_t link = stubs_link(walk);
    bool is_raising = range_holds(&layout->raising, frame_address(walk));

    if (!link || !sr_beam_is_new_link(handle, link))
        link = own->is_bare ? 0 : sr_beam_find_first_return(handle, is_raising);
    if (!link)
        return;
    if (is_raising)
        skip_failed_call(walk, link);
    own->next = lookup_address(walk, link);
    own->ahead = (struct look_ahead){link, .destination = NO_DESTINATION,
                                     .source = STACK_IN_REGISTER, .call = CALL_HAS_RESULT};
    skip_unsafe(handle, walk);
    own->has_link = false;
}

/* A function that has moved to the scheduler's stack may call a stub there. This moves to it. */
GLOBAL int sr_beam_leave_stub_in_c(sr_handle handle)
{
    const uint64_t most_pushed = 3;
    struct sr_walk *walk = walk_of(handle);
    uint64_t word;

    NO_UNROLL
    for (uint64_t i = 0; walk && i < most_pushed; i++) {
        BEAM(walk);

        own->module.end = 0;
        if (stack_word(walk, REGISTER(walk, ARCH.sp) + 8 * i, &word) &&
            sr_beam_find_module(handle, word)) {
            REGISTER(walk, UNWIND_PC) = word;
            walk->state.frame.exact = walk->state.frame.interrupted = false;
            return true;
        }
    }
    return false;
}
