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

/* Sets `next_anchor` if native code has called the frame that has just been read. */
UNWIND_INLINE int note_group_end(sr_handle handle, struct sr_walk *walk, bool is_generator)
{
    PYTHON(walk);

    if (layout->frame_is_entry)
        return leave_cframe(walk, is_generator);
    /* Before 3.11, each frame that runs has a call of the native loop to itself. */
    if (!layout->entry_owner && !(is_generator && is_thrown_through(handle, walk))) {
        own->next_anchor = SR_NO_ANCHOR;
        return WALK_ON;
    }
    /*
     * Any other has a caller. But a generator that yields may be unlinked before it is left, and
     * until the later patches of 3.10, one that is thrown through is not linked at all.
     */
    return managed->cursor ? WALK_ON : STACKRING_END_BAD_RUNTIME_FRAME;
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
    if (layout->entry_owner && fields[layout->frame_owner] >= layout->entry_owner) {
        /* In 3.12, the innermost entry frame gets its link a little after it has been linked. */
        if (layout->has_cframes && !own->is_past_leaf)
            managed->cursor = own->caller;
        own->is_past_leaf = true;
        return end_python_group(handle, walk, frame);
    }

    int outcome = sr_python_frame(handle, frame);

    if (outcome != WALK_ON)
        return outcome;
    if (!add_to_list(walk, managed->frame))
        return STACKRING_END_DEPTH_LIMIT;

    uint64_t generator = generator_of(walk, frame);

    outcome = note_group_end(handle, walk, generator);
    if (outcome != WALK_ON)
        return outcome;
    if ((generator || own->was_async) && !own->has_no_task &&
        sr_python_enter_task(handle, sr_python_driven(handle, frame))) {
        own->was_async = false;
        begin_callbacks(own);
    }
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
    if (outcome == STACKRING_END_COMPLETE && (own->has_gap || own->has_lost_way))
        return own->has_gap ? STACKRING_END_READ_FAULT : STACKRING_END_BAD_RUNTIME_FRAME;
    return outcome;
}

RUNTIME_WALKER(python, sr_python_step, NO_STEP, NO_STEP, NO_STEP)
