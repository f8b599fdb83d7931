/* What the sampler fixes when it loads a program, so that the verifier knows the values. */
#pragma once

#include "bpf/contract/basics.h"

enum {
    SR_TAIL_CALLS = 32 /* that every kernel allows in a row */
};

/* What a probe's context is. */
enum sr_probe {
    SR_PROBE_REGISTERS,
    SR_PROBE_TRACEPOINT,
    SR_PROBE_SYSTEM_CALL, /* sys_enter or sys_exit, for one call */
};

struct sr_config {
    uint64_t ring_size, ring_headroom, private_ring_size;
    uint32_t max_depth, max_tail_calls, max_kernel_frames, stack_copy_size;
    uint32_t frame_words; /* the most that a walk can have, with the gap for its lists */
    uint32_t last_word;   /* of a walk's array */
    uint32_t staging_size;
    uint32_t hides_native; /* in a stack that has managed frames */
    uint32_t finds_runtimes;

    /* Each event loads programs of its own, and these are theirs. */
    uint32_t slots_per_cpu;
    uint32_t follows_clock;
    uint32_t may_be_in_nmi;
    uint32_t counts_running; /* it measures threads' time on a CPU as well as their waits */
    uint32_t probe;
    uint32_t probes_kernel;    /* so it may be hit by a wake-up: see kernel/wake.h */
    uint32_t takes_requests;   /* its samples are stack requests from the host's own BPF program */
    uint32_t classifies_waits; /* so a sample is counted as taken only once it is known to be one */
    uint32_t max_blocks;       /* of alloc; 0 in any other event */
    uint32_t walker;           /* of a runtime's probes: the number of that runtime's walker */
};

/*
 * A walk has one array of words. It starts with the frames, which the thread's name and the
 * attributes may follow; the innermost loop checks its room only once. Then come the interpreters'
 * lists, and then their anchors: see runtime.h.
 */
enum {
    SR_SPARE_WORDS = SR_RUN_FRAMES + 4 + SR_ATTRIBUTE_WORDS
};

/* The frames of all of a sample's lists together. One list may have half of them. */
UNWIND_INLINE uint32_t sr_list_room(const volatile struct sr_config *config)
{
    return 2 * config->max_depth;
}

UNWIND_INLINE uint32_t sr_lists_start(const volatile struct sr_config *config)
{
    return config->frame_words + SR_SPARE_WORDS;
}

UNWIND_INLINE uint32_t sr_anchors_start(const volatile struct sr_config *config)
{
    return sr_lists_start(config) + sr_list_room(config);
}

/* A run of the merge can start at any word, and so can a wide frame. */
UNWIND_INLINE size_t sr_array_size(const struct sr_config *config)
{
    return sizeof(uint64_t) * (config->last_word + (size_t)SR_MERGE_RUN + 2);
}

/* Sets the fields that follow from the depth. Every native frame may be wide. */
UNWIND_INLINE void sr_set_depth(struct sr_config *config, uint32_t max_depth)
{
    config->max_depth = max_depth;
    config->frame_words = SR_KERNEL_FRAMES + 2 * max_depth + sr_list_room(config);
    config->last_word = sr_anchors_start(config) + sr_list_room(config);
}
