/* How HotSpot's code step gets from a frame to its caller, on either architecture. */
#pragma once

#include "runtimes/hotspot/methods.h"
#include "runtimes/hotspot/objects.h"

/* How much of an interrupted frame is on the stack. */
enum hotspot_shape {
    SHAPE_WHOLE,
    SHAPE_FP_UNSAVED, /* it has its size, but what a call leaves in registers is still there */
    SHAPE_FP_PUSHED,
    SHAPE_BARE, /* only what the call has pushed */
};

/* From an interpreted frame's frame pointer. */
enum {
    FRAME_CALLER_SP = -8,
    FRAME_METHOD = -24,
    NEAR = 1 << 20, /* no frame is larger */
};

/* While it is in the frames that a virtual thread has left in the heap. */
struct hotspot_walk {
    uint64_t chunk, chunk_end, entry_fp;
    uint64_t blob; /* whose start is in `large_object` */
};

#define OWN(walk) ((struct hotspot_walk *)own_state(walk))
#define BLOB_FIELD(type, walk, offset)                                                             \
    SR_FIELD(type, (walk)->managed.large_object + ((offset)&SR_LARGE_OBJECT_SIZE / 2), offset)

UNWIND_INLINE bool is_java_code(const struct sr_walk *walk, uint64_t address)
{
    return address - walk->managed.runtime.code.start < walk->managed.runtime.code.size;
}

/* 0 if it cannot be read. */
UNWIND_INLINE uint64_t on_stack(struct sr_walk *walk, uint64_t address)
{
    uint64_t word = 0;

    stack_word(walk, address, &word);
    return word;
}

UNWIND_INLINE int arrive(struct sr_walk *walk, uint64_t pc, uint64_t sp, uint64_t fp)
{
    walk->state.frame.guessed = false;
    unwind_quick_arrive(&ARCH, &walk->state.frame, pc & walk->state.thread.address_mask, sp, fp);
    return WALK_ON;
}

/*
 * Goes on in the first chunk, from `chunk`, that has frames; after the last, on the carrier.
 * A return barrier is set only while there are some. If none are found there, the heap has changed
 * since the sample was taken.
 */
GLOBAL int sr_hotspot_enter_chunk(sr_handle handle, uint64_t chunk, uint64_t is_at_barrier)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    HOTSPOT(walk);

    struct hotspot_walk *own = OWN(walk);

    for (int i = 0; i < 4 && chunk; i++) {
        uint64_t start = chunk + peek_32(walk, layout->chunk_stack_field), pc, fp;
        uint64_t sp = start + 8ULL * (uint32_t)java_field(walk, chunk, layout->chunk_sp_field);

        own->chunk = chunk;
        own->chunk_end =
            start + 8ULL * (uint32_t)java_field(walk, chunk, layout->chunk_bottom_field);
        if (layout->chunk_arguments_field)
            own->chunk_end -=
                8ULL * (uint32_t)java_field(walk, chunk, layout->chunk_arguments_field);
        if (sp < own->chunk_end)
            return stack_word(walk, sp - 16, &fp) && stack_word(walk, sp - 8, &pc)
                       ? arrive(walk, pc, sp, sp - 16 + 8 * fp)
                       : STACKRING_END_READ_FAULT;
        chunk = follow_field(walk, &layout->objects, chunk, layout->chunk_parent_field);
    }
    own->chunk = 0;
    return chunk || is_at_barrier ? STACKRING_END_BAD_RUNTIME_FRAME
                                  : arrive(walk, peek(walk, layout->continuation_return),
                                           own->entry_fp, own->entry_fp);
}

/* Leaves a frame whose return address is at `at`, just above the saved frame pointer. */
GLOBAL int sr_hotspot_return(sr_handle handle, uint64_t at, uint64_t sp, uint64_t is_fp_saved)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    HOTSPOT(walk);

    struct hotspot_walk *own = OWN(walk);
    uint64_t fp = REGISTER(walk, ARCH.fp), pc;

    if (own->chunk && sp + 16 >= own->chunk_end)
        return sr_hotspot_enter_chunk(
            handle, follow_field(walk, &layout->objects, own->chunk, layout->chunk_parent_field),
            false);
    if (sp - REGISTER(walk, ARCH.sp) - 1 >= NEAR)
        return STACKRING_END_NO_PROGRESS;
    if ((is_fp_saved && !stack_word(walk, at - 8, &fp)) || !stack_word(walk, at, &pc))
        return STACKRING_END_READ_FAULT;
    /* In a chunk, addresses are kept as distances in words. */
    return arrive(walk, pc, sp, own->chunk ? at - 8 + 8 * fp : fp);
}

UNWIND_INLINE int return_by_fp(sr_handle handle, struct sr_walk *walk)
{
    uint64_t fp = REGISTER(walk, ARCH.fp);

    return sr_hotspot_return(handle, fp + 8, fp + 16, true);
}
