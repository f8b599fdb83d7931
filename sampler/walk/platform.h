/* The host's side of bpf/walk/platform.h. The build includes it in each runtime's walk.bpf.c. */
#pragma once

#include "bpf/walk/platform.h"
#include "sampler/walk/walk.h"

UNWIND_INLINE struct sr_walk *walk_of(sr_handle handle)
{
    return (struct sr_walk *)(uintptr_t)handle;
}

UNWIND_INLINE struct host_walk *host_of(const struct sr_walk *walk)
{
    return (struct host_walk *)((char *)walk - offsetof(struct host_walk, walk));
}

UNWIND_INLINE const volatile struct sr_config *walk_config(const struct sr_walk *walk)
{
    return &host_of(walk)->config;
}

UNWIND_INLINE bool read_bytes(struct sr_walk *walk, void *buffer, uint64_t address, uint32_t size)
{
    if (memory_read(host_of(walk)->source->memory, address, buffer, size))
        return true;
    memset(buffer, 0, size);
    return false;
}

UNWIND_INLINE int64_t string_length(struct sr_walk *walk, uint64_t address)
{
    char text[SR_MAX_NAME];
    size_t size = memory_read_part(host_of(walk)->source->memory, address, text, sizeof text - 1);
    size_t length = strnlen(text, size);

    return length < size || size == sizeof text - 1 ? (int64_t)length : -1;
}

GLOBAL int sr_refill(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);
    struct memory *stack = host_of(walk)->source->stack;
    size_t size = stack->read(stack, address, walk->stack, SR_BLOCK - address % SR_BLOCK);

    /* A word that is not aligned may span two blocks. */
    if (size && size < 8)
        size = memory_read_part(stack, address, walk->stack, 8);
    walk->window = (struct sr_window){address, size < 8 ? 0 : size - 7};
    return size >= 8;
}

UNWIND_INLINE union sr_mapping find_mapping(struct sr_walk *walk, uint64_t address)
{
    struct walk_source *source = host_of(walk)->source;

    return source->find_mapping(source, address);
}

UNWIND_INLINE struct sr_answer_set *answer_set(struct sr_walk *walk, uint32_t index)
{
    return &host_of(walk)->answers[index];
}

UNWIND_INLINE void load_layout(struct sr_walk *walk)
{
    memcpy(walk->managed.layout, host_of(walk)->runtimes[walk->managed.current].layout,
           sizeof walk->managed.layout);
}

UNWIND_INLINE uint64_t request_function(struct sr_walk *walk)
{
    struct walk_source *source = host_of(walk)->source;

    return source->describe(source, &walk->managed.function);
}

/* Only the kernel sees the code as it was. */
UNWIND_INLINE void vouch_for_code(struct sr_walk *walk, uint64_t address, uint64_t key)
{
}

UNWIND_INLINE uint64_t vouched_key(struct sr_walk *walk, uint64_t address)
{
    const struct walk_source *source = host_of(walk)->source;
    const uint64_t *found = source->voucher_count
                                ? bsearch(&address, source->vouchers, source->voucher_count,
                                          2 * sizeof address, compare_words)
                                : NULL;

    return found ? found[1] : 0;
}
