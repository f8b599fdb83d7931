/* Hands a sample to the sampler, with all that it needs to walk it after the thread has moved on.
 */
#pragma once

#include "bpf/task.h"

enum block_result {
    BLOCK_COPIED,
    BLOCK_UNREADABLE,
    BLOCK_NO_ROOM
};

GLOBAL int sr_copy_block(uint32_t cpu, uint64_t time_ns, uint64_t address)
{
    /* The last part of the ring is for samples: one without its stack can still say so. */
    if (bpf_ringbuf_query(&sr_late_ring, BPF_RB_AVAIL_DATA) >
        config.late_ring_size - config.late_ring_size / 4)
        return BLOCK_NO_ROOM;

    struct sr_block *block = bpf_ringbuf_reserve(&sr_late_ring, sizeof *block, 0);

    if (!block)
        return BLOCK_NO_ROOM;
    block->type = SR_PRIVATE_BLOCK;
    block->cpu = cpu;
    block->time_ns = time_ns;
    block->address = address;
    if (bpf_probe_read_user(block->bytes, SR_BLOCK, (const void *)address) != 0) {
        bpf_ringbuf_discard(block, BPF_RB_NO_WAKEUP);
        return BLOCK_UNREADABLE;
    }
    bpf_ringbuf_submit(block, BPF_RB_NO_WAKEUP);
    return BLOCK_COPIED;
}

/* Copies the block at `copied_end`. False when the copy is over. */
GLOBAL int sr_copy_next(uint32_t cpu)
{
    struct sr_slot *slot = array_at(&sr_slots, cpu);

    if (!slot)
        return false;

    struct sr_late *late = &slot->late;
    uint64_t address = late->copied_end;

    if (address - late->copied_start >= config.snapshot_size ||
        (slot->copy_top && address > slot->copy_top))
        return false;

    int result = sr_copy_block(cpu, slot->sample.time_ns, address);

    if (result == BLOCK_NO_ROOM)
        return false;
    late->copied_end += SR_BLOCK;
    /* Below a known top, or below the stack pointer, a hole is only a page not yet touched. */
    return result == BLOCK_COPIED || slot->copy_top ||
           late->copied_end <= late->frame.registers.value[ARCH.sp];
}

UNWIND_INLINE void copy_stack(uint32_t cpu, struct sr_slot *slot)
{
    uint64_t sp = slot->late.frame.registers.value[ARCH.sp];

    slot->copy_top = unwind_stack_top(&slot->state.thread, sp);
    slot->late.copied_start = slot->late.copied_end = (sp - RED_ZONE) & -(uint64_t)SR_BLOCK;
    for (int i = 0; i < SR_MAX_SNAPSHOT / SR_BLOCK; i++)
        if (!sr_copy_next(cpu))
            break;
}

/* The path comes from the kernel: by the time that the sampler looks, the cgroup may be gone. */
GLOBAL int sr_add_cgroup_name(uint32_t cpu, uint64_t name)
{
    struct sr_slot *slot = array_at(&sr_slots, cpu);

    if (!slot)
        return false;

    uint64_t at = (uint64_t)slot->late.kernel_frames * 8 + slot->late.cgroup_path_size;

    OPAQUE(at);
    if (at > sizeof slot->late.data - SR_CGROUP_NAME_SIZE)
        return false;

    long size =
        bpf_probe_read_kernel_str((char *)slot->late.data + at, SR_CGROUP_NAME_SIZE, (void *)name);

    if (size <= 0)
        return false;
    slot->late.cgroup_path_size += (uint32_t)size;
    return true;
}

UNWIND_INLINE void add_cgroup_path(uint32_t cpu)
{
    struct cgroup *cgroup = current_cgroup();

    for (int i = 0; i < SR_CGROUP_LEVELS && cgroup; i++) {
        if (!sr_add_cgroup_name(cpu, (uint64_t)BPF_CORE_READ(cgroup, kn, name)))
            break;
        cgroup = parent_cgroup(cgroup);
    }
}

UNWIND_INLINE void describe_task(struct sr_task *facts)
{
    struct task_struct *task = current_task(), *leader = BPF_CORE_READ(task, group_leader);
    struct pid *pid = BPF_CORE_READ(leader, thread_pid);
    uint32_t parent = tid_in_view(BPF_CORE_READ(leader, real_parent, group_leader));

    facts->inner_pid = (uint32_t)number_at(pid, BPF_CORE_READ(pid, level)).nr;
    facts->parent_pid = parent == NOT_IN_VIEW ? 0 : parent;
    facts->mount_namespace = BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum);
    facts->code_start = BPF_CORE_READ(task, mm, start_code);
    facts->code_end = BPF_CORE_READ(task, mm, end_code);
    facts->process_name[0] = facts->process_name[1] = 0;
    bpf_core_read_str(facts->process_name, sizeof facts->process_name, &leader->comm);
}

/* False if even the sample without its stack did not fit. */
GLOBAL int sr_defer(uint32_t cpu)
{
    struct sr_slot *slot = array_at(&sr_slots, cpu);

    if (!slot)
        return false;

    struct sr_late *late = &slot->late;

    late->type = SR_PRIVATE_SAMPLE;
    late->cpu = cpu;
    late->sample = slot->sample;
    late->thread = slot->state.thread;
    late->copied_start = late->copied_end = late->cgroup_path_size = 0;
    describe_task(&late->task);
    add_cgroup_path(cpu);
    if (late->sample.end == STACKRING_END_COMPLETE &&
        !(late->sample.flags & STACKRING_SAMPLE_NO_USER_CONTEXT))
        copy_stack(cpu, slot);

    uint64_t size = __builtin_offsetof(struct sr_late, data) + late->kernel_frames * 8ULL +
                    late->cgroup_path_size;

    OPAQUE(size);
    return size <= sizeof *late &&
           bpf_ringbuf_output(&sr_late_ring, late, size, BPF_RB_FORCE_WAKEUP) == 0;
}
