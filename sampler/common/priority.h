/*
 * Keeps the sampler's thread from starving. When thousands of processes of its own cgroup wake at
 * once, the scheduler lets it wait for seconds, even at the lowest nice value; and each of them
 * needs it for its first sample. So if the host has chosen that value, the thread runs at real-time
 * priority while there are that many processes, for a quarter of the time at most.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is the host's own priority. */
struct priority {
    bool is_raised;
    uint64_t cpu_ns;  /* the thread's CPU time, as of the last call */
    uint64_t paid_ns; /* the time by which it will have earned what it has used while raised */
};

/* Call it on that thread, after each turn. */
void stackring_priority_adjust(struct priority *priority, size_t processes);
