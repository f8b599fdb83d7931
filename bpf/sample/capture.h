/* The start of every walk: all that a sample needs but the user's stack. */
#pragma once

#include "bpf/sample/go_labels.h"
#include "bpf/sample/sample.h"

/*
 * On its way through exec or exit, a task wakes the parent that has called vfork, and clears the
 * word on which a thread waits to join it: see mm_release(). From then on they may reuse its stack.
 */
UNWIND_INLINE bool has_given_up_stack(struct task_struct *task)
{
    int tid = 0;

    bpf_probe_read_user(&tid, sizeof tid, BPF_CORE_READ(task, clear_child_tid));
    return !tid && !BPF_CORE_READ(task, vfork_done) &&
           BPF_CORE_READ(task, mm, mm_users.counter) > 1;
}

UNWIND_INLINE bool has_user_context(const struct saved_registers *saved)
{
    struct task_struct *task = current_task();
    unsigned flags = OF_CURRENT(flags);
    char instruction;

    /* Workers such as io_uring's share an address space, but have never been in it. */
    if (!OF_CURRENT(mm) || (flags & PF_KTHREAD) || (saved->pc == 0 && saved->sp == 0))
        return false;
    if (!(flags & PF_EXITING) && !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        return true;
    /* exec switches the address space before the registers. The new one has no code paged in. */
    return !has_given_up_stack(task) &&
           bpf_probe_read_user(&instruction, 1, (const void *)(saved->pc - 1)) == 0;
}

UNWIND_INLINE void take_registers(const struct saved_registers *saved, bool in_kernel,
                                  struct unwind_frame *frame)
{
    arch_copy_registers(saved, frame->registers.value);
    frame->registers.value[UNWIND_PC] = saved->pc;
    frame->registers.known = UNWIND_BIT(UNWIND_PC) | (UNWIND_BIT(ARCH.registers) - 1);
    /* A system call can end its function, just as a call can. */
    frame->exact = !(in_kernel && arch_is_in_syscall(saved));
    frame->interrupted = true;
    frame->guessed = frame->is_above_scheduler = false;
}

/*
 * To enter a signal handler and to return from one, the kernel replaces the registers one at a
 * time. sigreturn forgets its number last.
 */
UNWIND_INLINE bool are_half_replaced(const struct saved_registers *saved)
{
    return (saved->syscall == SYS_SIGRETURN && !arch_is_in_syscall(saved)) ||
           arch_is_entering_handler(saved);
}

/* Fills in the leaf frame and returns WALK_ON, or says why there is no user stack to walk. */
GLOBAL int sr_capture_user_context(uint32_t slot_id, uint32_t in_kernel)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return STACKRING_END_READ_FAULT;

    struct saved_registers *saved = &slot->saved;
    struct unwind_frame *frame = &slot->walk.start.frame;
    struct unwind_thread *thread = &slot->walk.state.thread;

    /* The event may know already that there is none. */
    if (slot->walk.sample.end || (slot->walk.sample.flags & STACKRING_SAMPLE_NO_USER_CONTEXT))
        return slot->walk.sample.end;
    if (!read_saved_registers(saved, control.registers_offset))
        return STACKRING_END_READ_FAULT;
    if (in_kernel && !has_user_context(saved)) {
        slot->walk.sample.flags |= STACKRING_SAMPLE_NO_USER_CONTEXT;
        return STACKRING_END_COMPLETE;
    }
    if (arch_is_32_bit(saved))
        return STACKRING_END_UNSUPPORTED_ABI;
    if (in_kernel && are_half_replaced(saved))
        return STACKRING_END_STACK_SWITCH;
    take_registers(saved, in_kernel, frame);
    thread->initial_sp = OF_CURRENT(mm, start_stack);
    thread->goroutine = 0;
    thread->address_mask = arch_address_mask(thread->initial_sp);
    return WALK_ON;
}

/* From a function's first instruction to its caller. */
UNWIND_INLINE void leave_callee(struct unwind_frame *frame)
{
    uint64_t *registers = frame->registers.value;

    registers[UNWIND_PC] = user_word(registers[ARCH.sp]);
    registers[ARCH.sp] += RETURN_ADDRESS_SIZE;
    frame->exact = frame->interrupted = false;
}

/* A child that has not called exec has its parent's runtimes, and need not wait for the sampler. */
UNWIND_INLINE uint32_t inherited_runtimes(struct sr_slot *slot)
{
    struct task_struct *task = current_task();
    struct task_struct *parent = BPF_CORE_READ(task, group_leader, real_parent, group_leader);
    const uint32_t *published = hash_at(&sr_snapshots, tid_in_view(parent));
    const void *first = published ? array_at(&sr_arena, READ_ONCE(*published)) : NULL;
    union sr_snapshot *snapshot = &slot->scratch.parents_snapshot;

    if (!first || !(BPF_CORE_READ(task, group_leader, flags) & PF_FORKNOEXEC) ||
        bpf_probe_read_kernel(snapshot, sizeof *snapshot, first) != 0)
        return 0;
    return snapshot->start_time == BPF_CORE_READ(parent, start_time) &&
                   snapshot->exec_id == slot->record.task.exec_id
               ? snapshot->runtimes
               : 0;
}

