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

struct programs {
    struct sr_programs *skeleton;
    struct sr_config config;
    int cpu_count; /* possible ones */
    bool uses_fexit;
    struct verified verified[MAX_PROGRAMS + 1];

    /* The skeleton owns these descriptors. */
    int clock_program, request_program;
    int ring, late_ring, sideband, pid_targets, cgroup_targets, images, cgroups;

    struct sr_control *control;
    struct shared_memory arena, cpus, staging;
};

/* Loads the programs and attaches the hooks. Call stackring_programs_close() even if it fails. */
int stackring_programs_open(struct programs *programs,
                            const struct stackring_sampler_options *options, size_t arena_size,
                            struct stackring_error *error);
void stackring_programs_close(struct programs *programs);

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

static inline struct sr_cpu *programs_cpu(const struct programs *programs, int cpu)
{
    return (struct sr_cpu *)programs->cpus.start + cpu;
}
