/* What a symbolizer could not name, and why. It outlasts the modules concerned. */
#pragma once

#include "libring/base/map.h"
#include "libring/base/vector.h"

#include <stackring/symbolizer.h>

/* A later one is the better explanation. */
enum shortfall_cause {
    CAUSE_NO_SYMBOL,
    CAUSE_STRIPPED,
    CAUSE_NO_MAP,
    CAUSE_BAD_MAP,
    CAUSE_KERNEL,
    CAUSE_OPAQUE,
    CAUSE_MISSING,
    CAUSE_PART_MISSING,
    CAUSE_DAMAGED,
    CAUSE_OTHER_BUILD,
    CAUSE_MEMORY,
};

struct shortfall {
    struct stackring_shortfall public;
    enum shortfall_cause cause;
};

struct shortfalls {
    VECTOR(struct shortfall) all;
    struct map positions; /* by a hash of the path and the build id; + 1 */
};

/* `module` is NULL for JIT code. `refused` is the path for CAUSE_OTHER_BUILD. */
void stackring_shortfall_note(struct shortfalls *shortfalls, const struct stackring_module *module,
                              enum shortfall_cause cause, const char *refused, unsigned unnamed);

void stackring_shortfalls_free(struct shortfalls *shortfalls);
