/*
 * Describes a thread that is not running, for the sampler to adopt its wait: see contract/waits.h.
 * The sampler runs this itself, and names the thread by a descriptor for its directory in /proc.
 */
#pragma once

#include "bpf/events/futex.h"
#include "bpf/events/offcpu.h"
#include "bpf/sample/capture.h"

UNWIND_INLINE bool is_on_a_cpu(struct task_struct *task)
{
    struct task_struct___on_cpu *smp = (void *)task;

    return bpf_core_field_exists(smp->on_cpu) ? BPF_CORE_READ_BITFIELD_PROBED(smp, on_cpu)
                                              : task == current_task();
}

UNWIND_INLINE const struct saved_registers *registers_of(struct task_struct *task)
{
    return (const void *)((const char *)BPF_CORE_READ(task, stack) + control.registers_offset);
}

/* Returns an enum stackring_end, which is complete unless there is no walking the user's stack. */
GLOBAL int sr_read_sleepers_registers(uint64_t address)
{
    struct sr_sleeper *sleeper = array_at(&sr_staging, 0);
    struct task_struct *task = (struct task_struct *)address;

    if (!sleeper)
        return STACKRING_END_READ_FAULT;

    /* The BPF stack is small, and the cgroup's path is not yet there. */
    struct saved_registers *saved = (void *)sleeper->record.data;

    if (bpf_probe_read_kernel(saved, sizeof *saved, registers_of(task)) != 0)
        return STACKRING_END_READ_FAULT;
    if (!BPF_CORE_READ(task, mm) || (BPF_CORE_READ(task, flags) & PF_KTHREAD) ||
        (saved->pc == 0 && saved->sp == 0) || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve)) {
        sleeper->record.sample.flags |= STACKRING_SAMPLE_NO_USER_CONTEXT;
        return STACKRING_END_COMPLETE;
    }
    if (arch_is_32_bit(saved))
        return STACKRING_END_UNSUPPORTED_ABI;
    take_registers(saved, true, &sleeper->record.start.frame);
    return STACKRING_END_COMPLETE;
}

UNWIND_INLINE void describe_sleeper(struct task_struct *task, struct cgroup *cgroup,
                                    struct sr_sleeper *sleeper)
{
    struct sr_deferred *record = &sleeper->record;

    record->sample.end = (uint8_t)sr_read_sleepers_registers((uint64_t)task);
    record->task.start_time = BPF_CORE_READ(task, group_leader, start_time);
    record->task.exec_id = BPF_CORE_READ(task, self_exec_id);

    uint64_t slot = (uint32_t)BPF_CORE_READ(task, tgid) % SR_GENERATIONS;

    record->task.generation_slot = (uint32_t)slot;
    record->task.generation = READ_ONCE(control.code[slot].generation);
    bpf_core_read_str(record->task.thread_name, sizeof record->task.thread_name, &task->comm);
    describe_task(task, &record->task);
    record->thread.initial_sp = BPF_CORE_READ(task, mm, start_stack);
    record->thread.address_mask = arch_address_mask(record->thread.initial_sp);
    record->thread.goroutine = record->supposed_labels.words = 0;
    locate_stacks(task, &record->thread);
    record->start.thread_pointer = arch_thread_pointer(task);
    if (control.has_traces)
        add_trace(record, (uint32_t)BPF_CORE_READ(task, pid));
    describe_cgroups(record, cgroup, (uint64_t)BPF_CORE_READ(task, cgroups), sr_stage_cgroup_name,
                     0);
}

/* The entry of a thread that is not the current one. NULL if it has a wait already. */
UNWIND_INLINE struct sr_wait *enter_thread(struct task_struct *task, uint32_t pid, uint32_t target)
{
    struct sr_wait *wait = &thread_at((uint32_t)BPF_CORE_READ(task, pid))->wait;

    if (!wait || wait->since_ns)
        return NULL;
    note_thread(wait, pid, tid_in_view(task), target);
    wait->cpu = bpf_core_field_exists(task->wake_cpu) ? (uint16_t)BPF_CORE_READ(task, wake_cpu) : 0;
    return wait;
}

/* If the thread wakes meanwhile, its next wait or the sampler puts the entry right. */
UNWIND_INLINE void enter_older_wait(struct task_struct *task, const struct sr_deferred *record,
                                    const struct futex_wait *futex, uint64_t since_ns)
{
    struct sr_wait *wait = enter_thread(task, record->task.pid, record->sample.target);

    if (!wait)
        return;
    wait->period = wait_period_for(record->sample.target);
    wait->pair_key = wait->changed_ns = 0;
    wait->is_preempted = !config.classifies_waits && state_of(task) == 0;
    wait->is_older = true;
    if (config.classifies_waits) {
        wait->address = futex->address;
        wait->futex = futex->facts;
        wait->sp = SAVED(registers_of(task), sp);
    }
    WRITE_ONCE(wait->since_ns, since_ns);
    note_unsampled_wait();
}

/* A thread that is running may meet neither a switch nor a tick before the sampling ends. */
UNWIND_INLINE void enter_older_run(struct task_struct *task, const struct sr_deferred *record,
                                   uint64_t since_ns)
{
    struct sr_wait *wait = enter_thread(task, record->task.pid, record->sample.target);

    if (wait && !wait->counted_ns)
        wait->counted_ns = since_ns;
}

/*
 * The sampler has cleared the staging memory. With a time, a wait that is going on is entered as
 * having begun then, and nothing more is described. False if the thread has gone or is no target.
 * With `former_target`, the thread counts as that target's whatever the filter says by now.
 */
UNWIND_INLINE bool on_describe(uint64_t fd, uint64_t since_ns, uint32_t former_target)
{
    struct sr_sleeper *sleeper = array_at(&sr_staging, 0);
    struct task_struct *task = task_of(fd);

    if (!sleeper || !task || (state_of(task) & TASK_DEAD))
        return false;

    struct sr_deferred *record = &sleeper->record;
    struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    const struct saved_registers *call = registers_of(task);
    uint32_t number = (uint32_t)SAVED(call, SYSCALL_NUMBER);
    struct futex_wait futex = {0};

    record->task.pid = tid_in_view(BPF_CORE_READ(task, group_leader));
    record->sample.tid = tid_in_view(task);
    record->sample.target =
        former_target ?: (uint32_t)sr_filter(record->task.pid, (uint64_t)cgroup, (uint64_t)task);
    if ((!former_target && !period_for(record->sample.target)) ||
        record->sample.target == UNKNOWN_TARGET)
        return false;
    sleeper->is_running = is_on_a_cpu(task);
    if (config.classifies_waits && may_be_futex(number) &&
        read_futex_wait(task, call, number, &futex))
        sleeper->futex_address = futex.address;
    if (!since_ns)
        describe_sleeper(task, cgroup, sleeper);
    else if (!sleeper->is_running && (sleeper->futex_address || !config.classifies_waits))
        enter_older_wait(task, record, &futex, since_ns);
    else if (config.counts_running)
        enter_older_run(task, record, since_ns);
    return true;
}
