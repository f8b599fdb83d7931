/*
 * What any walker needs from the platform that it runs on, and how it reads the stack and writes
 * frames through that. bpf/sample/platform.h is the kernel's, and sampler/walk/platform.h the
 * host's. A source file includes one of those before anything else from this folder. The native
 * walker needs a little more: see frames.h.
 */
#pragma once

#include "bpf/walk/compiler.h"
#include "bpf/walk/state.h"
#include "unwind/step.h"

/* NULL only as far as the verifier can tell. */
UNWIND_INLINE struct sr_walk *walk_of(sr_handle handle);
UNWIND_INLINE const volatile struct sr_config *walk_config(const struct sr_walk *walk);

/* Reads the process's memory. If any of it cannot be read, the result is false and all zeros. */
UNWIND_INLINE bool read_bytes(struct sr_walk *walk, void *buffer, uint64_t address, uint32_t size);

/* The length of a C string there, up to SR_MAX_NAME less one; negative if it cannot be read. */
UNWIND_INLINE int64_t string_length(struct sr_walk *walk, uint64_t address);

/* Moves the window so that it has the word at an address of the stack, as that was when sampled. */
GLOBAL int sr_refill(sr_handle handle, uint64_t address);

/*
 * The mapping that holds an address. It is pending if only the sampler can tell. It is a stop
 * without a module if there is none.
 */
UNWIND_INLINE union sr_mapping find_mapping(struct sr_walk *walk, uint64_t address);

/* A set of the table of answers, or NULL. */
UNWIND_INLINE struct sr_answer_set *answer_set(struct sr_walk *walk, uint32_t index);

/* Copies the layout of `managed.runtime` to `managed.layout`. */
UNWIND_INLINE void load_layout(struct sr_walk *walk);

/* Has the sampler describe `managed.function`. Returns its range, or that of a placeholder. */
UNWIND_INLINE uint64_t request_function(struct sr_walk *walk);

/*
 * A witness may vouch for each function by itself, in place of a hash. The first sends a key along
 * with the deferred sample, for the code at an address. In the sampler, the second gives it, or 0.
 */
UNWIND_INLINE void vouch_for_code(struct sr_walk *walk, uint64_t address, uint64_t key);
UNWIND_INLINE uint64_t vouched_key(struct sr_walk *walk, uint64_t address);

UNWIND_INLINE bool range_holds(const struct sr_range *range, uint64_t address)
{
    return address - range->start < range->size;
}

/* A word that is not on the stack; 0 if it cannot be read. */
UNWIND_INLINE uint64_t peek(struct sr_walk *walk, uint64_t address)
{
    uint64_t word;

    read_bytes(walk, &word, address, sizeof word);
    return word;
}

UNWIND_INLINE uint32_t peek_32(struct sr_walk *walk, uint64_t address)
{
    uint32_t word;

    read_bytes(walk, &word, address, sizeof word);
    return word;
}

UNWIND_INLINE uint64_t window_word(const struct sr_walk *walk, uint64_t offset)
{
    return SR_FIELD(uint64_t, walk->stack + offset % SR_WINDOW, 0);
}

UNWIND_INLINE bool stack_word(struct sr_walk *walk, uint64_t address, uint64_t *word)
{
    if (address - walk->window.start >= walk->window.words_end && !sr_refill(walk->handle, address))
        return false;
    *word = window_word(walk, address - walk->window.start);
    return true;
}

/* An element of the walk's array. */
UNWIND_INLINE uint64_t *walk_word(struct sr_walk *walk, uint64_t index)
{
    uint64_t last = walk_config(walk)->last_word;

    OPAQUE(index);
    if (index > last)
        index = last;
    OPAQUE(index);
    return walk->frames + index;
}

/* Where the next frame goes, with SR_SPARE_WORDS of room; NULL if there is none. */
UNWIND_INLINE uint64_t *next_word(struct sr_walk *walk)
{
    uint64_t words = walk->words;

    OPAQUE(words);
    return words <= walk_config(walk)->frame_words ? walk->frames + words : NULL;
}

/* The last word of the frames so far, without its marks. */
UNWIND_INLINE uint64_t last_word(struct sr_walk *walk)
{
    return *walk_word(walk, walk->words - 1) & ~SR_MARKS;
}

/*
 * Gives a value back, by way of memory that the verifier does not follow. A loop that compares a
 * value teaches the verifier more of it in each turn, so that no two paths look alike. With this,
 * each turn is checked once.
 */
UNWIND_INLINE uint64_t untracked(struct sr_walk *walk, uint64_t value)
{
    WRITE_ONCE(walk->untracked, value);
    return READ_ONCE(walk->untracked);
}

/* Repeats a step up to 256 times. Two such loops reach further than the verifier would follow one.
 */
#define UNTIL_OUTCOME(step)                                                                        \
    ({                                                                                             \
        int outcome_ = WALK_ON;                                                                    \
                                                                                                   \
        NO_UNROLL for (int i_ = 0; i_ < 256 && outcome_ == WALK_ON; i_++) outcome_ = (step);       \
        outcome_;                                                                                  \
    })
