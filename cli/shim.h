/* The shim that a command is started with, so that its allocations can be sampled cheaply. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct shim {
    char event[PATH_MAX]; /* "alloc:PATH"; empty until there is a file */
    bool must_stay;
};

/* Writes it to a temporary file, and puts that first in LD_PRELOAD. Says what went wrong. */
bool shim_install(struct shim *shim, uint64_t period);
void shim_remove(struct shim *shim);
