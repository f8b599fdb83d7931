/* What the sampler asks of the kernel through BPF_PROG_TEST_RUN: see enum sr_request. */
#pragma once

#include "bpf/kernel/hooks.h"
#include "bpf/kernel/ring.h"

UNWIND_INLINE int probe_caller(uint64_t offset, uint64_t near_sp)
{
    const uint64_t libbpf_frames = 64 << 10;
    struct task_struct *task = current_task();
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct saved_registers saved;

    if (!read_saved_registers(&saved, offset) || saved.SYSCALL_NUMBER != SYS_BPF ||
        near_sp - saved.sp > libbpf_frames)
        return false;
    control.registers_offset = (uint32_t)offset;
    control.pid_level = BPF_CORE_READ(pid, level);
    control.pid_namespace = (uint64_t)number_at(pid, control.pid_level).ns;
    return true;
}

UNWIND_INLINE int emit_staged(uint64_t request, uint64_t size, bool wakes)
{
    void *payload = array_at(&sr_staging, 0);

    OPAQUE(size);
    if (!payload || size > config.staging_size)
        return 1 + STACKRING_LOSS_TOO_LARGE;
    if (request == SR_EMIT_SAMPLE)
        return output_sample(payload, size);
    return ring_output(&sr_ring, payload, size,
                       wake_flag(SR_PUBLIC_RING, wakes || needs_reader(used_with(size))))
               ? 1 + STACKRING_LOSS_RING_FULL
               : DELIVERED;
}

/* Each of these types or fields came with the change that it stands for. */
UNWIND_INLINE int features(void)
{
    return (has_lock_hook() ? SR_HAS_LOCK_HOOK : 0) |
           (bpf_core_type_exists(struct bpf_tramp_image) ? SR_FEXIT_BEARS_SLEEP : 0) |
           (counts_changes() ? SR_COUNTS_CHANGES : 0) |
           (bpf_core_type_exists(struct bpf_uprobe_multi_link) &&
                    bpf_core_field_exists(((struct uprobe_consumer *)NULL)->cons_node)
                ? SR_HAS_PROCESS_UPROBES
                : 0);
}

UNWIND_INLINE uint64_t timer_of(uint64_t fd)
{
    struct file *file = file_at(fd);
    struct perf_event *event = BPF_CORE_READ(file, private_data);

    return (uint64_t)&event->hw.hrtimer;
}

UNWIND_INLINE bool identify_process(uint64_t fd)
{
    struct sr_exec *staged = array_at(&sr_staging, 0);
    struct task_struct *task = task_of(fd);

    if (!staged || !task)
        return false;
    staged->start_time = BPF_CORE_READ(task, group_leader, start_time);
    staged->exec_id = BPF_CORE_READ(task, self_exec_id);
    return true;
}

GLOBAL int sr_describe_candidate(uint64_t fd)
{
    struct sr_sleeper *staged = array_at(&sr_staging, 0);
    struct task_struct *task = task_of(fd);

    if (!staged || !task)
        return false;

    struct css_set *set = BPF_CORE_READ(task, cgroups);
    struct sr_deferred *record = &staged->record;

    record->kernel_frames = 0;
    describe_cgroups(record, BPF_CORE_READ(set, dfl_cgrp), (uint64_t)set, sr_stage_cgroup_name, 0);
    record->task.program = executable_key(task, record->task.cgroups_key);
    return true;
}

UNWIND_INLINE int serve_request(uint64_t request, uint64_t first, uint64_t second)
{
    struct task_struct *task = current_task();

    switch (request) {
    case SR_NOW:
        control.answer = bpf_ktime_get_ns();
        return 0;
    case SR_PROBE:
        return probe_caller(first, second);
    case SR_KERNEL_ANCHOR:
        /* init_pid_ns */
        control.answer = (uint64_t)number_at(BPF_CORE_READ(task, thread_pid), 0).ns;
        return 0;
    case SR_FEATURES:
        return features();
    case SR_CLOCK_TIMER:
        control.answer = timer_of(first);
        return 0;
    case SR_IDENTIFY:
        return identify_process(first);
    case SR_DESCRIBE_CANDIDATE:
        return sr_describe_candidate(first);
    default:
        return emit_staged(request, first, second);
    }
}
