/*
 * Finds the function and the line for an address, as erts_lookup_function_info() does. Only the
 * active list of modules is trusted: the memory of one that has been purged still looks alive.
 */
#pragma once

#include "runtimes/beam/state.h"

enum {
    SEARCHED_AT_ONCE = 256 /* in bytes */
};

/* All ones if one address is not above another. A branch would double the verifier's paths. */
UNWIND_INLINE uint64_t if_not_above(uint64_t address, uint64_t other)
{
    return (uint64_t)((int64_t)(address - other - 1) >> 63);
}

/*
 * Searches `count` entries of `size` bytes, each of which starts with an address. Returns how many
 * of them are not above `address`, and leaves the last of those for found_word(). A read costs more
 * than its bytes, so the last few are read at once.
 */
GLOBAL uint64_t sr_beam_bisect(sr_handle handle, uint64_t entries, uint64_t count, uint64_t size,
                               uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t low = 0, below = 0;

    if (!walk)
        return 0;
    BEAM(walk);

    NO_UNROLL
    for (int i = 0; i < 20 && count * size > SEARCHED_AT_ONCE; i++) {
        uint64_t half = count / 2;
        uint64_t is_in_upper =
            if_not_above(FETCH(uint64_t, walk, entries + size * (low + half)), address);

        low += half & is_in_upper;
        count = half + (count & 1 & is_in_upper);
        OPAQUE(count);
    }

    uint64_t bytes = AT_MOST(count * size, SEARCHED_AT_ONCE);

    own->is_unreadable |=
        !read_bytes(walk, managed->code_object, entries + size * low, (uint32_t)bytes);
    OPAQUE(bytes);
    NO_UNROLL
    for (uint64_t i = 0, at = 0; i < SEARCHED_AT_ONCE / 8 && at < bytes; i++, at += size)
        below -= if_not_above(SR_FIELD(uint64_t, managed->code_object, at), address);
    own->found_at = (uint8_t)((below - 1) * size);
    return low + below;
}

UNWIND_INLINE uint64_t found_word(struct sr_walk *walk, size_t which)
{
    BEAM(walk);

    return SR_FIELD(uint64_t, managed->code_object, own->found_at + 8 * which);
}

/* Where the ranges of the active list are, and how many it has. */
UNWIND_INLINE struct sr_range active_modules(struct sr_walk *walk)
{
    BEAM(walk);
    uint32_t active = FETCH(uint32_t, walk, layout->active_list) % BEAM_MODULE_LISTS;

    return FETCH(struct sr_range, walk, layout->module_lists + active * sizeof(struct module_list));
}

/* Fills in `module`. False if none has the address. */
GLOBAL int sr_beam_find_module(sr_handle handle, uint64_t address)
{
    const uint64_t stretch = address >> 17; /* in which the same module is likely to come again */
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    BEAM(walk);

    struct module_range *module = &own->module;

    if (module->start <= address && address < module->end)
        return true;
    if (recall(walk, stretch, KEPT_MODULE_START, &module->start) &&
        recall(walk, module->start, KEPT_MODULE_END, &module->end) && module->start <= address &&
        address < module->end)
        return true;

    struct sr_range list = active_modules(walk);

    module->end = 0;
    if (!sr_beam_bisect(handle, list.start, list.size, sizeof *module, address))
        return false;
    *module = (struct module_range){found_word(walk, 0), found_word(walk, 1)};
    remember(walk, stretch, KEPT_MODULE_START, module->start);
    remember(walk, module->start, KEPT_MODULE_END, module->end);
    return module->start <= address && address < module->end;
}

UNWIND_INLINE struct list_cell cell_before(const struct sr_walk *walk, uint64_t end)
{
    const uint8_t *cell =
        walk->managed.large_object + (end - sizeof(struct list_cell)) % SR_LARGE_OBJECT_SIZE;

    return (struct list_cell){SR_FIELD(uint64_t, cell, 0), SR_FIELD(uint64_t, cell, 8)};
}

/*
 * Adds some more characters of a file's name to `digest`, and returns the rest of the list. The
 * loader has put each cell just below the one before: see copy_struct_x() in copy.c.
 */
GLOBAL uint64_t sr_beam_digest_cells(sr_handle handle, uint64_t list)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    BEAM(walk);

    uint64_t end = untagged(list) + sizeof(struct list_cell), digest = managed->digest;
    uint64_t in_page = untagged(list) % SR_BLOCK + sizeof(struct list_cell);
    uint64_t size = AT_MOST(in_page, SR_LARGE_OBJECT_SIZE), cells = 0;

    if (!read_bytes(walk, managed->large_object, end - size, (uint32_t)size))
        return 0;
    OPAQUE(size);
    NO_UNROLL
    for (; cells < SR_LARGE_OBJECT_SIZE / sizeof(struct list_cell) &&
           size >= sizeof(struct list_cell) && list != EMPTY_LIST;
         cells++, size -= sizeof(struct list_cell)) {
        struct list_cell cell = cell_before(walk, size);

        if (cell.tail != list - sizeof cell && cell.tail != EMPTY_LIST)
            return 0;
        digest = sr_mix(digest, cell.head);
        list = cell.tail;
    }
    managed->digest = digest;
    managed->text_left += cells;
    return list;
}

