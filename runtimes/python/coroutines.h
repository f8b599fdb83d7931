/*
 * The frames of a task that is suspended. Each of its coroutines has what it awaits on top of its
 * stack of values: see _PyGen_yf() in Objects/genobject.c. So the chain runs from the outermost
 * inwards. It is counted first, and then added back to front.
 */
#pragma once

#include "runtimes/python/awaiters.h"
#include "runtimes/python/functions.h"

/* Whether the generator whose frame has just been read is at a `yield from`, not a `yield`. */
UNWIND_INLINE bool is_delegating(sr_handle handle, struct sr_walk *walk, uint8_t state)
{
    const uint8_t yield_from = 72, after_yield_from = 2; /* an opcode; an argument of RESUME */
    PYTHON(walk);
    const uint8_t *fields = frame_fields(walk);
    uint64_t position = SR_FIELD(uint64_t, fields, layout->frame_position);

    /* From 3.13 its state tells. Before that, the next instruction does: an opcode and a byte. */
    if (layout->first_suspended != layout->last_suspended)
        return state != layout->first_suspended;
    if (layout->code_instructions)
        return (uint8_t)(sr_python_field(handle, position) >> 24) >= after_yield_from;

    int64_t offset = counted_offset(layout, position);
    uint64_t code = SR_FIELD(uint64_t, fields, layout->frame_code);
    uint64_t instructions = sr_python_field(handle, code + layout->code_bytes) + layout->bytes_data;

    return offset >= 0 &&
           (uint8_t)(sr_python_field(handle, instructions + (uint64_t)offset) >> 16) == yield_from;
}

/*
 * If what is `awaited` is a suspended generator, reads its frame, gives that, and moves on to what
 * it awaits in turn. A class may wrap one in its first slot, as aiohttp's requests do.
 */
GLOBAL uint64_t sr_python_read_suspended(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PYTHON(walk);

    uint64_t object = own->awaited;
    int kind = sr_python_kind(handle, object);

    if (!is_generator(kind)) {
        if (kind == PYTHON_INSTANCE)
            object = peek(walk, field_address(walk, object, 0));
        object = sr_python_generator_in(handle, object);
        kind = sr_python_kind(handle, object);
    }
    if (!object)
        return 0;

    uint64_t frame = object + layout->generator_frame;

    if (layout->frame_generator)
        frame = sr_python_field(handle, frame);
    if (!frame)
        return 0;
    if (!read_frame(walk, frame, layout->frame_size)) {
        own->has_gap = true;
        return 0;
    }

    const uint8_t *fields = frame_fields(walk);
    uint8_t state = layout->frame_state
                        ? fields[layout->frame_state]
                        : (uint8_t)sr_python_field(handle, object + layout->generator_state);
    uint64_t top = layout->frame_stack ? SR_FIELD(uint64_t, fields, layout->frame_stack)
                                       : frame + layout->frame_locals;

    if (state < layout->first_suspended || state > layout->last_suspended)
        return 0;
    if (layout->frame_depth)
        top += 8ULL * SR_FIELD(uint32_t, fields, layout->frame_depth);
    own->awaited = kind != PYTHON_GENERATOR || is_delegating(handle, walk, state)
                       ? untagged(sr_python_field(handle, top - 8ULL * layout->awaited_slot))
                       : 0;
    return frame;
}

/* A whole chain ends in a plain `yield`, or in the iterator of a future. */
UNWIND_INLINE int count_await(sr_handle handle, struct sr_walk *walk)
{
    PYTHON(walk);
    uint64_t frame = sr_python_read_suspended(handle), end = own->awaited;

    if (frame) {
        own->awaits++;
        return is_cycle(managed, frame) ? STACKRING_END_NO_PROGRESS : WALK_ON;
    }
    own->has_lost_way |=
        end && !is_future(walk, sr_python_field(handle, field_address(walk, end, 0)));
    own->stage = ADDING_AWAITS;
    own->awaits_left = own->awaits;
    own->awaited = sr_python_field(handle, own->task + own->task_coroutine);
    return WALK_ON;
}

UNWIND_INLINE int add_await(sr_handle handle, struct sr_walk *walk)
{
    PYTHON(walk);
    struct sr_list *list = &managed->list;

    if (!own->awaits_left) {
        uint32_t room = list_room(walk) - list->count;

        list->count += own->awaits < room ? own->awaits : room;
        begin_callbacks(own);
        return own->awaits > room ? STACKRING_END_DEPTH_LIMIT : WALK_ON;
    }

    uint64_t frame = sr_python_read_suspended(handle);
    uint64_t index = list->count + --own->awaits_left;

    if (!frame)
        return STACKRING_END_BAD_RUNTIME_FRAME;
    if (index >= list_room(walk))
        return WALK_ON;

    int outcome = sr_python_frame(handle, frame);

    *list_word(walk, index) = managed->frame;
    return outcome == WALK_ON && !managed->frame ? STACKRING_END_BAD_RUNTIME_FRAME : outcome;
}
