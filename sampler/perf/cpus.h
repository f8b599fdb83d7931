/* Two perf events on each online CPU: the clock that takes samples, and the sideband log. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "sampler/stream/output.h"

#include <linux/perf_event.h>

struct bpf_link;
struct bpf_program;
struct cpu {
    int clock_fd, log_fd; /* -1 while the CPU is offline */
    struct perf_event_mmap_page *log;
    uint32_t hotplug_steps; /* as of when the events were opened */
};

struct clock {
    uint64_t period_ns; /* 0 while it is off */
    int program;
    const struct bpf_program *timer_program; /* counts the ticks that the kernel skips */
    struct sr_status *statuses;              /* of the two programs, by CPU */
    struct sr_settings *settings;
    bool samples_idle; /* if not, an idle CPU is spared even the filter */
};

struct cpus {
    struct common *common;
    struct programs *programs;
    struct output *output;

    VECTOR(struct cpu) all;
    size_t log_size; /* of each log's data */
    struct clock clock;
    struct bpf_link *timer_link;
};

/* Opens the logs. Call stackring_cpus_close() even if it fails. */
int stackring_cpus_open(struct cpus *cpus, struct stackring_error *error);
void stackring_cpus_close(struct cpus *cpus);

/* Starts, changes or stops the clocks. On return, no stopped clock is in mid-sample. */
int stackring_cpus_set_clock(struct cpus *cpus, struct clock clock, struct stackring_error *error);

/* Opens a CPU's events afresh if it has gone off or on line, and says whether it had. */
bool stackring_cpu_follow_hotplug(struct cpus *cpus, int cpu);
