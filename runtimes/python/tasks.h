/*
 * The running task of asyncio. A task drives one coroutine, which awaits others in a chain. No
 * header describes the structs of Modules/_asynciomodule.c, and their middles differ between
 * patches. So a task's own fields are found from the last of them, its context.
 */
#pragma once

#include "runtimes/python/dicts.h"

/* The first fields of a future. A task is a future, too. */
enum {
    FUTURE_LOOP = 0,
    FUTURE_FIRST_CALLBACK = 1,
    FUTURE_OTHER_CALLBACKS = 3, /* a list of tuples, each of which starts with one */
    FUTURE_AWAITED_BY = 10,     /* from 3.14 */
    FUTURE_STATE = 11,
};

/* In bytes from a task's pointer to its coroutine. */
enum {
    TASK_AWAITED_FUTURE = -8,
    TASK_NAME = 8,
    TASK_CONTEXT = 16,
};

/* Whether the frame that has just been read is that of a function which can await. */
UNWIND_INLINE bool is_async(struct sr_walk *walk, uint64_t frame)
{
    const uint32_t flags = 0x380; /* CO_COROUTINE, CO_ITERABLE_COROUTINE and CO_ASYNC_GENERATOR */
    PYTHON(walk);
    uint64_t code = untagged(SR_FIELD(uint64_t, frame_fields(walk), layout->frame_code));

    return generator_of(walk, frame) && peek_32(walk, code + layout->code_flags) & flags;
}

/*
 * What a task would drive, if the frame that has just been read were its outermost; or 0. That is a
 * coroutine, or an object that stands in for one and passes send() on to it. A frame is not the
 * outermost if the next one awaits it.
 */
GLOBAL uint64_t sr_python_driven(sr_handle handle, uint64_t frame)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PYTHON(walk);

    uint64_t generator = generator_of(walk, frame), next = managed->cursor;
    bool is_stand_in = !generator && own->was_async;

    own->was_async = own->is_next_async || is_async(walk, frame);
    own->is_next_async = false;
    if (!own->was_async && !is_stand_in)
        return 0;

    uint64_t driven = generator ?: untagged(peek(walk, frame + layout->frame_locals));

    if (!next || !read_frame(walk, next, layout->frame_size))
        return driven;
    own->is_next_async = is_async(walk, next);
    /* A stand-in's methods may call each other. */
    own->was_async |= is_stand_in && untagged(peek(walk, next + layout->frame_locals)) == driven;
    return own->is_next_async || (is_stand_in && own->was_async) ? 0 : driven;
}

/* Where a task points to its coroutine. It is 0 for one that is written in Python. */
GLOBAL uint64_t sr_python_task_coroutine(sr_handle handle, uint64_t task)
{
    const uint64_t first = 64, most = 256;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PYTHON(walk);

    uint64_t type = peek(walk, task + layout->object_type);
    uint64_t known = recall_in_process(walk, FACT_TASK_COROUTINE, type);
    uint64_t size = known ? 0 : peek(walk, type + layout->type_size);

    NO_UNROLL
    for (uint64_t at = first; at < most && at < size; at += 8) {
        if (sr_python_kind(handle, peek(walk, task + at)) == PYTHON_CONTEXT) {
            remember_in_process(walk, FACT_TASK_COROUTINE, type, at - TASK_CONTEXT);
            return at - TASK_CONTEXT;
        }
    }
    return known;
}

/* Whether the table's value is the task that drives an object. Another thread's may be freed now.
 */
GLOBAL int sr_python_is_task_of(sr_handle handle, uint64_t object)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    PYTHON(walk);

    uint64_t task = own->table.value, offset = task ? sr_python_task_coroutine(handle, task) : 0;
    uint64_t driven = offset ? peek(walk, task + offset) : 0;

    if (!driven || (driven != object && sr_python_generator_in(handle, driven) != object))
        return false;
    own->task_coroutine = (uint8_t)offset;
    return true;
}

DEFINE_SEARCH(find_task, sr_python_is_task_of)

/*
 * Before 3.14, the dict `_asyncio._current_tasks` has each loop's running task. This gives that, or
 * 0. The answer holds until another module is imported.
 */
