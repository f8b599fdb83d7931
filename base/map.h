/* The project's hash map, from a 64-bit key to a pointer or a number. All zeros is an empty one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key;
    union {
        void *value;      /* never NULL, */
        uintptr_t number; /* and never 0: that marks a free entry */
    };
};

struct map {
    struct map_entry *entries;
    size_t count, capacity; /* the capacity is 0 or a power of two */
};

static inline uint64_t map_mix(uint64_t key)
{
    __uint128_t product = (__uint128_t)key * 0x9e3779b97f4a7c15;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The entry that holds `key`, or the free one that would. The map must have a capacity. */
static inline struct map_entry *map_probe(const struct map *map, uint64_t key)
{
    size_t mask = map->capacity - 1, at = map_mix(key) & mask;

    while (map->entries[at].number && map->entries[at].key != key)
        at = (at + 1) & mask;
    return &map->entries[at];
}

static inline void *map_get(const struct map *map, uint64_t key)
{
    return map->count ? map_probe(map, key)->value : NULL;
}

static inline uintptr_t map_get_number(const struct map *map, uint64_t key)
{
    return map->count ? map_probe(map, key)->number : 0;
}

/* Adds or replaces. False when out of memory, which replacing never is. */
bool stackring_map_put_number(struct map *map, uint64_t key, uintptr_t number);

static inline bool map_put(struct map *map, uint64_t key, void *value)
{
    return stackring_map_put_number(map, key, (uintptr_t)value);
}

/* The key's value, or a new one of `size` zero bytes on the heap. NULL when out of memory. */
void *stackring_map_get_or_add(struct map *map, uint64_t key, size_t size);

/* Returns what the key held, or NULL. Not for use inside map_for_each. */
void *stackring_map_remove(struct map *map, uint64_t key);

/* Frees the map, and each value through `release` unless that is NULL. */
void stackring_map_free(struct map *map, void (*release)(void *value));

static inline struct map_entry *map_next(const struct map *map, size_t from)
{
    for (; from < map->capacity; from++)
        if (map->entries[from].number)
            return &map->entries[from];
    return NULL;
}

#define map_for_each(entry, map)                                                                   \
    for (struct map_entry *entry = map_next(map, 0); entry;                                        \
         (entry) = map_next(map, (size_t)((entry) - (map)->entries) + 1))

/* Makes a key from bytes. Two inputs may share one. */
uint64_t stackring_map_hash(const void *bytes, size_t size);
