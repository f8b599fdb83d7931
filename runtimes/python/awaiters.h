/*
 * Which task awaits another. A future calls its callbacks when it is done, so they lead to the task
 * that is waiting for it: at once, or through other futures, as under gather(). One that does so at
 * once comes first. The names here are those of Lib/asyncio/tasks.py and taskgroups.py.
 */
#pragma once

#include "runtimes/python/tasks.h"

enum {
    MOST_CALLBACKS = 64, /* that are tried on the way from one task to the next */
    MOST_FREE_VARIABLES = 8,
};

UNWIND_INLINE void begin_callbacks(struct python_walk *own)
{
    own->stage = TRYING_CALLBACKS;
    own->future = own->task;
    own->callback = own->tries = own->futures_left = own->has_left_out = 0;
}

/* Whether an object is a future of this loop. It need not be readable, nor be an object. */
UNWIND_INLINE bool is_future(struct sr_walk *walk, uint64_t object)
{
    PYTHON(walk);

    return object >= SR_BLOCK && peek(walk, field_address(walk, object, FUTURE_LOOP)) == own->loop;
}

/* Goes on with the frames of a task. */
GLOBAL int sr_python_go_to_task(sr_handle handle, uint64_t task)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !is_future(walk, task))
        return WALK_ON;
    PYTHON(walk);

    own->task = task;
    own->awaited = sr_python_field(handle, task + own->task_coroutine);
    own->awaits = 0;
    own->stage = COUNTING_AWAITS;
    return is_cycle(managed, task) ? STACKRING_END_NO_PROGRESS : WALK_ON;
}

/* Has the callbacks of a future tried later. */
GLOBAL int sr_python_note_future(sr_handle handle, uint64_t future)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !is_future(walk, future))
        return WALK_ON;
    PYTHON(walk);

    /* If there is no room for it, that matters only if none of the others leads to a task. */
    if (own->futures_left < MOST_FUTURES)
        own->futures[own->futures_left++ % MOST_FUTURES] = future;
    else
        own->has_left_out = true;
    return WALK_ON;
}

/* What a function has in a cell of its closure. The cells are in the order of their names. */
UNWIND_INLINE uint64_t free_variable(sr_handle handle, struct sr_walk *walk, uint64_t cells,
                                     uint64_t index)
{
    PYTHON(walk);
    uint64_t cell = sr_python_field(handle, cells + layout->tuple_items + 8 * index);

    return sr_python_field(handle, field_address(walk, cell, 0));
}

/* The last future in a closure. That is `outer` or `waiter`, whichever variables a patch adds. */
GLOBAL uint64_t sr_python_last_future(sr_handle handle, uint64_t cells)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PYTHON(walk);

    uint64_t count = sr_python_field(handle, cells + layout->object_length);

    NO_UNROLL
    for (uint64_t i = 0; i < MOST_FREE_VARIABLES && i < count; i++) {
        uint64_t object = free_variable(handle, walk, cells, count - 1 - i);

        if (is_future(walk, object))
            return object;
    }
    return 0;
}

/* The future that the first to wait in a Queue's get() has, or 0. See Modules/_collectionsmodule.c.
 */
UNWIND_INLINE uint64_t first_getter(sr_handle handle, struct sr_walk *walk, uint64_t queue)
{
    enum {
        DEQUE_LENGTH,
        DEQUE_LEFT_BLOCK,
        DEQUE_LEFT_INDEX = 3,
        BLOCK_ITEMS = 8
    };
    uint64_t deque = queue ? attribute_of(handle, walk, queue, TEXT_KEY("_getters")) : 0;

    if (!deque || !sr_python_field(handle, field_address(walk, deque, DEQUE_LENGTH)))
        return 0;

    uint64_t block = sr_python_field(handle, field_address(walk, deque, DEQUE_LEFT_BLOCK));
    uint64_t index = sr_python_field(handle, field_address(walk, deque, DEQUE_LEFT_INDEX));

    return sr_python_field(handle, block + BLOCK_ITEMS + 8 * index);
}

