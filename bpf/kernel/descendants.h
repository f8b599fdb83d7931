/*
 * Which target a process belongs to by descent. A tree is a pid target with all the processes that
 * it forks. Each of those gets an entry in sr_pid_targets, and gives it up when it exits.
 *
 * A member of a tree that has no entry is spilled: the map was full, or the process is exiting and
 * still uses the CPU. One bit for every possible pid says so, and can never run out. Which tree the
 * process is in is worked out when it is needed.
 */
#pragma once

#include "bpf/kernel/task.h"

UNWIND_INLINE bool is_spilled(uint32_t pid)
{
    const uint64_t *bits = array_at(&sr_spilled, pid / 64);

    return bits && (*bits >> pid % 64 & 1);
}

/* 5.10 has no atomic operation but addition. A pid's own fork and exit never overlap, so it will
 * do. */
UNWIND_INLINE void set_spilled(uint32_t pid, bool is_set)
{
    uint64_t *bits = array_at(&sr_spilled, pid / 64), bit = 1ULL << pid % 64;

    if (bits && !(READ_ONCE(*bits) & bit) == is_set)
        __sync_fetch_and_add(bits, is_set ? bit : -bit);
}

UNWIND_INLINE void spill(uint32_t pid, union sr_target target)
{
    union sr_spill_note note = {.id = target.id, .flags = target.flags, .pid = pid};

    WRITE_ONCE(control.spill_notes[pid % SR_SPILL_NOTES].word, note.word);
    set_spilled(pid, true);
}

/* The union sr_target in the pid's own entry or note; SR_TREE_UNKNOWN if it has neither. */
GLOBAL uint64_t sr_recorded_target(uint32_t pid)
{
    const union sr_target *entry = hash_at(&sr_pid_targets, pid);
    union sr_spill_note note = {.word = READ_ONCE(control.spill_notes[pid % SR_SPILL_NOTES].word)};

    if (entry)
        return READ_ONCE(entry->word);
    if (note.pid == pid && is_spilled(pid))
        return (union sr_target){.id = note.id, .flags = note.flags}.word;
    return SR_TREE_UNKNOWN.word;
}

/*
 * The union sr_target of a task's process, which is spilled. It is 0 if its tree has gone. The pid
 * is given, as a task that has been reaped has none while it runs its last instructions.
 */
GLOBAL uint64_t sr_spilled_target(uint32_t pid, uint64_t first)
{
    const int most_ancestors = 16;
    union sr_target target = {.word = READ_ONCE(control.only_tree.word)};
    struct task_struct *task = task_or_current(first);

    if (target.word != SR_TREE_UNKNOWN.word)
        return target.word;
    for (int i = 0; i < most_ancestors; i++) {
        target.word = sr_recorded_target(pid);
        if (target.word != SR_TREE_UNKNOWN.word || !is_spilled(pid))
            return i == 0 || (target.flags & SR_TARGET_DESCENDANTS) ? sr_inherited(target).word
                                                                    : SR_TREE_UNKNOWN.word;
        task = BPF_CORE_READ(task, group_leader, real_parent);
        pid = tid_in_view(BPF_CORE_READ(task, group_leader));
    }
    return SR_TREE_UNKNOWN.word;
}

/* What its process's pid makes of a task; the id is 0 if that is nothing. */
UNWIND_INLINE union sr_target pid_target(uint32_t pid, uint64_t task)
{
    const union sr_target *entry = hash_at(&sr_pid_targets, pid);

    if (entry)
        return (union sr_target){.word = READ_ONCE(entry->word)};
    if (!is_spilled(pid))
        return (union sr_target){.word = 0};

    union sr_target target = {.word = sr_spilled_target(pid, task)};
    uint64_t key = pid;

    /*
     * There may be room by now. Only the clock and the scheduler's hook try: a probe or an
     * NMI could be inside the map's own lock.
     */
    if (NEVER_OVERLAPS && !config.may_be_in_nmi && task == CURRENT && target.id &&
        target.word != SR_TREE_UNKNOWN.word && !(OF_CURRENT(flags) & PF_EXITING))
        bpf_map_update_elem(&sr_pid_targets, &key, &target, BPF_NOEXIST);
    return target;
}

/* The child joins its parent's tree, and loses whatever a dead process has left on its pid. */
UNWIND_INLINE void follow_fork(struct task_struct *child)
{
    uint64_t pid = tid_in_view(child);

    if (BPF_CORE_READ(child, pid) != BPF_CORE_READ(child, tgid) || pid == NOT_IN_VIEW)
        return;

    union sr_target parent = pid_target(current_pid(), CURRENT), target = sr_inherited(parent);

    bpf_map_delete_elem(&sr_pid_targets, &pid);
    if (!(parent.flags & SR_TARGET_DESCENDANTS) ||
        (target.word != SR_TREE_UNKNOWN.word &&
         bpf_map_update_elem(&sr_pid_targets, &pid, &target, BPF_NOEXIST) == 0)) {
        set_spilled((uint32_t)pid, false);
        return;
    }
    spill((uint32_t)pid, target);
    __sync_fetch_and_add(&control.unfollowed_forks, 1);
}

/* The last threads of a process may all come here. Only one of them can delete its entry. */
UNWIND_INLINE void follow_exit(uint64_t pid, union sr_target target)
{
    if ((target.flags & SR_TARGET_INHERITED) && bpf_map_delete_elem(&sr_pid_targets, &pid) == 0)
        spill((uint32_t)pid, target);
}
