/*
 * The files of this folder are the contracts between the BPF programs and the sampler. None of them
 * is public. This one has the sizes and small types that the others share.
 */
#pragma once

#include "unwind/arm64.h"
#include "unwind/frame.h"
#include "unwind/x86_64.h"

#include <stackring/format.h>
#include <stddef.h>

#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#define ARCH UNWIND_ARM64
#else
#define ARCH UNWIND_X86_64
#endif

enum {
    SR_STEPS_PER_PASS = 512, /* a pass is one run of a BPF program; each tail call starts another */
    SR_RUN_FRAMES = 64,      /* how far the innermost loop goes, which the verifier unrolls */
    SR_MERGE_RUN = 32,       /* the same for the loops of a merge */
    SR_KERNEL_FRAMES = 128,
    SR_BLOCK = 4096, /* no page is smaller, so an aligned block is readable whole or not at all */
    SR_MAX_STACK_COPY = 2 << 20,
    SR_COPIED_CODE = 3 * SR_BLOCK,
    SR_NAME_SIZE = 16, /* of a thread's name */
    SR_CGROUP_LEVELS = 32,
    SR_CGROUP_HIERARCHIES = 20, /* one for each controller, a few named ones, and v2 */
    SR_CGROUP_NAME_SIZE = 256,
    SR_CGROUP_PATH_SIZE = 1024,
    SR_LOSS_CAUSES = STACKRING_LOSS_UNFOLLOWED + 1,
    SR_LABELS = 8,
    SR_LABEL_TEXT = 63,             /* bytes of a key or a value */
    SR_SMALL_ATTRIBUTE_WORDS = 12,  /* all but the labels */
    SR_EARLY_ATTRIBUTE_WORDS = 144, /* all that is added before the walk */
    SR_WALKERS_LABEL_WORDS = 40,
    SR_ATTRIBUTE_WORDS = SR_EARLY_ATTRIBUTE_WORDS + SR_WALKERS_LABEL_WORDS,
    SR_PROBED = 256,
    SR_PROBED_CALLS = 64,
    SR_CHUNK_WORDS = 1 << 18, /* the memory of the unwind tables grows by this much at a time */
};

struct sr_range {
    uint64_t start, size;
};

/* A run of words in the arena, which is the array that holds the mapping snapshots. */
union sr_span {
    struct {
        uint32_t first, count;
    };
    uint64_t word;
};

/* Adds a word to a hash. */
UNWIND_INLINE uint64_t sr_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}
