/* The sideband is perf's log of mappings, exec, fork and exit. These are its records, once read. */
#pragma once

#include "sampler/module/kernel_ranges.h"
#include "sampler/process/mappings.h"

enum change_kind {
    CHANGE_MAP,
    CHANGE_REMAP,
    CHANGE_CONTEXT,
    CHANGE_EXEC,
    CHANGE_FORK,
    CHANGE_EXIT,
    CHANGE_KERNEL_LOAD,
    CHANGE_KERNEL_UNLOAD,
    CHANGE_LOSS
};

struct change {
    uint64_t time_ns;
    uint32_t order; /* as read, for equal times */
    enum change_kind kind;
    uint32_t pid;
    union {
        struct mapping mapping;
        struct sr_remap remap;
        uint32_t parent_pid;
        struct generated_code *loaded;
        struct range unloaded;
        uint64_t lost_until_ns;
    };
};

struct sideband {
    VECTOR(struct change) pending; /* read, but too new to apply */
    uint64_t throttled, losses;
};
