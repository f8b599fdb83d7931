/*
 * The first step, from the frame at which the native walk hands over to the top of the Erlang
 * stack. That frame is in a function's code, in a stub, or in the loop of a dirty scheduler.
 */
#pragma once

#include "runtimes/beam/leave_stub.h"
#include "runtimes/beam/names.h"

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
    union sr_mapping emulator = find_mapping(walk, managed->runtime.root);

    return leaf[UNWIND_PC] < emulator.start || leaf[UNWIND_PC] >= emulator.end;
}

/*
 * The process's whole state is in memory. To call a NIF, it is to resume just after a function's
 * header that it has made for the purpose: see ErtsNativeFunc in erl_nfunc_sched.h.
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

/* Fills in `stage`, `next`, `stack_end` and the cursor, or says how else the walk goes on. */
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
