/*
 * Advances the watermark: the time before which every walk has ended and every sample is delivered
 * or counted. It is a promise to the reader, and it tells the sampler when memory can be reused.
 */
#pragma once

#include "sampler/event/event.h"

struct progress {
    struct common *common;
    struct programs *programs;
    struct output *output;
    struct timeline *timeline;
    struct cgroups *cgroups;
    struct modules *modules;
    struct processes *processes;
    struct targets *targets;
    struct deferred *deferred;
    struct events *events;

    /* The next watermark, and how far the private ring must be read for it to hold. */
    uint64_t horizon_ns, horizon_position;
    uint64_t due_ns;   /* of the next periodic one */
    uint64_t flush_ns; /* one past this has been asked for */
    uint64_t expiry_ns;
    bool may_back_off; /* to a watermark a second, while nothing is being sampled */
    bool is_due;       /* the one that is aimed at is periodic */
    bool is_finished;
};

/* Sends the stream's header. */
bool stackring_progress_begin(struct progress *progress);

/* Whether the kernel has finished every walk that it had begun by then. */
bool stackring_progress_have_walks_ended(const struct progress *progress, uint64_t begun_by_ns);

/* A turn calls the first before it reads the private ring, and the second afterwards. */
void stackring_progress_aim(struct progress *progress);
void stackring_progress_advance(struct progress *progress);

/* How long the sampler may sleep; 0 for ever. */
uint64_t stackring_progress_delay_ns(const struct progress *progress);
