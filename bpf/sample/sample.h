/* What an event calls to begin a sample, and to leave it to the walker. */
#pragma once

#include "bpf/kernel/changes.h"
#include "bpf/kernel/wake.h"
#include "bpf/sample/attributes.h"
#include "bpf/sample/defer.h"
#include "bpf/sample/output.h"
#include "bpf/sample/period.h"
#include "bpf/sample/slot.h"
#include "bpf/sample/tracing.h"

/* Where an event finds its thread. */
enum origin {
    FROM_USER,
    FROM_USER_CALLEE, /* at the entry of a function that is left out */
    FROM_KERNEL,      /* the context has the registers of an instruction there */
    FROM_CALLEE,      /* the same, at the entry of a function that is left out */
    FROM_TRACEPOINT,  /* the kernel's stack starts with tracing's own frames */
    FROM_SYSTEM_CALL, /* the kernel's stack is of no interest */
    FROM_NOWHERE,     /* no sample: see sr_introduce_process() */
};

/* False if the stream has not yet defined all that the sample would name. */
GLOBAL int sr_identify(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    uint64_t epoch = READ_ONCE(control.epoch);

    if (!slot)
        return false;

    struct sr_task *task = &slot->record.task;

    check_changes(false);
    identify_task(task, task->pid);
    bpf_get_current_comm(task->thread_name, sizeof task->thread_name);
    if (slot->known.epoch != epoch || slot->known.cgroup != task->cgroup ||
        slot->known.cgroup_set != slot->cgroup_set ||
        !is_snapshot_of(&slot->known.snapshot, task) ||
        slot->known.snapshot.generation != task->generation) {
        const uint32_t *cgroup =
            hash_at(&sr_cgroups, sr_cgroups_key(task->cgroup, slot->cgroup_set));

        slot->known.epoch = 0;
        if (!load_snapshot(task, &slot->known.snapshot) || !cgroup)
            return false;
        slot->known.epoch = epoch;
        slot->known.cgroup = task->cgroup;
        slot->known.cgroup_set = slot->cgroup_set;
        slot->known.cgroup_id = *cgroup;
    }
    slot->walk.sample.cgroup = (uint32_t)slot->known.cgroup_id;
    slot->walk.sample.process = slot->known.snapshot.key;
    return slot->known.snapshot.target == slot->walk.sample.target;
}

/* A CPU mostly runs the same process as at its last sample, and then the filter's maps are spared.
 */
UNWIND_INLINE uint32_t filter_again(struct sr_filter_cache *last, uint32_t *pid,
                                    struct cgroup *cgroup)
{
    struct sr_filter_cache now = {
        READ_ONCE(control.epoch), OF_CURRENT(group_leader, start_time), OF_CURRENT(self_exec_id),
        cgroup ? BPF_CORE_READ(cgroup, kn, id) : 0, (uint32_t)(bpf_get_current_pid_tgid() >> 32)};

    if (now.epoch != last->epoch || now.kernel_pid != last->kernel_pid ||
        now.start_time != last->start_time || now.exec_id != last->exec_id ||
        now.cgroup != last->cgroup) {
        now.pid = current_pid();
        now.target = (uint32_t)sr_filter(now.pid, (uint64_t)cgroup, CURRENT);
        *last = now;
    }
    *pid = last->pid;
    return last->target;
}

UNWIND_INLINE uint32_t filter(uint32_t *pid, struct cgroup *cgroup)
{
    struct sr_status *status = NEVER_OVERLAPS ? array_at(&sr_statuses, first_slot()) : NULL;

    /* A candidate for a pattern has to be proposed until the sampler has answered. */
    if (status && !control.has_patterns)
        return filter_again(&status->filtered, pid, cgroup);
    *pid = current_pid();
    return (uint32_t)sr_filter(*pid, (uint64_t)cgroup, CURRENT);
}

UNWIND_INLINE void note_cgroup(struct sr_slot *slot, struct cgroup *filtered)
{
    if (!filtered && HAS_TYPED_TASK) {
        struct css_set *set = bpf_get_current_task_btf()->cgroups;
        struct cgroup *cgroup = set->dfl_cgrp;

        slot->cgroup_set = (uint64_t)set;
        slot->cgroup = (uint64_t)cgroup;
        slot->record.task.cgroup = cgroup->kn->id;
    } else {
        struct task_struct *task = current_task();
        struct css_set *set = BPF_CORE_READ(task, cgroups);
        struct cgroup *cgroup = filtered ?: BPF_CORE_READ(set, dfl_cgrp);

        slot->cgroup_set = (uint64_t)set;
        slot->cgroup = (uint64_t)cgroup;
        slot->record.task.cgroup = BPF_CORE_READ(cgroup, kn, id);
    }
}

