/* Hands a sample to the sampler, with all that it needs once the thread has moved on. */
#pragma once

#include "bpf/kernel/cgroups.h"
#include "bpf/kernel/wake.h"
#include "bpf/sample/go_labels.h"
#include "bpf/sample/stack_copy.h"
#include "bpf/sample/thread_context.h"

GLOBAL uint64_t sr_add_cgroup_name(uint32_t slot_id, uint64_t cgroup)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    return slot ? add_cgroup_name(&slot->record, (struct cgroup *)cgroup) : 0;
}

GLOBAL int sr_task_flags(uint64_t address)
{
    struct task_struct *leader = BPF_CORE_READ((struct task_struct *)address, group_leader);
    unsigned flags = BPF_CORE_READ(leader, flags);

    return (flags & PF_KTHREAD ? SR_TASK_IS_KERNELS : 0) |
           (flags & PF_FORKNOEXEC ? SR_TASK_IS_FORKED : 0) |
           (BPF_CORE_READ(leader, cgroups) == BPF_CORE_READ(leader, real_parent, cgroups)
                ? SR_TASK_IS_IN_PARENTS_CGROUPS
                : 0);
}

UNWIND_INLINE void describe_task(struct task_struct *task, struct sr_task *facts)
{
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    struct pid *pid = BPF_CORE_READ(leader, thread_pid);
    uint32_t parent = tid_in_view(BPF_CORE_READ(leader, real_parent, group_leader));

    facts->inner_pid = (uint32_t)number_at(pid, BPF_CORE_READ(pid, level)).nr;
    facts->parent_pid = parent == NOT_IN_VIEW ? 0 : parent;
    facts->mount_namespace = BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum);
    facts->uid = BPF_CORE_READ(task, cred, uid.val);
    facts->flags = (uint32_t)sr_task_flags((uint64_t)task);
    facts->code_start = BPF_CORE_READ(task, mm, start_code);
    facts->code_end = BPF_CORE_READ(task, mm, end_code);
    facts->program = program_key(task);
    facts->process_name[0] = facts->process_name[1] = 0;
    bpf_core_read_str(facts->process_name, sizeof facts->process_name, &leader->comm);
}

UNWIND_INLINE void describe_deferred(uint32_t slot_id, struct sr_slot *slot,
                                     enum sr_private_type type)
{
    struct sr_deferred *record = &slot->record;

    record->type = type;
    record->sender = sr_sender(settings.event, slot_id);
    record->sample = slot->walk.sample;
    locate_stacks(current_task(), &slot->walk.state.thread);
    record->thread = slot->walk.state.thread;
    record->witness = 0;
    record->copied_start = record->copied_end = record->copied_code = 0;
    record->supposed_labels.words = 0;
    describe_task(current_task(), &record->task);
    describe_cgroups(record, (struct cgroup *)slot->cgroup, slot->cgroup_set, sr_add_cgroup_name,
                     slot_id);
}

/* This spoils the record's data. Its move is downwards, in which direction the helper is safe. */
UNWIND_INLINE bool send_deferred(struct sr_deferred *record, bool is_urgent)
{
    uint64_t words = AT_MOST(record->attribute_words, SR_ATTRIBUTE_WORDS);
    uint64_t data_size =
        AT_MOST(record->kernel_frames * 8ULL + record->cgroup_path_size, sizeof record->data);
    uint64_t size = __builtin_offsetof(struct sr_deferred, attributes) + 8 * words + data_size;
    bool wakes =
        (is_urgent && bpf_ktime_get_ns() >= READ_ONCE(control.next_look_ns)) ||
        bpf_ringbuf_query(&sr_private_ring, BPF_RB_AVAIL_DATA) > config.private_ring_size / 8;

    bpf_probe_read_kernel(record->attributes + words, (uint32_t)data_size, record->data);
    OPAQUE(size);
    return size <= sizeof *record &&
           ring_output(&sr_private_ring, record, size, wake_flag(SR_PRIVATE_RING, wakes)) == 0;
}

GLOBAL int sr_attach_words(uint32_t slot_id, uint64_t first, uint64_t count)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    for (uint64_t done = 0; slot && done < 2ULL * STACKRING_MAX_DEPTH; done += SR_BLOCK / 8) {
        OPAQUE(count);
        if (done >= count)
            break;
        if (!sr_attach(slot_id, SR_ATTACHED_WORDS, first + done,
                       as_number(slot, walk_word(&slot->walk, first + done)), 8 * (count - done)))
            return false;
    }
    return true;
}

/* Sends what the sampler needs to walk the stack itself. False if the lists did not fit. */
UNWIND_INLINE bool send_stack(uint32_t slot_id, struct sr_slot *slot)
{
    struct sr_deferred *record = &slot->record;
    struct sr_walk *walk = &slot->walk;

    walk->start.thread_pointer = arch_thread_pointer(current_task());
    record->start = walk->start;
    record->blocked_at = walk->blocked_at;
    if (slot->stage == STAGE_WITNESS)
        record->witness = walk->managed.answer;
    record->listed = walk->listed;
    if (walk->runtimes.count)
        __builtin_memcpy(record->lists, walk->lists, sizeof record->lists);
    if (!sr_attach_words(slot_id, sr_lists_start(&config), walk->listed) ||
        !sr_attach_words(slot_id, sr_anchors_start(&config), walk->listed))
        return false;

    bool serves_goroutine = sr_find_goroutine(slot_id);

    record->thread.goroutine = walk->state.thread.goroutine;
    if (!slot->known.snapshot.go_labels && slot->context.state != CONTEXT_HAS_LABELS &&
        record->thread.goroutine > UNWIND_NO_GOROUTINE)
        sr_suppose_go_labels(slot_id);
    copy_stacks(slot_id, slot, serves_goroutine);
    sr_copy_other_stacks(slot_id);
    sr_copy_code(slot_id);
    return true;
}

/* False if even the sample without its stack did not fit. */
GLOBAL int sr_defer(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return false;

    struct sr_deferred *record = &slot->record;

    describe_deferred(slot_id, slot, SR_PRIVATE_SAMPLE);
    if (slot->context.state == CONTEXT_UNREAD)
        sr_attach_thread_context(slot_id);
    record->listed = 0;
    for (int i = 0; i < SR_RUNTIMES; i++)
        record->lists[i].root = 0;
    if (record->is_walked) {
        record->user_words = slot->walk.words - slot->walk.user_start;
        if (!sr_attach_words(slot_id, slot->walk.user_start, record->user_words))
            return false;
    } else if (record->sample.end == STACKRING_END_COMPLETE &&
               !(record->sample.flags & STACKRING_SAMPLE_NO_USER_CONTEXT) &&
               !send_stack(slot_id, slot)) {
        return false;
    }
    /* One that only brings new functions can wait for a few more, or for the sampler's next turn.
     */
    return send_deferred(record,
                         !record->is_walked || !record->is_known || slot->is_urgent ||
                             bpf_ringbuf_query(&sr_private_ring, BPF_RB_AVAIL_DATA) > 24 << 10);
}
