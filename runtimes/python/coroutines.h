/*
 * The frames of a task that is suspended. Each of its coroutines has what it awaits on top of its
 * stack of values: see _PyGen_yf() in Objects/genobject.c. So the chain runs from the outermost
 * inwards. It is counted first, and then added back to front.
 *
 * A coroutine is a sort of generator, with the same struct.
 */
#pragma once

#include "runtimes/python/awaiters.h"
#include "runtimes/python/functions.h"

/* The generator that owns the frame which has just been read, or 0. */
UNWIND_INLINE uint64_t generator_of(struct sr_walk *walk, uint64_t frame)
{
    PYTHON(walk);
    const uint8_t *fields = frame_fields(walk);

    if (layout->frame_generator)
        return SR_FIELD(uint64_t, fields, layout->frame_generator);
    return fields[layout->frame_owner] == layout->generator_owner ? frame - layout->generator_frame
                                                                  : 0;
}

/* Whether the plain generator whose frame has just been read is at a `yield from`, not a `yield`.
 */
UNWIND_INLINE bool is_delegating(sr_handle handle, struct sr_walk *walk, uint8_t state)
{
    const uint8_t yield_from = 72, after_yield_from = 2; /* an opcode; an argument of RESUME */
    PYTHON(walk);
    const uint8_t *fields = frame_fields(walk);
    uint64_t position = SR_FIELD(uint64_t, fields, layout->frame_position);

    if (layout->first_suspended != layout->last_suspended)
        return state != layout->first_suspended;
    if (layout->code_instructions)
        return (uint8_t)(sr_python_field(handle, position) >> 24) >= after_yield_from;

    uint64_t code = SR_FIELD(uint64_t, fields, layout->frame_code);
    uint64_t instructions = sr_python_field(handle, code + layout->code_bytes) + layout->bytes_data;

    return (uint8_t)(sr_python_field(handle, instructions +
                                                 ((uint32_t)position << (layout->minor == 10))) >>
                     16) == yield_from;
}

/*
 * If an object is a suspended generator, reads its frame, gives that, and leaves what it awaits in
 * `coroutine`. What __await__(), asend() and anext() give only wraps one, in its first field.
 */
GLOBAL uint64_t sr_python_read_suspended(sr_handle handle, uint64_t object)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PYTHON(walk);

    int kind = sr_python_kind(handle, object);

    own->has_gap |= object && kind == PYTHON_NO_OBJECT;
    for (int i = 0; i < 2 && kind == PYTHON_OTHER; i++) {
        object = peek(walk, field_address(walk, object, 0));
        kind = sr_python_kind(handle, object);
    }
    if (kind != PYTHON_COROUTINE && kind != PYTHON_ASYNC_GENERATOR && kind != PYTHON_GENERATOR)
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
    own->coroutine = kind != PYTHON_GENERATOR || is_delegating(handle, walk, state)
                         ? untagged(sr_python_field(handle, top - 8ULL * layout->awaited_slot))
                         : 0;
    return frame;
}

UNWIND_INLINE uint64_t outermost_coroutine(sr_handle handle, const struct python_walk *own)
{
    return sr_python_field(handle, own->task + own->task_coroutine);
}

UNWIND_INLINE int count_await(sr_handle handle, struct sr_walk *walk)
{
    PYTHON(walk);
    uint64_t frame = sr_python_read_suspended(
        handle, own->awaits ? own->coroutine : outermost_coroutine(handle, own));

    if (frame) {
        own->awaits++;
        return is_cycle(managed, frame) ? STACKRING_END_NO_PROGRESS : WALK_ON;
    }
    own->stage = ADDING_AWAITS;
    own->awaits_left = own->awaits;
    own->coroutine = outermost_coroutine(handle, own);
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

    uint64_t frame = sr_python_read_suspended(handle, own->coroutine);
    uint64_t index = list->count + --own->awaits_left;

    if (!frame)
        return STACKRING_END_BAD_RUNTIME_FRAME;
    if (index >= list_room(walk))
        return WALK_ON;

    int outcome = sr_python_frame(handle, frame);

    *list_word(walk, index) = managed->frame;
    return outcome == WALK_ON && !managed->frame ? STACKRING_END_BAD_RUNTIME_FRAME : outcome;
}
