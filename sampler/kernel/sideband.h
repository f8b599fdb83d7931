/* Reads perf's records of mappings, exec, fork and exit, and applies them in the order of time. */
#pragma once

#include "sampler/module/kernel_code.h"
#include "sampler/process/space.h"

struct stackring_sampler;

enum change_kind {
    CHANGE_MAP,
    CHANGE_REMAP,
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
    uint64_t synced_ns;            /* all changes up to here are applied, or declared lost */
    uint64_t throttled, losses;
};

/* Brings the processes up to now. Pointers to mappings do not survive it; processes do. */
void stackring_sideband_sync(struct stackring_sampler *sampler);

void stackring_sideband_free(struct stackring_sampler *sampler);