/* Gives the walk the process's runtimes, if it has any. */
GLOBAL int sr_load_runtimes(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return 0;

    uint32_t runtimes = slot->known.snapshot.runtimes ?: inherited_runtimes(slot);
    struct sr_walk *walk = &slot->walk;

    if (!runtimes)
        return 0;
    read_arena(&walk->runtimes, sizeof walk->runtimes, runtimes);
    __builtin_memset(walk->lists, 0, sizeof walk->lists);
    walk->start.thread_pointer = arch_thread_pointer(current_task());
    locate_thread(current_task(), &walk->state.thread);
    slot->record.task.uid = (uint32_t)bpf_get_current_uid_gid();
    sr_set_salts(walk, READ_ONCE(control.answers_salt), &slot->record.task);
    return 0;
}

/* How many of an interrupted kernel's innermost frames are not return addresses. */
GLOBAL int sr_count_exact(uint64_t pc)
{
    return arch_is_in_retpoline(pc) ? 2 : 1;
}

UNWIND_INLINE void take_kernel_frames(void *context, struct sr_slot *slot)
{
    struct sr_deferred *record = &slot->record;
    uint32_t origin = slot->origin;
    long size =
        origin == FROM_KERNEL || origin == FROM_CALLEE || origin == FROM_TRACEPOINT
            ? bpf_get_stack(context, record->data, SR_KERNEL_FRAMES * 8, origin == FROM_CALLEE)
            : 0;

    record->kernel_frames = size > 0 ? (uint32_t)size / 8 : 0;
    record->kernel_is_cut = record->kernel_frames >= config.max_kernel_frames;
    record->exact_kernel_frames =
        origin == FROM_KERNEL ? (uint16_t)sr_count_exact(record->data[0]) : 0;
    if (origin == FROM_TRACEPOINT)
        sr_drop_tracing_frames(slot->id);
}

/* The SDK's own account of a thread's trace counts for more than the host's map. */
GLOBAL int sr_add_context(uint32_t slot_id, uint32_t has_user_context)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    bool has_trace = false;

    if (!slot)
        return 0;
    slot->context.state =
        has_user_context && !slot->record.is_known ? CONTEXT_UNREAD : CONTEXT_DONE;
    if (has_user_context && slot->record.is_known && slot->known.snapshot.context)
        has_trace = sr_read_thread_context(slot_id);
    if (!has_trace && control.has_traces)
        sr_add_trace(slot_id);
    if (slot->context.state == CONTEXT_HAS_ENTRIES)
        sr_add_context_labels(slot_id);
    slot->record.is_known &= slot->context.state != CONTEXT_UNREAD;
    return 0;
}

/* Follows take_kernel_frames(). Returns WALK_ON, or says why there is no user stack to walk. */
UNWIND_INLINE int capture(struct sr_slot *slot)
{
    uint32_t slot_id = slot->id;
    struct sr_deferred *record = &slot->record;
    struct sr_walk *walk = &slot->walk;

    walk->user_start = walk->words = record->kernel_frames;
    walk->blocked_at = walk->start.returns.count = walk->window.words_end = 0;
    walk->runtimes.count = walk->listed = walk->label.size = 0;
    slot->passes = slot->is_urgent = slot->only_lists = slot->next_runtime = 0;
    record->function_requests = record->is_walked = 0;

    int outcome = sr_capture_user_context(slot_id, slot->origin > FROM_USER_CALLEE);

    record->is_known = (uint32_t)sr_identify(slot_id);
    walk->serial = slot->known.snapshot.serial;
    walk->fallback_rule = slot->known.snapshot.fallback_rule;
    sr_add_context(slot_id, outcome == WALK_ON || outcome == STACKRING_END_STACK_SWITCH);
    if (outcome != WALK_ON) {
        walk->sample.end = (uint8_t)outcome;
        if (record->wait_kind == SR_WAIT_UNKNOWN)
            record->wait_kind = SR_WAIT_UNCLASSIFIED;
        return outcome;
    }
    if (has_met_uprobes())
        sr_undo_uprobes(slot_id);
    if (slot->leaf)
        walk->start.frame.registers.value[UNWIND_PC] = slot->leaf;
    if (slot->origin == FROM_USER_CALLEE)
        leave_callee(&walk->start.frame);
    if (slot->known.snapshot.runtimes || !record->is_known)
        sr_load_runtimes(slot_id);
    return WALK_ON;
}
