/* What to sample, and how, as the command line says. */
#pragma once

#include "cli/naming.h"
#include "cli/shim.h"

#include <stackring/sampler.h>

#include <sys/types.h>

enum {
    MAX_PLANNED = 256
};

struct plan {
    struct stackring_sampler_options sampler;
    const char *events[MAX_PLANNED];
    size_t event_count;
    uint32_t frequency;
    uint64_t alloc_period, wait_period_ns, count; /* 0 for the defaults */
    uint64_t duration_ns;                         /* 0 for no limit */
    uint64_t max_memory, output_memory;           /* 0 for the defaults */
    struct stackring_target_options targets[MAX_PLANNED];
    size_t target_count;
    const char *labels[STACKRING_MAX_LABELS]; /* of each target */
    size_t label_count;
    const char *variables[32];
    char **command;         /* or NULL */
    char program[PATH_MAX]; /* the file that it runs; empty if there is none */
    struct shim shim;
    struct naming naming;
};

/* What a subcommand that samples adds to the options that they all share. */
struct plan_extension {
    const char *help, *examples;
    const char *letters;
    struct option options[8]; /* their values start at FIRST_OWN_OPTION */
    void (*take_option)(void *context, int option);
    void *context;
    uint32_t frequency;
    bool may_have_no_target;
};

/* Exits on a mistake. */
void plan_parse(struct plan *plan, const struct plan_extension *own, int argc, char **argv);

/* Makes the default latency explicit, which turns off the sampler's idle back-off. */
void plan_keep_watermarks_punctual(struct plan *plan);

/* Sets up the environment that the command is to inherit. Says what went wrong. */
bool plan_prepare_command(struct plan *plan);

/* Opens a sampler and gives it the plan's targets and events. Says what went wrong. */
bool plan_start(const struct plan *plan, pid_t command_pid, struct stackring_sampler **sampler);
