/* arm64: the user registers that the kernel saves on entry, and its system calls. */
#pragma once

#include "bpf/kernel/types.h"
#include "bpf/walk/compiler.h"
#include "unwind/step.h"

enum {
    RETURN_ADDRESS_SIZE = 0, /* on the stack */
    GO_G_REGISTER = 28,
    GO_G_IN_TLS = 16,
    SYS_FUTEX = 98,
    SYS_RESTART = 128,
    SYS_SIGRETURN = 139,
    SYS_PRCTL = 167,
    SYS_SHMAT = 196,
    SYS_BRK = 214,
    SYS_MUNMAP = 215,
    SYS_MREMAP = 216,
    SYS_EXECVE = 221,
    SYS_MMAP = 222,
    SYS_MPROTECT = 226,
    SYS_BPF = 280,
    SYS_EXECVEAT = 281,
    SYS_PKEY_MPROTECT = 288,
    PSR_MODE_MASK = 0xf,
    PSR_MODE32_BIT = 0x10,
};

/* The start of struct pt_regs. */
struct saved_registers {
    uint64_t x[31], sp, pc, pstate, original_x0;
    int32_t syscall, padding;
};

#define SYSCALL_NUMBER syscall
#define SYSCALL_ARGUMENT_0 original_x0
#define SYSCALL_ARGUMENT_1 x[1]
#define SYSCALL_ARGUMENT_2 x[2]
#define SYSCALL_ARGUMENT_3 x[3]
#define SYSCALL_ARGUMENT_4 x[4]

/* Of a 32-bit system call. */
#define COMPAT_ARGUMENT_0 original_x0
#define COMPAT_ARGUMENT_1 x[1]
#define COMPAT_ARGUMENT_2 x[2]

/* Of a Go function. */
#define GO_ARGUMENT_0 x[0]
#define GO_GOROUTINE x[28]

/* Of a function. */
#define ARGUMENT_0 x[0]
#define ARGUMENT_1 x[1]
#define ARGUMENT_2 x[2]
#define ARGUMENT_3 x[3]
#define RESULT x[0]

/* What a uretprobe's trampoline has pushed. */
UNWIND_INLINE uint64_t arch_trampoline_depth(uint64_t start, uint64_t offset)
{
    return 0;
}

/* brk leaves the pc where it is. */
UNWIND_INLINE bool arch_may_follow_breakpoint(const uint64_t *registers)
{
    return false;
}

/* The context of a perf event program starts with the interrupted registers. */
UNWIND_INLINE bool arch_interrupted_kernel(const struct saved_registers *context)
{
    return (context->pstate & PSR_MODE_MASK) != 0;
}

/* A counter's interrupt is masked until they are saved, even where it is a pseudo-NMI. */
UNWIND_INLINE bool arch_is_saving_registers(const struct saved_registers *context, uint64_t saved)
{
    return false;
}

UNWIND_INLINE bool arch_is_32_bit(const struct saved_registers *saved)
{
    return saved->pstate & PSR_MODE32_BIT;
}

/* Whether the system call has a 32-bit number. */
UNWIND_INLINE bool arch_is_in_compat_call(struct task_struct *task,
                                          const struct saved_registers *call)
{
    uint64_t state;

    bpf_probe_read_kernel(&state, sizeof state, &call->pstate);
    return state & PSR_MODE32_BIT;
}

/* Whether the pc follows the instruction that entered the kernel. exec clears x8. */
UNWIND_INLINE bool arch_is_in_syscall(const struct saved_registers *saved)
{
    return saved->syscall >= 0 && saved->x[8] == (uint64_t)saved->syscall;
}

/*
 * Whether the kernel has pointed sp at a new signal frame, but is yet to replace the pc or the link
 * register: see its setup_return(). The frame's struct sigcontext is followed by FPSIMD_MAGIC.
 */
UNWIND_INLINE bool arch_is_entering_handler(const struct saved_registers *saved)
{
    const uint64_t last_signal = 64, saved_link = 552, fpsimd_magic = 0x46508001;
    struct {
        uint64_t link, sp, pc, pstate, padding;
        uint32_t magic;
    } old;

    return saved->x[0] - 1 < last_signal &&
           bpf_probe_read_user(&old, sizeof old, (const void *)(saved->sp + saved_link)) == 0 &&
           old.magic == fpsimd_magic && (old.pc == saved->pc || old.link == saved->x[30]);
}

UNWIND_INLINE bool arch_is_in_retpoline(uint64_t pc)
{
    (void)pc;
    return false;
}

UNWIND_INLINE void arch_copy_registers(const struct saved_registers *saved, uint64_t *value)
{
    __builtin_memcpy(value, saved->x, sizeof saved->x);
    value[ARM64_SP] = saved->sp;
}

UNWIND_INLINE uint64_t arch_thread_pointer(struct task_struct *task)
{
    return BPF_CORE_READ(task, thread.uw.tp_value);
}

/* The authentication code fills the bits that addresses leave. The main stack is the highest. */
UNWIND_INLINE uint64_t arch_address_mask(uint64_t initial_sp)
{
    uint64_t mask = initial_sp;

    for (int shift = 1; shift < 64; shift *= 2)
        mask |= mask >> shift;
    return mask;
}
