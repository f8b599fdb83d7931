/*
 * The records of the private ring, by which the kernel writes to the sampler.
 *
 * A sample is deferred when the kernel lacks something that it needs, such as an unwind table or a
 * function's name. The ring then carries blocks of its stack and its attachments, and after those
 * the sample itself. The other records are notices.
 */
#pragma once

#include "bpf/contract/context.h"
#include "bpf/contract/runtime.h"

enum sr_private_type {
    SR_PRIVATE_BLOCK = 1,
    SR_PRIVATE_ATTACHMENT,
    SR_PRIVATE_SAMPLE,
    SR_PRIVATE_PROCESS, /* like a sample, but only so that the sampler gets to know its process */
    SR_PRIVATE_ALARM,   /* nothing but its type */
    SR_PRIVATE_THREAD_EXIT,
    SR_PRIVATE_NEWCOMER,
    SR_PRIVATE_SECOND_HALF,
    SR_PRIVATE_EXEC,
    SR_PRIVATE_TARGET_EXIT,
    SR_PRIVATE_CANDIDATE,
};

/* It is not yet known whether a pattern matches this thread: see kernel/patterns.h. */
struct sr_candidate {
    uint32_t type, pid, tid, unused;
};

/* The last thread of a pid target's process is exiting. It may be sent more than once. */
struct sr_target_exit {
    uint32_t type, target;
};

/* A target has started a program that may have a runtime. */
struct sr_exec {
    uint32_t type, pid;
    uint64_t time_ns, start_time, exec_id, program;
};

/* A target has called exec, or a process has joined a cgroup that is a target. */
struct sr_newcomer {
    uint32_t type, event, pid;
    uint32_t lacks_uprobes; /* it has not inherited those that the targets pass on */
};

/* A completion or a release, for which the public ring had no room. */
struct sr_second_half {
    uint32_t type, event;
    union {
        struct stackring_record record;
        struct stackring_completion completion;
        struct stackring_release release;
    };
};

/* A thread has exited, and its process goes on without a main thread, or is calling exec. */
struct sr_thread_exit {
    uint32_t type, pid, tid, is_for_exec;
};

/* Walks in one slot never overlap, so a sample's blocks are those before it from the same sender.
 */
UNWIND_INLINE uint32_t sr_sender(uint32_t event, uint32_t slot_id)
{
    return event << 20 | slot_id;
}

/* Part or all of an aligned block. Only `size` of its bytes are there. */
struct sr_block {
    uint32_t type, sender;
    uint64_t time_ns; /* of the sample */
    uint64_t address, size;
    uint8_t bytes[SR_BLOCK];
};

enum sr_attachment_kind {
    SR_ATTACHED_FUNCTION, /* a struct sr_function, which follows its texts; `at` is its number */
    SR_ATTACHED_MEMORY,   /* of the process; `at` is its address */
    SR_ATTACHED_WORDS,    /* of the walk's array; `at` is an index */
    SR_ATTACHED_CONTEXT,  /* a struct sr_thread_record; `at` is the place that has led to it */
    SR_ATTACHED_VOUCHER,  /* the key that a witness has for the code at the address `at` */
};

struct sr_attachment {
    uint32_t type, sender;
    uint64_t time_ns; /* of the sample */
    uint64_t at;
    uint32_t kind, size;
    uint8_t bytes[SR_BLOCK];
};

enum sr_task_flags {
    SR_TASK_IS_KERNELS = 1,
    SR_TASK_IS_FORKED = 2, /* and has not called exec */
    SR_TASK_IS_IN_PARENTS_CGROUPS = 4,
};

struct sr_task {
    uint64_t start_time, exec_id, cgroup;
    uint32_t pid, generation_slot, generation;
    /* Only a deferred sample has the rest, apart from the thread's name. */
    uint32_t inner_pid, parent_pid, mount_namespace, uid, flags;
    uint64_t cgroups_key;          /* see kernel/cgroups.h */
    uint64_t code_start, code_end; /* of the main program */
    uint64_t program;              /* the key of its file: see `plain_programs` */
    uint64_t thread_name[SR_NAME_SIZE / 8], process_name[SR_NAME_SIZE / 8];
};

