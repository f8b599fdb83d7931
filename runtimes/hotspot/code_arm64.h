/* Reads off HotSpot's arm64 code how to leave a frame that is not whole. */
#pragma once

#include "runtimes/hotspot/leave.h"

/* See its assembler_aarch64.hpp. */
enum {
    FRAME_LOCALS = -64,
    METHOD_REGISTER = 12,
    EXPRESSIONS_REGISTER = 20,
    BYTECODE_REGISTER = 22,
};

/* `head` has the code around the pc. These two count instructions. */
enum {
    CODE_BEFORE = 32,
    CODE_AFTER = 96,
};

#define RETURN 0xd65f03c0
#define PUSH_FRAME 0xa9bf7bfd /* stp x29, x30, [sp, #-16]! */
#define POP_FRAME 0xa8c17bfd

UNWIND_INLINE bool read_code(struct sr_walk *walk, uint64_t pc)
{
    return read_bytes(walk, walk->managed.head, pc - 4 * CODE_BEFORE,
                      4 * (CODE_BEFORE + CODE_AFTER));
}

/* The instruction that is `count` after the pc. */
UNWIND_INLINE uint32_t code_at_pc(const struct sr_walk *walk, int64_t count)
{
    uint64_t index = (uint64_t)(CODE_BEFORE + count) % (CODE_BEFORE + CODE_AFTER);

    return SR_FIELD(uint32_t, walk->managed.head + 4 * index, 0);
}

/* stp or ldp x29, x30, [sp, #N] */
UNWIND_INLINE bool moves_frame_record(uint32_t code)
{
    return (code & 0xfe007fff) == 0xa8007bfd;
}

/* add x29, sp, #N */
UNWIND_INLINE bool sets_frame_pointer(uint32_t code)
{
    return (code & 0xffc003ff) == 0x910003fd;
}

/* sub sp, sp, and a number or a register */
UNWIND_INLINE bool allocates(uint32_t code)
{
    return (code & 0xff8003ff) == 0xd10003ff || (code & 0xffe003ff) == 0xcb2003ff;
}

UNWIND_INLINE bool frees(uint32_t code)
{
    return allocates(code | 1 << 30) && !(code & 1 << 30);
}

/* b, bl, br, blr or ret */
UNWIND_INLINE bool leaves_for_certain(uint32_t code)
{
    return (code & 0x7c000000) == 0x14000000 || (code & 0xfe000000) == 0xd6000000;
}

UNWIND_INLINE uint64_t link_register(const struct sr_walk *walk)
{
    return REGISTER(walk, ARM64_LR) & walk->state.thread.address_mask;
}

/* `in_prologue` is how many bytes of its prologue are behind the pc, or -1 once that is over. */
GLOBAL int sr_hotspot_shape(sr_handle handle, int64_t in_prologue)
{
    const int longest_epilogue = 7;
    struct sr_walk *walk = walk_of(handle);
    bool is_allocated = false, is_saved = false;

    if (!walk)
        return SHAPE_WHOLE;

    uint32_t next = code_at_pc(walk, 0), before = code_at_pc(walk, -1);

    if (next == POP_FRAME ||
        (before == PUSH_FRAME && (sets_frame_pointer(next) || allocates(next))))
        return SHAPE_FP_PUSHED;
    if (frees(next) && moves_frame_record(before) && before != POP_FRAME)
        return SHAPE_FP_UNSAVED;
    /* The second is an exception's way out. */
    if (next == PUSH_FRAME ||
        (frees(before) && moves_frame_record(code_at_pc(walk, -2)) && leaves_for_certain(next)))
        return SHAPE_BARE;
    NO_UNROLL
    for (int i = 0; i < longest_epilogue; i++) {
        uint32_t code = code_at_pc(walk, i);

        if (code == RETURN)
            return SHAPE_BARE;
        if (leaves_for_certain(code) || moves_frame_record(code) || frees(code))
            break;
    }
    if (in_prologue < 0 || in_prologue >= 4 * CODE_BEFORE)
        return SHAPE_WHOLE;
    NO_UNROLL
    for (int64_t back = 1; back < CODE_BEFORE && !is_allocated; back++) {
        OPAQUE(in_prologue);
        if (4 * back > in_prologue)
            break;
        is_allocated = allocates(code_at_pc(walk, -back));
        is_saved |= moves_frame_record(code_at_pc(walk, -back));
    }
    if (!is_allocated)
        return is_saved ? SHAPE_FP_PUSHED : SHAPE_BARE;
    /* A large frame's record is pushed first. */
    return moves_frame_record(next) && !is_saved ? SHAPE_FP_UNSAVED : SHAPE_WHOLE;
}

UNWIND_INLINE int return_by_shape(sr_handle handle, struct sr_walk *walk, int shape, uint64_t size)
{
    uint64_t sp = REGISTER(walk, ARCH.sp) + (shape == SHAPE_BARE        ? 0
                                             : shape == SHAPE_FP_PUSHED ? 16
                                                                        : size);

    if (shape == SHAPE_WHOLE || shape == SHAPE_FP_PUSHED)
        return sr_hotspot_return(handle, sp - 8, sp, true);
    return walk->state.frame.interrupted
               ? arrive(walk, link_register(walk), sp, REGISTER(walk, ARCH.fp))
               : STACKRING_END_BAD_RUNTIME_FRAME;
}

/*
 * For the instruction that is `count` after the pc, when branches have `reached` so far ahead.
 * Returns how far they reach after it; or 0 if it leaves for certain.
 */
