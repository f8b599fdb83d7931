/*
 * From Linux 7.0 a tracepoint can be preempted, and the kernel skips a program that another task on
 * that CPU is in the middle of. So the hook for new code can miss some. But the kernel counts each
 * time that a process takes its mmap lock to change something: the count is odd while it is held.
 * The hooks note the count that they have seen the end of. Whoever finds it further on, be it a
 * hook or a walk, takes the process to have new code.
 */
#pragma once

#include "bpf/kernel/task.h"

UNWIND_INLINE bool has_lock_hook(void)
{
    /* Older kernels build the path of a cgroup for each of these events, page faults included. */
    return bpf_core_field_exists(((struct trace_event_raw_mmap_lock *)NULL)->memcg_id);
}

UNWIND_INLINE bool counts_changes(void)
{
    return has_lock_hook() &&
           bpf_core_field_exists(((struct mm_struct *)NULL)->mm_lock_seq.sequence);
}

/* A process, as far as its count goes. */
struct changing {
    uint32_t slot, count;
    uint64_t start_time, exec_id;
};

/* `sees_this_one` is for a hook that runs while the lock is held, and deals with that change. */
UNWIND_INLINE void check_count(struct changing process, bool sees_this_one)
{
    /* Processes that share a slot must not vouch for each other. */
    uint32_t owner = (uint32_t)sr_mix(process.start_time, process.exec_id), slot = process.slot;
    uint32_t seen = READ_ONCE(control.code[slot].seen_changes) ^ owner;
    uint32_t before = process.count & ~1U, after = process.count + process.count % 2;

    if (seen != before && seen != after) {
        __sync_fetch_and_add(&control.code[slot].generation, SR_UNSEEN_CHANGE);
        WRITE_ONCE(control.code[slot].seen_changes, before ^ owner);
    }
    if (sees_this_one)
        WRITE_ONCE(control.code[slot].seen_changes, after ^ owner);
}

UNWIND_INLINE void check_changes(bool sees_this_one)
{
    if (counts_changes())
        check_count((struct changing){generation_slot(), OF_CURRENT(mm, mm_lock_seq.sequence),
                                      OF_CURRENT(group_leader, start_time),
                                      OF_CURRENT(self_exec_id)},
                    sees_this_one);
}

/*
 * The current task has taken the lock of another's memory, which never makes code there. A read of
 * an unmapped address through /proc does that, in case a stack has to grow. A deferred walk makes
 * such reads, so if they counted as new code, each deferred sample would cause the next.
 */
UNWIND_INLINE void see_foreign_change(struct mm_struct *memory)
{
    struct task_struct *task =
        bpf_core_field_exists(memory->owner) ? BPF_CORE_READ(memory, owner) : NULL;

    /* During fork and exec, the memory is not yet its owner's. */
    if (task && BPF_CORE_READ(task, mm) == memory)
        check_count((struct changing){(uint32_t)BPF_CORE_READ(task, tgid) % SR_GENERATIONS,
                                      BPF_CORE_READ(memory, mm_lock_seq.sequence),
                                      BPF_CORE_READ(task, group_leader, start_time),
                                      BPF_CORE_READ(task, self_exec_id)},
                    true);
}
