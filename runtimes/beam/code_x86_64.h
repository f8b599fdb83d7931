/*
 * How BEAM's code uses an x86-64: see jit/x86/beam_asm.hpp. It runs on the Erlang stack, and moves
 * to the scheduler's own to call C. rbx points a little above where that begins.
 */
#pragma once

#include "runtimes/beam/decode_x86_64.h"
#include "runtimes/beam/look_ahead.h"

enum {
    SCHEDULER_REGISTER = X86_64_RBX,
    STACK_REGISTER = X86_64_RBP, /* keeps the Erlang stack pointer during some calls of C */
    PROCESS_REGISTER = X86_64_R13,
    FIRST_ARGUMENT = X86_64_RDI,
    SECOND_ARGUMENT = X86_64_RSI,
};

/* The processor's numbers. */
enum {
    RAX = 0,
    RCX = 1,
    RSP = 4,
    RBP = 5,
    RDI = 7,
    R13 = 13,
};

UNWIND_INLINE bool may_be_in_c(const struct sr_walk *walk)
{
    return REGISTER(walk, SCHEDULER_REGISTER) - REGISTER(walk, ARCH.sp) <= 256;
}

/* The Erlang stack pointer, unless the code is to reload it. */
UNWIND_INLINE uint64_t stack_in_register(const struct sr_walk *walk)
{
    return may_be_in_c(walk) ? REGISTER(walk, STACK_REGISTER) : REGISTER(walk, ARCH.sp);
}

/* A stub's return address is on the Erlang stack. */
UNWIND_INLINE uint64_t stubs_link(struct sr_walk *walk)
{
    return 0;
}

UNWIND_INLINE uint64_t past_veneer(struct sr_walk *walk, uint64_t pc)
{
    return pc;
}

/* The assembler keeps six bytes for a jump out of the module, whichever form it then takes. */
UNWIND_INLINE bool is_leaving_module(struct sr_walk *walk, uint64_t pc)
{
    uint16_t code = FETCH(uint16_t, walk, pc);

    return code == 0xe940 || code == 0x25ff;
}

UNWIND_INLINE bool has_link_at(struct sr_walk *walk, uint64_t pc)
{
    return false;
}

UNWIND_INLINE bool follows_call(struct sr_walk *walk, uint64_t address)
{
    uint64_t code = peek(walk, address - 8);

    return (code >> 24 & 0xff) == 0xe8 || (code >> 16 & 0xffff) == 0x15ff ||
           (code >> 32 & 0xf8ff) == 0x50ff || (code >> 40 & 0xb8ff) == 0x10ff ||
           (code >> 48 & 0x38ff) == 0x10ff;
}

/* To fill in several slots, the code points rdi at the first and uses stos. */
UNWIND_INLINE void follow_fill(struct look_ahead *ahead, const struct instruction *found,
                               bool is_repeated)
{
    if (found->opcode == 0x89 && !found->is_in_memory && found->rm == RDI) {
        ahead->destination = found->reg == RSP ? 0 : NO_DESTINATION;
    } else if ((found->opcode == 0x8d || found->opcode == 0x8b) && found->reg == RDI) {
        ahead->destination =
            found->opcode == 0x8d && found->rm == RSP ? found->displacement : NO_DESTINATION;
    } else if (found->opcode == 0xb8 + RCX && !(found->rex & REX_B)) {
        ahead->repeat = found->immediate;
    } else if (ahead->destination == NO_DESTINATION) {
        return;
    } else if ((found->opcode | 2) == 0x83 && !found->is_in_memory && found->rm == RDI) {
        ahead->destination += (uint16_t)found->immediate;
    } else if (found->opcode == 0xab) {
        ahead->destination += 8 * (is_repeated ? (uint16_t)ahead->repeat : 1);
        note_unsafe(ahead, ahead->destination);
    }
}

/* The thread may have been interrupted in the middle of that. */
UNWIND_INLINE void resume_fill(struct sr_walk *walk)
{
    BEAM(walk);
    uint64_t offset = REGISTER(walk, X86_64_RDI) - managed->cursor;

    if (offset <= 8ULL * LARGEST_FRAME)
        own->ahead.destination = (int32_t)offset;
    own->ahead.repeat = (int32_t)REGISTER(walk, X86_64_RCX);
}