GLOBAL int sr_begin(uint64_t weight, uint32_t origin)
{
    struct cgroup *cgroup = cgroup_for_filter();
    uint32_t pid, target = filter(&pid, cgroup);
    uint64_t period = period_for(target);

    if (config.follows_clock)
        period = weight = tick_weight(period);
    if (!period)
        return NO_SLOT;
    if (target == UNKNOWN_TARGET && origin != FROM_NOWHERE)
        count_loss(STACKRING_LOSS_UNFOLLOWED);

    int slot_id = target != UNKNOWN_TARGET ? claim_slot() : NO_SLOT;
    struct sr_status *status = array_at(&sr_statuses, (uint32_t)slot_id);
    struct sr_slot *slot = array_at(&sr_slots, (uint32_t)slot_id);

    if (!status || !slot)
        return NO_SLOT;
    /* In this order, the sampler either sees the walk or has not yet turned the event off. */
    WRITE_ONCE(status->walking_since, 1);
    if (!READ_ONCE(settings.is_on)) {
        release_slot(status);
        return NO_SLOT;
    }
    if (origin != FROM_NOWHERE && !config.classifies_waits)
        count(&status->counts[0].taken);
    slot->walk.sample = (struct stackring_sample){
        .record = {.type = STACKRING_RECORD_SAMPLE, .head_size = sizeof slot->walk.sample},
        .event = (uint16_t)settings.event,
        .time_ns = bpf_ktime_get_ns(),
        .weight = weight,
        .tid = current_tid(),
        .target = target,
        .cpu = (uint16_t)bpf_get_smp_processor_id(),
    };
    WRITE_ONCE(status->walking_since, slot->walk.sample.time_ns);
    note_sample_begun(slot->walk.sample.time_ns);
    slot->id = (uint32_t)slot_id;
    slot->origin = origin;
    slot->record.task.pid = pid;
    note_cgroup(slot, cgroup);
    slot->walk.handle = (uint32_t)slot_id;
    slot->stage = STAGE_NEW;
    slot->leaf = slot->label_start = slot->tail_calls = slot->record.attribute_words = 0;
    slot->walk.start.returned_to = slot->walk.start.subject = 0;
    slot->record.waiter = slot->record.wait_key = slot->record.wait_kind = 0;
    slot->record.is_allocation = slot->record.has_labels = false;
    slot->record.is_uncounted = (uint16_t)config.classifies_waits;
    return slot_id;
}

/* NULL unless the thread is to be sampled. The event may then add flags and attributes, and
 * calls pass_to_native(). */
UNWIND_INLINE struct sr_slot *begin_sample(uint64_t weight, enum origin origin)
{
    return array_at(&sr_slots, (uint32_t)sr_begin(weight, origin));
}

/* For an event that needs to know the process's runtime before it has any sample. */
GLOBAL int sr_introduce_process(void)
{
    const uint64_t pause_ns = 20000000;
    uint64_t *last = &control.introduced_ns[generation_slot() % SR_INTRODUCED],
             now = bpf_ktime_get_ns();

    if (now - *last < pause_ns)
        return 0;
    *last = now;

    uint32_t slot_id = (uint32_t)sr_begin(0, FROM_NOWHERE);
    struct sr_status *status = array_at(&sr_statuses, slot_id);
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!status || !slot)
        return 0;
    sr_identify(slot_id);
    slot->record.kernel_frames = 0;
    describe_deferred(slot_id, slot, SR_PRIVATE_PROCESS);
    send_deferred(&slot->record, true);
    release_slot(status);
    return 0;
}

enum {
    RUNTIMES_NOT_KNOWN = -1
};

/* Where the current process's struct sr_runtimes is in the arena; 0 if it has none. */
GLOBAL int sr_find_runtimes(void)
{
    struct sr_task task;
    union sr_snapshot snapshot;

    identify_task(&task, current_pid());
    return load_snapshot(&task, &snapshot) || snapshot.runtimes ? (int)snapshot.runtimes
                                                                : RUNTIMES_NOT_KNOWN;
}

/* The first word of one of them. */
UNWIND_INLINE struct sr_runtime runtime_head(int runtimes, uint32_t index)
{
    const uint32_t words = sizeof(struct sr_runtime) / 8;
    const struct sr_runtime *head = array_at(&sr_arena, (uint32_t)runtimes + 1 + index * words);

    return head ? (struct sr_runtime){head->walker, head->kind, head->flags, head->layout}
                : (struct sr_runtime){0};
}

/* Where the current process has the layout of a walker's runtime, if that is ready; else 0. */
GLOBAL int sr_ready_layout(uint32_t walker)
{
    int runtimes = sr_find_runtimes();

    for (uint32_t i = 0; runtimes > 0 && i < SR_RUNTIMES; i++) {
        struct sr_runtime head = runtime_head(runtimes, i);

        if (head.walker == walker && (head.flags & SR_RUNTIME_IS_READY))
            return (int)head.layout;
    }
    return 0;
}

/* Whether the sampler has nothing more to learn of the current process's runtimes. */
GLOBAL int sr_are_runtimes_known(void)
{
    int runtimes = sr_find_runtimes();

    for (uint32_t i = 0; runtimes > 0 && i < SR_RUNTIMES; i++) {
        struct sr_runtime head = runtime_head(runtimes, i);

        if (head.walker && !(head.flags & SR_RUNTIME_IS_READY))
            return false;
    }
    return runtimes != RUNTIMES_NOT_KNOWN;
}

/* What the event remembers under a key. If there is no room for that, a sample is lost. */
UNWIND_INLINE union sr_thread *thread_at(uint64_t key)
{
    union sr_thread fresh;
    union sr_thread *thread = hash_at(&sr_threads, key);

    if (thread)
        return thread;
    __builtin_memset(&fresh, 0, sizeof fresh);
    if (bpf_map_update_elem(&sr_threads, &key, &fresh, BPF_NOEXIST) != 0)
        count_loss(STACKRING_LOSS_NO_SLOT);
    return hash_at(&sr_threads, key);
}

UNWIND_INLINE uint64_t kernel_tid(void)
{
    return (uint32_t)bpf_get_current_pid_tgid();
}

UNWIND_INLINE void forget_thread(uint64_t key)
{
    bpf_map_delete_elem(&sr_threads, &key);
}
