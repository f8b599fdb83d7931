/*
 * Reads off V8's x86-64 code whether it has a frame where it was interrupted. If it has none, the
 * frame pointer is its caller's. Each function here that returns true has called returns_to().
 */
#pragma once

#include "runtimes/v8/state.h"

enum {
    FUNCTION_REGISTER = X86_64_RDI,
    INSTANCE_REGISTER = X86_64_RSI,
    /* From the frame pointer of a frame that C++ has called. */
    ENTRY_CALLER_SP = 16,
    REGEXP_CALLER_SP = 16,
    REGEXP_ARGUMENT = 32,
};

enum {
    PROLOGUE = 0x554889e5, /* push %rbp; mov %rsp, %rbp */
    LONGEST_PROLOGUE = 160,
    SEARCH_BLOCK = 128,
    SEARCH_REACH = 4096,
};

/* Four bytes of `head`, in the order of a listing. */
UNWIND_INLINE uint32_t code_at(const struct sr_walk *walk, uint64_t offset)
{
    return __builtin_bswap32(SR_FIELD(uint32_t, walk->managed.head, offset));
}

/* A register by its number in an instruction. */
UNWIND_INLINE uint64_t register_value(struct sr_walk *walk, uint32_t number)
{
    const uint64_t dwarf_numbers = 0xfedcba9854673120;

    return REGISTER(walk, dwarf_numbers >> number % 16 * 4 & 15);
}

UNWIND_INLINE bool returns_by_slot(struct sr_walk *walk, uint64_t slot)
{
    return returns_to(walk, on_stack(walk, slot), slot + 8);
}

UNWIND_INLINE bool returns_as_on_entry(struct sr_walk *walk)
{
    return returns_by_slot(walk, REGISTER(walk, ARCH.sp));
}

/* The length of an instruction with which a function drops its arguments; else 0. */
GLOBAL int sr_v8_epilogue_length(uint64_t code)
{
    if (code >> 28 == 7) /* a short conditional jump */
        return 2;
    /* cmp $N, %reg; lea (%rsp, %reg, 8), %rsp */
    if ((code & 0xfefff800) == 0x4883f800 || (code & 0xfdffff00) == 0x488d2400)
        return 4;
    if ((code & 0xfdffff00) == 0x488d6400) /* the same lea, with an offset */
        return 5;
    /* cmp %reg, %reg; add %reg, %rsp */
    return (code & 0xfaffc000) == 0x483bc000 || (code & 0xfefff800) == 0x4803e000 ? 3 : 0;
}

/*
 * Whether it gets to a return without leaving a frame. To drop the arguments on the way, it pops
 * the return address into a register and pushes it again.
 */
GLOBAL int sr_v8_is_returning(sr_handle handle)
{
    const uint32_t push = 0x50, pop = 0x58, high_register = 0x41, frame_pointer = 5;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;

    uint64_t sp = REGISTER(walk, ARCH.sp), at = 0, pops = 0;

    NO_UNROLL
    for (int i = 0; i < 6; i++) {
        uint32_t code = code_at(walk, at), is_high = code >> 24 == high_register;
        uint32_t operation = code >> (24 - 8 * is_high) & 0xff;
        uint32_t number = operation % 8 + 8 * is_high;
        uint64_t length = (uint32_t)sr_v8_epilogue_length(code);

        if (code >> 25 == 0xc2 >> 1)
            return returns_by_slot(walk, sp + 8 * pops);
        if (operation - push < 8 && code_at(walk, at + 1 + is_high) >> 25 == 0xc2 >> 1)
            return pops ? returns_by_slot(walk, sp)
                        : returns_to(walk, register_value(walk, number), sp);
        if (operation - pop < 8 && number != frame_pointer) {
            pops++;
            length = 1 + is_high;
        }
        if (!length)
            break;
        at += length;
    }
    return false;
}

/* Whether it is just making its frame, or has left it and is about to return. */
GLOBAL int sr_v8_is_at_edge(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !read_bytes(walk, walk->managed.head, REGISTER(walk, UNWIND_PC), 32))
        return false;

    uint64_t sp = REGISTER(walk, ARCH.sp);

    if (code_at(walk, 0) == PROLOGUE)
        return returns_by_slot(walk, sp);
    if (code_at(walk, 0) >> 8 == (PROLOGUE & 0xffffff) &&
        on_stack(walk, sp) == REGISTER(walk, ARCH.fp))
        return returns_by_slot(walk, sp + 8);
    return sr_v8_is_returning(handle);
}

/*
 * Whether a function's compiled code, of which `offset` bytes are behind it and `left` ahead, has
 * yet to make its frame. Baseline code calls a builtin for that, and has only values on top of it
 * then.
 */
