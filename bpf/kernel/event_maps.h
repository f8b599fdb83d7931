/* The state of which each event has its own. */
#pragma once

#include "bpf/contract/event.h"
#include "bpf/kernel/maps.h"

struct sr_settings settings SEC(".data.settings") = {.rate.period = 1};

ARRAY_MAP(sr_statuses, sizeof(struct sr_status));

#define SMALL_MAP(name, kind, key_type, value_type)                                                \
    struct {                                                                                       \
        __uint(type, kind);                                                                        \
        __uint(max_entries, 1);                                                                    \
        __uint(key_size, sizeof(key_type));                                                        \
        __uint(value_size, sizeof(value_type));                                                    \
    } name SEC(".maps")

/* The walkers: the native one first, and then each runtime's at its number. */
SMALL_MAP(sr_passes, BPF_MAP_TYPE_PROG_ARRAY, uint32_t, uint32_t);
SMALL_MAP(sr_periods, BPF_MAP_TYPE_HASH, uint64_t, struct sr_rate); /* by the id of a target */
SMALL_MAP(sr_threads, BPF_MAP_TYPE_HASH, uint64_t, union sr_thread);
SMALL_MAP(sr_adopted, BPF_MAP_TYPE_HASH, uint64_t, uint8_t); /* a set of pair keys */
/* From a hash of a wait's innermost frames to an enum sr_wait_kind. The sampler fills it. */
SMALL_MAP(sr_wait_kinds, BPF_MAP_TYPE_LRU_HASH, uint64_t, uint32_t);
SMALL_MAP(sr_blocks, BPF_MAP_TYPE_HASH, struct sr_block_name, uint64_t); /* to a pair key */
SMALL_MAP(sr_requests, BPF_MAP_TYPE_LRU_HASH, struct stackring_asker, struct stackring_asked);
