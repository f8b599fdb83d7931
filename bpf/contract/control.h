/*
 * The state that all of a sampler's programs share with it: the targets, the signs that what the
 * kernel knows is stale, and the requests that the sampler makes.
 */
#pragma once

#include "bpf/contract/basics.h"

enum {
    SR_GENERATIONS = 16384,
    SR_UNSEEN_CHANGE = 1 << 20, /* raises a generation when the hook may have been skipped */
    SR_ALLOCATORS = 128,
    SR_INNER_ALLOCATORS = 3, /* at most, below the function that the program has called */
    SR_INTRODUCED = 256,
    SR_HOTPLUG_COUNTS = 512,
    SR_PIDS = 1 << 22, /* the kernel's PID_MAX_LIMIT */
    SR_SPILL_NOTES = 4096,
    SR_WRITING_CPUS = 512,
    SR_WRITERS_PER_CPU = 16,
    SR_PLAIN_PROGRAMS = 1024,
    SR_WITHDRAWN = 4096,
    SR_CANDIDATES = 256,
    SR_WAKE_PAUSE_NS = 1024000,  /* far longer than a wake-up takes, even under emulation */
    SR_WAKE_PAUSE_SAMPLES = 256, /* far more than the probes that one wake-up hits */
};

enum sr_ring_id {
    SR_PUBLIC_RING,
    SR_PRIVATE_RING,
    SR_RINGS
};

/* What one CPU knows of the wake-ups by probes in the kernel: see kernel/wake.h. */
struct sr_wake_ups {
    _Alignas(64) uint64_t mark_ns;      /* when such a probe's sample last began or ended */
    uint64_t between_ns;                /* all the time between their samples */
    uint64_t paused_until_ns[SR_RINGS]; /* on that count */
};

enum sr_target_flags {
    SR_TARGET_EXCLUDE = 1,
    SR_TARGET_DESCENDANTS = 2,
    SR_TARGET_AFTER_EXEC = 4,
    SR_TARGET_INHERITED = 8, /* from an ancestor: see descendants.h */
};

union sr_target {
    struct {
        uint32_t id, flags;
    };
    uint64_t word;
};

/* What a process passes on to its children, if it has SR_TARGET_DESCENDANTS. */
UNWIND_INLINE union sr_target sr_inherited(union sr_target target)
{
    target.flags = (target.flags & ~(uint32_t)SR_TARGET_AFTER_EXEC) | SR_TARGET_INHERITED;
    return target;
}

#define SR_TREE_UNKNOWN                                                                            \
    ((union sr_target){.id = UINT32_MAX, .flags = SR_TARGET_DESCENDANTS | SR_TARGET_INHERITED})

/* The target of a process that was spilled lately. A later one may take its place. */
union sr_spill_note {
    struct {
        uint32_t id, flags : 8, pid : 24;
    };
    uint64_t word;
};

/* Memory that both sides read and write while the programs run. */
struct sr_control {
    /* Found at start-up by SR_PROBE. */
    uint64_t pid_namespace;
    uint32_t pid_level, registers_offset;

    union sr_target everything;
    union sr_target only_tree; /* as inherited; SR_TREE_UNKNOWN once there has been a second */
    uint32_t cgroup_targets;
    uint32_t has_traces;
    uint32_t has_patterns, has_executable_patterns;
    uint64_t answers_salt;    /* a new one empties the table of answers */
    uint64_t retired_modules; /* their ids can come back, so this is in the keys of sr_wait_kinds */
    uint64_t kernel_mappings, tracing_code; /* each a union sr_span of mappings */
    uint64_t insmod_ns, known_insmod_ns;    /* the latest; and the latest as of `kernel_mappings` */
    uint64_t epoch;        /* raised after targets change, or a snapshot or cgroup goes; never 0 */
    uint64_t next_look_ns; /* until then, the sampler need not be woken for a deferred sample */
    uint32_t is_quiet,
        is_backed_off; /* a sample clears both and, for the second, wakes the sampler */
    /* The functions that programs call to allocate, as encoded frames; a size of 0 is a free entry.
     */
    struct sr_allocator {
        uint64_t first, size;
    } allocators[SR_ALLOCATORS];
    _Alignas(64) uint64_t probed[SR_PROBED]; /* the functions at which uprobes have lately fired */
    /* By the low bits of a thread's id: its latest call of a function that has a return probe. */
    struct sr_probed_call {
        _Alignas(64) uint64_t return_address;
        uint64_t seal; /* a hash of that, the thread, and its pc and stack pointer */
    } probed_calls[SR_PROBED_CALLS];

