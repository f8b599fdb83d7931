/* The fields of kernel structs that the programs read. CO-RE finds them when they are loaded. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define RELOCATED __attribute__((preserve_access_index))

enum {
    PF_EXITING = 4,
    PF_FORKNOEXEC = 0x40,
    PF_SIGNALED = 0x400,
    PF_KTHREAD = 0x200000,
    SIGNAL_GROUP_EXIT = 4,
    TASK_DEAD = 0x80,
    VM_EXEC = 4,
    PROT_EXEC = 4,
    MAP_FIXED = 0x10,
    MAP_ANONYMOUS = 0x20,
    MREMAP_FIXED = 2,
    PR_SET_VMA = 0x53564d41,
    MAX_ERRNO = 4095,
    ERESTARTSYS =
        512, /* from this to the next, the call is made again once a signal is dealt with */
    ERESTART_RESTARTBLOCK = 516,
    /* Both architectures have these numbers, and the first two are those of their 32-bit calls. */
    SYS_COMPAT_FUTEX = 240,
    SYS_COMPAT_FUTEX_TIME64 = 422,
    SYS_FUTEX_WAITV = 449,
    SYS_FUTEX_WAIT = 455,
};

/* Its layout has never changed, and it is indexed by a variable. */
struct upid {
    int nr;
    void *ns;
};

struct hlist_head {
    struct hlist_node *first;
} RELOCATED;

struct pid {
    unsigned int level;
    struct hlist_head tasks[1]; /* the first is the thread that has it */
    struct upid numbers[1];
} RELOCATED;

struct kernfs_node {
    const char *name;
    __u64 id;
} RELOCATED;

struct cgroup_subsys_state {
    struct cgroup_subsys_state *parent;
    struct cgroup *cgroup;
} RELOCATED;

struct cgroup_root {
    int hierarchy_id; /* 0 for v2 */
} RELOCATED;

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
    int level;
} RELOCATED;

struct list_head {
    struct list_head *next;
} RELOCATED;

/* A task's cgroups, one in each hierarchy. */
struct css_set {
    struct cgroup *dfl_cgrp;
    struct list_head cgrp_links;
} RELOCATED;

struct cgrp_cset_link {
    struct cgroup *cgrp;
    struct list_head cgrp_link;
} RELOCATED;

struct ns_common {
    unsigned int inum;
} RELOCATED;

struct mnt_namespace {
    struct ns_common ns;
} RELOCATED;

struct nsproxy {
    struct mnt_namespace *mnt_ns;
} RELOCATED;

struct xol_area {
    unsigned long vaddr;
} RELOCATED;

struct uprobes_state {
    struct xol_area *xol_area;
} RELOCATED;

struct return_instance {
    unsigned long func, stack, orig_ret_vaddr;
    _Bool chained;
    struct return_instance *next;
} RELOCATED;

struct uprobe;

struct uprobe_task {
    unsigned long vaddr, xol_vaddr;
    struct uprobe *active_uprobe;
    struct return_instance *return_instances;
} RELOCATED;

typedef struct {
    int counter;
} RELOCATED atomic_t;

struct mm_struct {
    atomic_t mm_users;
    struct uprobes_state uprobes_state;
    unsigned long mmap_base, start_code, end_code, start_stack;
    struct file *exe_file;
    struct task_struct *owner; /* one of its users, with CONFIG_MEMCG */
    struct seqcount {
        unsigned sequence;
    } RELOCATED mm_lock_seq; /* in this form, from 6.14 */
} RELOCATED;

struct vm_area_struct {
    unsigned long vm_flags;
} RELOCATED;

struct thread_struct {
    unsigned long fsbase; /* x86-64 */
    struct {
        unsigned long tp_value; /* arm64 */
    } RELOCATED uw;
} RELOCATED;

struct signal_struct {
    struct {
        int counter;
    } RELOCATED live; /* threads that have not begun to exit */
    unsigned int flags;
} RELOCATED;

struct inode {
    unsigned long i_ino;
    struct super_block *i_sb;
    unsigned i_generation;
} RELOCATED;

struct proc_inode {
    struct pid *pid;
    struct inode vfs_inode;
} RELOCATED;

struct dentry {
    struct qstr {
        const unsigned char *name;
    } RELOCATED d_name;
} RELOCATED;

struct file {
    struct path {
        struct dentry *dentry;
    } RELOCATED f_path;
    struct inode *f_inode;
    void *private_data;
} RELOCATED;

struct fdtable {
    struct file **fd;
} RELOCATED;

struct files_struct {
    struct fdtable *fdt;
} RELOCATED;

struct cred {
    struct {
        unsigned int val;
    } RELOCATED uid;
} RELOCATED;

struct thread_info {
    __u32 status; /* x86-64 */
} RELOCATED;

struct restart_block {
    struct {
        __u32 *uaddr;
        __u32 val;
    } RELOCATED futex;
} RELOCATED;

struct hlist_node {
    struct hlist_node *next;
} RELOCATED;

struct perf_event_context;

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    int wake_cpu, exit_state;
    struct sched_entity {
        __u64 sum_exec_runtime, prev_sum_exec_runtime;
    } RELOCATED se;
    const struct cred *cred;
    struct restart_block restart_block;
    struct hlist_node pid_links[1];
    struct perf_event_context *perf_event_ctxp;
    void *stack;
    unsigned int flags;
    struct mm_struct *mm;
    unsigned int in_execve : 1;
    int pid, tgid;
    struct task_struct *real_parent, *group_leader;
    struct pid *thread_pid;
    void *vfork_done;
    int *clear_child_tid;
    __u64 start_time;
    char comm[16];
    struct files_struct *files;
    struct nsproxy *nsproxy;
    struct signal_struct *signal;
    unsigned long sas_ss_sp, sas_ss_size;
    __u64 self_exec_id;
    struct css_set *cgroups;
    struct uprobe_task *utask;
    struct thread_struct thread;
} RELOCATED;

struct hrtimer {
    void *function;
} RELOCATED;

struct hw_perf_event {
    struct hrtimer hrtimer;
} RELOCATED;

struct perf_event {
    struct hw_perf_event hw;
} RELOCATED;

/* Of the following, it matters only whether the kernel has them. */

struct bpf_tramp_image {
    void *image;
} RELOCATED;

struct bpf_uprobe_multi_link {
    __u32 cnt;
} RELOCATED;

struct uprobe_consumer {
    struct list_head cons_node;
} RELOCATED;

struct trace_event_raw_mmap_lock {
    __u64 memcg_id;
} RELOCATED;

struct task_struct___on_cpu {
    int on_cpu;
} RELOCATED;

struct task_struct___5_13 {
    long state;
} RELOCATED;
