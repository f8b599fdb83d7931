/*
 * The first step, from the frame at which the native walk hands over to the top of the Erlang
 * stack. That frame is in a function's code, in a stub, or in the loop of a dirty scheduler.
 */
#pragma once

#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#include "runtimes/beam/code_arm64.h"
#else
#include "runtimes/beam/code_x86_64.h"
#endif
#include "runtimes/beam/modules.h"
#include "runtimes/beam/names.h"
#include "runtimes/beam/process.h"

/* Besides return addresses, BEAM keeps where a process is to resume, and where it has failed. */
UNWIND_INLINE uint64_t lookup_address(struct sr_walk *walk, uint64_t address)
{
    return address - follows_call(walk, address);
}

GLOBAL int sr_beam_look_a_while(sr_handle handle)
{
    return UNTIL_OUTCOME(sr_beam_look_ahead(handle));
}

/* The code that builds a binary stays with C from its first segment to its last. */
UNWIND_INLINE void look_ahead(sr_handle handle)
{
    const int most_rounds = 16;

    NO_UNROLL
    for (int i = 0; i < most_rounds && sr_beam_look_a_while(handle) == WALK_ON; i++)
        continue;
}

/* Moves the cursor past the unsafe slots of a function's frame. `ahead` must be ready. */
UNWIND_INLINE void skip_unsafe(sr_handle handle, struct sr_walk *walk)
{
    BEAM(walk);

    look_ahead(handle);
    if (own->ahead.unsafe <= 8 * LARGEST_FRAME)
        managed->cursor += (uint32_t)own->ahead.unsafe & ~7U;
    own->module.end = 0;
}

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

/* A NIF's function jumps to the stub, and so leaves no return address. */
UNWIND_INLINE int begin_at_nif(struct sr_walk *walk, uint64_t process)
{
    BEAM(walk);

    if (!stack_word(walk, process + layout->process_current, &own->next))
        return STACKRING_END_READ_FAULT;
    own->stage = own->next ? BEAM_NAMES_NIF : BEAM_NAMES_CODE;
    return WALK_ON;
}

/*
 * To shrink a heap, a collection moves the stack down within it, perhaps onto itself. Meanwhile the
 * leaf is memmove(), whose first two arguments are the destination and the source.
 */
GLOBAL int sr_beam_is_stack_moving(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    BEAM(walk);

    const uint64_t *leaf = walk->start.frame.registers.value;
    uint64_t to = leaf[FIRST_ARGUMENT], from = leaf[SECOND_ARGUMENT];
    uint64_t size = own->stack_end - managed->cursor;

    if (own->stack_end == NO_STACK_END || walk->state.frame.interrupted ||
        from - managed->cursor > size || from - to - 1 >= size)
        return false;
    /* The emulator's own loops over the stack can have such registers too. */
    return find_mapping(walk, leaf[UNWIND_PC]).module !=
           (uint16_t)(walk->callee.frame >> STACKRING_BIT_MODULE);
}

/* The process's whole state is in memory. For a NIF, it is to resume after a function's header that
 * is its own.
 */
UNWIND_INLINE int enter_from_dirty_loop(sr_handle handle, struct sr_walk *walk, uint64_t own_code)
{
    BEAM(walk);
    uint64_t scheduler = sr_beam_find_scheduler(handle), process, resume, top;

    if (!scheduler)
        return STACKRING_END_BAD_RUNTIME_FRAME;
    if (!stack_word(walk, scheduler + SCHEDULER_PROCESS, &process))
        return STACKRING_END_READ_FAULT;
    if (!process)
        return WALK_DECLINED;
    if (!stack_word(walk, process + layout->process_stack, &managed->cursor) ||
        !stack_word(walk, process + layout->process_resume, &resume))
        return STACKRING_END_READ_FAULT;
    /* A NIF runs on after its process has been killed. */
    if (!resume || range_holds(&layout->stubs, resume))
        return WALK_DECLINED;
    sr_beam_find_heap(handle, process, managed->cursor);
    if (sr_own_code(handle, resume) != SR_GENERATED_CODE) {
        managed->frame = native_frame(walk, own_code);
        own->next = resume - sizeof(struct mfa);
        own->stage = BEAM_NAMES_NIF;
        return WALK_ON;
    }
    /* A collection may be moving the heap. No Erlang function has called for it on this thread. */
    if (!stack_word(walk, managed->cursor, &top) || sr_beam_is_stack_moving(handle))
        return WALK_DECLINED;
    managed->frame = native_frame(walk, own_code);
    own->next = lookup_address(walk, resume);
    return WALK_ON;
}

