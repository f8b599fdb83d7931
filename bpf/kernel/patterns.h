/*
 * Targets that are patterns. Only the sampler can match a path, so it leaves its answers in
 * sr_matches: a target's id or 0, by the key of a task's cgroups and by that of its executable.
 * A thread for which an answer is missing is a candidate. The filter proposes it to the sampler,
 * which mostly happens at exec, and passes it over until the answer is there.
 */
#pragma once

#include "bpf/kernel/cgroups.h"

/*
 * It goes by the directory entry, as a file may have several names. The kernel reuses its
 * structures, but never a cgroup's id, so no later container's file has the key of an earlier one.
 */
UNWIND_INLINE uint64_t executable_key(struct task_struct *task, uint64_t cgroups_key)
{
    uint64_t entry = (uint64_t)BPF_CORE_READ(task, mm, exe_file, f_path.dentry);

    return entry ? sr_mix(sr_mix(program_key(task), entry), cgroups_key) : 0;
}

/*
 * A process is proposed once in each pause. No other stands in for it, even with the same keys:
 * that one may be gone when the sampler looks, and this one may then sleep for long. The limit on
 * those that share an entry keeps a flood out of the ring when the sampler has no room for its
 * answers.
 */
GLOBAL int sr_propose_candidate(uint64_t key, uint32_t pid)
{
    const uint64_t pause_ns = 20000000, most_in_pause = 4;
    struct sr_candidate notice = {SR_PRIVATE_CANDIDATE, pid, current_tid()};
    uint64_t hash = sr_mix(key, pid), now = bpf_ktime_get_ns();
    struct sr_proposals *lately = &control.proposals[hash % SR_CANDIDATES];

    if (now - lately->since_ns >= pause_ns)
        *lately = (struct sr_proposals){now};
    if (lately->last == hash || lately->count >= most_in_pause)
        return 0;
    if (ring_output(&sr_private_ring, &notice, sizeof notice, BPF_RB_FORCE_WAKEUP) == 0) {
        lately->count++;
        lately->last = hash;
    }
    return 0;
}

/* The id of the target whose pattern matches a task that is in that v2 cgroup, or 0. */
GLOBAL int sr_match(uint32_t pid, uint64_t cgroup, uint64_t address)
{
    struct task_struct *task = task_or_current(address);
    uint64_t cgroups = sr_cgroups_key(BPF_CORE_READ((struct cgroup *)cgroup, kn, id),
                                      (uint64_t)BPF_CORE_READ(task, cgroups));
    uint64_t executable = control.has_executable_patterns ? executable_key(task, cgroups) : 0;
    const uint32_t *by_executable = hash_at(&sr_matches, executable);
    const uint32_t *by_cgroups = hash_at(&sr_matches, cgroups);

    if (by_executable && *by_executable)
        return (int)*by_executable;
    if (address == CURRENT && pid && (!by_cgroups || (executable && !by_executable)))
        sr_propose_candidate(cgroups ^ executable, pid);
    return by_cgroups ? (int)*by_cgroups : 0;
}
