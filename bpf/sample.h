/* A sample's life in the kernel: from the event, through the passes of its walk, to a ring. */
#pragma once

#include "bpf/defer.h"
#include "bpf/output.h"

UNWIND_INLINE bool has_user_context(const struct saved_registers *saved, struct mm_struct *mm)
{
    struct task_struct *task = current_task();
    char instruction;

    /* Workers such as io_uring's share an address space, but have never been in it. */
    if (!mm || (BPF_CORE_READ(task, flags) & PF_KTHREAD) || (saved->pc == 0 && saved->sp == 0))
        return false;
    /* exec switches the address space before the registers. The new one has no code paged in. */
    return !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) ||
           bpf_probe_read_user(&instruction, 1, (const void *)(saved->pc - 1)) == 0;
}

/* Fills in the leaf frame and returns WALK_ON, or says why there is no user stack to walk. */
GLOBAL int sr_capture_user_context(uint32_t cpu, uint32_t in_kernel)
{
    struct sr_slot *slot = array_at(&sr_slots, cpu);
    struct task_struct *task = current_task();
    struct mm_struct *mm = BPF_CORE_READ(task, mm);

    if (!slot)
        return STACKRING_END_READ_FAULT;

    /* The window is free until the walk starts, and the BPF stack is small. */
    struct saved_registers *saved = (void *)slot->window;
    struct unwind_frame *frame = &slot->late.frame;
    struct unwind_thread *thread = &slot->state.thread;

    if (!read_saved_registers(saved, control.registers_offset))
        return STACKRING_END_READ_FAULT;
    if (in_kernel && !has_user_context(saved, mm)) {
        slot->sample.flags |= STACKRING_SAMPLE_NO_USER_CONTEXT;
        return STACKRING_END_COMPLETE;
    }
    if (arch_is_32_bit(saved))
        return STACKRING_END_UNSUPPORTED_ABI;

    arch_copy_registers(saved, frame->registers.value);
    frame->registers.value[UNWIND_PC] = saved->pc;
    frame->registers.known = UNWIND_BIT(UNWIND_PC) | (UNWIND_BIT(ARCH.registers) - 1);
    /* A system call can end its function, just as a call can. */
    frame->exact = !(in_kernel && arch_is_in_syscall(saved));
    frame->interrupted = true;
    frame->guessed = false;
    thread->initial_sp = BPF_CORE_READ(mm, start_stack);
    thread->address_mask = arch_address_mask(thread->initial_sp);
    return WALK_ON;
}

/* False if the stream has not yet defined all that the sample would name. */
GLOBAL int sr_identify(uint32_t cpu, uint32_t pid)
{
    struct sr_slot *slot = array_at(&sr_slots, cpu);

    if (!slot)
        return false;

    struct sr_task *task = &slot->late.task;
    struct cgroup *group = (struct cgroup *)slot->cgroup;

    identify_task(task, pid);
    task->cgroup = BPF_CORE_READ(group, kn, id);
    bpf_get_current_comm(task->thread_name, sizeof task->thread_name);

    const uint32_t *cgroup = hash_at(&sr_cgroups, task->cgroup);

    if (!cgroup)
        return false;
    slot->sample.cgroup = *cgroup;
    if (!load_image(task, &slot->image))
        return false;
    slot->sample.process = slot->image.key;
    return slot->image.target == slot->sample.target;
}

/* Sends the sample to one ring or the other, and counts it. */
GLOBAL int sr_conclude(uint32_t cpu, uint32_t verdict)
{
    struct sr_cpu *status = array_at(&sr_cpus, cpu);

    if (!status)
        return 0;
    if (verdict != WALK_DEFER) {
        uint32_t result = (uint32_t)sr_deliver(cpu, verdict);

        if (result == DELIVERED)
            status->counts.written++;
        else
            status->counts.lost[(result - 1) % SR_LOSS_CAUSES]++;
    } else if (sr_defer(cpu)) {
        status->counts.deferred++;
    } else {
        status->counts.lost[STACKRING_LOSS_BACKLOG]++;
    }
    WRITE_ONCE(status->walking_since, 0);
    return 0;
}

/* Walks for one pass, then concludes or calls the program for the next. */
UNWIND_INLINE int run_pass(void *context, uint32_t cpu, struct sr_slot *slot)
{
    int verdict = sr_walk(cpu);

    if (verdict == WALK_ON) {
        /* The first test lets the verifier drop the call, for a kernel that would refuse it. */
        if (config.max_tail_calls && slot->tail_calls++ < config.max_tail_calls)
            bpf_tail_call(context, &sr_passes, 0);
        verdict = slot->depth >= config.max_depth ? STACKRING_END_DEPTH_LIMIT
                                                  : STACKRING_END_TAIL_CALL_LIMIT;
    }
    return sr_conclude(cpu, (uint32_t)verdict);
}

UNWIND_INLINE int take_sample(void *context, uint16_t event, uint64_t weight, bool in_kernel)
{
    struct cgroup *cgroup = cgroup_for_filter();
    uint32_t pid = current_pid(), target = (uint32_t)sr_filter(pid, (uint64_t)cgroup);

    if (!target)
        return 0;

    uint32_t cpu = bpf_get_smp_processor_id();
    struct sr_cpu *status = array_at(&sr_cpus, cpu);
    struct sr_slot *slot = array_at(&sr_slots, cpu);

    if (!status || !slot)
        return 0;
    WRITE_ONCE(status->walking_since, 1);
    status->counts.taken++;
    slot->sample = (struct stackring_sample){
        .record = {.type = STACKRING_RECORD_SAMPLE, .head_size = sizeof slot->sample},
        .event = event,
        .time_ns = bpf_ktime_get_ns(),
        .weight = weight,
        .tid = current_tid(),
        .target = target,
        .cpu = (uint16_t)cpu,
    };
    WRITE_ONCE(status->walking_since, slot->sample.time_ns);

    long size = in_kernel ? bpf_get_stack(context, slot->late.data, SR_KERNEL_FRAMES * 8, 0) : 0;

    slot->late.kernel_frames = slot->user_start = slot->words = size > 0 ? (uint32_t)size / 8 : 0;

    slot->cgroup = (uint64_t)(cgroup ?: current_cgroup());
    slot->late.blocked_at = slot->window_words_end = 0;

    int verdict = sr_capture_user_context(cpu, in_kernel);

    if (verdict != WALK_ON)
        slot->sample.end = (uint8_t)verdict;
    if (!sr_identify(cpu, pid) || !sr_encode_kernel_frames(cpu))
        verdict = WALK_DEFER;
    if (verdict != WALK_ON)
        return sr_conclude(cpu, (uint32_t)verdict);
    rewind_walk(slot);
    slot->tail_calls = slot->careful = 0;
    return run_pass(context, cpu, slot);
}
