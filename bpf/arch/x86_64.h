/* x86-64: the user registers that the kernel saves on entry, and its system calls. */
#pragma once

#include "bpf/kernel.h"
#include "unwind/arch/x86_64.h"
#include "unwind/step.h"

#define ARCH UNWIND_X86_64

enum {
    RED_ZONE = 128, /* a leaf function may keep data this far below the stack pointer */
    SYS_MMAP = 9,
    SYS_MPROTECT = 10,
    SYS_MREMAP = 25,
    SYS_SHMAT = 30,
    SYS_EXECVE = 59,
    SYS_BPF = 321,
    SYS_EXECVEAT = 322,
    SYS_PKEY_MPROTECT = 329,
    USER32_CS = 0x23,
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

/* The context of a perf event program starts with the interrupted registers. */
UNWIND_INLINE bool arch_interrupted_kernel(const struct saved_registers *context)
{
    return (context->cs & 3) == 0;
}

UNWIND_INLINE bool arch_is_32_bit(const struct saved_registers *saved)
{
    return (saved->cs & 0xffff) == USER32_CS;
}

/* Whether the pc follows the instruction that entered the kernel, which leaves it in rcx. */
UNWIND_INLINE bool arch_is_in_syscall(const struct saved_registers *saved)
{
    return (int64_t)saved->syscall >= 0 && saved->cx == saved->pc;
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
