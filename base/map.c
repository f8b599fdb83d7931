#include "base/map.h"

#include <stdlib.h>
#include <string.h>

static bool grow(struct map *map)
{
    struct map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};

    grown.entries = calloc(grown.capacity, sizeof *grown.entries);
    if (!grown.entries)
        return false;
    map_for_each (entry, map)
        *map_probe(&grown, entry->key) = *entry;
    free(map->entries);
    *map = grown;
    return true;
}

bool stackring_map_put_number(struct map *map, uint64_t key, uintptr_t number)
{
    if (!map_get_number(map, key)) {
        if (2 * map->count >= map->capacity && !grow(map))
            return false;
        map->count++;
    }
    *map_probe(map, key) = (struct map_entry){.key = key, .number = number};
    return true;
}

void *stackring_map_get_or_add(struct map *map, uint64_t key, size_t size)
{
    void *value = map_get(map, key);

    if (!value && (value = calloc(1, size)) && !map_put(map, key, value)) {
        free(value);
        return NULL;
    }
    return value;
}

void *stackring_map_remove(struct map *map, uint64_t key)
{
    void *value = map_get(map, key);

    if (!value)
        return NULL;

    size_t mask = map->capacity - 1, hole = (size_t)(map_probe(map, key) - map->entries);

    /* Close the hole with each later entry whose probe passes through it. */
    for (size_t at = (hole + 1) & mask; map->entries[at].number; at = (at + 1) & mask) {
        if (((at - map_mix(map->entries[at].key)) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].number = 0;
    map->count--;
    return value;
}

void stackring_map_free(struct map *map, void (*release)(void *value))
{
    if (release)
        map_for_each (entry, map)
            release(entry->value);
    free(map->entries);
    *map = (struct map){0};
}

uint64_t stackring_map_hash(const void *bytes, size_t size)
{
    const uint8_t *at = bytes;
    uint64_t hash = map_mix(size + 1), word;

    /* Four chains of multiplications take hardly longer than one. */
    if (size >= 64) {
        uint64_t lanes[4] = {hash, hash + 1, hash + 2, hash + 3};

        for (; size >= sizeof lanes; size -= sizeof lanes)
#pragma GCC unroll 4
            for (size_t i = 0; i < 4; i++, at += sizeof word) {
                memcpy(&word, at, sizeof word);
                lanes[i] = map_mix(lanes[i] ^ word);
            }
        for (size_t i = 0; i < 4; i++)
            hash = map_mix(hash ^ lanes[i]);
    }
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = map_mix(hash ^ word);
    }
    for (word = 0; size; size--)
        word = word << 8 | *at++;
    return map_mix(hash ^ word);
}
