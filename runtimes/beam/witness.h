/*
 * The witness of BEAM: see bpf/contract/runtime.h. By the time that the sampler walks a deferred
 * sample, the Erlang process has moved on, and its modules may have been replaced. So the witness
 * has the Erlang stack copied, and vouches for each function that a word of it leads to.
 *
 * It cannot unwind the native frames, so it does not know just where the Erlang stack starts. It
 * takes some more than it needs. Should that still be too little, the sampler's walk says so.
 */
#pragma once

#include "runtimes/beam/enter.h"

enum {
    WITNESS_MARGIN = 2048, /* in bytes */
    FURTHEST_FROM_SAVED = 32 << 10,
    WITNESS_ROUNDS = 32, /* of 256 return addresses */
};

GLOBAL int sr_beam_vouch(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t seen;

    if (!walk || recall(walk, address, KEPT_FRAME, &seen))
        return 0;
    BEAM(walk);

    own->is_unreadable = false;
    remember(walk, address, KEPT_FRAME, 0);

    int sort = sr_beam_examine(handle, address);

    /* If the line table is what the sample is deferred for, the function's place has to do. */
    if (sort >= CODE_PREAMBLE)
        vouch_for_code(walk, address,
                       own->is_unreadable || sort == CODE_PREAMBLE ? own->place
                                                                   : located_key(walk));
    return 0;
}

/* For a word that may be any sort of address in a module. */
UNWIND_INLINE void vouch_for_word(sr_handle handle, struct sr_walk *walk, uint64_t word)
{
    uint64_t seen;

    if (recall(walk, word - 1, KEPT_FRAME, &seen) || !sr_beam_find_module(handle, word))
        return;
    if (!follows_call(walk, word))
        sr_beam_vouch(handle, word);
    sr_beam_vouch(handle, word - 1);
}

/* For each word from `start`, up to `end`. Stubs and C keep return addresses that a scan would
 * miss. */
UNWIND_INLINE void vouch_for_words(sr_handle handle, struct sr_walk *walk, uint64_t start,
                                   uint64_t end, int most)
{
    uint64_t word;

    NO_UNROLL
    for (int i = 0; i < most && start < end && stack_word(walk, start, &word); i++, start += 8)
        vouch_for_word(handle, walk, word);
}

GLOBAL int sr_beam_witness_a_while(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    NO_UNROLL
    for (int i = 0; walk && i < 256; i++) {
        uint64_t word = sr_beam_scan_a_while(handle);

        if (word == SCAN_ENDS || word == SCAN_FAULTS)
            return false;
        if (word != SCAN_GOES_ON)
            vouch_for_word(handle, walk, word);
    }
    return true;
}

/* Vouches for the addresses that are not on the Erlang stack, and returns where that may start. */
GLOBAL uint64_t sr_beam_witness_top(sr_handle handle, uint64_t scheduler, uint64_t process)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    BEAM(walk);

    uint64_t sp = REGISTER(walk, ARCH.sp), top = peek(walk, scheduler);
    uint64_t resume = peek(walk, process + layout->process_resume);
    uint64_t saved = peek(walk, process + layout->process_stack);
    uint64_t heap = sr_beam_find_heap(handle, process, saved), lowest = saved;

    sr_beam_vouch(handle, frame_address(walk));
    if (ARCH.has_link_register) {
        sr_beam_vouch(handle, past_veneer(walk, frame_address(walk)));
        vouch_for_word(handle, walk, REGISTER(walk, ARM64_LR));
    }
    vouch_for_word(handle, walk, resume);
    if (sp - heap <= own->stack_end - heap && own->stack_end != NO_STACK_END) {
        vouch_for_words(handle, walk, sp, own->stack_end, 6);
        return sp;
    }
    /* C has been called with the stack pointer at `top`. On x86-64 the call itself pushes. */
    uint64_t near = ARCH.has_link_register ? WITNESS_MARGIN / 4 : 8;

    vouch_for_words(handle, walk, top - sp < near ? sp : top - near, top, (int)near / 8);
    /* That register may still have the stack pointer, or by now point to some term. */
    if (saved - REGISTER(walk, STACK_REGISTER) < FURTHEST_FROM_SAVED &&
        REGISTER(walk, STACK_REGISTER) >= heap)
        lowest = REGISTER(walk, STACK_REGISTER) & ~7ULL;
    vouch_for_words(handle, walk, lowest, own->stack_end, 6);

    uint64_t start = lowest - heap < WITNESS_MARGIN ? heap : lowest - WITNESS_MARGIN, word;

    /* The page below the stack's may never have been touched. */
    return stack_word(walk, start, &word) ? start : lowest - lowest % SR_BLOCK;
}

UNWIND_INLINE uint64_t beam_witness(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    BEAM(walk);

    uint64_t scheduler = layout->atom_pages ? sr_beam_find_scheduler(handle) : 0;
    uint64_t process = scheduler ? peek(walk, scheduler + SCHEDULER_PROCESS) : 0;

    if (!scheduler)
        return 0;
    __builtin_memcpy((uint64_t *)&walk->state.frame, (const uint64_t *)&walk->start.frame,
                     sizeof walk->state.frame);
    vouch_for_code(walk, WHOLE_SAMPLE, scheduler);
    copy_with_stack(walk, 0, scheduler + SCHEDULER_PROCESS, 8);
    if (!process)
        return 0;

    uint64_t start = sr_beam_witness_top(handle, scheduler, process);

    managed->cursor = start;
    NO_UNROLL
    for (int i = 0; i < WITNESS_ROUNDS && sr_beam_witness_a_while(handle); i++)
        continue;
    copy_with_stack(walk, 1, process, PROCESS_SIZE);
    copy_with_stack(walk, 2, peek(walk, process + layout->process_current), sizeof(struct mfa));
    copy_with_stack(walk, 3, start, managed->cursor - start);
    return 0;
}