/* A library can say which task awaits another. This gives that, if it is only one. */
UNWIND_INLINE uint64_t declared_awaiter(sr_handle handle, struct sr_walk *walk)
{
    const uint64_t is_set = 0xffULL << 40;
    PYTHON(walk);

    if (!layout->knows_awaiters ||
        sr_python_field(handle, field_address(walk, own->task, FUTURE_STATE)) & is_set)
        return 0;
    return sr_python_field(handle, field_address(walk, own->task, FUTURE_AWAITED_BY));
}

/*
 * A callback is a function, or binds one to something. A method and a functools.partial have the
 * function first, and then their object or their arguments. So has the built-in method that wakes a
 * task, but in 3.9 that is an object with only the task in it.
 */
UNWIND_INLINE int follow_callback(sr_handle handle, struct sr_walk *walk, uint64_t callback)
{
    PYTHON(walk);
    uint64_t first = sr_python_field(handle, field_address(walk, callback, 0));
    uint64_t bound = peek(walk, field_address(walk, callback, 1));
    uint64_t task = layout->minor == 9 ? first : bound;

    if (peek(walk, task + own->task_coroutine + (uint64_t)TASK_AWAITED_FUTURE) == own->future)
        return sr_python_go_to_task(handle, task);

    uint64_t function = sr_python_kind(handle, callback) == PYTHON_FUNCTION ? callback
                        : sr_python_kind(handle, first) == PYTHON_FUNCTION  ? first
                                                                            : 0;
    uint64_t name = 0, cells = 0, queue;

    if (function) {
        name = sr_python_text_key(handle, sr_python_field(handle, function + layout->function_name),
                                  0);
        cells = sr_python_field(handle, function + layout->function_closure);
    }
    if (name == TEXT_KEY("gather.<locals>._done_callback") ||
        name == TEXT_KEY("_gather.<locals>._done_callback") ||
        name == TEXT_KEY("_wait.<locals>._on_completion") ||
        name == TEXT_KEY("shield.<locals>._inner_done_callback"))
        return sr_python_note_future(handle, sr_python_last_future(handle, cells));
    if (name == TEXT_KEY("_release_waiter")) /* of wait_for(), before 3.12 */
        return sr_python_note_future(handle, peek(walk, bound + layout->tuple_items));
    if (name == TEXT_KEY("TaskGroup._on_task_done"))
        return sr_python_go_to_task(handle,
                                    attribute_of(handle, walk, bound, TEXT_KEY("_parent_task")));
    if (name == TEXT_KEY("as_completed.<locals>._on_completion"))
        queue = free_variable(handle, walk, cells, 0);
    else if (name == TEXT_KEY("_AsCompletedIterator._handle_completion"))
        queue = attribute_of(handle, walk, bound, TEXT_KEY("_done"));
    else
        return WALK_ON;
    return sr_python_note_future(handle, first_getter(handle, walk, queue));
}

/* After a future's last callback. If no future is left, no task awaits this one. */
UNWIND_INLINE int leave_future(sr_handle handle, struct sr_walk *walk)
{
    PYTHON(walk);

    own->callback = 0;
    if (own->futures_left) {
        own->future = own->futures[--own->futures_left % MOST_FUTURES];
        return WALK_ON;
    }
    own->stage = READING_FRAMES;

    int outcome = sr_python_go_to_task(handle, declared_awaiter(handle, walk));

    own->has_lost_way |= own->has_left_out && own->stage == READING_FRAMES;
    return outcome;
}

GLOBAL int sr_python_try_callback(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PYTHON(walk);

    uint64_t index = own->callback++;
    uint64_t field = index ? FUTURE_OTHER_CALLBACKS : FUTURE_FIRST_CALLBACK;
    uint64_t callback = sr_python_field(handle, field_address(walk, own->future, field));

    if (index && (!callback || index > sr_python_field(handle, callback + layout->object_length)))
        return leave_future(handle, walk);
    if (own->tries == MOST_CALLBACKS) {
        own->has_left_out = true;
        return leave_future(handle, walk);
    }
    own->tries++;
    if (index) {
        uint64_t items = sr_python_field(handle, callback + layout->list_items);
        uint64_t pair = sr_python_field(handle, items + 8 * (index - 1));

        callback = sr_python_field(handle, pair + layout->tuple_items);
    }
    return callback ? follow_callback(handle, walk, callback) : WALK_ON;
}
