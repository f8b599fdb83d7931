/* Tells the sampler of the processes that an event's uprobes may have yet to be put into. */
#pragma once

#include "bpf/sample/sample.h"

UNWIND_INLINE void send_newcomer(uint32_t pid, bool lacks_uprobes)
{
    struct sr_newcomer notice = {SR_PRIVATE_NEWCOMER, settings.event, pid, lacks_uprobes};

    if (pid != NOT_IN_VIEW && (lacks_uprobes || settings.wants_every_exec))
        ring_output(&sr_private_ring, &notice, sizeof notice, BPF_RB_FORCE_WAKEUP);
}

/* A set-user-id program loses its perf events, and a child cloned into a cgroup never had them. */
UNWIND_INLINE void after_exec(void)
{
    struct task_struct *task = current_task();

    if (current_period())
        send_newcomer(current_pid(), bpf_core_field_exists(task->perf_event_ctxp) &&
                                         !BPF_CORE_READ(task, perf_event_ctxp));
}

UNWIND_INLINE void after_joining(struct cgroup *cgroup, struct task_struct *task)
{
    const union sr_target *target = innermost_cgroup_target(cgroup);

    if (target && !(target->flags & SR_TARGET_EXCLUDE) && period_for(target->id))
        send_newcomer(tid_in_view(BPF_CORE_READ(task, group_leader)), true);
}
