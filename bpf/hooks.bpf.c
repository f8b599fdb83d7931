/* The programs that every sampler loads. Its maps are the ones that all others share. */
#pragma clang diagnostic ignored "-Wundefined-internal" /* these take no step */

#include "bpf/kernel/hooks.h"
#include "bpf/kernel/requests.h"

UNWIND_INLINE const struct saved_registers *current_call(void)
{
    return (const void *)((char *)OF_CURRENT(stack) + control.registers_offset);
}

/* The fexit programs come first, so that a kernel refuses them before it checks the rest. */

/* The kernel calls this for every new mapping and change of protection, with the mmap lock held. */
SEC("fexit/perf_event_mmap")
int sr_on_mmap(const uint64_t *arguments)
{
    struct vm_area_struct *area = (struct vm_area_struct *)arguments[0];

    if ((BPF_CORE_READ(area, vm_flags) & VM_EXEC) && !restores_generated_code(current_call()))
        raise_generation();
    return 0;
}

#ifdef __TARGET_ARCH_arm64
SEC("fexit/__arm64_sys_mremap")
#else
SEC("fexit/__x64_sys_mremap")
#endif
int sr_on_mremap(uint64_t *arguments)
{
    after_mremap(arguments, (const struct saved_registers *)arguments[0], arguments[1]);
    return 0;
}

#ifdef __TARGET_ARCH_arm64
SEC("fexit/__arm64_sys_prctl")
#else
SEC("fexit/__x64_sys_prctl")
#endif
int sr_on_prctl(uint64_t *arguments)
{
    after_prctl(arguments, (const struct saved_registers *)arguments[0]);
    return 0;
}

/* Later kernels get this instead of those above. The lock is still held. */
SEC("raw_tp/mmap_lock_released")
int sr_on_mmap_lock(uint64_t *arguments)
{
    if (!has_lock_hook() || !(uint8_t)arguments[1]) /* for writing */
        return 0;
    after_syscall(arguments, current_call(), 0);
    if (arguments[0] == (uint64_t)OF_CURRENT(mm))
        check_changes(true);
    return 0;
}

/* What makes no code, and may give the lock up without that tracepoint. */
SEC("raw_tp/mmap_lock_acquire_returned")
int sr_on_unmapping(const uint64_t *arguments)
{
    if (!counts_changes() || !(uint8_t)arguments[1] || !(uint8_t)arguments[2])
        return 0;

    uint64_t number = SAVED(current_call(), SYSCALL_NUMBER);

    if (arguments[0] != (uint64_t)OF_CURRENT(mm))
        see_foreign_change((struct mm_struct *)arguments[0]);
    else if (number == SYS_MUNMAP || number == SYS_BRK)
        check_changes(true);
    return 0;
}

/* The last resort, at a cost to every system call. */
SEC("raw_tp/sys_exit")
int sr_on_syscall(uint64_t *arguments)
{
    if (!has_lock_hook())
        after_syscall(arguments, (const struct saved_registers *)arguments[0], arguments[1]);
    return 0;
}

/*
 * This one is inside the scheduler's lock. Later kernels can preempt a program at
 * sched_process_fork, and they skip it for any other fork on that CPU meanwhile.
 */
SEC("raw_tp/sched_wakeup_new")
int sr_on_fork(const uint64_t *arguments)
{
    follow_fork((struct task_struct *)arguments[0]);
    return 0;
}

SEC("raw_tp/sched_process_exec")
int sr_on_program(void *context)
{
    announce_exec();
    return 0;
}

/* If the kernel skips it, the sampler does its work a little later. */
SEC("raw_tp/sched_process_exit")
int sr_on_exit(void *context)
{
    after_exit();
    return 0;
}

/* Perf events die with their CPU, and nothing else tells their owner. */
SEC("raw_tp/cpuhp_exit")
int sr_on_hotplug(const uint64_t *arguments)
{
    __sync_fetch_and_add(&control.hotplug_steps[arguments[0] % SR_HOTPLUG_COUNTS], 1);
    return 0;
}

/* A kernel module may take the address of one that has gone, so the sampler has to look again. */
SEC("raw_tp/module_load")
int sr_on_insmod(const uint64_t *arguments)
{
    WRITE_ONCE(control.insmod_ns, bpf_ktime_get_ns());
    return 0;
}

SEC("raw_tp")
int sr_on_request(const uint64_t *arguments)
{
    return serve_request(arguments[0], arguments[1], arguments[2]);
}