/* Reads from an address on until the code takes the stack back from C. False if it does not. */
GLOBAL int sr_beam_find_source(sr_handle handle, uint64_t pc)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    BEAM(walk);

    bool is_in_c = may_be_in_c(walk);

    own->ahead = (struct look_ahead){pc, .destination = NO_DESTINATION, .is_in_c = is_in_c,
                                     .source = is_in_c ? STACK_UNKNOWN : STACK_IN_REGISTER};
    if (is_in_c)
        look_ahead(handle);
    return own->ahead.source != STACK_UNKNOWN;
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

UNWIND_INLINE int enter_from_code(sr_handle handle, struct sr_walk *walk, bool is_in_stub)
{
    BEAM(walk);
    const uint64_t needed =
        UNWIND_BIT(SCHEDULER_REGISTER) | UNWIND_BIT(STACK_REGISTER) | UNWIND_BIT(PROCESS_REGISTER);
    uint64_t pc = REGISTER(walk, UNWIND_PC), process = REGISTER(walk, PROCESS_REGISTER);

    if (needed & ~walk->state.frame.registers.known)
        return STACKRING_END_UNSUPPORTED_RULE;
    if (is_in_stub && walk->state.frame.interrupted)
        managed->frame = sr_beam_stub_frame(handle, BEAM_STUB);
    if (!sr_beam_find_source(handle, pc)) {
        if (!is_in_stub || !sr_beam_leave_stub_in_c(handle) ||
            !sr_beam_find_source(handle, pc = REGISTER(walk, UNWIND_PC)))
            return STACKRING_END_BAD_RUNTIME_FRAME;
        is_in_stub = false;
    }
    managed->cursor = stack_in_register(walk);
    if (own->ahead.source == STACK_IN_PROCESS &&
        !stack_word(walk, process + layout->process_stack, &managed->cursor))
        return STACKRING_END_READ_FAULT;
    sr_beam_find_heap(handle, process, managed->cursor);
    if (own->ahead.source == STACK_IN_PROCESS && sr_beam_is_stack_moving(handle))
        return STACKRING_END_STACK_SWITCH;
    own->is_bare = own->stack_end - managed->cursor == 8;
    if (!is_in_stub) {
        own->next = frame_address(walk);
        /* On arm64 the search for the stack pointer has passed code that may touch the frame. */
        own->ahead.pc = ARCH.has_link_register ? pc : own->ahead.pc;
        if (walk->state.frame.interrupted)
            resume_fill(walk);
        skip_unsafe(handle, walk);
        own->has_link = walk->state.frame.interrupted && (own->has_link || has_link_at(walk, pc));
        return WALK_ON;
    }
    own->module.end = 0;
    /* The C function that the stub calls starts by noting the NIF in the process. */
    if (!range_holds(&layout->nif_call, frame_address(walk)) || walk->state.frame.interrupted ||
        walk->callee.was_interrupted) {
        leave_stub(handle, walk);
        return WALK_ON;
    }
    return begin_at_nif(walk, process);
}

/* Fills in `stage`, `next`, `stack_end` and the cursor, or says how the walk goes on without them.
 */
GLOBAL int sr_beam_enter(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    BEAM(walk);

    uint64_t address = frame_address(walk), own_code = sr_own_code(handle, address);

    /* The loop never returns, and keeps none of its caller's registers. */
    if (range_holds(&layout->scheduler_loop, address)) {
        managed->frame = sr_beam_stub_frame(handle, BEAM_SCHEDULER_LOOP);
        return STACKRING_END_COMPLETE;
    }
    if (managed->heap != SR_HEAP_AS_SAMPLED && !vouched_key(walk, WHOLE_SAMPLE))
        return STACKRING_END_RUNTIME_NOT_READY;
    own->stage = BEAM_NAMES_CODE;
    if (own_code != SR_GENERATED_CODE)
        return enter_from_dirty_loop(handle, walk, own_code);

    int sort = sr_beam_examine(handle, address);

    if (sort == CODE_FOREIGN)
        return vouched_key(walk, address) ? STACKRING_END_BAD_RUNTIME_FRAME : WALK_DECLINED;
    if (sort != CODE_STUB && !is_as_sampled(walk, address))
        return STACKRING_END_BAD_RUNTIME_FRAME;

    bool is_in_stub = sort < CODE_HEADER;

    /* The jumps from a module to the stubs count as part of its last function. */
    if (!is_in_stub && walk->state.frame.interrupted) {
        REGISTER(walk, UNWIND_PC) = past_veneer(walk, address);
        is_in_stub = is_leaving_module(walk, REGISTER(walk, UNWIND_PC));
    }
    return enter_from_code(handle, walk, is_in_stub);
}
