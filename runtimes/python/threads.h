/* Python's own list of threads leads to a thread's frames, with the GIL or without. */
#pragma once

#include "runtimes/python/state.h"

/* Whether this can be the cframe before one at `inner`. The first of all is in the thread state. */
GLOBAL int sr_python_is_outer(sr_handle handle, uint64_t cframe, uint64_t inner, uint64_t thread)
{
    const uint64_t near = 1 << 20, in_thread = 512;
    struct sr_walk *walk = walk_of(handle);

    if (!walk || cframe - inner - 1 >= near)
        return false;
    PYTHON(walk);

    uint64_t previous = peek(walk, cframe + layout->cframe_previous);

    return (previous - cframe - 1 < near || previous - thread < in_thread) &&
           peek(walk, peek(walk, cframe + layout->cframe_frame) + layout->frame_code);
}

/*
 * The loop's prologue links its cframe to the thread before it fills it in. The one before is then
 * only in a register.
 */
UNWIND_INLINE uint64_t settled_cframe(sr_handle handle, struct sr_walk *walk, uint64_t thread,
                                      uint64_t cframe)
{
    const uint64_t prologue = 192;
    const uint64_t *registers = walk->start.frame.registers.value;
    PYTHON(walk);

    if (registers[UNWIND_PC] - walk->managed.runtime.root - (uint64_t)layout->loop < prologue)
        for (unsigned i = 0; i < ARCH.registers; i++)
            if (sr_python_is_outer(handle, registers[i], cframe, thread))
                return registers[i];
    return cframe;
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
        managed->cursor = own->cframe = peek(walk, thread + layout->thread_frame);
        if (layout->has_cframes) {
            own->cframe = settled_cframe(handle, walk, thread, own->cframe);
            managed->cursor = peek(walk, own->cframe + layout->cframe_frame);
        }
    }
    return WALK_ON;
}
