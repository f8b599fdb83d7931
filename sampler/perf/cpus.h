/* The perf events on each online CPU: the sideband log, and the counters that take samples. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/vector.h"
#include "sampler/perf/counter.h"
#include "sampler/stream/output.h"

struct cpu {
    int log_fd; /* -1 while the CPU is offline */
    struct perf_event_mmap_page *log;
    uint32_t hotplug_steps; /* as of when the events were opened */
};

struct cpus {
    struct common *common;
    struct programs *programs;
    struct output *output;

    VECTOR(struct cpu) all;
    size_t log_size;     /* of each log's data */
    struct map counters; /* by counter_key(). One that has been stopped keeps its place. */
};

/* For an event's counter of that number. The key of its first is its id. */
static inline uint32_t counter_key(uint16_t event, size_t number)
{
    return event | (uint32_t)number << 16;
}

/* Opens the logs. Call stackring_cpus_close() even if it fails. */
int stackring_cpus_open(struct cpus *cpus, struct stackring_error *error);
void stackring_cpus_close(struct cpus *cpus);

/*
 * Starts or changes a counter on every online CPU. Returns as stackring_counter_start_on() does,
 * and leaves the counter stopped if it fails.
 */
int stackring_cpus_start_counter(struct cpus *cpus, uint32_t key, struct counter_plan plan);

/* On return, the counter is not in mid-sample. */
void stackring_cpus_stop_counter(struct cpus *cpus, uint32_t key);

/* Takes the id from a record of throttling. */
void stackring_cpus_note_throttling(struct cpus *cpus, uint64_t id);

/* How often the kernel has paused the counters of the events that have had that id. */
uint64_t stackring_cpus_throttled(const struct cpus *cpus, uint16_t event);

/* Opens a CPU's events afresh if it has gone off or on line, and says whether it had. */
bool stackring_cpu_follow_hotplug(struct cpus *cpus, int cpu);
