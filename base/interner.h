/* Numbers distinct byte strings 0, 1, 2 and so on, and stores each once. All zeros is empty. */
#pragma once

#include "base/map.h"
#include "base/vector.h"

struct interned {
    size_t word, size;
};

struct interner {
    struct map ids; /* hash to id + 1 */
    VECTOR(struct interned) entries;
    word_vector words;
};

/* The string's id, or -ENOMEM. */
int stackring_intern(struct interner *interner, const void *bytes, size_t size);

/* The same without adding it: -ENOENT if it is new. */
int stackring_interned_id(const struct interner *interner, const void *bytes, size_t size);

static inline size_t interner_bytes(const struct interner *interner)
{
    return interner->ids.capacity * sizeof(struct map_entry) +
           interner->entries.capacity * sizeof(struct interned) +
           interner->words.capacity * sizeof(uint64_t);
}

/* The bytes, aligned to a word and followed by a zero. They move when a string is added. */
static inline const void *interned_bytes(const struct interner *interner, size_t id)
{
    return interner->words.items + interner->entries.items[id].word;
}

static inline size_t interned_size(const struct interner *interner, size_t id)
{
    return interner->entries.items[id].size;
}

void stackring_interner_free(struct interner *interner);
