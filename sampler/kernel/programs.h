/* The loaded BPF programs, their maps, and the requests that the sampler makes of them. */
#pragma once

#include "bpf/shared.h"
#include "libring/base/error.h"
#include "libring/base/vector.h"

#include <stackring/sampler.h>

struct shared_memory {
    void *start;
    size_t size;
};

/* What loading a program cost the verifier. */
struct verified {
    char name[16]; /* empty ends a list */
    uint32_t processed;
};

enum {
    MAX_PROGRAMS = 16
};

/* An event's own copy of the programs. All copies share the rings, the arena and the filter. */
struct walker {
    struct sr_programs *skeleton;
    struct sr_settings *settings;
    struct shared_memory statuses;
    int threads; /* the skeleton owns it */
};

struct walker_plan {
    uint16_t event;
    uint32_t type;           /* enum bpf_prog_type */
    const char *programs[9]; /* the entry points */
    uint32_t attach_type, probe, system_call;
    bool never_overlaps; /* on one CPU */
    bool has_threads, has_blocks, is_asked;
    int asked_fd;
};

struct programs {
    struct walker clock; /* also has the hooks, and owns what all share */
    uint32_t max_processes;
    struct sr_config config;
    int cpu_count; /* possible ones */
    bool uses_fexit;
    struct verified verified[MAX_PROGRAMS + 1];

    /* The skeleton owns these descriptors. */
    int clock_program, request_program;
    int ring, late_ring, sideband, pid_targets, cgroup_targets, images, cgroups;
    int traces[2]; /* for a map that is a plain hash, and for one that is LRU */

    struct sr_control *control;
    struct shared_memory arena, staging;
};

/* Loads the programs and attaches the hooks. Call stackring_programs_close() even if it fails. */
int stackring_programs_open(struct programs *programs,
                            const struct stackring_sampler_options *options, size_t arena_size,
                            struct stackring_error *error);
void stackring_programs_close(struct programs *programs);

/* Call stackring_walker_close() even if it fails. */
int stackring_walker_open(const struct programs *programs, const struct walker_plan *plan,
                          struct walker *walker, struct stackring_error *error);
void stackring_walker_close(struct walker *walker);

struct bpf_program *stackring_walker_program(const struct walker *walker, const char *name);

/* What the request returned, or a negative errno value. */
int stackring_programs_request(const struct programs *programs, enum sr_request request,
                               uint64_t first, uint64_t second);

/* The stream's clock. Ours differs from it inside a time namespace. */
uint64_t stackring_programs_now(const struct programs *programs);

/* How many frames the kernel can walk by itself. */
static inline uint32_t programs_reach(const struct programs *programs)
{
    return (programs->config.max_tail_calls + 1) * SR_STEPS_PER_PASS;
}

#define DEPTH_REMEDY "allow more tail calls, with the BPF JIT on and, on arm64, Linux 6.0 or later"

static inline size_t walker_slots(const struct walker *walker)
{
    return walker->statuses.size / sizeof(struct sr_status);
}

static inline struct sr_status *walker_status(const struct walker *walker, size_t slot)
{
    return (struct sr_status *)walker->statuses.start + slot;
}
