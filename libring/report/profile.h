/* Samples counted by their stack of names. Memory follows distinct stacks. All zeros is empty. */
#pragma once

#include "libring/base/interner.h"

#include <stackring/symbolizer.h>

struct profile {
    struct interner names;  /* safe to print, and without semicolons */
    struct interner stacks; /* arrays of uint32_t name ids, root first */
    word_vector counts;     /* by stack id */
    struct map name_ids;    /* location id to name id + 1 */
    VECTOR(uint32_t) scratch;
};

/* `reason` is why the stack is not whole, or NULL. False when out of memory. */
bool stackring_profile_add(struct profile *profile,
                           const struct stackring_location *const *locations, size_t depth,
                           const char *reason);

static inline const uint32_t *profile_stack(const struct profile *profile, size_t id, size_t *depth)
{
    *depth = interned_size(&profile->stacks, id) / sizeof(uint32_t);
    return interned_bytes(&profile->stacks, id);
}

static inline const char *profile_name(const struct profile *profile, uint32_t id)
{
    return interned_bytes(&profile->names, id);
}

/* The indexes of `counts`, largest count first, in a new array. NULL when out of memory. */
uint32_t *stackring_profile_rank(const uint64_t *counts, size_t count);

void stackring_profile_free(struct profile *profile);