GLOBAL uint64_t sr_hotspot_follow_branches(uint64_t code, uint64_t count, uint64_t reached)
{
    /* b.cond, cbz and cbnz, forwards */
    bool is_branch = (code & 0xff800010) == 0x54000000 || (code & 0x7e800000) == 0x34000000;
    uint64_t target = count + (is_branch ? code >> 5 & 0x3ffff : 1);

    if (leaves_for_certain((uint32_t)code) && count >= reached)
        return 0;
    return target > reached ? target : reached;
}

/* Whether the code gets to setting the frame pointer. It has jumps and calls that it branches
 * around.
 */
GLOBAL int sr_hotspot_is_before_frame(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t reached = 0;

    NO_UNROLL
    for (uint64_t i = 0; walk && i < CODE_AFTER; i++) {
        uint32_t code = code_at_pc(walk, (int64_t)i);

        if (sets_frame_pointer(code))
            return true;
        if (!(reached = sr_hotspot_follow_branches(code, i, reached)))
            break;
    }
    return false;
}

/*
 * Until its frame is whole, a method and its caller's stack pointer are in registers. Returns
 * WALK_DEFER past that.
 */
UNWIND_INLINE int leave_method_entry(sr_handle handle, struct sr_walk *walk)
{
    HOTSPOT(walk);

    if (!read_code(walk, REGISTER(walk, UNWIND_PC)) || !is_java_code(walk, link_register(walk)))
        return WALK_DEFER;

    uint64_t fp = REGISTER(walk, ARCH.fp);
    uint64_t caller_sp = *unwind_register(&walk->state.frame.registers, layout->caller_sp_register);
    /* The caller's stack pointer is among the last things that it stores. */
    bool has_fp =
        sets_frame_pointer(code_at_pc(walk, -1)) || sets_frame_pointer(code_at_pc(walk, -2));

    if (!has_fp && !sr_hotspot_is_before_frame(handle))
        return WALK_DEFER;
    managed->frame =
        sr_hotspot_method(handle, HOTSPOT_INTERPRETED, REGISTER(walk, METHOD_REGISTER), 0, 0);
    return arrive(walk, link_register(walk), caller_sp, has_fp ? on_stack(walk, fp) : fp);
}

/* Once it has popped its frame, a bytecode takes the caller's stack pointer from x20, and returns.
 */
GLOBAL int sr_hotspot_method_exit(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !read_code(walk, REGISTER(walk, UNWIND_PC)))
        return WALK_DEFER;
    if (code_at_pc(walk, 0) == RETURN)
        return arrive(walk, link_register(walk), REGISTER(walk, ARCH.sp), REGISTER(walk, ARCH.fp));
    if (code_at_pc(walk, -1) == POP_FRAME && code_at_pc(walk, 1) == RETURN)
        return arrive(walk, link_register(walk), REGISTER(walk, EXPRESSIONS_REGISTER) & -16ULL,
                      REGISTER(walk, ARCH.fp));
    return WALK_DEFER;
}

/*
 * A stub that makes a frame has its return address in that. Until it makes a call, the link
 * register has it too; and afterwards, an address in the same blob.
 */
GLOBAL int sr_hotspot_leave_stub(sr_handle handle)
{
    const uint64_t near_call = 4096;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;

    uint64_t sp = REGISTER(walk, ARCH.sp), fp = REGISTER(walk, ARCH.fp), link = link_register(walk);
    uint64_t saved = fp - sp < NEAR ? on_stack(walk, fp + 8) & walk->state.thread.address_mask : 0;

    if (walk->state.frame.interrupted && link != saved && is_java_code(walk, link) &&
        link - REGISTER(walk, UNWIND_PC) + near_call >= 2 * near_call)
        return arrive(walk, link, sp, fp);
    /* The interpreter loads its return addresses itself. */
    return is_java_code(walk, saved) || (saved && leaves_for_certain(peek_32(walk, saved - 4)))
               ? arrive(walk, saved, fp + 16, on_stack(walk, fp))
               : STACKRING_END_NO_UNWIND_INFO;
}

/* An adapter makes room for arguments, once it has put its caller's stack pointer in a register. */
UNWIND_INLINE int leave_adapter(struct sr_walk *walk)
{
    const uint64_t most_arguments = 2048;
    HOTSPOT(walk);
    uint64_t sp = REGISTER(walk, ARCH.sp);
    uint64_t caller_sp = *unwind_register(&walk->state.frame.registers, layout->caller_sp_register);

    return arrive(walk, link_register(walk), caller_sp - sp <= most_arguments ? caller_sp : sp,
                  REGISTER(walk, ARCH.fp));
}

/* A return barrier starts with ldr x8, [x28, #N]; mov sp, x8. */
UNWIND_INLINE bool is_at_barrier(const struct sr_walk *walk)
{
    return (code_at_pc(walk, 0) & 0xffc003ff) == 0xf9400388 && code_at_pc(walk, 1) == 0x9100011f;
}

/* Around a call into the JVM's own file, compiled code pushes the return address and a zero. */
UNWIND_INLINE void drop_call_record(struct sr_walk *walk)
{
    const uint32_t call = 0xd63f0100, drop = 0x910043ff; /* blr x8; add sp, sp, #16 */
    uint32_t code[3];

    read_bytes(walk, code, REGISTER(walk, UNWIND_PC) - 4, sizeof code);
    if ((code[0] == call && code[1] == drop) || (code[1] == call && code[2] == drop))
        REGISTER(walk, ARCH.sp) += 16;
}
