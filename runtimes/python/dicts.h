/*
 * Dicts, and the attributes of instances. The hash of a str differs from run to run, so a search
 * looks at each entry. See Objects/dictobject.c.
 */
#pragma once

#include "runtimes/python/objects.h"

enum {
    TABLE_RUN = 16,     /* entries that are read at once */
    SEARCH_STEPS = 128, /* in each of two loops, so a search looks at the last 16,384 entries */
};

/* Makes `table` of a dict's keys. Instances of one class share those, and have `values` apart. */
GLOBAL int sr_python_open_keys(sr_handle handle, uint64_t keys, uint64_t values)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PYTHON(walk);

    const uint8_t *fields = managed->large_object;

    own->has_gap |= !read_bytes(walk, managed->large_object, keys, layout->keys_indexes);

    /* The indexes come first. Before 3.11 their number is given, and now the log of their size. */
    uint64_t slots = SR_FIELD(uint64_t, fields, layout->keys_index_size);
    uint64_t indexes = layout->keys_kind ? 1ULL << slots % 64
                                         : slots << ((slots > UINT8_MAX) + (slots > UINT16_MAX));
    bool has_hashes = !layout->keys_kind || !fields[layout->keys_kind];

    own->table = (struct python_table){
        .keys = keys + layout->keys_indexes + indexes + 8ULL * has_hashes,
        .values = values ? values + layout->values_items : 0,
        .count = SR_FIELD(uint32_t, fields, layout->keys_count),
        .stride = has_hashes ? 24 : 16,
    };
    return 0;
}

UNWIND_INLINE void open_dict(sr_handle handle, struct sr_walk *walk, uint64_t dict)
{
    PYTHON(walk);

    sr_python_open_keys(handle, sr_python_field(handle, dict + layout->dict_keys),
                        sr_python_field(handle, dict + layout->dict_values));
}

/* Moves the table to the entry before. False if there is none. A deleted one has no key. */
GLOBAL int sr_python_next_entry(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    PYTHON(walk);

    struct python_table *table = &own->table;

    if (!table->count)
        return false;
    if (!table->buffered) {
        uint64_t run = AT_MOST(table->count, TABLE_RUN), size = (run - 1) * table->stride + 16;

        table->buffered = (uint8_t)run;
        own->has_gap |= !read_bytes(walk, managed->large_object,
                                    table->keys + (table->count - run) * table->stride,
                                    (uint32_t)AT_MOST(size, SR_LARGE_OBJECT_SIZE));
    }
    table->count--;
    table->buffered--;

    const uint8_t *entry =
        managed->large_object +
        AT_MOST((uint64_t)table->buffered * table->stride, SR_LARGE_OBJECT_SIZE - 16);

    table->key = SR_FIELD(uint64_t, entry, 0);
    table->value = SR_FIELD(uint64_t, entry, 8);
    return true;
}

/*
 * Defines `name(handle, own, wanted)`. That calls `is_wanted(handle, wanted)` for the table's
 * entries, from the last, and gives the value of the first that it accepts, or 0.
 */
#define DEFINE_SEARCH(name, is_wanted)                                                             \
    GLOBAL int sr_python_##name##_a_while(sr_handle handle, uint64_t wanted)                       \
    {                                                                                              \
        NO_UNROLL                                                                                  \
        for (int i = 0; i < SEARCH_STEPS && sr_python_next_entry(handle); i++)                     \
            if (is_wanted(handle, wanted))                                                         \
                return true;                                                                       \
        return false;                                                                              \
    }                                                                                              \
                                                                                                   \
    UNWIND_INLINE uint64_t name(sr_handle handle, struct python_walk *own, uint64_t wanted)        \
    {                                                                                              \
        NO_UNROLL                                                                                  \
        for (int i = 0; i < SEARCH_STEPS && READ_ONCE(own->table.count); i++)                      \
            if (sr_python_##name##_a_while(handle, wanted))                                        \
                return own->table.value;                                                           \
        return 0;                                                                                  \
    }

GLOBAL int sr_python_has_key(sr_handle handle, uint64_t key)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    PYTHON(walk);

    struct python_table *table = &own->table;

    if (!table->key || sr_python_text_key(handle, table->key, key % KEY_LENGTHS) != key)
        return false;
    if (table->values)
        table->value = sr_python_field(handle, table->values + 8ULL * table->count);
    return true;
}

DEFINE_SEARCH(find_key, sr_python_has_key)

/* The table's value for a TEXT_KEY(), or 0. */
GLOBAL uint64_t sr_python_look_up(sr_handle handle, uint64_t key)
{
    struct sr_walk *walk = walk_of(handle);

    return walk ? find_key(handle, own_state(walk), key) : 0;
}

/*
 * An attribute of an instance of a plain class, or 0. From 3.11 an instance has no dict until one
 * is asked for, but only values that go with its class's keys: see Objects/object_layout.md.
 */
UNWIND_INLINE uint64_t attribute_of(sr_handle handle, struct sr_walk *walk, uint64_t object,
                                    uint64_t key)
{
    PYTHON(walk);
    uint64_t at =
        layout->managed_dict ? object - layout->managed_dict : field_address(walk, object, 0);
    uint64_t dict = sr_python_field(handle, at);

    if (dict && !(dict & 1)) {
        open_dict(handle, walk, dict);
    } else {
        uint64_t type = sr_python_field(handle, object + layout->object_type);
        uint64_t values = layout->minor == 11 ? sr_python_field(handle, at - 8)
                          : layout->minor == 12
                              ? dict + 1
                              : object + sr_python_field(handle, type + layout->type_size);

        sr_python_open_keys(handle, sr_python_field(handle, type + layout->type_keys), values);
    }
    return sr_python_look_up(handle, key);
}
