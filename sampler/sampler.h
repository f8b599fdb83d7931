/*
 * A sampler is its parts. Each is given the handles of those below it that it uses, and tells those
 * above it of changes through an observer: see parts.c. Only the files of this folder see them all.
 */
#pragma once

#include "base/thread.h"
#include "sampler/changes.h"
#include "sampler/progress.h"

enum {
    GAUGES = 12 /* the counters that are not an event's */
};

/* The sampler's thread works in turns, and sleeps in between. No other thread changes the parts. */
struct stackring_sampler {
    pid_t owner;
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t turn_lock; /* held during a turn, which only a forked child asks about */
    int timer_fd;
    uint64_t next_look_ns; /* how soon the processes that are starting want a turn, or 0 */

    /* These pass between the sampler's thread and the host's. */
    _Atomic bool wants_flush, wants_stop, wants_close, has_run_out_of_memory;
    int progress_fd;             /* an eventfd, for stackring_sampler_fd() */
    _Atomic bool shows_progress; /* that is readable */
    struct change_queue changes; /* under `host_lock` */
    uint64_t gauges[GAUGES];     /* the same; as of the last turn */

    /* From the lowest up. */
    struct common common;
    struct programs programs;
    struct workers workers;
    struct output output;
    struct timeline timeline;
    struct cgroups cgroups;
    struct cpus cpus;
    struct modules modules;
    struct processes processes;
    struct identities identities;
    struct functions functions;
    struct runtimes runtimes;
    struct targets targets;
    struct snapshots snapshots;
    struct deferred deferred;
    struct events events;
    struct progress progress;
};

/* Whether this is a forked child, which shares the kernel's objects and has none of the threads. */
static inline bool sampler_is_inherited(const struct stackring_sampler *sampler)
{
    return sampler->owner != getpid();
}

/* turns.c: the sampler's thread. */
void *stackring_sampler_run(void *sampler);

/* parts.c: gives each part of a new sampler its handles and its observer. */
void stackring_sampler_connect_parts(struct stackring_sampler *sampler);

/* counters.c: the first is for the end of a turn, and the second for any thread. */
void stackring_gauges_update(struct stackring_sampler *sampler);
const char *stackring_counter_read(struct stackring_sampler *sampler, unsigned index,
                                   uint64_t *value);