GLOBAL int sr_v8_is_in_prologue(sr_handle handle, uint64_t offset, uint64_t left,
                                uint64_t is_baseline)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || offset >= LONGEST_PROLOGUE)
        return false;

    uint64_t sp = REGISTER(walk, ARCH.sp);

    if (is_baseline)
        return sr_own_code(handle, on_stack(walk, sp)) && returns_by_slot(walk, sp);
    left = AT_MOST(left, LONGEST_PROLOGUE);
    if (!walk->state.frame.interrupted ||
        !read_bytes(walk, walk->managed.head, REGISTER(walk, UNWIND_PC), (uint32_t)left))
        return false;
    NO_UNROLL
    for (uint64_t at = 0; at < LONGEST_PROLOGUE && at + 4 <= left; at++)
        if (code_at(walk, at) == PROLOGUE)
            return returns_by_slot(walk, sp);
    return false;
}

/* For a builtin that a function has called, and that is known to have no frame. */
GLOBAL int sr_v8_find_compiled_caller(sr_handle handle)
{
    const uint64_t most_pushed = 5;
    struct sr_walk *walk = walk_of(handle);

    for (uint64_t i = 0; walk && i <= most_pushed; i++) {
        uint64_t slot = REGISTER(walk, ARCH.sp) + 8 * i;

        /* A tagged pointer is aligned, and none leads into machine code. */
        if (slot < REGISTER(walk, ARCH.fp) &&
            sr_own_code(handle, on_stack(walk, slot)) == SR_GENERATED_CODE)
            return returns_by_slot(walk, slot);
    }
    return false;
}

/*
 * If `head` has a prologue's subtraction from the stack pointer at `at`, the size of that frame.
 * The pushes before it are of a type, of an instance too, or of a context, a function and a count.
 * Liftoff's code calls a builtin for them.
 */
GLOBAL int sr_v8_size_of_frame(sr_handle handle, uint64_t at)
{
    const uint32_t short_form = 0x4883ec, long_form = 0x4881ec;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    uint32_t form = code_at(walk, at) >> 8, before = code_at(walk, at - 4);
    uint32_t size = form == short_form ? code_at(walk, at) & 0xff
                                       : SR_FIELD(uint32_t, walk->managed.head, at + 3) % NEAR;

    if (form != short_form && form != long_form)
        return 0;
    if ((before & 0xffff00) == 0xe56a00)
        return (int)size + 8;
    if ((before & 0xffff00ff) == 0xe56a0056)
        return (int)size + 16;
    return before == 0xe5565750 || (form == long_form && code_at(walk, at - 5) >> 24 == 0xe8)
               ? (int)size + 24
               : 0;
}

/* The last prologue in the block before an address: its size, and below that how far back it is. */
GLOBAL uint64_t sr_v8_search_block(sr_handle handle, uint64_t end)
{
    const uint32_t margin = 8;
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !read_bytes(walk, walk->managed.head, end - SEARCH_BLOCK - margin,
                             SEARCH_BLOCK + 2 * margin))
        return 0;
    NO_UNROLL
    for (uint64_t back = 1; back <= SEARCH_BLOCK; back++) {
        uint64_t at = margin + SEARCH_BLOCK - back, size;

        if (walk->managed.head[at + 2] == 0xec &&
            (size = (uint32_t)sr_v8_size_of_frame(handle, at)))
            return size << 32 | back;
    }
    return 0;
}

/* Where the direct call before a return address leads, through a jump table too; or 0. */
UNWIND_INLINE uint64_t target_of_call(struct sr_walk *walk, uint64_t address)
{
    const uint8_t call = 0xe8, jump = 0xe9;
    uint64_t code = peek(walk, address - 5), target = address + (uint64_t)(int32_t)(code >> 8);

    if ((uint8_t)code != call)
        return 0;
    code = peek(walk, target);
    return (uint8_t)code == jump ? target + 5 + (uint64_t)(int32_t)(code >> 8) : target;
}

/*
 * For a builtin or WebAssembly, which make a frame only on the paths that need one, when the frame
 * at the frame pointer could be its own. A return address on top of the stack may be left over in a
 * slot that the code has not used yet. That is so if the prologue before it makes just that size.
 */
GLOBAL int sr_v8_is_frameless(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;

    uint64_t pc = REGISTER(walk, UNWIND_PC), sp = REGISTER(walk, ARCH.sp);
    uint64_t top = on_stack(walk, sp), found = 0, reach = 0;

    if (!sr_own_code(handle, top))
        return false;
    NO_UNROLL
    for (; reach < SEARCH_REACH && !found; reach += SEARCH_BLOCK)
        found = sr_v8_search_block(handle, pc - reach);
    if (found)
        reach += (uint32_t)found - (uint64_t)SEARCH_BLOCK;
    return (pc - target_of_call(walk, top) < reach || (found && found >> 32 != frame_size(walk))) &&
           returns_by_slot(walk, sp);
}
