/* x86-64: the user registers that the kernel saves on entry, and its system calls. */
#pragma once

#include "bpf/kernel/types.h"
#include "bpf/walk/compiler.h"
#include "unwind/step.h"

enum {
    RETURN_ADDRESS_SIZE = 8, /* on the stack */
    GO_G_REGISTER = X86_64_R14,
    GO_G_IN_TLS = -8,
    SYS_MMAP = 9,
    SYS_MPROTECT = 10,
    SYS_MUNMAP = 11,
    SYS_BRK = 12,
    SYS_SIGRETURN = 15,
    SYS_MREMAP = 25,
    SYS_SHMAT = 30,
    SYS_EXECVE = 59,
    SYS_PRCTL = 157,
    SYS_FUTEX = 202,
    SYS_RESTART = 219,
    SYS_BPF = 321,
    SYS_EXECVEAT = 322,
    SYS_PKEY_MPROTECT = 329,
    USER32_CS = 0x23,
    TS_COMPAT = 2,
};

/* The start of struct pt_regs, which ptrace has fixed. */
struct saved_registers {
    uint64_t r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    uint64_t syscall, pc, cs, flags, sp;
};

#define SYSCALL_NUMBER syscall
#define SYSCALL_ARGUMENT_0 di
#define SYSCALL_ARGUMENT_1 si
#define SYSCALL_ARGUMENT_2 dx
#define SYSCALL_ARGUMENT_3 r10
#define SYSCALL_ARGUMENT_4 r8

/* Of a 32-bit system call. */
#define COMPAT_ARGUMENT_0 bx
#define COMPAT_ARGUMENT_1 cx
#define COMPAT_ARGUMENT_2 dx

/* Of a Go function. */
#define GO_ARGUMENT_0 ax
#define GO_GOROUTINE r14

/* Of a function. */
#define ARGUMENT_0 di
#define ARGUMENT_1 si
#define ARGUMENT_2 dx
#define ARGUMENT_3 cx
#define RESULT ax

/* What a uretprobe's trampoline has pushed: int3, or from 6.11 three registers around a system
 * call. */
UNWIND_INLINE uint64_t arch_trampoline_depth(uint64_t start, uint64_t offset)
{
    uint8_t first = 0;
    const uint8_t int3 = 0xcc;

    bpf_probe_read_user(&first, 1, (const void *)start);
    if (first == int3 || offset == 0)
        return 0;
    if (offset == 1 || offset == 16)
        return 8;
    return offset == 2 || offset == 15 ? 16 : 24;
}

/* int3 leaves the pc a byte into the function. So does a push, but that also aligns the stack. */
UNWIND_INLINE bool arch_may_follow_breakpoint(const uint64_t *registers)
{
    return registers[X86_64_RSP] % 16 == 8;
}

/* The context of a perf event program starts with the interrupted registers. */
UNWIND_INLINE bool arch_interrupted_kernel(const struct saved_registers *context)
{
    return (context->cs & 3) == 0;
}

/*
 * Whether an NMI has come so early in an entry to the kernel, or so late in the exit, that the
 * user's registers are not all at `saved`. The kernel is then still on the user's stack, on that of
 * the CPU's entry area, or among those registers: see perf_get_regs_user().
 */
UNWIND_INLINE bool arch_is_saving_registers(const struct saved_registers *context, uint64_t saved)
{
    const uint64_t entry_area = 0xfffffe0000000000, entry_area_size = 1ULL << 39;
    uint64_t sp = context->sp, size = sizeof *context + 8; /* with the stack's segment */

    return (int64_t)sp >= 0 || sp - entry_area < entry_area_size || sp - saved - 1 < size;
}

UNWIND_INLINE bool arch_is_32_bit(const struct saved_registers *saved)
{
    return (saved->cs & 0xffff) == USER32_CS;
}

/* Whether the system call has a 32-bit number. A 64-bit program can make one too, by int 0x80. */
UNWIND_INLINE bool arch_is_in_compat_call(struct task_struct *task,
                                          const struct saved_registers *call)
{
    return BPF_CORE_READ(task, thread_info.status) & TS_COMPAT;
}

/* Whether the pc follows the instruction that entered the kernel, which leaves it in rcx. */
UNWIND_INLINE bool arch_is_in_syscall(const struct saved_registers *saved)
{
    return (int64_t)saved->syscall >= 0 && saved->cx == saved->pc;
}

/*
 * Whether the kernel has replaced only one of the pc and the stack pointer for a signal handler:
 * see its x64_setup_rt_frame(). Before that, it points rdx and rsi at the frame's context and
 * siginfo.
 */
UNWIND_INLINE bool arch_is_entering_handler(const struct saved_registers *saved)
{
    const uint64_t context_size = 304, saved_sp = 160;
    struct {
        uint64_t sp, pc;
    } old;

    return saved->si - saved->dx == context_size &&
           bpf_probe_read_user(&old, sizeof old, (const void *)(saved->dx + saved_sp)) == 0 &&
           (old.sp == saved->sp ? old.pc != saved->pc
                                : old.pc == saved->pc && saved->sp + 8 == saved->dx);
}

/*
 * Whether the kernel's pc is at the end of a retpoline, which has replaced its own return address
 * with the function to jump to: "int3; mov %reg, (%rsp); ret", where either end may differ.
 */
UNWIND_INLINE bool arch_is_in_retpoline(uint64_t pc)
{
    uint8_t code[6] = {0};

    bpf_probe_read_kernel(code, sizeof code, (void *)(pc - 5));
    return (code[1] & ~4) == 0x48 && code[2] == 0x89 && (code[3] & 0xc7) == 4 && code[4] == 0x24 &&
           (code[0] == 0xcc || code[5] == 0xc3);
}

UNWIND_INLINE void arch_copy_registers(const struct saved_registers *saved, uint64_t *value)
{
    value[X86_64_RAX] = saved->ax;
    value[X86_64_RDX] = saved->dx;
    value[X86_64_RCX] = saved->cx;
    value[X86_64_RBX] = saved->bx;
    value[X86_64_RSI] = saved->si;
    value[X86_64_RDI] = saved->di;
    value[X86_64_RBP] = saved->bp;
    value[X86_64_RSP] = saved->sp;
    value[X86_64_R8] = saved->r8;
    value[X86_64_R9] = saved->r9;
    value[X86_64_R10] = saved->r10;
    value[X86_64_R11] = saved->r11;
    value[X86_64_R12] = saved->r12;
    value[X86_64_R13] = saved->r13;
    value[X86_64_R14] = saved->r14;
    value[X86_64_R15] = saved->r15;
}

UNWIND_INLINE uint64_t arch_thread_pointer(struct task_struct *task)
{
    return BPF_CORE_READ(task, thread.fsbase);
}

UNWIND_INLINE uint64_t arch_address_mask(uint64_t initial_sp)
{
    return UINT64_MAX;
}
