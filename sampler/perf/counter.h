/* A counter is a perf event on each CPU, such as a clock, that runs a BPF program to take samples.
 */
#pragma once

#include "bpf/contract/event.h"
#include "sampler/kernel/programs.h"

#include <linux/perf_event.h>

struct bpf_link;
struct bpf_program;

struct counter_plan {
    uint32_t type; /* these two as in struct perf_event_attr */
    uint64_t config;
    uint64_t period;    /* or 0, and the kernel keeps adjusting it for the frequency */
    uint32_t frequency; /* on each CPU */
    int program;
    bool excludes_idle; /* an idle CPU is then spared even the filter */
    /* The rest are optional. */
    const struct bpf_program *timer_program; /* counts the ticks that the kernel skips */
    struct sr_status *statuses;              /* of the programs, which have a slot on each CPU */
    struct sr_settings *settings;
};

struct perf_counter {
    struct counter_plan plan;
    bool is_on;
    struct bpf_link *timer_link;
    uint64_t throttled; /* times, in all */
    size_t cpu_count;
    struct {
        int fd;
        uint64_t id, former_id; /* perf's. The log may still have records of the second. */
    } each[];
};

/* Opens a perf event that can share the sideband log. Returns it, or a negative errno value. */
int stackring_perf_event_open(struct perf_event_attr attr, int cpu);

/* NULL when out of memory. Freeing one leaves alone what a parent may still be using. */
struct perf_counter *stackring_counter_new(size_t cpu_count);
void stackring_counter_free(struct perf_counter *counter);

/* Whether it is on, and at that plan's rate. */
bool stackring_counter_follows(const struct perf_counter *counter, const struct counter_plan *plan);

/* Turns it on with a new plan, and as yet on no CPU. */
int stackring_counter_prepare(struct perf_counter *counter, const struct counter_plan *plan);

/*
 * Does nothing if it is off. Returns 0 or a negative errno value, which is -EBUSY if the CPU has no
 * hardware counter to spare.
 */
int stackring_counter_start_on(struct perf_counter *counter, const struct programs *programs,
                               int cpu, int log_fd);
void stackring_counter_stop_on(struct perf_counter *counter, int cpu);
void stackring_counter_stop(struct perf_counter *counter);

/*
 * False if a hardware counter has been given to another perf event, or has missed an overflow and
 * so will have no more. This tries to restart it, and interrupts each CPU.
 */
bool stackring_counter_check(struct perf_counter *counter);

/* Counts the record if that id is one of its own. */
void stackring_counter_note_throttling(struct perf_counter *counter, uint64_t id);
