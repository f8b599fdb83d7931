/*
 * Defines managed functions in the stream. An intern table holds functions of one language, which
 * are ranges of addresses in a module of its own. Equal functions in a table share a range,
 * whichever processes have them.
 */
#pragma once

#include "sampler/runtime/cohorts.h"

struct functions {
    struct common *common;
    struct programs *programs;
    struct output *output;
    struct modules *modules;

    struct cohorts cohorts;
};

/*
 * The range of a function that a walker has asked for, which the kernel then gets too. One that
 * cannot be described still has frames, without a name. `runtime` is NULL if the process has lost
 * it.
 */
uint64_t stackring_function_range(struct functions *functions,
                                  const struct attached_runtime *runtime,
                                  const struct sr_function *function, struct memory *memory);
