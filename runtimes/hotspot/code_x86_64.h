/* Reads off HotSpot's x86-64 code how to leave a frame that is not whole. */
#pragma once

#include "runtimes/hotspot/leave.h"

enum {
    FRAME_LOCALS = -56,
    BYTECODE_REGISTER = X86_64_R13,
};

/* `head` has the code around the pc. */
enum {
    CODE_BEFORE = 128,
    CODE_AFTER = 48,
    PUSH_FP = 0x55,
    POP_FP = 0x5d,
    RETURN = 0xc3,
    LEAVE = 0xc9,
    JUMP = 0xe9,
};

UNWIND_INLINE bool read_code(struct sr_walk *walk, uint64_t pc)
{
    return read_bytes(walk, walk->managed.head, pc - CODE_BEFORE, CODE_BEFORE + CODE_AFTER);
}

/* The first `size` bytes at `offset` from the pc, in the order of a listing. */
UNWIND_INLINE uint32_t code_at_pc(const struct sr_walk *walk, int64_t offset, unsigned size)
{
    return __builtin_bswap32(SR_FIELD(uint32_t, walk->managed.head, CODE_BEFORE + offset)) >>
           (32 - 8 * size);
}

UNWIND_INLINE bool is_stack_allocation(uint32_t code)
{
    return code == 0x4883ec || code == 0x4881ec; /* sub $N, %rsp */
}

/* A direct call; or one through a register, or through memory at a short or a long offset. */
UNWIND_INLINE bool ends_in_call(const uint8_t code[6])
{
    const uint8_t direct = 0xe8, indirect = 0xff, form = 0xf8;

    return code[1] == direct || (code[4] == indirect && (code[5] & 0x38) == 0x10) ||
           (code[3] == indirect && (code[4] & form) == 0x50) ||
           (code[0] == indirect && ((code[1] & form) == 0x90 || code[1] == 0x15));
}

/* The length of an instruction that can stand between an epilogue and its return; else 0. */
GLOBAL int sr_hotspot_poll_length(uint64_t code)
{
    switch (code) {
    case 0x418502: /* test %eax, (%r10) */
        return 3;
    case 0x4d8b57: /* mov N(%r15), %r10 */
    case 0x493b67: /* cmp N(%r15), %rsp */
        return 4;
    case 0x49837f: /* cmpq $0, N(%r15) */
        return 5;
    case 0x4d8b97:
    case 0x493ba7:
        return 7;
    case 0x49817f:
        return 8;
    default:
        break;
    }
    /* test %eax, N(%rip); ja; jne; mov $N, %r10 */
    if (code >> 8 == 0x8505 || code >> 8 == 0x0f87 || code >> 8 == 0x0f85)
        return 6;
    return code >> 8 == 0x49ba ? 10 : 0;
}

UNWIND_INLINE bool is_about_to_return(const struct sr_walk *walk)
{
    int64_t at = 0;

    for (int i = 0; i < 3; i++)
        at += sr_hotspot_poll_length(code_at_pc(walk, at, 3));
    return code_at_pc(walk, at, 1) == RETURN;
}

/* `in_prologue` is how many bytes of its prologue are behind the pc, or -1 once that is over. */
GLOBAL int sr_hotspot_shape(sr_handle handle, int64_t in_prologue)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return SHAPE_WHOLE;

    uint32_t next = code_at_pc(walk, 0, 3), before = code_at_pc(walk, -1, 1);
    bool has_freed = code_at_pc(walk, -5, 3) == 0x4883c4 || code_at_pc(walk, -8, 3) == 0x4881c4;

    /* The third touches the stack ahead; the last is an exception's way out. */
    if (next >> 16 == PUSH_FP || is_about_to_return(walk) ||
        (next == 0x898424 && in_prologue >= 0) ||
        (before == POP_FP && has_freed && next >> 16 == JUMP))
        return SHAPE_BARE;
    if (next >> 16 == POP_FP ||
        (before == PUSH_FP && (next == 0x488bec || is_stack_allocation(next))))
        return SHAPE_FP_PUSHED;
    if (in_prologue < 0)
        return SHAPE_WHOLE;
    if (code_at_pc(walk, -4, 4) == 0x55488bec) /* push %rbp; mov %rsp, %rbp */
        return SHAPE_FP_PUSHED;
    if (next == 0x48896c || next == 0x4889ac || next == 0x48892c) /* mov %rbp, N(%rsp) */
        return SHAPE_FP_UNSAVED;
    for (int64_t back = 4; back < CODE_BEFORE; back++) {
        OPAQUE(in_prologue);
        if (back > in_prologue)
            break;
        if (is_stack_allocation(code_at_pc(walk, -back, 3)))
            return SHAPE_WHOLE;
    }
    return in_prologue < CODE_BEFORE ? SHAPE_BARE : SHAPE_WHOLE;
}

UNWIND_INLINE int return_by_shape(sr_handle handle, struct sr_walk *walk, int shape, uint64_t size)
{
    uint64_t sp = REGISTER(walk, ARCH.sp) + (shape == SHAPE_BARE        ? 8
                                             : shape == SHAPE_FP_PUSHED ? 16
                                                                        : size);

    return sr_hotspot_return(handle, sp - 8, sp, shape == SHAPE_WHOLE || shape == SHAPE_FP_PUSHED);
}

