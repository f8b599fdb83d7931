/*
 * Makes frames. A frame's position is its line, so a function's key has nothing of its code: only
 * its names, arity and file. Code that has been reloaded shares just as much as has not changed.
 */
#pragma once

#include "runtimes/beam/state.h"

GLOBAL int sr_beam_add_atom(sr_handle handle, uint64_t which, uint64_t number)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    BEAM(walk);

    uint64_t term = number << ATOM_TAG_BITS;
    uint64_t atom = peek(walk, peek(walk, page_of_atom(layout, term)) + offset_in_atom_page(term));
    uint64_t length = (uint16_t)peek(walk, atom + ATOM_LENGTH), name = peek(walk, atom + ATOM_NAME);

    if (layout->are_names_terms)
        name = length <= LONGEST_HEAP_BINARY ? untagged(name) + HEAP_BINARY_BYTES
                                             : peek(walk, untagged(name) + SUB_BINARY_BASE) & ~3ULL;
    own->is_unreadable |= !name;
    add_name(walk, which, atom, name, length, 0);
    return 0;
}

/*
 * Only an instruction that calls or can fail has a row of the line table. Any other has the row
 * before it, which may be another clause's.
 */
UNWIND_INLINE void mark_approximate(struct sr_walk *walk)
{
    struct sr_function *function = &walk->managed.function;
    uint64_t mark = (union beam_numbers){.is_approximate = true}.word;

    function->numbers[0] |= mark;
    function->key = sr_mix(function->key, mark);
}

/* The frame for the function that has been begun. No atom is ever freed, so its number will do. */
UNWIND_INLINE uint64_t function_frame(sr_handle handle, struct sr_walk *walk)
{
    BEAM(walk);
    uint64_t range = recall_function(walk, own->names, 0);

    if (!range) {
        sr_beam_add_atom(handle, BEAM_MODULE_NAME, own->names >> 32);
        sr_beam_add_atom(handle, BEAM_FUNCTION_NAME, (uint32_t)own->names);
        range = own->is_unreadable ? 0 : sr_find_function(handle);
    }
    return range ? sr_frame_at(range, line_position(own->line)) : 0;
}

/* The frame for code that is no Erlang function; 0 if such frames are hidden. */
GLOBAL uint64_t sr_beam_stub_frame(sr_handle handle, uint64_t what)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !is_shown(walk, STACKRING_FRAME_JIT))
        return 0;
    begin_function(walk, STACKRING_FRAME_JIT, SR_SHARED,
                   (union beam_numbers){.what = (uint8_t)what}.word, 0);
    return sr_frame_at(sr_find_function(handle), SR_NO_POSITION);
}
