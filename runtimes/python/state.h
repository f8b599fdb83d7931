/* What the parts of Python's walker share. */
#pragma once

#include "bpf/runtime.h"
#include "runtimes/python/layout.h"

/* What the next step does. All but the first are for the tasks that await the running one. */
enum python_stage {
    READING_FRAMES,
    TRYING_CALLBACKS,
    COUNTING_AWAITS,
    ADDING_AWAITS,
};

enum {
    MOST_FUTURES = 4,
};

/* The entries of a dict that have yet to be looked at, and the last that was: see dicts.h. */
struct python_table {
    uint64_t keys;   /* the address of the first key */
    uint64_t values; /* that of the first value, if the values are apart from the keys */
    uint64_t key, value;
    uint32_t count;
    uint8_t stride, buffered;
};

/* The managed `cursor` is the thread's next frame, once the thread has been found. */
struct python_walk {
    uint64_t interpreter, link; /* the search goes on with the thread that `link` points to */
    uint64_t thread, code_type;
    uint64_t cframe, outer_cframe, caller; /* the last is the outer one's current frame */
    uint64_t anchor, inner_anchor; /* the latest; and the last of the states before this one */
    uint64_t next_anchor;          /* ends the group after the awaiting tasks, unless it is 0 */
    struct python_table table;

    uint64_t loop;   /* the event loop */
    uint64_t task;   /* the last that has been found */
    uint64_t future; /* that, or one that it leads to, whose callbacks are being tried */
    uint64_t futures[MOST_FUTURES]; /* others that it leads to, whose turn is yet to come */
    uint64_t awaited;               /* what comes next in the task's chain of coroutines */
    uint32_t awaits, awaits_left;   /* frames in that chain */
    uint32_t hinted;
    uint8_t stage, has_many_interpreters, is_past_leaf;
    uint8_t task_coroutine;  /* the offset of a task's outermost coroutine */
    uint8_t callback, tries; /* the future's next one; and how many have been tried for the task */
    uint8_t futures_left, has_left_out;
    uint8_t was_async; /* the last frame was a coroutine's, and not the outermost of a task */
    uint8_t is_next_async;
    uint8_t has_no_task; /* none is running */
    /* Frames may be missing, as something could not be read, or could not be followed. */
    uint8_t has_gap, has_lost_way;
    uint8_t candidates; /* see methods.h */
};

_Static_assert(sizeof(struct python_walk) <= 8 * SR_OWN_WORDS, "it must fit a walk");

#define PYTHON(walk)                                                                               \
    __attribute__((unused)) struct sr_managed *managed = &(walk)->managed;                         \
    __attribute__((unused)) struct python_walk *own = own_state(walk);                             \
    __attribute__((unused)) const struct python_layout *layout =                                   \
        (const void *)(walk)->managed.layout

/* What the walker keeps for a process, by remember_in_process(). No address is as small. */
enum python_fact {
    FACT_KIND,
    FACT_METHOD,
    FACT_TASK_COROUTINE,
};

/* From 3.14, a frame's references have tags in their low bits. */
UNWIND_INLINE uint64_t untagged(uint64_t reference)
{
    return reference & ~7ULL;
}
