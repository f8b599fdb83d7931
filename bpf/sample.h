/* A sample's life in the kernel: from the event, through the passes of its walk, to a ring. */
#pragma once

#include "bpf/defer.h"
#include "bpf/go_labels.h"
#include "bpf/output.h"
#include "bpf/runtime/runtimes.h"
#include "bpf/slot.h"
#include "bpf/tracing.h"

/* Where an event finds its thread. */
enum origin {
    FROM_USER,
    FROM_KERNEL,      /* the context has the registers of an instruction there */
    FROM_TRACEPOINT,  /* the kernel's stack starts with tracing's own frames */
    FROM_SYSTEM_CALL, /* the kernel's stack is of no interest */
    FROM_NOWHERE,     /* no sample: see sr_introduce_process() */
};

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
GLOBAL int sr_capture_user_context(uint32_t slot_id, uint32_t in_kernel)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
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
GLOBAL int sr_identify(uint32_t slot_id, uint32_t pid)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return false;

    struct sr_task *task = &slot->late.task;
    struct cgroup *group = (struct cgroup *)slot->cgroup;

    identify_task(task, pid);
    task->cgroup = BPF_CORE_READ(group, kn, id);
    bpf_get_current_comm(task->thread_name, sizeof task->thread_name);

    const uint32_t *cgroup = hash_at(&sr_cgroups, task->cgroup);

    if (!load_image(task, &slot->image) || !cgroup)
        return false;
    slot->sample.cgroup = *cgroup;
    slot->sample.process = slot->image.key;
    return slot->image.target == slot->sample.target;
}

/* Sends the sample to one ring or the other, and counts it. */
GLOBAL int sr_conclude(uint32_t slot_id, uint32_t verdict)
{
    struct sr_status *status = array_at(&sr_statuses, slot_id);
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!status || !slot)
        return 0;
    if (verdict != WALK_DEFER && slot->runtime.kind) {
        verdict = (uint32_t)sr_leave_runtime(slot_id, verdict);
        if (slot->late.places || !slot->late.is_known) {
            slot->late.is_walked = true;
            slot->sample.end = (uint8_t)verdict;
            verdict = WALK_DEFER;
        }
    }
    if (verdict != WALK_DEFER) {
        uint32_t result = (uint32_t)sr_deliver(slot_id, verdict);

        if (result == DELIVERED)
            count(&status->counts.written);
        else
            count(&status->counts.lost[AT_MOST(result - 1, SR_LOSS_CAUSES - 1)]);
    } else {
        count(sr_defer(slot_id) ? &status->counts.deferred
                                : &status->counts.lost[STACKRING_LOSS_BACKLOG]);
    }
    release_slot(status);
    return 0;
}

/* From a function's first instruction to its caller. */
UNWIND_INLINE void leave_hook(struct unwind_frame *frame)
{
    uint64_t *registers = frame->registers.value;

    registers[UNWIND_PC] = user_word(registers[ARCH.sp]);
    registers[ARCH.sp] += RETURN_ADDRESS_SIZE;
    frame->exact = frame->interrupted = false;
}

/* Reads all that the sample needs but the user's stack. Returns WALK_ON, or the walk's verdict. */
UNWIND_INLINE int start_walk(void *context, struct sr_slot *slot)
{
    struct sr_late *late = &slot->late;
    uint32_t origin = slot->origin, slot_id = slot->id;
    long size = origin == FROM_KERNEL || origin == FROM_TRACEPOINT
                    ? bpf_get_stack(context, late->data, SR_KERNEL_FRAMES * 8, 0)
                    : 0;

    slot->has_started = true;
    late->kernel_frames = size > 0 ? (uint32_t)size / 8 : 0;
    late->kernel_is_cut = late->kernel_frames >= config.max_kernel_frames;
    late->kernel_is_exact = origin == FROM_KERNEL;
    if (origin == FROM_TRACEPOINT)
        sr_drop_tracing_frames(slot_id);
    slot->user_start = slot->words = late->kernel_frames;
    late->blocked_at = late->returns.count = slot->window_words_end = 0;
    slot->tail_calls = slot->careful = slot->is_urgent = 0;
    slot->runtime.kind = late->runtime = late->places = late->is_walked = 0;
    late->list = (struct sr_list){0};

    int verdict = sr_capture_user_context(slot_id, origin != FROM_USER);
    bool is_known = sr_identify(slot_id, late->task.pid);

    if (control.has_traces)
        sr_add_trace(slot_id);
    if (verdict != WALK_ON) {
        slot->sample.end = (uint8_t)verdict;
    } else {
        sr_undo_uprobes(slot_id);
        if (slot->leaf)
            late->frame.registers.value[UNWIND_PC] = slot->leaf;
        if (slot->image.go_labels)
            sr_add_go_labels(slot_id);
        if (slot->allocated_class)
            leave_hook(&late->frame);
        is_known &= slot->image.runtime || !slot->allocated_class;
        if (slot->image.runtime || !is_known)
            sr_enter_runtime(slot_id, is_known);
        rewind_walk(slot);
    }
    late->is_known = is_known && (!slot->runtime.kind || slot->runtime.is_ready);
    /* An interpreter's list is then the whole stack. */
    if (config.hides_native && slot->runtime.kind && slot->runtime.is_interpreter &&
        (late->list.count || late->list.end)) {
        slot->hides_native = true;
        return STACKRING_END_COMPLETE;
    }
    return is_known && sr_encode_kernel_frames(slot_id) ? verdict : WALK_DEFER;
}

