/*
 * How BEAM's code uses an arm64: see jit/arm/beam_asm.hpp. It stays on the scheduler's stack, where
 * x19 points to the top, and x20 is the Erlang stack pointer. A function first pushes the link
 * register there.
 */
#pragma once

#include "runtimes/beam/look_ahead.h"

enum {
    SCHEDULER_REGISTER = 19,
    STACK_REGISTER = 20,
    PROCESS_REGISTER = 21,
    FIRST_ARGUMENT = 0,
    SECOND_ARGUMENT = 1,
};

#define PUSH_LINK 0xf81f8e9eU   /* str x30, [x20, #-8]! */
#define MOVE_TO_X14 0xd280000eU /* movz or movk, of any part */
#define MOVE_MASK 0xdf80001fU

/* Only the code that follows can tell. */
UNWIND_INLINE bool may_be_in_c(const struct sr_walk *walk)
{
    return true;
}

UNWIND_INLINE uint64_t stack_in_register(const struct sr_walk *walk)
{
    return REGISTER(walk, STACK_REGISTER);
}

/* A stub that calls C keeps its return address in a frame at the top. 0 if there is none. */
UNWIND_INLINE uint64_t stubs_link(struct sr_walk *walk)
{
    BEAM(walk);
    uint64_t top = REGISTER(walk, SCHEDULER_REGISTER), link = REGISTER(walk, ARM64_LR);

    if (walk->state.frame.interrupted && !range_holds(&layout->stubs, link))
        return link;
    return REGISTER(walk, ARCH.sp) < top && stack_word(walk, top - 8, &link) ? link : 0;
}

UNWIND_INLINE uint32_t field_of(uint32_t instruction, int lowest, int bits)
{
    return instruction >> lowest & ((1U << bits) - 1);
}

UNWIND_INLINE int64_t signed_field_of(uint32_t instruction, int lowest, int bits)
{
    return (int64_t)((uint64_t)instruction << (64 - lowest - bits)) >> (64 - bits);
}

UNWIND_INLINE bool is_call(uint32_t instruction)
{
    return instruction >> 26 == 0x25 || (instruction & 0xfffffc1f) == 0xd63f0000;
}

UNWIND_INLINE bool is_direct_jump(uint32_t instruction)
{
    return instruction >> 26 == 5;
}

/* br, ret or udf. */
UNWIND_INLINE bool is_other_jump(uint32_t instruction)
{
    return (instruction & 0xffbffc1f) == 0xd61f0000 || instruction >> 16 == 0;
}

UNWIND_INLINE bool is_branch(uint32_t instruction)
{
    return instruction >> 24 == 0x54 || field_of(instruction, 26, 5) == 0xd;
}

UNWIND_INLINE bool follows_call(struct sr_walk *walk, uint64_t address)
{
    return is_call((uint32_t)(peek(walk, address - 8) >> 32));
}

/* A branch that is too short goes by way of a jump, which may lie in the next function. */
UNWIND_INLINE uint64_t past_veneer(struct sr_walk *walk, uint64_t pc)
{
    uint32_t instruction = FETCH(uint32_t, walk, pc);

    return is_direct_jump(instruction) ? pc + 4 * signed_field_of(instruction, 0, 26) : pc;
}

/* A jump out of the module puts its target together in x14, with movz and movk. */
UNWIND_INLINE bool is_leaving_module(struct sr_walk *walk, uint64_t pc)
{
    const uint32_t jump = 0xd61f01c0;
    uint32_t before = FETCH(uint32_t, walk, pc - 4);

    for (uint64_t i = 0; i < 5; i++) {
        uint32_t instruction = FETCH(uint32_t, walk, pc + 4 * i);

        if ((instruction & MOVE_MASK) != MOVE_TO_X14)
            return instruction == jump && (before & MOVE_MASK) == MOVE_TO_X14;
        before = instruction;
    }
    return false;
}

/* A load or a store at a constant offset from a register. */
struct transfer {
    int64_t offset, size;  /* the size is 0 for any other instruction */
    int64_t moved;         /* what it adds to the base */
    uint32_t base, loaded; /* the second has a bit for each general register */
    bool is_store;
};

