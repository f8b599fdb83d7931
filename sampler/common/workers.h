/*
 * Threads for slow work, such as compiling a table, so that it holds up neither the host nor other
 * samples. Each takes jobs up to a weight of its own. So a heavy job never keeps a light one
 * waiting, and the heaviest, which also take the most memory, run one at a time. One more thread
 * only closes descriptors, for which the kernel can keep it waiting.
 */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    WORKERS = 4,
    LIGHT_JOB = 1 << 20,
    MEDIUM_JOB = 4 << 20
};

#define CLOSING_JOB UINT64_MAX

/* The first member of what a job needs. */
struct job {
    void (*run)(struct job *job); /* on a worker */
    /* In a later turn. It frees the job, or submits it again. */
    void (*finish)(struct job *job);
    void (*free)(struct job *job); /* instead, if the sampler closes first */
    uint64_t weight;               /* about the bytes of unwind data that take as long */
    size_t held;                   /* bytes that `run` has left for a later run */
    void *owner;                   /* the part of the sampler that has submitted it */
    struct job *next;
};

struct worker {
    struct workers *all;
    pthread_t thread;
    pthread_cond_t has_work;
    uint64_t most_weight;
    bool is_busy;
};

struct workers {
    struct worker each[WORKERS];
    size_t started;
    int wake_fd;
    pthread_mutex_t lock; /* guards the rest, and `is_busy` */
    struct job *waiting, *done;
    size_t held, most_held; /* past that, only the jobs that hold some are run */
    bool is_stopping;
};

/* Each job that has run is signalled on the eventfd `wake_fd`. Call stop even if this fails. */
int stackring_workers_start(struct workers *workers, int wake_fd, struct stackring_error *error);
void stackring_workers_stop(struct workers *workers);

void stackring_workers_submit(struct workers *workers, struct job *job, void *owner);

/* Finishes the jobs that have run. */
void stackring_workers_collect(struct workers *workers, size_t most_held);
