/* The cgroups that samples have come from. */
#pragma once

#include "bpf/shared.h"
#include "libring/base/map.h"

struct stackring_sampler;

struct cgroup {
    uint32_t id;
    uint64_t kernel_id;
    unsigned references; /* from processes and late samples */
    uint64_t used_ns;
    bool is_published;
};

struct cgroups {
    struct map by_kernel_id;
    uint32_t ids;
};

/* A late sample's cgroup, defined if it is new. NULL when out of memory. */
struct cgroup *stackring_cgroup_hold(struct stackring_sampler *sampler, const struct sr_late *late);

/* Both accept NULL. Publish only while the output is idle. */
void stackring_cgroup_release(struct stackring_sampler *sampler, struct cgroup *cgroup);
void stackring_cgroup_publish(struct stackring_sampler *sampler, struct cgroup *cgroup);

/* Retires those that have long been unused. One that still has samples is just defined again. */
void stackring_cgroups_expire(struct stackring_sampler *sampler);
