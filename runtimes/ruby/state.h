/* What the parts of Ruby's walker share. */
#pragma once

#include "bpf/runtime.h"
#include "runtimes/ruby/layout.h"

/* The managed `cursor` is the current control frame, once the thread's have been found. */
struct ruby_walk {
    uint64_t first, end; /* of the control frames */
    uint64_t thread;
    uint64_t environment;          /* the current frame's, and then each around it */
    uint64_t entry, method, owner; /* of its method: see sr_ruby_read_method() */
    uint16_t modules, searched; /* words that lead to thread-local storage; and how many are done */
    uint8_t is_in_eval;         /* the current frame's code has been compiled by `eval` */
    uint8_t is_past_rescue;     /* its line has been given already, by a clause in it */
};

_Static_assert(sizeof(struct ruby_walk) <= 8 * SR_OWN_WORDS, "it must fit a walk");

#define RUBY(walk)                                                                                 \
    __attribute__((unused)) struct sr_managed *managed = &(walk)->managed;                         \
    __attribute__((unused)) struct ruby_walk *own = own_state(walk);                               \
    __attribute__((unused)) const struct ruby_layout *layout = (const void *)(walk)->managed.layout

/* What the walker keeps for a process, by remember_in_process(). No serial number is 0. */
enum ruby_fact {
    FACT_WAY_TO_CONTEXT,
    FACT_SHAPES,
    FACT_NAME_ID,
};

UNWIND_INLINE bool is_address(uint64_t word)
{
    return word >= SR_BLOCK && word % 8 == 0 && word >> 48 == 0;
}

/* An object's flags, which have its type; 0 for a value that is no object. */
UNWIND_INLINE uint64_t flags_of(struct sr_walk *walk, uint64_t value)
{
    return is_address(value) ? peek(walk, value) : 0;
}