UNWIND_INLINE uint64_t current_tasks(sr_handle handle, struct sr_walk *walk)
{
    const uint64_t none = 1;
    PYTHON(walk);
    uint64_t interpreter = sr_python_field(handle, own->thread + layout->thread_interpreter);
    uint64_t modules = sr_python_field(handle, interpreter + layout->interpreter_modules);

    /* There is none once the interpreter is shutting down. */
    if (!modules)
        return 0;
    open_dict(handle, walk, modules);

    uint64_t keys = own->table.keys, count = own->table.count;
    uint64_t tasks = recall_in_process(walk, sr_mix(keys, count), modules);

    if (tasks)
        return tasks & ~none;

    uint8_t had_gap = own->has_gap;
    uint64_t module = sr_python_look_up(handle, TEXT_KEY("_asyncio"));

    /* To keep a module from being imported, a program puts None in its place. */
    if (module &&
        sr_python_kind(handle, peek(walk, field_address(walk, module, 0))) == PYTHON_DICT) {
        open_dict(handle, walk, peek(walk, field_address(walk, module, 0)));
        tasks = sr_python_look_up(handle, TEXT_KEY("_current_tasks"));
    }
    if (tasks)
        own->has_gap = had_gap;
    if (!own->has_gap)
        remember_in_process(walk, sr_mix(keys, count), modules, tasks ?: none);
    return tasks;
}

/* Another thread's loop changes the same dict, and every few times moves its entries. */
UNWIND_INLINE uint64_t task_among(sr_handle handle, struct sr_walk *walk, uint64_t tasks,
                                  uint64_t object)
{
    PYTHON(walk);

    NO_UNROLL
    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t keys = sr_python_field(handle, tasks + layout->dict_keys);

        sr_python_open_keys(handle, keys, 0);

        uint64_t count = own->table.count, task = find_task(handle, own, object);

        if (task || (count >= peek(walk, tasks + layout->object_length) &&
                     keys == peek(walk, tasks + layout->dict_keys)))
            return task;
    }
    own->has_lost_way = true;
    return 0;
}

/* From 3.12, a task that has not been given a name has only its number until the name is read. */
UNWIND_INLINE void label_with_name(sr_handle handle, struct sr_walk *walk, uint64_t name)
{
    const uint64_t digit_bits = 30, non_size_bits = 3;
    PYTHON(walk);
    int kind = sr_python_kind(handle, name);

    own->has_gap |= kind == PYTHON_NO_OBJECT;
    if (kind == PYTHON_STR && BEGIN_LABEL(walk, "task", "")) {
        struct python_text text = read_str(walk, name);

        own->has_gap |= !add_text_to_label(walk, text.address, text.length, text.width);
    } else if (kind == PYTHON_INT && BEGIN_LABEL(walk, "task", "Task-")) {
        uint64_t number = peek_32(walk, name + layout->int_digits);

        if (peek(walk, name + layout->object_length) >> non_size_bits > 1)
            number |= (uint64_t)peek_32(walk, name + layout->int_digits + 4) << digit_bits;
        sr_add_number_to_label(handle, number);
    }
}

/*
 * If an object is what the running task drives, makes that the `task`, and labels the sample with
 * its name.
 */
GLOBAL int sr_python_enter_task(sr_handle handle, uint64_t object)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !object)
        return false;
    PYTHON(walk);

    uint64_t task = 0;

    if (layout->thread_task) {
        own->table.value = sr_python_field(handle, own->thread + layout->thread_task);
        own->has_no_task = !own->table.value;
        task = sr_python_is_task_of(handle, object) ? own->table.value : 0;
    } else {
        uint64_t tasks = current_tasks(handle, walk);

        own->has_no_task = !tasks;
        task = tasks ? task_among(handle, walk, tasks, object) : 0;
    }
    if (!task)
        return false;
    own->task = task;
    own->loop = sr_python_field(handle, field_address(walk, task, FUTURE_LOOP));
    label_with_name(handle, walk, sr_python_field(handle, task + own->task_coroutine + TASK_NAME));
    return true;
}