UNWIND_INLINE struct transfer transfer_of(uint32_t instruction)
{
    uint32_t sort = field_of(instruction, 27, 3), is_vector = field_of(instruction, 26, 1);
    uint32_t top = instruction >> 30, is_load = field_of(instruction, 22, 1), indexing = 0;
    struct transfer found = {.base = field_of(instruction, 5, 5),
                             .loaded = 1U << (instruction & 31)};

    if (field_of(instruction, 25, 1))
        return (struct transfer){0};
    if (sort == 5) {
        found.size = 8LL << (is_vector ? top : top / 2);
        found.offset = signed_field_of(instruction, 15, 7) * (found.size >> 1);
        found.loaded |= 1U << field_of(instruction, 10, 5);
        indexing = field_of(instruction, 23, 2);
    } else if (sort == 7 && (field_of(instruction, 24, 1) || !field_of(instruction, 21, 1))) {
        found.size = is_vector && field_of(instruction, 23, 1) ? 16 : 1LL << top;
        found.offset = field_of(instruction, 24, 1) ? field_of(instruction, 10, 12) * found.size
                                                    : signed_field_of(instruction, 12, 9);
        indexing = field_of(instruction, 24, 1) ? 0 : field_of(instruction, 10, 2);
    }
    found.is_store = !is_load;
    found.loaded = is_load && !is_vector && found.size ? found.loaded : 0;
    found.moved = indexing & 1 ? found.offset : 0;
    found.offset = indexing == 1 ? 0 : found.offset;
    return found;
}

/* The general registers that an instruction loads from where another points, as bits. */
GLOBAL uint64_t sr_beam_loaded_from(uint64_t instruction, uint64_t base)
{
    struct transfer transfer = transfer_of((uint32_t)instruction);

    return transfer.base == base ? transfer.loaded : 0;
}

/* Whether a function has just popped its return address, to return or to jump. */
GLOBAL int sr_beam_has_link(sr_handle handle, uint64_t pc)
{
    const uint64_t longest_exit = 5;
    struct sr_walk *walk = walk_of(handle);

    NO_UNROLL
    for (uint64_t back = 1; walk && back <= longest_exit; back++) {
        uint32_t instruction = FETCH(uint32_t, walk, pc - 4 * back);

        if (is_direct_jump(instruction) || is_other_jump(instruction) || is_call(instruction) ||
            instruction == PUSH_LINK)
            return false;
        if (sr_beam_loaded_from(instruction, STACK_REGISTER) & UNWIND_BIT(ARM64_LR))
            return true;
    }
    return false;
}

UNWIND_INLINE bool has_link_at(struct sr_walk *walk, uint64_t pc)
{
    return sr_beam_has_link(walk->handle, pc);
}

/* Each store names its own slots. */
UNWIND_INLINE void resume_fill(struct sr_walk *walk)
{
}

/* Notes what an instruction does to the frame. False if it shows that no more of that is unsafe. */
GLOBAL int sr_beam_follow_frame(sr_handle handle, uint64_t word)
{
    const uint32_t of_stack = STACK_REGISTER << 5 | STACK_REGISTER;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    BEAM(walk);

    uint32_t instruction = (uint32_t)word;
    struct transfer transfer = transfer_of(instruction);

    if ((instruction & 0xbf8003ff) == (0x91000000 | of_stack)) {
        if (instruction >> 30 & 1) /* It is no add, so the frame is yet to be made. */
            return false;
        note_pop(&own->ahead, field_of(instruction, 10, 12) << 12 * field_of(instruction, 22, 1));
    }
    if (!transfer.size || transfer.base != STACK_REGISTER)
        return true;
    /* The return address stays where it is for as long as the link register lacks it. */
    if (transfer.loaded & UNWIND_BIT(ARM64_LR)) {
        note_unsafe(&own->ahead, transfer.offset + transfer.size - 8);
        return false;
    }
    if (transfer.is_store && transfer.offset >= 0)
        note_unsafe(&own->ahead, transfer.offset + transfer.size);
    note_pop(&own->ahead, transfer.moved);
    return transfer.moved >= 0;
}

