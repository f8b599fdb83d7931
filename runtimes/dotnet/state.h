/* What the parts of the .NET walker share about the frame at hand. */
#pragma once

#include "bpf/runtime.h"
#include "runtimes/dotnet/layout.h"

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
    uint32_t inherited_size; /* see sr_dotnet_read_rule() */
    uint8_t prologue_size;
    uint8_t is_collectible; /* its code can be freed, and other code put there */
    uint8_t has_faulted;    /* some of the runtime's memory could not be read */
};

_Static_assert(sizeof(struct dotnet_walk) <= 8 * SR_OWN_WORDS, "it must fit a walk");

#define DOTNET(walk)                                                                               \
    __attribute__((unused)) struct sr_managed *managed = &(walk)->managed;                         \
    __attribute__((unused)) const struct dotnet_layout *layout = (const void *)managed->layout;    \
    __attribute__((unused)) struct dotnet_walk *own = own_state(walk)

#define REGISTER(walk, name) (walk)->state.frame.registers.value[name]

/* A field of the object that fetch_object() has read last. */
#define OBJECT_FIELD(type, walk, offset) SR_FIELD(type, (walk)->managed.code_object, offset)

UNWIND_INLINE bool fetch_bytes(struct sr_walk *walk, void *buffer, uint64_t address, uint32_t size)
{
    bool is_read = read_bytes(walk, buffer, address, size);

    ((struct dotnet_walk *)own_state(walk))->has_faulted |= !is_read;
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

/* What the walker keeps from one walk to the next, each for an address. */
enum {
    KEPT_RULE,
    KEPT_FRAME,
    KEPT_FUNCTIONS,
    KEPT_HANDLERS,
};
