/*
 * CPython. A thread's frames are a linked list. After the outermost coroutine of asyncio's running
 * task come those of the task that awaits it, and so on; and then the event loop's frames.
 */

#include "runtimes/python/coroutines.h"
#include "runtimes/python/threads.h"

/* A caller's frames lie above its callee's. If not, the interpreters came in the wrong order. */
UNWIND_INLINE int end_python_group(sr_handle handle, struct sr_walk *walk, uint64_t anchor)
{
    struct python_walk *own = own_state(walk);

    /* From 3.15 the last entry frame has no frames of its own, and is in the thread state. */
    if (!anchor || walk->managed.list.count == walk->managed.grouped)
        return WALK_ON;
    own->anchor = anchor;
    sr_end_group(handle, anchor);
    return anchor < own->inner_anchor ? STACKRING_END_BAD_RUNTIME_FRAME : WALK_ON;
}

/*
 * An exception that is thrown into a chain of generators, as when a task is cancelled, links their
 * frames but runs only the innermost. Before 3.11, this tells the others: their stacks are saved.
 */
UNWIND_INLINE bool is_thrown_through(sr_handle handle, struct sr_walk *walk)
{
    PYTHON(walk);
    const uint8_t *fields = frame_fields(walk);
    bool is_saved = layout->frame_depth ? SR_FIELD(int32_t, fields, layout->frame_depth) > 0
                                        : SR_FIELD(uint64_t, fields, layout->frame_stack) != 0;

    return is_saved && is_delegating(handle, walk, 0);
}

/*
 * In 3.11, leaves the cframe if the frame that has just been read is its first, and then gives it.
 * A generator that an exception is thrown through still says that it is, from when it last ran.
 */
UNWIND_INLINE uint64_t leave_cframe(struct sr_walk *walk, bool is_generator)
{
    PYTHON(walk);

    if (!layout->frame_is_entry || !frame_fields(walk)[layout->frame_is_entry])
        return 0;

    uint64_t cframe = own->cframe, outer = peek(walk, cframe + layout->cframe_previous);
    /* The frame's own link is set later than the thread's, and cleared earlier. */
    uint64_t caller = peek(walk, outer + layout->cframe_frame);

    if (is_generator && managed->cursor && managed->cursor != caller)
        return 0;
    own->cframe = outer;
    managed->cursor = caller;
    return cframe;
}

/* Whether the next frame is a generator's. Only one that is not can have resumed a task. */
UNWIND_INLINE bool is_generator_next(struct sr_walk *walk)
{
    PYTHON(walk);

    return managed->cursor && read_frame(walk, managed->cursor, layout->frame_size) &&
           generator_of(walk, managed->cursor);
}

UNWIND_INLINE int add_running_frame(sr_handle handle, struct sr_walk *walk)
{
    PYTHON(walk);
    uint64_t frame = managed->cursor;

    if (managed->list.count && is_cycle(managed, frame))
        return STACKRING_END_NO_PROGRESS;
    if (!read_frame(walk, frame, layout->frame_size))
        return STACKRING_END_READ_FAULT;

    const uint8_t *fields = frame_fields(walk);

    managed->cursor = SR_FIELD(uint64_t, fields, layout->frame_previous);
    if (layout->entry_owner && fields[layout->frame_owner] >= layout->entry_owner)
        return end_python_group(handle, walk, frame);

    int outcome = sr_python_frame(handle, frame);

    if (outcome != WALK_ON)
        return outcome;
    if (!add_to_list(walk, managed->frame))
        return STACKRING_END_DEPTH_LIMIT;

    uint64_t generator = generator_of(walk, frame);

    /* Before 3.11, each frame that runs has a call of the native loop to itself. */
    if (layout->code_instructions)
        own->next_anchor = leave_cframe(walk, generator);
    else if (!generator || !is_thrown_through(handle, walk))
        own->next_anchor = SR_NO_ANCHOR;
    else if (!managed->cursor) /* 3.9, and the first patches of 3.10, do not link its caller. */
        return STACKRING_END_BAD_RUNTIME_FRAME;
    if (generator && !is_generator_next(walk) && sr_python_enter_task(handle, generator))
        begin_callbacks(own);
    return WALK_ON;
}

GLOBAL int sr_python_step(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PYTHON(walk);

    int outcome = own->stage == TRYING_CALLBACKS  ? sr_python_try_callback(handle)
                  : own->stage == COUNTING_AWAITS ? count_await(handle, walk)
                  : own->stage == ADDING_AWAITS   ? add_await(handle, walk)
                  : managed->cursor               ? add_running_frame(handle, walk)
                  : managed->list.count && !own->has_many_interpreters
                      ? STACKRING_END_COMPLETE
                      : sr_python_find_thread(handle);

    /* The awaiting tasks are in the running one's group, so that no native frame parts them. */
    if (own->next_anchor && (own->stage == READING_FRAMES || outcome != WALK_ON)) {
        int order = end_python_group(handle, walk, own->next_anchor);

        own->next_anchor = 0;
        outcome = outcome == WALK_ON ? order : outcome;
    }
    return outcome == STACKRING_END_COMPLETE && own->has_gap ? STACKRING_END_READ_FAULT : outcome;
}

RUNTIME_WALKER(python, sr_python_step, NO_STEP, NO_STEP, NO_STEP)
