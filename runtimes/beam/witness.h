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
    WITNESS_RUN = 128, /* in words */
    WITNESS_ROUNDS = 256,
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
    if (own->is_unreadable && (sort == CODE_FOREIGN || sort == CODE_PREAMBLE))
        vouch_for_code(walk, address, WAS_UNREADABLE);
    else if (sort >= CODE_PREAMBLE)
        vouch_for_code(walk, address,
                       own->is_unreadable || sort == CODE_PREAMBLE ? own->place
                                                                   : located_key(walk));
    return 0;
}

/* For a word that may be any sort of address in a module. */
GLOBAL int sr_beam_vouch_for_word(sr_handle handle, uint64_t word)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t seen;

    if (!walk || recall(walk, word - 1, KEPT_FRAME, &seen) || !sr_beam_find_module(handle, word))
        return 0;
    if (!follows_call(walk, word))
        sr_beam_vouch(handle, word);
    return sr_beam_vouch(handle, word - 1);
}

/* From the first module to the last. No word outside that needs a search. */
UNWIND_INLINE struct sr_range all_modules(struct sr_walk *walk)
{
    struct sr_range list = active_modules(walk);
    uint64_t start = peek(walk, list.start);

    return (struct sr_range){
        start, peek(walk, list.start + list.size * sizeof(struct module_range) - 8) - start};
}

/*
 * Vouches for some more words from the cursor on, and returns whether any are left. A stub's return
 * address looks like a term, so it takes them all.
 */
GLOBAL int sr_beam_vouch_for_words(sr_handle handle, uint64_t end)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    BEAM(walk);

    struct sr_range modules = all_modules(walk);

    NO_UNROLL
    for (int i = 0; i < WITNESS_RUN; i++) {
        uint64_t at = READ_ONCE(managed->cursor), word;

        if (at >= untracked(walk, end) || !stack_word(walk, at, &word))
            return false;
        managed->cursor = at + 8;
        if (word == layout->stack_bottom && untracked(walk, end) == NO_STACK_END)
            return false;
        if (range_holds(&modules, word))
            sr_beam_vouch_for_word(handle, word);
    }
    return true;
}

/* Vouches for the addresses that are not on the Erlang stack, and returns where that may start. */
GLOBAL uint64_t sr_beam_witness_top(sr_handle handle, uint64_t process)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    BEAM(walk);

    uint64_t sp = REGISTER(walk, ARCH.sp);
    uint64_t saved = peek(walk, process + layout->process_stack);
    uint64_t heap = sr_beam_find_heap(handle, process, saved), lowest = saved;

    sr_beam_vouch(handle, frame_address(walk));
    if (ARCH.has_link_register) {
        sr_beam_vouch(handle, past_veneer(walk, frame_address(walk)));
        sr_beam_vouch_for_word(handle, REGISTER(walk, ARM64_LR));
    }
    sr_beam_vouch_for_word(handle, peek(walk, process + layout->process_resume));
    if (sp - heap <= own->stack_end - heap && own->stack_end != NO_STACK_END)
        return sp;
    /* That register may still have the stack pointer, or by now point to some term. */
    if (saved - REGISTER(walk, STACK_REGISTER) < FURTHEST_FROM_SAVED &&
        REGISTER(walk, STACK_REGISTER) >= heap)
        lowest = REGISTER(walk, STACK_REGISTER) & ~7ULL;

    uint64_t start = lowest - heap < WITNESS_MARGIN ? heap : lowest - WITNESS_MARGIN, word;

    /* The page below the stack's may never have been touched. */
    return stack_word(walk, start, &word) ? start : lowest - lowest % SR_BLOCK;
}

/* Vouches for the return address that C keeps, if it has been called from a function's own code. */
UNWIND_INLINE void witness_call_of_c(sr_handle handle, struct sr_walk *walk, uint64_t scheduler)
{
    const uint64_t near = ARCH.has_link_register ? 8 * WITNESS_RUN : 8;
    uint64_t sp = REGISTER(walk, ARCH.sp), top = peek(walk, scheduler);

    walk->managed.cursor = top - sp < near ? sp : top - near;
    sr_beam_vouch_for_words(handle, top);
}

/* The struct mfa of the NIF that a process is in, if it is in one. */
UNWIND_INLINE uint64_t nif_of(struct sr_walk *walk, uint64_t scheduler, uint64_t process)
{
    BEAM(walk);
    bool is_dirty = peek_32(walk, scheduler + SCHEDULER_SORT);

    return is_dirty ? peek(walk, process + layout->process_resume) - sizeof(struct mfa)
                    : peek(walk, process + layout->process_current);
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
    return_to_leaf(walk);
    vouch_for_code(walk, WHOLE_SAMPLE, scheduler);
    copy_with_stack(walk, 0, scheduler + SCHEDULER_PROCESS, 8);
    if (!process)
        return 0;
    witness_call_of_c(handle, walk, scheduler);

    uint64_t start = sr_beam_witness_top(handle, process), end = own->stack_end;

    managed->cursor = start;
    NO_UNROLL
    for (int i = 0; i < WITNESS_ROUNDS && sr_beam_vouch_for_words(handle, end); i++)
        continue;
    copy_with_stack(walk, 1, process, PROCESS_SIZE);
    copy_with_stack(walk, 2, nif_of(walk, scheduler, process), sizeof(struct mfa));
    copy_with_stack(walk, 3, start, managed->cursor - start);
    return 0;
}