enum {
    SR_RETURNS = 4
};

/* The return addresses that uretprobes have replaced with their trampoline, innermost first. */
struct sr_returns {
    uint64_t trampoline, count, addresses[SR_RETURNS];
};

/* What a walk starts from, in the kernel or later. */
struct sr_start {
    struct unwind_frame frame; /* the leaf, as it was sampled */
    struct sr_returns returns;
    /* If not 0, the leaf has returned already to this address, and the rest of `frame` is there. */
    uint64_t returned_to;
    uint64_t thread_pointer; /* only if the process may have a runtime */
    /* What a runtime's probe has given that runtime's walker to make a frame of; or 0. */
    uint64_t subject, subject_walker;
};

struct sr_deferred {
    uint32_t type, sender;
    struct stackring_sample sample; /* an `end` other than complete rules out a user walk */
    struct sr_task task;
    uint64_t waiter;                      /* in sr_threads, if its thread begins a wait; or 0 */
    uint64_t wait_key;                    /* in sr_wait_kinds, if that lacks it; or 0 */
    uint16_t wait_kind, futex;            /* an enum sr_wait_kind, and enum sr_futex_facts */
    uint16_t is_allocation, is_uncounted; /* the second: not yet as taken */
    uint32_t function_requests;
    /* If the kernel has finished the walk, `sample` has its end, and its words are attached. */
    uint32_t is_walked, user_words;
    uint32_t is_known; /* so the process needs no new snapshot */
    uint32_t kernel_frames, attribute_words;
    uint16_t has_labels; /* from its event or a walker, which stay beside a thread context's */
    uint16_t cgroup_path_size;
    uint16_t v1_path_start, v1_hierarchy; /* a second path within that size, which may be empty */
    uint16_t kernel_is_cut, exact_kernel_frames;
    /* The last attribute has Go's labels from an offset that only looks right; 0 words if none. */
    struct {
        uint16_t words, offset, are_listed;
    } supposed_labels;
    struct sr_start start;
    struct unwind_thread thread;
    uint64_t copied_start, copied_end; /* a block that is missing in between was unreadable */
    uint64_t copied_code;              /* where SR_COPIED_CODE bytes of JIT code start, or 0 */
    uint64_t blocked_at;               /* where the walk met what only the sampler knows, or 0 */
    uint64_t witness;                  /* of the first runtime that has one, or 0 */
    /* Otherwise these lists have that many frames, which are attached, and so are their anchors. */
    struct sr_list lists[SR_RUNTIMES];
    uint64_t listed;
    uint64_t attributes[SR_ATTRIBUTE_WORDS];
    /*
     * The kernel's addresses; then the names of the cgroup and its ancestors, each terminated. In
     * the private ring, these follow the last word of attributes that is in use.
     */
    uint64_t data[SR_KERNEL_FRAMES + (SR_CGROUP_PATH_SIZE + SR_CGROUP_NAME_SIZE) / 8];
};

/* What sr_on_describe leaves in the staging memory. `record` lacks the sample's time and event. */
struct sr_sleeper {
    uint64_t futex_address; /* that it is waiting on, or 0 */
    uint64_t is_running;
    struct sr_deferred record;
};

/* `new_start` is 0 if the hook runs too early to know it. */
struct sr_remap {
    uint64_t old_start, old_size, new_start, new_size;
};

/* Perf logs no mremap, and no mapping of data. The hooks add these to the ring of its records. */
struct sr_logged {
    uint64_t is_context; /* the process is publishing a process context, and there is no `remap` */
    struct sr_remap remap;
};

UNWIND_INLINE void sr_set_end(struct stackring_sample *sample, uint8_t end, bool kernel_is_cut)
{
    sample->end =
        end == STACKRING_END_COMPLETE && kernel_is_cut ? STACKRING_END_KERNEL_DEPTH_LIMIT : end;
    if (sample->end != STACKRING_END_COMPLETE)
        sample->flags |= STACKRING_SAMPLE_TRUNCATED;
}
