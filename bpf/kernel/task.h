/* Who is running: pids as the sampler sees them, and the published snapshot. */
#pragma once

#include "bpf/kernel/maps.h"

#define NOT_IN_VIEW UINT32_MAX

UNWIND_INLINE struct task_struct *current_task(void)
{
    return (struct task_struct *)bpf_get_current_task();
}

/* A global function takes a task as a number. This one saves the call that finds the current. */
#define CURRENT 0

UNWIND_INLINE struct task_struct *task_or_current(uint64_t task)
{
    return task == CURRENT ? current_task() : (struct task_struct *)task;
}

/* From 5.11 the verifier can know the task's type. A field then takes a load, and not a call. */
#define HAS_TYPED_TASK bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_current_task_btf)

/* BPF_CORE_READ() on the current task, for the numbers that every sample needs. */
#define OF_CURRENT(...)                                                                            \
    ({                                                                                             \
        bool is_typed_ = HAS_TYPED_TASK;                                                           \
        struct task_struct *task_ = is_typed_ ? bpf_get_current_task_btf() : current_task();       \
        is_typed_ ? ___arrow(task_, __VA_ARGS__) : BPF_CORE_READ(task_, __VA_ARGS__);              \
    })

/* 0 if it cannot be read. */
UNWIND_INLINE uint64_t user_word(uint64_t address)
{
    uint64_t word;

    bpf_probe_read_user(&word, sizeof word, (const void *)address);
    return word;
}

UNWIND_INLINE struct upid number_at(struct pid *pid, uint32_t level)
{
    const char *numbers = (const char *)pid + bpf_core_field_offset(pid->numbers);
    struct upid number;

    bpf_probe_read_kernel(&number, sizeof number, numbers + level * sizeof number);
    return number;
}

/* bpf_get_ns_current_pid_tgid() fails for a task in a namespace below the one asked about. */
UNWIND_INLINE uint32_t tid_in_view(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);

    if (BPF_CORE_READ(pid, level) < control.pid_level)
        return NOT_IN_VIEW;

    struct upid number = number_at(pid, control.pid_level);

    return (uint64_t)number.ns == control.pid_namespace ? (uint32_t)number.nr : NOT_IN_VIEW;
}

UNWIND_INLINE uint32_t current_pid(void)
{
    if (!control.pid_level)
        return (uint32_t)(bpf_get_current_pid_tgid() >> 32);

    struct task_struct *task = current_task();

    return tid_in_view(BPF_CORE_READ(task, group_leader));
}

UNWIND_INLINE uint32_t current_tid(void)
{
    return control.pid_level ? tid_in_view(current_task()) : (uint32_t)bpf_get_current_pid_tgid();
}

UNWIND_INLINE uint32_t generation_slot(void)
{
    return (bpf_get_current_pid_tgid() >> 32) % SR_GENERATIONS;
}

/* Fills in as much of `facts` as tells whether a snapshot still describes the current task. */
UNWIND_INLINE void identify_task(struct sr_task *facts, uint32_t pid)
{
    uint32_t slot = generation_slot();

    facts->pid = pid;
    facts->start_time = OF_CURRENT(group_leader, start_time);
    facts->exec_id = OF_CURRENT(self_exec_id);
    facts->generation_slot = slot;
    facts->generation = READ_ONCE(control.code[slot].generation);
}

UNWIND_INLINE bool is_snapshot_of(const union sr_snapshot *snapshot, const struct sr_task *facts)
{
    return snapshot->pid == facts->pid && snapshot->start_time == facts->start_time &&
           snapshot->exec_id == facts->exec_id;
}

/* False if the process is not published as it is now. All but its mappings still hold. */
UNWIND_INLINE bool load_snapshot(const struct sr_task *facts, union sr_snapshot *snapshot)
{
    const uint32_t *published = hash_at(&sr_snapshots, facts->pid);

    if (published) {
        read_arena(snapshot, sizeof *snapshot, READ_ONCE(*published));
        if (is_snapshot_of(snapshot, facts))
            return snapshot->generation == facts->generation;
    }
    snapshot->go_labels = snapshot->runtimes = snapshot->context = 0;
    return false;
}

/* Tells the file that a task runs from others, well enough for a hint. It is never 0. */
UNWIND_INLINE uint64_t program_key(struct task_struct *task)
{
    struct inode *inode = BPF_CORE_READ(task, mm, exe_file, f_inode);

    return sr_mix(sr_mix((uint64_t)BPF_CORE_READ(inode, i_sb), BPF_CORE_READ(inode, i_ino)),
                  BPF_CORE_READ(inode, i_generation)) |
           1ULL << 63;
}

/* A process that a thread has forked goes on running on that thread's stack. */
UNWIND_INLINE void locate_thread(struct task_struct *task, struct unwind_thread *thread)
{
    thread->thread_pointer =
        BPF_CORE_READ(task, flags) & PF_FORKNOEXEC ? arch_thread_pointer(task) : 0;
}

/* The part of `thread` that few walks need. */
UNWIND_INLINE void locate_stacks(struct task_struct *task, struct unwind_thread *thread)
{
    locate_thread(task, thread);
    thread->mmap_base = BPF_CORE_READ(task, mm, mmap_base);
    thread->signal_stack = BPF_CORE_READ(task, sas_ss_sp);
    thread->signal_stack_size = BPF_CORE_READ(task, sas_ss_size);
}

/* bpf_task_pt_regs() needs 5.15. */
UNWIND_INLINE bool read_saved_registers(struct saved_registers *saved, uint64_t offset)
{
    return bpf_probe_read_kernel(saved, sizeof *saved, (const char *)OF_CURRENT(stack) + offset) ==
           0;
}

/* The file behind one of the current task's descriptors. */
UNWIND_INLINE struct file *file_at(uint64_t fd)
{
    struct task_struct *task = current_task();
    struct file *file;

    bpf_probe_read_kernel(&file, sizeof file, BPF_CORE_READ(task, files, fdt, fd) + fd);
    return file;
}

/* The task whose directory in /proc that descriptor is for, or NULL. */
UNWIND_INLINE struct task_struct *task_of(uint64_t fd)
{
    struct file *file = file_at(fd);
    struct proc_inode *inode =
        (void *)((char *)BPF_CORE_READ(file, f_inode) -
                 bpf_core_field_offset(((struct proc_inode *)NULL)->vfs_inode));
    char *link = (char *)BPF_CORE_READ(inode, pid, tasks[0].first);

    return link ? (void *)(link - bpf_core_field_offset(((struct task_struct *)NULL)->pid_links))
                : NULL;
}

/* One of the registers that the kernel has saved. */
#define SAVED(registers, field)                                                                    \
    ({                                                                                             \
        __typeof__((registers)->field + 0) value_;                                                 \
        bpf_probe_read_kernel(&value_, sizeof value_, &(registers)->field);                        \
        value_;                                                                                    \
    })
