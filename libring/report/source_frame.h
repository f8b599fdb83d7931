/* A frame as the rankings see it: its function, its place in the source, and whose code it is. */
#pragma once

#include <stackring/symbolizer.h>

enum source_traits {
    TRAIT_KERNEL = 1,
    TRAIT_MANAGED = 2,
    /* The C library, an allocator, a language's standard library or a runtime's stub. */
    TRAIT_LIBRARY = 4,
    TRAIT_ADDED = 8, /* no code, but a note such as "[preempted]" */
    TRAIT_INLINED = 16,
    TRAIT_UNNAMED = 32,
    TRAIT_MAY_BE_CLONE = 64,
};

/* Text is the id of a string. It is a key, and so has no padding. */
struct source_frame {
    uint32_t name; /* first, as in a named_frame */
    uint32_t module, build_id;
    uint32_t file;             /* of native code, only in a profile of lines */
    uint32_t line, start_line; /* only in a profile of lines */
    uint64_t traits;
    uint64_t address; /* only in a profile of instructions */
};

/* What decides which frame of a sample is held responsible for it. */
enum sample_cause {
    CAUSE_LEAF,   /* the code that was running, as for a tick of the clock */
    CAUSE_CALLER, /* the application's code that has led into the kernel, as for a wait */
    CAUSE_CALL,   /* the same, but the leaf is the function that is watched, such as malloc() */
};

/* In Go and in managed code, a name such as "cache.cold" is a function's own. */
static inline bool may_be_clone(const struct stackring_location *location)
{
    return location->frame.kind == STACKRING_FRAME_KERNEL ||
           (location->frame.kind == STACKRING_FRAME_NATIVE && !location->go_build_id);
}

uint64_t stackring_location_traits(const struct stackring_reader *reader,
                                   const struct stackring_location *location);

enum sample_cause stackring_sample_cause(const struct stackring_reader *reader,
                                         const struct stackring_sample *sample);