/* An enum aftermath. The result is in x0. */
GLOBAL int sr_beam_aftermath(uint64_t word)
{
    uint32_t instruction = (uint32_t)word, first = instruction & 31;
    struct transfer transfer = transfer_of(instruction);
    bool is_move = (instruction & 0x7fe0ffe0) == 0x2a0003e0;

    /* b.cond, and csel with its kin */
    if (instruction >> 24 == 0x54 || (instruction & 0x3fe00000) == 0x1a800000)
        return USES_FLAGS;
    /* cbz or tbz; cmp or tst; mov; a store */
    if ((is_branch(instruction) && first == 0) || (instruction & 0x600003ff) == 0x6000001f ||
        (is_move && field_of(instruction, 16, 5) == 0) ||
        (transfer.size && transfer.is_store && first == 0 && !field_of(instruction, 26, 1)))
        return USES_RESULT;
    if (transfer.loaded && !transfer.moved && !(transfer.loaded & UNWIND_BIT(ARM64_LR)))
        return transfer.loaded & 1 ? REPLACES_RESULT : ONLY_MOVES;
    /* movz, movn or movk; or a load of a constant */
    if (is_move || field_of(instruction, 23, 6) == 0x25 || instruction >> 24 == 0x58)
        return first == 0 ? REPLACES_RESULT : ONLY_MOVES;
    return DOES_OTHER_WORK;
}

/*
 * Whether the call at an address is of a C function, all of which return. The code puts together
 * the function's address with movz and movk, before the call or in the jump that it leads to.
 */
GLOBAL int sr_beam_is_call_of_c(sr_handle handle, uint64_t pc, uint64_t instruction)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t target = 0;

    if (!walk)
        return false;
    BEAM(walk);

    if (instruction >> 26 != 0x25)
        return (FETCH(uint32_t, walk, pc - 4) & 0xff80001f) ==
               (0xf2800000 | field_of((uint32_t)instruction, 5, 5));
    pc += 4 * signed_field_of((uint32_t)instruction, 0, 26);
    for (uint64_t i = 0; i < 3; i++) {
        uint32_t move = FETCH(uint32_t, walk, pc + 4 * i);

        if ((move & MOVE_MASK) != MOVE_TO_X14)
            break;
        target |= (uint64_t)field_of(move, 5, 16) << 16 * field_of(move, 21, 2);
    }
    return target && !range_holds(&layout->stubs, target);
}

/* Reads one instruction: see look_ahead.h. */
GLOBAL int sr_beam_look_ahead(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return LOOKED_FAR_ENOUGH;
    BEAM(walk);

    struct look_ahead *ahead = &own->ahead;
    uint32_t instruction = FETCH(uint32_t, walk, ahead->pc);
    bool is_jump = is_direct_jump(instruction) || is_other_jump(instruction);

    if (ahead->is_in_c) {
        if (sr_beam_loaded_from(instruction, PROCESS_REGISTER) & UNWIND_BIT(STACK_REGISTER))
            return leave_c(ahead, STACK_IN_PROCESS);
        if (is_jump || is_branch(instruction) || is_call(instruction))
            return leave_c(ahead, STACK_IN_REGISTER);
    } else {
        if (!may_pass_call(ahead, sr_beam_aftermath(instruction)) ||
            range_holds(&layout->stubs, ahead->pc))
            return LOOKED_FAR_ENOUGH;
        /* The code that unpacks a fun comes before even the push. */
        own->has_link |= instruction == PUSH_LINK;
        if (is_other_jump(instruction) || !sr_beam_follow_frame(handle, instruction))
            return LOOKED_FAR_ENOUGH;
        if (is_call(instruction) && !sr_beam_is_call_of_c(handle, ahead->pc, instruction))
            ahead->call = CALL_HAS_RESULT;
    }
    ahead->pc += is_direct_jump(instruction) ? 4 * signed_field_of(instruction, 0, 26) : 4;
    return WALK_ON;
}
