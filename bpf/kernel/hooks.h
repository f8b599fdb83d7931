/* Notices what would make the sampler's knowledge stale: new code, a process context, and exits. */
#pragma once

#include "bpf/kernel/changes.h"
#include "bpf/kernel/filter.h"

UNWIND_INLINE void raise_generation(void)
{
    __sync_fetch_and_add(&control.code[generation_slot()].generation, 1);
}

/* The process's next sample is deferred, and by then the sampler has read this. */
UNWIND_INLINE void log_change(void *context, struct sr_logged *change)
{
    bpf_perf_event_output(context, &sr_sideband, BPF_F_CURRENT_CPU, change, sizeof *change);
    raise_generation();
}

UNWIND_INLINE bool overlaps_code(union sr_span mappings, uint64_t start, uint64_t size)
{
    union sr_mapping mapping = mapping_near(mappings.word, start + size - 1);

    return mappings.count && mapping.start < start + size && mapping.end > start;
}

/*
 * realloc() calls mremap all the time, so a move that is known to touch no code is let pass.
 * `result` is 0 while the call is still under way.
 */
UNWIND_INLINE void after_mremap(void *context, const struct saved_registers *call, uint64_t result)
{
    uint32_t pid = current_pid();

    if (result >= (uint64_t)-MAX_ERRNO || !sr_filter(pid, (uint64_t)cgroup_for_filter(), CURRENT))
        return;

    struct sr_remap remap = {SAVED(call, SYSCALL_ARGUMENT_0), SAVED(call, SYSCALL_ARGUMENT_1),
                             result, SAVED(call, SYSCALL_ARGUMENT_2)};
    struct sr_task task;
    union sr_snapshot snapshot;

    if (!result && (SAVED(call, SYSCALL_ARGUMENT_3) & MREMAP_FIXED))
        remap.new_start = SAVED(call, SYSCALL_ARGUMENT_4);
    identify_task(&task, pid);
    if (load_snapshot(&task, &snapshot) && snapshot.is_exhaustive &&
        !overlaps_code(snapshot.mappings, remap.old_start, remap.old_size | 1) &&
        !(remap.new_start && overlaps_code(snapshot.mappings, remap.new_start, remap.new_size)))
        return;
    log_change(context, &(struct sr_logged){.remap = remap});
}

/* Whoever publishes a process context has to try to name its mapping: see contract/context.h. */
UNWIND_INLINE void after_prctl(void *context, const struct saved_registers *call)
{
    if ((uint32_t)SAVED(call, SYSCALL_ARGUMENT_0) == PR_SET_VMA &&
        user_word(SAVED(call, SYSCALL_ARGUMENT_4)) == SR_CONTEXT_SIGNATURE)
        log_change(context, &(struct sr_logged){.is_context = true});
}

/* Where a kernel cannot name mappings, that takes no lock. The context is then in a memfd. */
UNWIND_INLINE void after_mapping_data(void *context, const struct saved_registers *call)
{
    if (SAVED(call, SYSCALL_ARGUMENT_3) & (MAP_ANONYMOUS | MAP_FIXED))
        return;

    struct file *file = file_at((uint32_t)SAVED(call, SYSCALL_ARGUMENT_4));
    uint64_t name;

    bpf_probe_read_kernel(&name, sizeof name,
                          BPF_CORE_READ(file, f_path.dentry, d_name.name) + sizeof "memfd:" - 1);
    if (name == SR_CONTEXT_SIGNATURE)
        log_change(context, &(struct sr_logged){.is_context = true});
}

/*
 * A JIT compiler may take away and give back the right to run its code for each function that it
 * writes. Within what is known as generated code, that makes no difference to a walk. Only a
 * process with a runtime is trusted not to have put a file there meanwhile.
 */
