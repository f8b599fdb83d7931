/*
 * Keeps the symbolization failures: what a symbolizer could not name, and why. They outlast the
 * modules concerned. The public interface gives each as a struct stackring_shortfall.
 */
#pragma once

#include "base/map.h"
#include "base/vector.h"

#include <stackring/symbolizer.h>

/* The remedy for a file that was not found. */
#define SUPPLY "give a folder that holds it with --symbols, or set DEBUGINFOD_URLS"

/* A later one is the better explanation. */
enum failure_cause {
    CAUSE_NO_SYMBOL,
    CAUSE_STRIPPED,
    CAUSE_STRIPPED_HERE,
    CAUSE_NO_MAP,
    CAUSE_BAD_MAP,
    CAUSE_KERNEL,
    CAUSE_OPAQUE,
    CAUSE_MISSING,
    CAUSE_NO_CLIENT,
    CAUSE_FORBIDDEN,
    CAUSE_PART_MISSING,
    CAUSE_DAMAGED,
    CAUSE_OTHER_BUILD,
    CAUSE_MEMORY,
};

struct symbolization_failure {
    struct stackring_shortfall public;
    enum failure_cause cause;
};

struct symbolization_failures {
    VECTOR(struct symbolization_failure) all;
    struct map positions; /* by a hash of the path and the build id; + 1 */
};

/*
 * `module` is NULL for JIT code. `refused` is the path for CAUSE_OTHER_BUILD. Returns the
 * failure's position in `all` plus one, or 0 if there was no room for it.
 */
uint32_t stackring_failure_note(struct symbolization_failures *failures,
                                const struct stackring_module *module, enum failure_cause cause,
                                const char *refused, unsigned unnamed);

void stackring_failures_free(struct symbolization_failures *failures);
