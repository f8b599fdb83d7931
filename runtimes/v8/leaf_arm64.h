/*
 * Reads off V8's arm64 code whether it has a frame where it was interrupted: see leaf_x86_64.h.
 * Code without a frame has its return address in the link register.
 */
#pragma once

#include "runtimes/v8/state.h"

enum {
    FUNCTION_REGISTER = 1,
    INSTANCE_REGISTER = 7,
    /* From the frame pointer of a frame that C++ has called. Saved registers lie between. */
    ENTRY_CALLER_SP = 160,
    REGEXP_CALLER_SP = 96,
    REGEXP_ARGUMENT = 96,
};

enum {
    LONGEST_PROLOGUE = 160,
    /* The builtins that C++ calls push ten pairs of registers before they make their frame. */
    LONGEST_EDGE = 64,
    SEARCH_BLOCK = 256,
    SEARCH_REACH = 4096,
};

UNWIND_INLINE uint32_t code_at(const struct sr_walk *walk, uint64_t offset)
{
    return SR_FIELD(uint32_t, walk->managed.head, offset);
}

/* add x29, sp, #N */
UNWIND_INLINE bool sets_frame_pointer(uint32_t code)
{
    return (code & 0xffc003ff) == 0x910003fd;
}

UNWIND_INLINE uint64_t link_register(const struct sr_walk *walk)
{
    return REGISTER(walk, ARM64_LR) & walk->state.thread.address_mask;
}

UNWIND_INLINE bool returns_as_on_entry(struct sr_walk *walk)
{
    return returns_to(walk, link_register(walk), REGISTER(walk, ARCH.sp));
}

/* Whether it gets to a return or to a new frame without leaving a frame or making a call. */
GLOBAL int sr_v8_is_at_edge(sr_handle handle)
{
    const uint32_t ret = 0xd65f03c0;
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !read_bytes(walk, walk->managed.head, REGISTER(walk, UNWIND_PC), LONGEST_EDGE))
        return false;
    NO_UNROLL
    for (uint64_t at = 0; at < LONGEST_EDGE; at += 4) {
        uint32_t code = code_at(walk, at);

        if (code == ret || sets_frame_pointer(code))
            return returns_as_on_entry(walk);
        /* b and bl; br, blr and brk; any load or store of a pair with x30 that loads it */
        if ((code & 0x7c000000) == 0x14000000 || (code & 0xfc000000) == 0xd4000000 ||
            (code & 0xfe407c00) == 0xa8407800 || (code & 0xfe40001f) == 0xa840001e)
            break;
    }
    return false;
}

GLOBAL int sr_v8_is_in_prologue(sr_handle handle, uint64_t offset, uint64_t left,
                                uint64_t is_baseline)
{
    struct sr_walk *walk = walk_of(handle);

    /* Before Linux 6.8 the verifier wants even an argument that is not used to be passed. */
    OPAQUE(is_baseline);
    left = AT_MOST(left, LONGEST_PROLOGUE);
    if (!walk || offset >= LONGEST_PROLOGUE || !walk->state.frame.interrupted ||
        !read_bytes(walk, walk->managed.head, REGISTER(walk, UNWIND_PC), (uint32_t)left))
        return false;
    NO_UNROLL
    for (uint64_t at = 0; at < LONGEST_PROLOGUE && at < left; at += 4)
        if (sets_frame_pointer(code_at(walk, at)))
            return returns_as_on_entry(walk);
    return false;
}

/* Code that has made its frame has its own return address in the link register, until it calls. */
UNWIND_INLINE bool has_saved_link(struct sr_walk *walk)
{
    return link_register(walk) ==
           (on_stack(walk, REGISTER(walk, ARCH.fp) + 8) & walk->state.thread.address_mask);
}

GLOBAL int sr_v8_find_compiled_caller(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    return walk && !has_saved_link(walk) &&
           sr_own_code(handle, link_register(walk)) == SR_GENERATED_CODE &&
           returns_as_on_entry(walk);
}

/* The address of the last instruction in the block before `end` that makes a frame; or 0. */
GLOBAL uint64_t sr_v8_search_block(sr_handle handle, uint64_t end)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !read_bytes(walk, walk->managed.head, end - SEARCH_BLOCK, SEARCH_BLOCK))
        return 0;
    NO_UNROLL
    for (uint64_t back = 4; back <= SEARCH_BLOCK; back += 4)
        if (sets_frame_pointer(code_at(walk, SEARCH_BLOCK - back)))
            return end - back;
    return 0;
}

/* Where the direct call before a return address leads, through a jump table too; or 0. */
UNWIND_INLINE uint64_t target_of_call(struct sr_walk *walk, uint64_t address)
{
    const uint32_t bl = 0x25, b = 0x05;
    uint32_t code = peek_32(walk, address - 4);
    uint64_t target = address - 4 + (uint64_t)((int64_t)((uint64_t)code << 38) >> 36);

    if (code >> 26 != bl)
        return 0;
    code = peek_32(walk, target);
    return code >> 26 == b ? target + (uint64_t)((int64_t)((uint64_t)code << 38) >> 36) : target;
}

/*
 * After a call, code that has a frame has an address of its own in the link register. That is taken
 * to be so if no other frame is made between there and the pc, and the call did not lead here.
 */
GLOBAL int sr_v8_is_frameless(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || has_saved_link(walk) || !sr_own_code(handle, link_register(walk)))
        return false;

    uint64_t pc = REGISTER(walk, UNWIND_PC), link = link_register(walk), made = 0, reach = 0;
    uint64_t first = pc < link ? pc : link, last = pc < link ? link : pc;
    uint64_t target = target_of_call(walk, link);

    NO_UNROLL
    for (; reach < SEARCH_REACH && !made && last - reach > first; reach += SEARCH_BLOCK)
        made = sr_v8_search_block(handle, last - reach);
    return (made > first || last - first > 16 * SEARCH_REACH || (link < target && target <= pc) ||
            (target <= pc && pc < link && pc - target < SEARCH_BLOCK && made >= target)) &&
           returns_as_on_entry(walk);
}
