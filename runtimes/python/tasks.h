/*
 * The running task of asyncio. A task drives one coroutine, which awaits others in a chain. No
 * header describes the structs of Modules/_asynciomodule.c, and their middles differ between
 * patches. So a task's fields are found around the word that points to its coroutine.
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
};

/* Whether the table's value is the task that drives a coroutine. If so, notes where it points. */
GLOBAL int sr_python_is_task_of(sr_handle handle, uint64_t coroutine)
{
    const uint64_t most = 256;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    PYTHON(walk);

    uint64_t task = own->table.value;

    if (!task)
        return false;

    /* Another thread's task may be freed at any time. */
    uint64_t size = peek(walk, peek(walk, task + layout->object_type) + layout->type_size);

    managed->head_size = 0;
    read_bytes(walk, managed->head, task, (uint32_t)AT_MOST(size, most));
    NO_UNROLL
    for (uint64_t at = 0; at < most && at < size; at += 8) {
        if (SR_FIELD(uint64_t, managed->head, at) == coroutine) {
            own->task_coroutine = (uint8_t)at;
            return true;
        }
    }
    return false;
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

/* From 3.12, a task that has not been given a name has only its number until the name is read. */
UNWIND_INLINE void label_with_name(sr_handle handle, struct sr_walk *walk, uint64_t name)
{
    const uint64_t digit_bits = 30, non_size_bits = 3;
    PYTHON(walk);
    int kind = sr_python_kind(handle, name);

    if (kind == PYTHON_STR && BEGIN_LABEL(walk, "task", "")) {
        struct python_text text = read_str(walk, name);

        add_text_to_label(walk, text.address, text.length, text.width);
    } else if (kind == PYTHON_INT && BEGIN_LABEL(walk, "task", "Task-")) {
        uint64_t number = peek_32(walk, name + layout->int_digits);

        if (peek(walk, name + layout->object_length) >> non_size_bits > 1)
            number |= (uint64_t)peek_32(walk, name + layout->int_digits + 4) << digit_bits;
        sr_add_number_to_label(handle, number);
    }
}

/* If a coroutine is the running task's own, makes that the `task`, and labels the sample with it.
 */
GLOBAL int sr_python_enter_task(sr_handle handle, uint64_t coroutine)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || sr_python_kind(handle, coroutine) != PYTHON_COROUTINE)
        return false;
    PYTHON(walk);

    uint64_t task = 0;

    if (layout->thread_task) {
        own->table.value = sr_python_field(handle, own->thread + layout->thread_task);
        task = sr_python_is_task_of(handle, coroutine) ? own->table.value : 0;
    } else {
        uint64_t tasks = current_tasks(handle, walk);

        if (tasks) {
            open_dict(handle, walk, tasks);
            task = find_task(handle, own, coroutine);
        }
    }
    if (!task)
        return false;
    own->task = task;
    own->loop = sr_python_field(handle, field_address(walk, task, FUTURE_LOOP));
    label_with_name(handle, walk, sr_python_field(handle, task + own->task_coroutine + TASK_NAME));
    return true;
}
