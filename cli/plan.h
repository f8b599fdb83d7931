/* What to sample, and how, as the command line says. */
#pragma once

#include <stackring/sampler.h>

#include <sys/types.h>

enum {
    MAX_PLANNED = 256
};

struct plan {
    const char *output;
    struct stackring_sampler_options sampler;
    const char *events[MAX_PLANNED];
    size_t event_count;
    uint32_t frequency;
    double duration; /* 0 for no limit */
    struct stackring_target_options targets[MAX_PLANNED];
    size_t target_count;
    char **command; /* or NULL */
};

/* Exits on a mistake. */
void plan_parse(struct plan *plan, int argc, char **argv);

/* Opens a sampler and gives it the plan's targets and events. Says what went wrong. */
bool plan_start(const struct plan *plan, pid_t command_pid, struct stackring_sampler **sampler);
