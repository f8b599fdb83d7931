/*
 * The times that the parts of a sampler go by, and deferred frees. Whatever the kernel or a sample
 * may still refer to is freed only once the watermark has passed the time at which it was given up.
 */
#pragma once

#include "sampler/common/common.h"
#include "sampler/kernel/programs.h"

union free_argument {
    void *pointer;
    uint64_t number;
};

typedef void free_action(void *owner, union free_argument argument);

struct deferred_free {
    uint64_t time_ns;
    free_action *action;
    void *owner;
    union free_argument argument;
};

struct timeline {
    struct common *common;
    struct programs *programs;

    uint64_t synced_ns;      /* all changes of processes up to here are applied, or declared lost */
    uint64_t watermark_ns;   /* see progress.h */
    uint64_t awaited_ns;     /* some part is waiting for the watermark to pass this */
    uint64_t wall_offset_ns; /* wall time, less the stream's */
    VECTOR(struct deferred_free) frees;
    bool is_backed_off; /* the sampler is idle, and takes fewer turns */
    bool is_stopped;
};

/* Runs `action` once no walk or deferred sample that exists now can still use what it frees. */
void stackring_defer_free(struct timeline *timeline, free_action *action, void *owner,
                          union free_argument argument);

/* The same for giving a span back to the arena. It may be empty. */
void stackring_defer_free_span(struct timeline *timeline, union sr_span span);

/* Gives the latest frees a time. So the clock is read once for all of them. */
void stackring_timeline_stamp(struct timeline *timeline, uint64_t now_ns);

/* Runs those that the watermark has passed. */
void stackring_timeline_free(struct timeline *timeline);

/* Ends the idle back-off, as a sample of the kernel's does. */
void stackring_timeline_rouse(struct timeline *timeline);
