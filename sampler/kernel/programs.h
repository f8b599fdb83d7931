/* The programs that every sampler has, the maps that others share, and requests to the kernel. */
#pragma once

#include "base/barrier.h"
#include "base/error.h"
#include "base/vector.h"
#include "bpf/contract/answers.h"
#include "bpf/contract/control.h"
#include "bpf/contract/event.h"
#include "bpf/contract/records.h"
#include "bpf/contract/snapshot.h"
#include "sampler/common/options.h"
#include "sampler/kernel/arena.h"
#include "sampler/kernel/object.h"

#include <stackring/sampler.h>

/* What notices new code, from the cheapest. */
enum mapping_hook {
    HOOK_FEXIT,
    HOOK_MMAP_LOCK,
    HOOK_SYSTEM_CALL
};

struct programs {
    struct sr_hooks *skeleton;
    struct object hooks; /* the skeleton's */
    enum mapping_hook mapping_hook;
    uint32_t features; /* enum sr_features */
    uint32_t max_processes;
    struct sr_config config;
    bool has_tail_calls; /* in a program that also calls functions */
    int cpu_count;       /* possible ones */
    bool shares_clock;   /* CLOCK_MONOTONIC is the stream's clock: there is no time namespace */

    /* The skeleton owns these descriptors. */
    int request_program;
    int ring, private_ring, sideband, pid_targets, cgroup_targets, snapshots, cgroups, tables;
    int matches;
    int traces[2]; /* for a map that is a plain hash, and for one that is LRU */

    struct sr_control *control; /* in `globals` */
    struct shared_memory globals, arena, answers, staging, spilled;
    struct arena arena_space; /* hands out the words of `arena` */
};

/* Loads the programs and attaches the hooks. Call stackring_programs_close() even if it fails. */
int stackring_programs_open(struct programs *programs,
                            const struct stackring_sampler_options *options, struct shares *shares,
                            struct stackring_error *error);
void stackring_programs_close(struct programs *programs);

/* Runs a raw tracepoint's program on this thread. Returns its result, or a negative errno value. */
int stackring_program_run(int program, uint64_t first, uint64_t second, uint64_t third);

/* What the request returned, or a negative errno value. */
int stackring_programs_request(const struct programs *programs, enum sr_request request,
                               uint64_t first, uint64_t second);

/* Drops a pid from the filter if no process has it, and says whether that is so. */
bool stackring_programs_forget_if_dead(const struct programs *programs, uint32_t pid);

static inline void *arena_at(const struct programs *programs, uint32_t word)
{
    return (uint64_t *)programs->arena.start + word;
}

/* The stream's clock. */
uint64_t stackring_programs_now(const struct programs *programs);

/* Makes each slot look its target, its snapshot and its cgroup up afresh. */
static inline void programs_raise_epoch(const struct programs *programs)
{
    __atomic_fetch_add(&programs->control->epoch, 1, __ATOMIC_SEQ_CST);
}

/* The answers that sr_matches has room for. Processes mostly share theirs. */
static inline uint32_t programs_match_room(const struct programs *programs)
{
    return programs->max_processes / 2 + 256;
}

/* How many frames the kernel can walk by itself. */
static inline uint32_t programs_reach(const struct programs *programs)
{
    return (programs->config.max_tail_calls + 1) * SR_STEPS_PER_PASS;
}

#define DEPTH_REMEDY "allow more tail calls, with the BPF JIT on and, on arm64, Linux 6.0 or later"
