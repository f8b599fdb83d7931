/*
 * A task is in one cgroup of the v2 hierarchy, and in one of each v1 hierarchy that is mounted. The
 * key of its cgroups stands for all of them. It is the id of the first, if the others are roots.
 */
#pragma once

#include "bpf/kernel/task.h"

UNWIND_INLINE struct cgroup *current_cgroup(void)
{
    struct task_struct *task = current_task();

    return BPF_CORE_READ(task, cgroups, dfl_cgrp);
}

UNWIND_INLINE struct cgroup *parent_cgroup(struct cgroup *cgroup)
{
    return BPF_CORE_READ(cgroup, self.parent, cgroup);
}

/* Visits the links of a struct css_set. */
#define FOR_EACH_LINK(link, set)                                                                   \
    struct list_head *head_ = &(set)->cgrp_links, *link = BPF_CORE_READ(head_, next);              \
    for (int i_ = 0; i_ < SR_CGROUP_HIERARCHIES && (link) != head_;                                \
         i_++, (link) = BPF_CORE_READ(link, next))

/* The cgroup that a link leads to, unless that is a root or is in the v2 hierarchy; or 0. */
GLOBAL uint64_t sr_linked_v1_cgroup(uint64_t node)
{
    struct cgrp_cset_link *link =
        (void *)(node - bpf_core_field_offset(((struct cgrp_cset_link *)NULL)->cgrp_link));
    struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);

    return BPF_CORE_READ(cgroup, level) && BPF_CORE_READ(cgroup, root, hierarchy_id)
               ? (uint64_t)cgroup
               : 0;
}

GLOBAL uint64_t sr_cgroups_key(uint64_t v2_id, uint64_t set)
{
    uint64_t key = v2_id;

    FOR_EACH_LINK (link, (struct css_set *)set) {
        struct cgroup *cgroup = (struct cgroup *)sr_linked_v1_cgroup((uint64_t)link);

        if (cgroup)
            key = sr_mix(sr_mix(key, (uint64_t)BPF_CORE_READ(cgroup, root)),
                         BPF_CORE_READ(cgroup, kn, id));
    }
    return key;
}

/* About how long a cgroup's path is. */
GLOBAL uint64_t sr_cgroup_path_length(uint64_t address)
{
    struct cgroup *cgroup = (struct cgroup *)address;
    uint64_t length = 0;
    char name[64];

    for (int i = 0; i < 6 && cgroup; i++, cgroup = parent_cgroup(cgroup))
        length +=
            (uint64_t)bpf_probe_read_kernel_str(name, sizeof name, BPF_CORE_READ(cgroup, kn, name));
    return length;
}

/*
 * A sample has room for one path besides that of v2. Containers' paths are the longest, and are the
 * same in all the hierarchies that have them. Returns 0 if the task is in none but roots.
 */
GLOBAL uint64_t sr_longest_v1_cgroup(uint64_t set)
{
    uint64_t longest = 0, most = 0;

    FOR_EACH_LINK (link, (struct css_set *)set) {
        uint64_t cgroup = sr_linked_v1_cgroup((uint64_t)link);
        uint64_t length = sr_cgroup_path_length(cgroup);

        longest = length > most ? cgroup : longest;
        most = length > most ? length : most;
    }
    return longest;
}

/* Appends a cgroup's name to a record. Returns its parent, or 0 at the end of the path. */
UNWIND_INLINE uint64_t add_cgroup_name(struct sr_deferred *record, struct cgroup *cgroup)
{
    uint64_t at = (uint64_t)record->kernel_frames * 8 + record->cgroup_path_size;
    const char *name = BPF_CORE_READ(cgroup, kn, name);

    OPAQUE(at);
    if (at > sizeof record->data - SR_CGROUP_NAME_SIZE)
        return 0;

    long size = bpf_probe_read_kernel_str((char *)record->data + at, SR_CGROUP_NAME_SIZE, name);

    if (size <= 0)
        return 0;
    record->cgroup_path_size += (uint16_t)size;
    return (uint64_t)parent_cgroup(cgroup);
}

/*
 * The paths come from the kernel: by the time that the sampler looks, the cgroups may be gone.
 * A global function cannot take the record, so `add_name` is one that finds it by a handle.
 */
UNWIND_INLINE void describe_cgroups(struct sr_deferred *record, struct cgroup *v2, uint64_t set,
                                    uint64_t (*add_name)(uint32_t handle, uint64_t cgroup),
                                    uint32_t handle)
{
    uint64_t cgroup = (uint64_t)v2;

    record->task.cgroup = BPF_CORE_READ(v2, kn, id);
    record->task.cgroups_key = sr_cgroups_key(record->task.cgroup, set);
    record->cgroup_path_size = 0;
    for (int i = 0; i < SR_CGROUP_LEVELS && cgroup; i++)
        cgroup = add_name(handle, cgroup);
    cgroup = sr_longest_v1_cgroup(set);
    record->v1_path_start = record->cgroup_path_size;
    record->v1_hierarchy =
        cgroup ? (uint16_t)BPF_CORE_READ((struct cgroup *)cgroup, root, hierarchy_id) : 0;
    for (int i = 0; i < SR_CGROUP_LEVELS && cgroup; i++)
        cgroup = add_name(handle, cgroup);
}

GLOBAL uint64_t sr_stage_cgroup_name(uint32_t index, uint64_t cgroup)
{
    struct sr_sleeper *sleeper = array_at(&sr_staging, index);

    return sleeper ? add_cgroup_name(&sleeper->record, (struct cgroup *)cgroup) : 0;
}