/* The hash of a file's name, with its length in the lowest bits; 0 if it is no such list. */
GLOBAL uint64_t sr_beam_hash_file(sr_handle handle, uint64_t list)
{
    const int most_reads = 2 * SR_MAX_NAME * sizeof(struct list_cell) / SR_LARGE_OBJECT_SIZE;
    struct sr_walk *walk = walk_of(handle);
    uint64_t rest = list, hash = 0;

    if (!walk || recall(walk, list, KEPT_FILE, &hash))
        return hash;
    BEAM(walk);

    managed->digest = managed->text_left = 0;
    NO_UNROLL
    for (int i = 0; i < most_reads && rest && rest != EMPTY_LIST; i++)
        rest = sr_beam_digest_cells(handle, rest);
    if (rest == EMPTY_LIST && managed->text_left < SR_MAX_NAME)
        hash = managed->digest * SR_MAX_NAME + managed->text_left;
    remember(walk, list, KEPT_FILE, hash);
    return hash;
}

/* Begins a function without a source location. False if it is none. */
UNWIND_INLINE bool begin_mfa(struct sr_walk *walk, struct mfa mfa)
{
    BEAM(walk);

    own->names = mfa.module >> ATOM_TAG_BITS << 32 | (uint32_t)(mfa.function >> ATOM_TAG_BITS);
    own->line = 0;
    begin_function(walk, managed->runtime.kind, SR_SHARED,
                   (union beam_numbers){.arity = (uint8_t)mfa.arity}.word, 0);
    return is_atom(mfa.module) && is_atom(mfa.function) && mfa.arity <= UINT8_MAX;
}

/* Begins the function again, with the file and line of an address, if its module has any. */
UNWIND_INLINE void add_location(sr_handle handle, struct sr_walk *walk, uint64_t index,
                                uint64_t address)
{
    BEAM(walk);
    uint64_t at = FETCH(uint64_t, walk, own->module.start + MODULE_LINE_TABLE);

    if (!at)
        return;

    struct line_table table = FETCH(struct line_table, walk, at);
    struct module_range rows = FETCH(struct module_range, walk,
                                     at + __builtin_offsetof(struct line_table, rows) + 8 * index);
    uint64_t below = sr_beam_bisect(handle, rows.start, (rows.end - rows.start) / 8, 8, address);
    uint64_t row = (rows.start - table.rows) / 8 + below - 1;
    uint32_t location = !below ? 0
                        : table.location_size == 2
                            ? FETCH(uint16_t, walk, table.locations + 2 * row)
                            : FETCH(uint32_t, walk, table.locations + 4 * row);

    if (!location)
        return;

    uint64_t file = FETCH(uint64_t, walk, table.files + 8ULL * (location >> LINE_BITS));
    uint64_t hash = sr_beam_hash_file(handle, file);
    uint64_t size = hash % SR_MAX_NAME * sizeof(struct list_cell);
    union beam_numbers numbers = {.word = managed->function.numbers[0]};

    own->line = location % (1 << LINE_BITS);
    numbers.line_block = (uint32_t)line_block(own->line);
    begin_function(walk, managed->runtime.kind, SR_SHARED, numbers.word, hash);
    managed->function.texts[BEAM_FILE_NAME] =
        (struct sr_text){untagged(file) + sizeof(struct list_cell) - size, (uint32_t)size};
}

enum code_sort {
    CODE_FOREIGN,
    CODE_STUB,
    CODE_PREAMBLE, /* a module's, before its first function. OTP 25 has jumps to stubs there. */
    CODE_HEADER,   /* a function's, to which only the frames that tracing adds may point */
    CODE_BODY,
};

/* Returns an enum code_sort. In a module it sets `place`, and in a function it begins that. */
GLOBAL int sr_beam_examine(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return CODE_FOREIGN;
    BEAM(walk);

    own->place = 0;
    if (!sr_beam_find_module(handle, address))
        return range_holds(&layout->stubs, address) ? CODE_STUB : CODE_FOREIGN;

    /* The table has one more entry, for the end of the module. */
    uint64_t functions = own->module.start + layout->module_functions;
    uint64_t count = FETCH(uint64_t, walk, own->module.start);
    uint64_t index = sr_beam_bisect(handle, functions, count + 1, 8, address) - 1;

    if (index >= count) {
        own->place = sr_mix(own->module.start, own->module.end);
        return CODE_PREAMBLE;
    }

    uint64_t code = found_word(walk, 0) + FUNCTION_HEADER_SIZE;

    if (!begin_mfa(walk, FETCH(struct mfa, walk, code - sizeof(struct mfa))))
        return CODE_FOREIGN;
    own->place = sr_mix(sr_mix(sr_mix(managed->function.key, own->names), code), own->module.end);
    add_location(handle, walk, index, address);
    return address < code ? CODE_HEADER : CODE_BODY;
}

/* For the witness: `place`, and the source location too. */
UNWIND_INLINE uint64_t located_key(struct sr_walk *walk)
{
    BEAM(walk);

    return sr_mix(sr_mix(own->place, managed->function.key), own->line);
}

/* The address for which the witness vouches in every sample that it has seen. */
#define WHOLE_SAMPLE 0

/* What it says of code whose module it cannot read, as while the kernel moves that page. */
#define WAS_UNREADABLE 1

/* Whether the code that has just been examined is what the thread had at that address. */
UNWIND_INLINE bool is_as_sampled(struct sr_walk *walk, uint64_t address)
{
    BEAM(walk);
    uint64_t vouched = vouched_key(walk, address);

    return managed->heap == SR_HEAP_AS_SAMPLED ||
           (vouched && (vouched == own->place || vouched == located_key(walk)));
}
