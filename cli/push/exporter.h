/* Sends profiles in order, on a thread of its own. Adding one never waits for the network. */
#pragma once

#include "cli/push/request.h"

#include <stackring/report.h>

#include <pthread.h>
#include <sys/queue.h>

struct export
{
    STAILQ_ENTRY(export) link;
    char *body;
    size_t size;
    uint64_t samples;
    size_t profiles;
    uint64_t profile_samples[]; /* largest first */
};

/*
 * In samples. A collector says how many of a request's profiles it has rejected, but not which. So
 * the largest count as dropped, and `doubtful` is by how much less the smallest would.
 */
struct export_counts {
    uint64_t exported, dropped, doubtful;
};

struct exporter {
    const struct settings *settings;
    size_t limit; /* bytes that may wait; past it the oldest are dropped */
    CURL *curl;   /* NULL unless the thread runs */
    pthread_t thread;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    STAILQ_HEAD(, export) queue;
    size_t queued;
    int64_t deadline_ms; /* once it is to end */
    struct export_counts counts;
};

/* Says what went wrong. */
bool exporter_start(struct exporter *exporter, const struct settings *settings, size_t limit);

/* Copies a finished report's requests, but none of over `most` bytes. Returns the counts so far. */
struct export_counts exporter_add(struct exporter *exporter, const struct stackring_report *report,
                                  size_t most);

/* Gives what is queued this much more time, and drops the rest. May be called again. */
struct export_counts exporter_finish(struct exporter *exporter, int64_t patience_ms);
