/* What a runtime's step runs on in the sampler: the copy of the stack, and the live process. */
#pragma once

#include "libring/base/map.h"
#include "sampler/runtime/memory.h"

#define SHARED static inline
#define ARCH UNWIND_NATIVE
#define OPAQUE(value) (void)(value)

struct host_slot {
    struct unwind_env *env;
    struct memory *memory;
    struct map frames;   /* of this walk's places, by their hash */
    struct sr_slot slot; /* only `state`, `runtime` and `managed`, and `hides_native` */
};

typedef struct sr_slot *sr_handle;

static inline struct sr_slot *slot_of(sr_handle handle)
{
    return handle;
}

static inline struct host_slot *host_of(struct sr_slot *slot)
{
    return (void *)((char *)slot - offsetof(struct host_slot, slot));
}

static inline bool read_bytes(struct sr_slot *slot, void *buffer, uint64_t address, uint32_t size)
{
    return stackring_memory_read(host_of(slot)->memory, address, buffer, size);
}

static inline bool stack_word(struct sr_slot *slot, uint64_t address, uint64_t *word)
{
    return unwind_stack_word(host_of(slot)->env, address, word);
}

static inline void begin_place(struct sr_slot *slot, uint8_t kind, uint64_t first, uint64_t second)
{
    slot->managed.place = (struct sr_place){.kind = kind, .numbers = {first, second}};
}

/* The sampler makes no keys, so it need not look at a string until it names the place. */
static inline void read_head(struct sr_managed *managed, uint64_t object, uint64_t size)
{
}

static inline void add_string(struct sr_slot *slot, uint64_t which, uint64_t object,
                              struct sr_extent extent)
{
    slot->managed.place.objects[which] = object;
}

static inline bool recalls_place(struct sr_slot *slot, uint64_t function, uint64_t position)
{
    return false;
}