/* Notes what an instruction does to the frame. False if it shows that no more of that is unsafe. */
UNWIND_INLINE bool follow_frame(struct sr_walk *walk, const struct instruction *found)
{
    BEAM(walk);
    struct look_ahead *ahead = &own->ahead;
    uint16_t opcode = found->opcode;

    if (opcode == 0xc9) { /* With +JPperf, a function ends in leave. */
        if (!ahead->has_set_rbp &&
            REGISTER(walk, ARCH.fp) - managed->cursor <= 8ULL * LARGEST_FRAME)
            note_unsafe(ahead,
                        (int64_t)(REGISTER(walk, ARCH.fp) - managed->cursor) - ahead->popped);
        return false;
    }
    if (found->rm == RSP && found->is_in_memory) {
        if (opcode == 0x89 || opcode == 0xc7 || opcode == (MAP_0F | 0xd6))
            note_unsafe(ahead, found->displacement + 8LL);
        if (opcode == (MAP_0F | 0x11) || opcode == (MAP_0F | 0x29) || opcode == (MAP_0F | 0x7f))
            note_unsafe(ahead, (int64_t)found->displacement + found->vector_size);
    } else if (found->rm == RSP && (opcode | 2) == 0x83) {
        if (found->reg != 0) /* It is no add, so the frame is yet to be made. */
            return false;
        note_pop(ahead, (uint16_t)found->immediate);
    }
    ahead->has_set_rbp |= opcode == 0x89 && found->rm == RBP && !found->is_in_memory;
    follow_fill(ahead, found, managed->head[0] == 0xf3);
    if ((opcode & 0xfff0) == 0x50) /* push or pop, around a call */
        note_pop(ahead, opcode & 8 ? 8 : -8);
    return true;
}

/* An enum aftermath, for the instruction that has been decoded. */
GLOBAL int sr_beam_aftermath(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return DOES_OTHER_WORK;

    const struct instruction *found = decoded(walk);
    uint16_t opcode = found->opcode, row = opcode & ~15;
    bool is_on_result = found->rm == RAX && !found->is_in_memory;

    /* pop, jcc, cmovcc and setcc */
    if ((opcode & ~7) == 0x58 || row == 0x70 || row == (MAP_0F | 0x80) || row == (MAP_0F | 0x40) ||
        row == (MAP_0F | 0x90))
        return USES_FLAGS;
    /* The comparisons and tests, and then a move. */
    if (((opcode & ~3) == 0x80 || (opcode & ~1) == 0x84 || (opcode & ~3) == 0x38) && is_on_result &&
        (opcode >> 2 != 0x80 >> 2 || found->reg == 7))
        return USES_RESULT;
    if ((opcode & ~1) == 0x3c || (opcode & ~1) == 0xa8 || (opcode == 0x89 && found->reg == RAX))
        return USES_RESULT;
    if ((opcode & ~7) == 0xb8)
        return opcode == 0xb8 + RAX && !(found->rex & REX_B) ? REPLACES_RESULT : ONLY_MOVES;
    if (opcode == 0x8b && found->reg != RSP)
        return found->reg == RAX ? REPLACES_RESULT : ONLY_MOVES;
    if ((opcode == 0x89 || opcode == 0xc7) && !found->is_in_memory && found->rm != RSP)
        return is_on_result ? REPLACES_RESULT : ONLY_MOVES;
    return DOES_OTHER_WORK;
}

/* Reads one instruction: see look_ahead.h. */
GLOBAL int sr_beam_look_ahead(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return LOOKED_FAR_ENOUGH;
    BEAM(walk);

    struct look_ahead *ahead = &own->ahead;
    const struct instruction *found = decoded(walk);

    if (!decode(handle, walk, ahead->pc)) {
        own->is_unreadable = true;
        return LOOKED_FAR_ENOUGH;
    }

    uint16_t opcode = found->opcode;
    uint8_t variant = found->reg % 8;

    ahead->pc += found->length;
    if (!may_pass_call(ahead, sr_beam_aftermath(handle)) || opcode == 0xc3 ||
        opcode == (MAP_0F | 0x0b) || (opcode == 0xff && variant >= 4))
        return LOOKED_FAR_ENOUGH;
    if (opcode == 0xe9 || opcode == 0xeb) {
        ahead->pc += (uint64_t)(int64_t)found->immediate;
    } else if (opcode == 0xe8 || (opcode == 0xff && variant == 2)) {
        ahead->call = CALL_HAS_RESULT;
    } else if (opcode == 0x8d && found->reg == RSP) {
        ahead->is_in_c = true;
    } else if (ahead->is_in_c) {
        if (opcode == 0x8b && found->reg == RSP && found->rm == R13)
            return leave_c(ahead, STACK_IN_PROCESS);
        if (opcode == 0x89 && found->rm == RSP && !found->is_in_memory)
            return leave_c(ahead, STACK_IN_REGISTER);
    } else if (range_holds(&layout->stubs, ahead->pc) || !follow_frame(walk, found)) {
        return LOOKED_FAR_ENOUGH;
    }
    return WALK_ON;
}
