/* The cgroups that samples have come from. */
#pragma once

#include "base/map.h"
#include "sampler/stream/output.h"
#include "sampler/stream/timeline.h"

struct cgroup {
    uint32_t id;
    uint64_t key;        /* see bpf/kernel/cgroups.h */
    unsigned references; /* from processes and deferred samples */
    uint64_t used_ns;
    bool is_published;
};

struct cgroups {
    struct common *common;
    struct programs *programs;
    struct output *output;
    struct timeline *timeline;

    struct map by_key;
    uint32_t ids;
};

/* A deferred sample's cgroup, defined if it is new. NULL when out of memory. */
struct cgroup *stackring_cgroup_hold(struct cgroups *cgroups, const struct sr_deferred *record);

/* Both accept NULL. Publish only while the output is idle. */
void stackring_cgroup_release(struct cgroups *cgroups, struct cgroup *cgroup);
void stackring_cgroup_publish(struct cgroups *cgroups, struct cgroup *cgroup);

/* Retires those that have long been unused. One that still has samples is just defined again. */
void stackring_cgroups_expire(struct cgroups *cgroups);
