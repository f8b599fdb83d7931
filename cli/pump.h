/*
 * Polls a sampler on a thread of its own. Reading symbol tables or writing to a slow disk then
 * keeps no late sample waiting, and no short-lived process's files unopened.
 */
#pragma once

#include <stackring/sampler.h>

#include <pthread.h>

struct pump {
    struct stackring_sampler *sampler; /* NULL unless the thread has been started */
    pthread_t thread;
    pthread_mutex_t lock; /* guards the sampler */
    int done_fd;          /* readable once polling has failed, or is to end */
    int result;
    struct stackring_error error;
};

/* Says what went wrong. From here until pump_finish(), use the sampler only through these. */
bool pump_start(struct pump *pump, struct stackring_sampler *sampler);

void pump_stop_sampling(struct pump *pump);
int pump_open_module(void *pump, uint16_t id);

/* Ends the thread, if there is one, and returns how polling went. */
int pump_finish(struct pump *pump, struct stackring_error *error);
