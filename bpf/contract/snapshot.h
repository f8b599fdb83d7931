/*
 * A mapping snapshot is what the kernel needs to walk one process: its executable mappings, each
 * with a module id and an unwind table, and its runtimes. The sampler writes it to the arena.
 */
#pragma once

#include "bpf/contract/basics.h"

enum sr_mapping_state {
    SR_MAPPING_PENDING, /* only the sampler can go on */
    SR_MAPPING_TABLE,
    SR_MAPPING_HIDDEN,  /* has a table, but its frames are ours and are left out */
    SR_MAPPING_JIT,     /* `table` is the one rule for all of it */
    SR_MAPPING_LOOP,    /* the same where that fits; its frames run an interpreter's groups */
    SR_MAPPING_LEARNT,  /* `table` holds only where the sampler finds no better rule */
    SR_MAPPING_RUNTIME, /* a runtime's walker takes over; what it declines is learnt */
    SR_MAPPING_STOP,    /* a frame here ends the walk */
};

enum {
    SR_MAPPING_WORDS = 4
};

union sr_mapping {
    struct {
        uint64_t start, end;
        uint64_t bias; /* an address, less this, is relative to the module */
        uint32_t table;
        uint16_t module;
        uint8_t state;
        union {
            uint8_t reason;  /* for SR_MAPPING_STOP */
            uint8_t runtime; /* for SR_MAPPING_LOOP and _RUNTIME: its index in the process */
        };
    };
    uint64_t words[SR_MAPPING_WORDS];
};

enum {
    SR_SNAPSHOT_WORDS = 11
};

/*
 * The sampler publishes another in place of changing one, except to clear `target` and
 * `is_exhaustive`. A snapshot without a target serves no walk, but still names the runtimes.
 */
union sr_snapshot {
    struct {
        uint64_t start_time, exec_id, key;
        uint64_t name[SR_NAME_SIZE / 8];
        union sr_span mappings; /* by address */
        uint32_t generation;
        uint32_t serial; /* tells this snapshot's cache entries from all others */
        uint32_t pid, target;
        uint32_t is_exhaustive;        /* no executable mapping is missing */
        uint32_t fallback_rule;        /* for code that has none */
        uint32_t go_labels;            /* their offset in a goroutine, or 0 */
        uint32_t go_labels_are_listed; /* and not in a map */
        uint32_t runtimes;             /* where its struct sr_runtimes is in the arena, or 0 */
        uint32_t context;              /* the same for its struct sr_context */
    };
    uint64_t words[SR_SNAPSHOT_WORDS];
};

/* No call returns to a module's first byte: that is where a retpoline was about to go. */
UNWIND_INLINE uint64_t sr_kernel_frame(const union sr_mapping *mapping, uint64_t address)
{
    return STACKRING_FRAME_OF(STACKRING_FRAME_KERNEL, mapping->module) | (address - mapping->bias) |
           (mapping->module && address == mapping->start ? STACKRING_FRAME_EXACT : 0);
}