/* Walks for one pass, then concludes or calls the program for the next. */
UNWIND_INLINE void run_pass(void *context, struct sr_slot *slot)
{
    int verdict = slot->has_started ? WALK_ON : start_walk(context, slot);

    slot->passing_thread = 0;
    if (verdict == WALK_ON)
        verdict = sr_walk(slot->id);
    if (verdict == WALK_ON) {
        /* The first test lets the verifier drop the call, for a kernel that would refuse it. */
        if (config.has_tail_calls && slot->tail_calls++ < config.max_tail_calls)
            pass_on(context, slot);
        verdict = slot->depth >= config.max_depth ? STACKRING_END_DEPTH_LIMIT
                                                  : STACKRING_END_TAIL_CALL_LIMIT;
    }
    sr_conclude(slot->id, (uint32_t)verdict);
}

GLOBAL int sr_begin(uint64_t weight, uint32_t origin)
{
    struct cgroup *cgroup = cgroup_for_filter();
    uint32_t pid = current_pid(), target = (uint32_t)sr_filter(pid, (uint64_t)cgroup);
    int slot_id = target ? claim_slot() : NO_SLOT;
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
    if (origin != FROM_NOWHERE)
        count(&status->counts.taken);
    slot->sample = (struct stackring_sample){
        .record = {.type = STACKRING_RECORD_SAMPLE, .head_size = sizeof slot->sample},
        .event = (uint16_t)config.event,
        .time_ns = bpf_ktime_get_ns(),
        .weight = weight,
        .tid = current_tid(),
        .target = target,
        .cpu = (uint16_t)bpf_get_smp_processor_id(),
    };
    WRITE_ONCE(status->walking_since, slot->sample.time_ns);
    slot->id = (uint32_t)slot_id;
    slot->origin = origin;
    slot->late.task.pid = pid;
    slot->cgroup = (uint64_t)(cgroup ?: current_cgroup());
    slot->leaf = slot->allocated_class = slot->has_started = slot->late.attribute_words = 0;
    return slot_id;
}

/* NULL unless the thread is to be sampled. The event may then add flags and attributes. */
UNWIND_INLINE struct sr_slot *begin_sample(uint64_t weight, enum origin origin)
{
    return array_at(&sr_slots, (uint32_t)sr_begin(weight, origin));
}

/*
 * Leaves the walk to the one program that has it. Before 6.8 the verifier checks every function
 * that a program links, so a walker in each entry point would take that much longer to load.
 */
UNWIND_INLINE void finish_sample(void *context, struct sr_slot *slot)
{
    struct sr_status *status = array_at(&sr_statuses, slot->id);

    pass_on(context, slot);
    if (status) {
        count(&status->counts.lost[STACKRING_LOSS_NO_SLOT]);
        release_slot(status);
    }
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
    sr_identify(slot_id, slot->late.task.pid);
    slot->late.kernel_frames = 0;
    describe_late(slot_id, slot, SR_PRIVATE_PROCESS);
    send_late(&slot->late, true);
    release_slot(status);
    return 0;
}

/* What the event remembers of the current thread. If there is no room for that, a sample is lost.
 */
UNWIND_INLINE struct sr_thread *own_thread(void)
{
    struct sr_thread fresh = {0};
    uint64_t tid = (uint32_t)bpf_get_current_pid_tgid();
    struct sr_thread *thread = hash_at(&sr_threads, tid);

    if (!thread && bpf_map_update_elem(&sr_threads, &tid, &fresh, BPF_NOEXIST) != 0)
        count_no_slot();
    return thread ?: hash_at(&sr_threads, tid);
}
