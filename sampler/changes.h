/*
 * A change is a request of the host's that may have to wait: a new target, event or connection. It
 * has a copy of all that it needs. The host and the sampler's thread each hold it until they are
 * done with it.
 */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <stackring/sampler.h>

#include <pthread.h>

enum host_change_kind {
    CHANGE_TARGET,
    CHANGE_EVENT,
    CHANGE_CONNECTION,
};

struct stackring_change {
    struct stackring_change *next;
    enum host_change_kind kind;
    union {
        struct stackring_target_options target;
        struct stackring_event_options event;
        struct stackring_connection connection;
    };
    VECTOR(void *) copies; /* what those options point to */
    VECTOR(int) fds;       /* the same */
    pid_t owner;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_changed;
    unsigned holders;
    int done_fd; /* an eventfd, once the host has asked for it; else -1 */
    int result;  /* -EINPROGRESS at first */
    struct stackring_error error;
};

/* All zeros is an empty one. */
struct change_queue {
    struct stackring_change *first, *last;
    size_t count;
};

/* Copies the options, which are those of the kind. The change has one holder. */
int stackring_change_create(enum host_change_kind kind, const void *options,
                            struct stackring_change **change, struct stackring_error *error);

/* The queue becomes a holder. False if it is full. */
bool stackring_changes_push(struct change_queue *queue, struct stackring_change *change);

/* NULL if it is empty. */
struct stackring_change *stackring_changes_pop(struct change_queue *queue);

/* Gives a change that has been popped its result, and lets go of it. */
void stackring_change_finish(struct stackring_change *change, int result,
                             const struct stackring_error *error);