/*
 * Until its frame is whole, a method is in rbx and its caller's stack pointer in r13. The return
 * address is popped into rax while the locals are pushed. Returns WALK_DEFER past all that.
 */
UNWIND_INLINE int leave_method_entry(sr_handle handle, struct sr_walk *walk)
{
    HOTSPOT(walk);

    uint64_t sp = REGISTER(walk, X86_64_RSP), fp = REGISTER(walk, X86_64_RBP);
    uint64_t caller_sp = REGISTER(walk, X86_64_R13), pc = on_stack(walk, sp);
    bool is_early = caller_sp - sp < NEAR;

    if (!is_early && fp - sp >= (uint64_t)-layout->frame_bytecode)
        return WALK_DEFER;
    managed->frame =
        sr_hotspot_method(handle, HOTSPOT_INTERPRETED, REGISTER(walk, X86_64_RBX), 0, 0);
    if (!is_early || fp - sp <= 16)
        return sr_hotspot_return(handle, fp + 8,
                                 is_early ? caller_sp : on_stack(walk, fp + FRAME_CALLER_SP), true);
    if (pc == fp)
        pc = on_stack(walk, sp + 8);
    return arrive(walk, is_java_code(walk, pc) ? pc : REGISTER(walk, X86_64_RAX), caller_sp, fp);
}

/* After `leave`, a bytecode pops the return address into r13, and takes rbx as the stack pointer.
 */
GLOBAL int sr_hotspot_method_exit(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !read_code(walk, REGISTER(walk, UNWIND_PC)))
        return WALK_DEFER;
    HOTSPOT(walk);

    uint64_t sp = REGISTER(walk, X86_64_RSP), fp = REGISTER(walk, X86_64_RBP);
    uint64_t caller_sp = REGISTER(walk, X86_64_RBX), pc = REGISTER(walk, X86_64_R13);

    if (code_at_pc(walk, -1, 3) == (LEAVE << 16 | 0x415d))
        return arrive(walk, on_stack(walk, sp), caller_sp, fp);
    /* A native method has rdi and r11. */
    if (code_at_pc(walk, -1, 4) == ((uint32_t)LEAVE << 24 | 0x5f498b))
        return arrive(walk, on_stack(walk, sp), REGISTER(walk, X86_64_R11), fp);
    if (code_at_pc(walk, -2, 4) == ((uint32_t)LEAVE << 24 | 0x5f498b) ||
        code_at_pc(walk, -5, 4) == ((uint32_t)LEAVE << 24 | 0x5f498b))
        return arrive(walk, REGISTER(walk, X86_64_RDI), REGISTER(walk, X86_64_R11), fp);
    if (REGISTER(walk, UNWIND_PC) > layout->method_entries.start && is_java_code(walk, pc) &&
        caller_sp - sp < NEAR)
        return arrive(walk, pc, caller_sp, fp);
    return WALK_DEFER;
}

/* The interpreter pushes its return addresses itself. Any other follows a call. */
GLOBAL int sr_hotspot_is_return(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);
    uint8_t code[6];

    if (!walk)
        return false;
    HOTSPOT(walk);

    if (address - layout->interpreter.start < layout->interpreter.size)
        return true;
    return read_bytes(walk, code, address - sizeof code, sizeof code) && ends_in_call(code);
}

/* Most stubs keep a frame pointer. The rest push a few registers, or none. */
GLOBAL int sr_hotspot_leave_stub(sr_handle handle)
{
    const uint64_t most_pushed = 8;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;

    uint64_t sp = REGISTER(walk, ARCH.sp), fp = REGISTER(walk, ARCH.fp);

    for (uint64_t i = 0; i < most_pushed && sp + 8 * i != fp; i++) {
        uint64_t word = on_stack(walk, sp + 8 * i);

        /* Native code calls only such stubs as push nothing. */
        if ((is_java_code(walk, word) || (i == 0 && walk->state.frame.interrupted)) &&
            sr_hotspot_is_return(handle, word))
            return arrive(walk, word, sp + 8 * i + 8, fp);
    }

    /* A method's entry barrier pushes a word before its frame pointer. */
    uint64_t at = fp + (on_stack(walk, fp + 8) == UINT64_MAX ? 16 : 8), pc = on_stack(walk, at);

    return fp - sp < NEAR && (is_java_code(walk, pc) || sr_hotspot_is_return(handle, pc))
               ? arrive(walk, pc, at + 8, on_stack(walk, fp))
               : STACKRING_END_NO_UNWIND_INFO;
}

/* An adapter moves the return address below the arguments, by way of rax. */
UNWIND_INLINE int leave_adapter(struct sr_walk *walk)
{
    const uint64_t most_arguments = 2048;
    uint64_t sp = REGISTER(walk, ARCH.sp), top = on_stack(walk, sp);
    uint64_t caller_sp = REGISTER(walk, X86_64_R13);

    return arrive(walk, is_java_code(walk, top) ? top : REGISTER(walk, X86_64_RAX),
                  caller_sp - sp <= most_arguments ? caller_sp : sp + 8, REGISTER(walk, ARCH.fp));
}

/* A return barrier starts with mov N(%r15), %rsp. */
UNWIND_INLINE bool is_at_barrier(const struct sr_walk *walk)
{
    return code_at_pc(walk, 0, 3) == 0x498ba7;
}

/* Only arm64 needs this. */
UNWIND_INLINE void drop_call_record(struct sr_walk *walk)
{
}
