#include "base/interner.h"

#include <errno.h>
#include <limits.h>

/* The string's id, or -ENOENT. `key` becomes the one that it has or would get. */
static int find(const struct interner *interner, const void *bytes, size_t size, uint64_t *key)
{
    /* Strings that share a hash take the keys after it. */
    *key = stackring_map_hash(bytes, size);
    for (size_t found; (found = map_get_number(&interner->ids, *key)); ++*key)
        if (interned_size(interner, found - 1) == size &&
            memcmp(interned_bytes(interner, found - 1), bytes, size) == 0)
            return (int)found - 1;
    return -ENOENT;
}

int stackring_interned_id(const struct interner *interner, const void *bytes, size_t size)
{
    uint64_t key;

    return find(interner, bytes, size, &key);
}

int stackring_intern(struct interner *interner, const void *bytes, size_t size)
{
    uint64_t key;
    int known = find(interner, bytes, size, &key);

    if (known >= 0)
        return known;

    size_t id = interner->entries.count, words = size / sizeof(uint64_t) + 1;

    if (id == INT_MAX || !vector_reserve(&interner->words, words) ||
        !vector_reserve(&interner->entries, 1) ||
        !stackring_map_put_number(&interner->ids, key, id + 1))
        return -ENOMEM;

    uint64_t *copy = interner->words.items + interner->words.count;

    copy[words - 1] = 0;
    memcpy(copy, bytes, size);
    interner->entries.items[interner->entries.count++] =
        (struct interned){interner->words.count, size};
    interner->words.count += words;
    return (int)id;
}

void stackring_interner_free(struct interner *interner)
{
    stackring_map_free(&interner->ids, NULL);
    vector_free(&interner->entries);
    vector_free(&interner->words);
}
