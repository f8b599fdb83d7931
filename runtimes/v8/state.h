/* What the parts of V8's walker share. */
#pragma once

#include "bpf/runtime.h"
#include "runtimes/v8/fingerprint.h"

/* From a frame's frame pointer: see V8's execution/frame-constants.h. */
enum {
    FRAME_CONTEXT = -8,   /* or the frame's type */
    FRAME_FUNCTION = -16, /* or an instance of WebAssembly */
    FRAME_BYTECODE = -32,
    FRAME_POSITION = -40,
    FRAME_BUILTIN = 24, /* the function for which an exit frame calls C++ */
    NEAR = 1 << 20,     /* no frame is larger */
};

struct v8_walk {
    uint64_t shared_map, stream_map; /* once they have been seen */
    uint64_t shared;                 /* whose start is in `code_object` */
    uint64_t code, code_start;       /* the first has its start in `large_object` */
    uint64_t caller_pc, caller_sp;   /* of code that has been found to have no frame */
    uint32_t position;               /* that the interpreter has in a register, or 0 */
    uint32_t is_past_builtin;        /* which had no frame, and hides where it was called from */
    struct v8_ending ending;
};

_Static_assert(sizeof(struct v8_walk) <= 8 * SR_OWN_WORDS, "it must fit a walk");

#define V8(walk)                                                                                   \
    __attribute__((unused)) struct sr_managed *managed = &(walk)->managed;                         \
    __attribute__((unused)) struct v8_walk *own = own_state(walk);                                 \
    __attribute__((unused)) const struct v8_layout *layout = (const void *)(walk)->managed.layout

UNWIND_INLINE uint64_t field(struct sr_walk *walk, uint64_t object, uint64_t offset)
{
    return peek(walk, object - 1 + offset);
}

UNWIND_INLINE uint16_t type_in_map(struct sr_walk *walk, uint64_t map)
{
    V8(walk);

    return v8_is_pointer(map) ? (uint16_t)field(walk, map, layout->map_type) : UINT16_MAX;
}

UNWIND_INLINE uint16_t type_of(struct sr_walk *walk, uint64_t object)
{
    return type_in_map(walk, v8_is_pointer(object) ? field(walk, object, 0) : 0);
}

/* 0 if it cannot be read. */
GLOBAL uint64_t sr_v8_stack_word(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t word = 0;

    if (walk)
        stack_word(walk, address, &word);
    return word;
}

UNWIND_INLINE uint64_t on_stack(struct sr_walk *walk, uint64_t address)
{
    return sr_v8_stack_word(walk->handle, address);
}

/* How much of the frame that the frame pointer points at has been pushed below that. */
UNWIND_INLINE uint64_t frame_size(const struct sr_walk *walk)
{
    return REGISTER(walk, ARCH.fp) - REGISTER(walk, ARCH.sp);
}

/* A slot of that frame; 0 if it has not been pushed. */
UNWIND_INLINE uint64_t frame_slot(struct sr_walk *walk, int64_t offset)
{
    return frame_size(walk) < NEAR && frame_size(walk) >= (uint64_t)-offset
               ? on_stack(walk, REGISTER(walk, ARCH.fp) + (uint64_t)offset)
               : 0;
}

UNWIND_INLINE bool is_type(uint64_t context, uint8_t type)
{
    return context == 2ULL * type;
}

/* Says where code without a frame returns to. */
UNWIND_INLINE bool returns_to(struct sr_walk *walk, uint64_t pc, uint64_t sp)
{
    V8(walk);

    own->caller_pc = pc & walk->state.thread.address_mask;
    own->caller_sp = sp;
    return true;
}
