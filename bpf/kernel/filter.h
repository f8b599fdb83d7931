/* The target filter: which target, if any, selects the current task. */
#pragma once

#include "bpf/kernel/descendants.h"
#include "bpf/kernel/patterns.h"

/* The filter's answer for a process that is in one of several trees, if it is not known which. */
#define UNKNOWN_TARGET (SR_TREE_UNKNOWN.id)

UNWIND_INLINE bool is_in_force(uint32_t id)
{
    return id && READ_ONCE(control.withdrawn[id % SR_WITHDRAWN]) != id;
}

UNWIND_INLINE const union sr_target *innermost_cgroup_target(struct cgroup *cgroup)
{
    for (int i = 0; i < SR_CGROUP_LEVELS && cgroup; i++) {
        const union sr_target *target = hash_at(&sr_cg_targets, BPF_CORE_READ(cgroup, kn, id));

        if (target && is_in_force(target->id))
            return target;
        cgroup = parent_cgroup(cgroup);
    }
    return NULL;
}

/* The task can be moved at any time, so a sample reads its cgroup once. NULL if that can wait. */
UNWIND_INLINE struct cgroup *cgroup_for_filter(void)
{
    return control.cgroup_targets | control.has_patterns ? current_cgroup() : NULL;
}

/* The id of the target that selects a task, UNKNOWN_TARGET or 0. */
GLOBAL int sr_filter(uint32_t pid, uint64_t cgroup, uint64_t task)
{
    if (pid == NOT_IN_VIEW)
        return 0;

    union sr_target target = pid_target(pid, task);

    if (!is_in_force(target.id)) {
        const union sr_target *found = innermost_cgroup_target((struct cgroup *)cgroup);

        target.word = found ? READ_ONCE(found->word) : 0;
    }
    if (!is_in_force(target.id) && control.has_patterns)
        target.word = (uint32_t)sr_match(pid, cgroup, task);
    if (!is_in_force(target.id))
        target.word = READ_ONCE(control.everything.word);
    if (!is_in_force(target.id) || (target.flags & SR_TARGET_EXCLUDE))
        return 0;
    if (target.flags & SR_TARGET_AFTER_EXEC) {
        struct task_struct *own = task_or_current(task);

        if (BPF_CORE_READ(own, group_leader, flags) & PF_FORKNOEXEC)
            return 0;
    }
    return (int)target.id;
}

UNWIND_INLINE uint32_t current_target(void)
{
    return (uint32_t)sr_filter(current_pid(), (uint64_t)cgroup_for_filter(), CURRENT);
}
