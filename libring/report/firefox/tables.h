/*
 * The tables that all threads of a Firefox profile share: strings, categories, libraries,
 * functions, frames and stacks.
 */
#pragma once

#include "libring/report/profile.h"

enum {
    NO_INDEX = -1,
    OTHER_CATEGORY = 0,
    FIXED_CATEGORIES = 4,
};

/* A placed_frame becomes one frame for its function, and one for each call inlined there. */
struct frame_range {
    uint32_t first, count;
};

/* These three are keys, and so have no padding. A library has the profile's strings. */
struct firefox_library {
    uint32_t path, build_id;
    int32_t name;
};

struct firefox_function {
    int32_t name, library, source, line, is_managed, is_added;
};

struct firefox_symbol {
    int32_t library, name;
};

struct firefox_frame {
    int32_t function, library, address, symbol, line, inline_depth, category;
};

struct firefox_stack {
    int32_t prefix, frame;
};

/* All zeros but for `profile` is empty. A failure sets `out_of_memory`. */
struct firefox_tables {
    const struct profile *profile;
    struct interner strings, categories, libraries, sources, functions, symbols;
    VECTOR(int32_t) symbol_addresses;
    VECTOR(struct firefox_frame) frames;
    VECTOR(struct frame_range) ranges; /* by the profile's frame */
    struct map added_frames;           /* from a name to its frame, plus one */
    VECTOR(struct firefox_stack) stacks;
    struct map stack_ids; /* from a prefix and a frame to their stack, plus one */
    VECTOR(int32_t) row_stacks;
    bool has_managed, out_of_memory;
};

/* Fills in the tables from the profile's frames and rows. */
void stackring_firefox_fill(struct firefox_tables *tables);

int32_t stackring_firefox_string(struct firefox_tables *tables, const char *text);

void stackring_firefox_free(struct firefox_tables *tables);
