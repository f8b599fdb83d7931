/* Python's own list of threads leads to a thread's frames, with the GIL or without. */
#pragma once

#include "runtimes/python/state.h"

enum {
    THREAD_SIZE = 512, /* at most */
};

/* Whether this can be the cframe before one at `inner`. The first of all is in the thread state. */
GLOBAL int sr_python_is_outer(sr_handle handle, uint64_t cframe, uint64_t inner, uint64_t thread)
{
    const uint64_t near = 1 << 20;
    struct sr_walk *walk = walk_of(handle);

    if (!walk || cframe - inner - 1 >= near)
        return false;
    PYTHON(walk);

    uint64_t previous = peek(walk, cframe + layout->cframe_previous);

    return (previous - cframe - 1 < near || previous - thread < THREAD_SIZE) &&
           peek(walk, peek(walk, cframe + layout->cframe_frame) + layout->frame_code);
}

/*
 * The loop's prologue links its cframe to the thread before it fills it in. The one before is then
 * only in a register. This gives 0 if no register has it, and the thread's has no frame yet.
 */
UNWIND_INLINE uint64_t settled_cframe(sr_handle handle, struct sr_walk *walk, uint64_t thread,
                                      uint64_t cframe)
{
    const uint64_t prologue = 192;
    const uint64_t *registers = walk->start.frame.registers.value;
    PYTHON(walk);

    if (registers[UNWIND_PC] - walk->managed.runtime.root - (uint64_t)layout->loop >= prologue)
        return cframe;
    for (unsigned i = 0; i < ARCH.registers; i++)
        if (sr_python_is_outer(handle, registers[i], cframe, thread))
            return registers[i];
    return cframe - thread < THREAD_SIZE || peek(walk, cframe + layout->cframe_frame) ? cframe : 0;
}

UNWIND_INLINE void enter_cframe(struct sr_walk *walk, uint64_t cframe)
{
    PYTHON(walk);

    own->cframe = cframe;
    own->outer_cframe = cframe ? peek(walk, cframe + layout->cframe_previous) : 0;
    own->caller = own->outer_cframe ? peek(walk, own->outer_cframe + layout->cframe_frame) : 0;
}

/*
 * In 3.11 no entry frame tells where the native loop was called. So this ends the group if the
 * frame that has just been read is its cframe's first: the one whose caller is the outer cframe's.
 */
UNWIND_INLINE int leave_cframe(struct sr_walk *walk, bool is_generator)
{
    PYTHON(walk);
    /* A generator that an exception is thrown through has the flag from when it last ran. */
    bool is_flagged =
        frame_fields(walk)[layout->frame_is_entry] && !(is_generator && managed->cursor);
    bool is_leaf = !own->is_past_leaf;

    own->is_past_leaf = true;
    if (managed->cursor != own->caller && !is_flagged)
        return WALK_ON;
    /* The leaf's own link is set later than the thread's, and cleared earlier. */
    if (managed->cursor != own->caller && !is_leaf)
        return STACKRING_END_BAD_RUNTIME_FRAME;
    managed->cursor = own->caller;
    own->next_anchor = own->cframe;
    enter_cframe(walk, own->outer_cframe);
    return WALK_ON;
}

/*
 * A thread may have a state in each interpreter, and frames in several if one has called another.
 * So where there are many, all are searched. The newest comes first, and is nearly always the
 * callee.
 */
GLOBAL int sr_python_find_thread(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PYTHON(walk);

    if (!own->hinted)
        own->hinted = own->has_many_interpreters =
            peek(walk, peek(walk, walk->managed.runtime.root + layout->first_interpreter) +
                           layout->next_interpreter) != 0;
    own->inner_anchor = own->anchor;

    uint64_t *hint = thread_hint(walk), link = own->hinted ? own->link : *hint;
    uint64_t thread = link ? peek(walk, link) : 0;

    if (own->hinted && !thread) {
        own->interpreter =
            peek(walk, own->interpreter ? own->interpreter + layout->next_interpreter
                                        : walk->managed.runtime.root + layout->first_interpreter);
        own->link = own->interpreter + layout->first_thread;
        if (!own->interpreter)
            return STACKRING_END_COMPLETE;
    } else if (own->hinted) {
        own->link = thread + layout->next_thread;
    }
    if (own->hinted++ && is_cycle(managed, own->link))
        return STACKRING_END_NO_PROGRESS;
    if (thread && is_this_thread(walk, peek(walk, thread + layout->thread_id))) {
        *hint = link;
        own->thread = thread;
        own->has_no_task = own->was_async = own->is_past_leaf = false;
        managed->cursor = peek(walk, thread + layout->thread_frame);
        if (layout->has_cframes && managed->cursor) {
            uint64_t cframe = settled_cframe(handle, walk, thread, managed->cursor);

            if (!cframe)
                return STACKRING_END_BAD_RUNTIME_FRAME;
            enter_cframe(walk, cframe);
            managed->cursor = peek(walk, cframe + layout->cframe_frame);
        }
    }
    return WALK_ON;
}