UNWIND_INLINE bool restores_generated_code(const struct saved_registers *call)
{
    uint64_t number = SAVED(call, SYSCALL_NUMBER), start = SAVED(call, SYSCALL_ARGUMENT_0);
    struct sr_task task;
    union sr_snapshot snapshot;

    if (number != SYS_MPROTECT && number != SYS_PKEY_MPROTECT)
        return false;
    identify_task(&task, current_pid());
    if (!load_snapshot(&task, &snapshot) || !snapshot.mappings.count || !snapshot.runtimes)
        return false;

    union sr_mapping mapping = mapping_near(snapshot.mappings.word, start);

    return mapping.state != SR_MAPPING_PENDING && !mapping.module && mapping.start <= start &&
           start + SAVED(call, SYSCALL_ARGUMENT_1) <= mapping.end;
}

UNWIND_INLINE void after_syscall(void *context, const struct saved_registers *call, uint64_t result)
{
    switch (SAVED(call, SYSCALL_NUMBER)) {
    case SYS_MMAP:
        if (SAVED(call, SYSCALL_ARGUMENT_2) & PROT_EXEC)
            raise_generation();
        else if (has_lock_hook())
            after_mapping_data(context, call);
        break;
    case SYS_PRCTL:
        after_prctl(context, call);
        break;
    case SYS_MPROTECT:
    case SYS_PKEY_MPROTECT:
        if ((SAVED(call, SYSCALL_ARGUMENT_2) & PROT_EXEC) && !restores_generated_code(call))
            raise_generation();
        break;
    case SYS_SHMAT:
    case SYS_EXECVE:
    case SYS_EXECVEAT:
        raise_generation();
        break;
    case SYS_MREMAP:
        after_mremap(context, call, result);
        break;
    default:
        break;
    }
}

/*
 * An interpreter's frames can be copied only while the sample is taken, so the kernel has to know
 * of the interpreter by its first sample. The sampler finds it while it is still starting.
 * Asking the filter also has a new program or container held against the targets' patterns.
 */
UNWIND_INLINE void announce_exec(void)
{
    if (!current_target() || !config.finds_runtimes)
        return;

    struct sr_exec notice = {SR_PRIVATE_EXEC,          current_pid(),
                             bpf_ktime_get_ns(),       OF_CURRENT(group_leader, start_time),
                             OF_CURRENT(self_exec_id), program_key(current_task())};

    if (READ_ONCE(control.plain_programs[notice.program % SR_PLAIN_PROGRAMS]) != notice.program)
        ring_output(&sr_private_ring, &notice, sizeof notice, BPF_RB_FORCE_WAKEUP);
}

UNWIND_INLINE void after_exit(void)
{
    struct task_struct *task = current_task();
    uint32_t pid = current_pid();
    const union sr_target *entry = hash_at(&sr_pid_targets, pid);

    if (!entry)
        return;

    union sr_target target = {.word = READ_ONCE(entry->word)};

    if (BPF_CORE_READ(task, signal, live.counter) == 0) {
        struct sr_target_exit notice = {SR_PRIVATE_TARGET_EXIT, target.id};

        follow_exit(pid, target);
        if (!(target.flags & SR_TARGET_INHERITED))
            ring_output(&sr_private_ring, &notice, sizeof notice, BPF_RB_FORCE_WAKEUP);
    } else if (!target.flags && READ_ONCE(control.watches_threads) &&
               (BPF_CORE_READ(task, group_leader, flags) & PF_EXITING) &&
               !(BPF_CORE_READ(task, signal, flags) & SIGNAL_GROUP_EXIT)) {
        /* The process's uprobes may have to move. Only exec kills a thread and not its process. */
        struct sr_thread_exit notice = {SR_PRIVATE_THREAD_EXIT, pid, current_tid(),
                                        BPF_CORE_READ(task, flags) & PF_SIGNALED};

        ring_output(&sr_private_ring, &notice, sizeof notice, BPF_RB_FORCE_WAKEUP);
    }
}