    /* By id: targets that the host has removed, and that may still be in the filter's maps. */
    uint32_t withdrawn[SR_WITHDRAWN];

    /* By their keys: the programs that have been seen to start without a runtime. */
    uint64_t plain_programs[SR_PLAIN_PROGRAMS];
    uint64_t introduced_ns[SR_INTRODUCED]; /* by pid: when the sampler was last told of it */

    /* By a hash of a candidate's pid and keys: the recent proposals, and the last one's hash. */
    struct sr_proposals {
        uint64_t since_ns, count, last;
    } proposals[SR_CANDIDATES];

    _Alignas(64) uint64_t answer; /* of the last request */
    uint64_t unfollowed_forks;
    uint32_t watches_threads; /* some uprobes are tied to a thread of their process */
    uint32_t hotplug_steps[SR_HOTPLUG_COUNTS];       /* by CPU */
    union sr_spill_note spill_notes[SR_SPILL_NOTES]; /* by pid */

    /* By CPU and thread: how many of our programs are in a call that locks a ring. */
    _Alignas(64) uint32_t ring_writers[SR_WRITING_CPUS * SR_WRITERS_PER_CPU];
    struct sr_wake_ups wake_ups[SR_WRITING_CPUS];

    /* By the process's slot. Processes that share one only cost each other a deferred sample. */
    _Alignas(64) struct {
        /* Raised after the kernel has logged a new executable mapping, before its code can run. */
        uint32_t generation;
        uint32_t seen_changes; /* see changes.h */
    } code[SR_GENERATIONS];
};

/* The first argument of the program that the sampler runs itself. */
enum sr_request {
    SR_NOW,   /* answers with the stream's clock */
    SR_PROBE, /* (offset, sp): are the caller's registers at `offset` in its kernel stack? */
    SR_KERNEL_ANCHOR, /* answers with the address of something in the kernel's data */
    SR_FEATURES,      /* returns an enum sr_features */
    SR_CLOCK_TIMER,   /* (fd): answers with the address of that perf event's timer */
    SR_IDENTIFY,      /* (fd): stages `start_time` and `exec_id` of a struct sr_exec for that one of
                         /proc */
    SR_DESCRIBE_CANDIDATE, /* (fd): stages its two keys, and its cgroups, in a struct sr_sleeper */
    SR_EMIT_RECORD, /* (size, wake): copies the staged record to the ring, headroom included */
    SR_EMIT_SAMPLE, /* (size): the same for a sample; returns its cause of loss plus one */
};

/* What the kernel's types say of it. */
enum sr_features {
    SR_HAS_LOCK_HOOK = 1,       /* sr_on_mmap_lock is the one to attach */
    SR_FEXIT_BEARS_SLEEP = 2,   /* one can be detached while its function sleeps */
    SR_COUNTS_CHANGES = 4,      /* see changes.h */
    SR_HAS_PROCESS_UPROBES = 8, /* a uprobe_multi link serves all threads, whichever have exited */
};

/* An allocation's leaf is the function that the program called, such as operator new. */
UNWIND_INLINE bool sr_is_allocator(const struct sr_control *shared, uint64_t frame)
{
    bool found = false;

    frame &= ~(STACKRING_FRAME_EXACT | STACKRING_FRAME_GUESSED);
    for (int i = 0; i < SR_ALLOCATORS && !found; i++)
        found = frame - shared->allocators[i].first < shared->allocators[i].size;
    return found;
}
