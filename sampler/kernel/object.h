/* Loads one of the BPF objects that the library carries, on the maps of another. */
#pragma once

#include "bpf/contract/config.h"

#include <bpf/libbpf.h>

/* A compiled BPF object. It may be empty. */
struct object_file {
    const uint8_t *start, *end;
};

struct runtime_objects {
    struct object_file walker, probes;
};

/* Runtimes, as a bit for the number of each one's walker. */
typedef uint64_t runtime_set;

static inline runtime_set runtime_bit(uint32_t number)
{
    return 1ULL << number;
}

struct shared_memory {
    void *start;
    size_t size;
};

enum {
    MAX_PROGRAMS = 16 /* that are loaded from one object */
};

struct object {
    struct bpf_object *bpf;      /* its opener closes it */
    const struct object *lender; /* has the maps that this one has not created; or NULL */
    /* What each program cost the verifier, unless there is a log. An empty name ends the list. */
    struct verified {
        char name[16];
        uint32_t processed;
    } verified[MAX_PROGRAMS + 1];
    char verifier_log[400]; /* its last line before the totals, after a failure */
};

/*
 * Takes an object that has just been opened, or NULL with errno set. No program is chosen yet.
 * Those of its maps that `sharer` has too will be that one's, but for `own_map`. Either may be
 * NULL. These return 0 or a negative errno value.
 */
int stackring_object_prepare(struct object *object, struct bpf_object *opened,
                             const struct sr_config *config, const struct object *sharer,
                             const struct bpf_map *own_map);
int stackring_object_load(struct object *object);

/* For an object without programs: it will not create the maps that `lender` has, yet can share
 * them. */
void stackring_object_borrow(struct object *object, const struct object *lender);

/* The descriptor of a loaded object's map, or a negative number. */
int stackring_object_map_fd(const struct object *object, const struct bpf_map *namesake);

/* About what loading it will take for the maps that are its own. */
size_t stackring_object_bytes(const struct object *object);

int stackring_map_shared(const struct bpf_map *map, struct shared_memory *memory);
void stackring_unmap_shared(struct shared_memory *memory);

static inline void size_map(struct bpf_map *map, size_t entries)
{
    bpf_map__set_max_entries(map, (uint32_t)entries);
}
