/* What the parts of the .NET walker share about the frame at hand. */
#pragma once

#include "bpf/runtime.h"
#include "runtimes/dotnet/layout.h"

/*
 * The kernel defers a sample where a search takes too long, and where it cannot read a page that
 * the process has never touched. The sampler goes further, its read maps the page, and it keeps the
 * result for the kernel.
 */
#ifdef __bpf__
#define IN_KERNEL true
#else
#define IN_KERNEL false
#endif

/* How to get from a frame to its caller. */
union rule {
    struct {
        uint32_t size;     /* from the stack or frame pointer to the caller's stack pointer */
        uint16_t fp_below; /* how far below that the frame pointer is saved; 0 if it is not */
        uint16_t is_from_fp;
    };
    uint64_t word;
};

#define BY_FRAME_POINTER ((union rule){{16, 16, true}})

enum code_sort {
    CODE_FOREIGN, /* no range section has it */
    CODE_STUB,
    CODE_COMPILED, /* this and the next are a method's */
    CODE_PRECOMPILED,
};

struct dotnet_walk {
    uint64_t base;  /* of the range section */
    uint64_t owner; /* its code heap; or of an image, its module and then its ReadyToRunInfo */
    union {
        uint64_t header; /* of compiled code */
        uint64_t row;    /* of precompiled code's body, among the image's functions */
    };
    struct runtime_function function, body; /* they differ in an exception handler */
    union rule rule;
    uint32_t further_reads; /* see may_search_on() */
    uint8_t prologue_size;
    uint8_t is_collectible; /* its code can be freed, and other code put there */
    uint8_t is_filter;      /* `function` decides whether a handler is to run */
    uint8_t failure;        /* how the walk ends if the sampler fails here too; else 0 */
};

_Static_assert(sizeof(struct dotnet_walk) <= 8 * SR_OWN_WORDS, "it must fit a walk");

#define DOTNET(walk)                                                                               \
    __attribute__((unused)) struct sr_managed *managed = &(walk)->managed;                         \
    __attribute__((unused)) const struct dotnet_layout *layout = (const void *)managed->layout;    \
    __attribute__((unused)) struct dotnet_walk *own = own_state(walk)

/* A field of the object that fetch_object() has read last. */
#define OBJECT_FIELD(type, walk, offset) SR_FIELD(type, (walk)->managed.code_object, offset)

UNWIND_INLINE bool fetch_bytes(struct sr_walk *walk, void *buffer, uint64_t address, uint32_t size)
{
    bool is_read = read_bytes(walk, buffer, address, size);

    /* For the sampler this means that the process has gone. */
    if (!is_read)
        ((struct dotnet_walk *)own_state(walk))->failure = STACKRING_END_RUNTIME_NOT_READY;
    return is_read;
}

#define FETCH(type, walk, address)                                                                 \
    ({                                                                                             \
        type value_;                                                                               \
                                                                                                   \
        fetch_bytes(walk, &value_, address, sizeof value_);                                        \
        value_;                                                                                    \
    })

UNWIND_INLINE bool fetch_object(struct sr_walk *walk, uint64_t address, uint8_t size)
{
    return fetch_bytes(walk, walk->managed.code_object, address, size);
}

enum {
    MOST_FURTHER_READS = IN_KERNEL ? 512 : 1 << 14
};

/* Ask before each read. Past their first few reads, a walk's searches share a limit. */
UNWIND_INLINE bool may_search_on(struct dotnet_walk *own, uint64_t reads)
{
    if (reads >= 4 && ++own->further_reads >= MOST_FURTHER_READS - 4)
        own->failure = STACKRING_END_UNSUPPORTED_RULE;
    return !READ_ONCE(own->failure);
}

/* What the walker keeps for an address, from one walk to the next. Sections go by their types. */
enum {
    KEPT_RULE,
    KEPT_FRAME,
};
