/* Finds the method that holds an address, as ExecutionManager does in vm/codeman.cpp. */
#pragma once

#include "runtimes/dotnet/state.h"

enum {
    /* The flags of a range section */
    RANGE_COLLECTIBLE = 1,
    RANGE_CODE_HEAP = 2,
    RANGE_STUBS = 4,

    MOST_FRAGMENTS = 32, /* in one entry of the map, which is for 128 KiB */
    NIBBLE_BYTES = 32,   /* of code */
    UNIT_BYTES = 8 * NIBBLE_BYTES,
    UNITS_PER_READ = 32, /* so the kernel can search back through 4 MiB of code */

    COMPILED_CLAUSE_SIZE = 32,
    PRECOMPILED_CLAUSE_SIZE = 24,
};

/* The low bit of a pointer in the map says that what it leads to may be freed. */
UNWIND_INLINE uint64_t untagged(uint64_t pointer)
{
    return pointer & ~1ULL;
}

/* Fills in `base`, `owner` and `is_collectible`, and returns an enum code_sort. */
GLOBAL int sr_dotnet_find_section(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return CODE_FOREIGN;
    DOTNET(walk);

    uint64_t next = layout->range_map, section = 0;

    for (int shift = 49; shift >= 17 && next; shift -= 8)
        next = untagged(FETCH(uint64_t, walk, next + 8 * (address >> shift & 0xff)));
    NO_UNROLL
    for (int i = 0; i < MOST_FRAGMENTS && next && !section; i++) {
        fetch_object(walk, next, 32);
        if (address >= OBJECT_FIELD(uint64_t, walk, layout->fragment_begin) &&
            address < OBJECT_FIELD(uint64_t, walk, layout->fragment_end))
            section = OBJECT_FIELD(uint64_t, walk, layout->fragment_section);
        next = untagged(OBJECT_FIELD(uint64_t, walk, layout->fragment_next));
    }
    own->is_collectible = own->is_filter = false;
    if (!section || !fetch_object(walk, section, 56))
        return CODE_FOREIGN;

    uint32_t flags = OBJECT_FIELD(uint32_t, walk, layout->section_flags);

    own->base = OBJECT_FIELD(uint64_t, walk, layout->section_begin);
    own->owner = OBJECT_FIELD(
        uint64_t, walk, flags & RANGE_CODE_HEAP ? layout->section_heap : layout->section_module);
    own->is_collectible = flags & RANGE_COLLECTIBLE;
    return flags & RANGE_STUBS       ? CODE_STUB
           : flags & RANGE_CODE_HEAP ? CODE_COMPILED
                                     : CODE_PRECOMPILED;
}

/*
 * The nibble map has four bits for each 32 bytes of a code heap: 0, or one more than the offset in
 * them, in fours, at which a method starts. Eight make a unit, with the first at the top. From .NET
 * 10, a unit that one method covers whole has that method's offset instead, and ends above 8.
 *
 * This gives the start of the last method, from the unit at `first` on, that is not after `offset`;
 * or 0. All three are offsets into the heap.
 */
GLOBAL uint64_t sr_dotnet_start_in_unit(uint64_t unit, uint64_t first, uint64_t offset)
{
    if (unit % 16 > 8)
        return unit - unit % 16 + 4 * (unit % 16 - 9);
    NO_UNROLL
    for (uint64_t bucket = UNIT_BYTES; bucket && unit; unit /= 16) {
        bucket -= NIBBLE_BYTES;

        uint64_t start = first + bucket + 4 * (unit % 16 - 1);

        if (unit % 16 && start <= offset)
            return start;
    }
    return 0;
}

/* The same for the units from `last` back to a multiple of UNITS_PER_READ. */
GLOBAL uint64_t sr_dotnet_start_in_units(sr_handle handle, uint64_t map, uint64_t last,
                                         uint64_t offset)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t first = last - last % UNITS_PER_READ, start = 0;

    if (!walk || !fetch_object(walk, map + 4 * first, (uint8_t)(4 * (last - first + 1))))
        return 0;
    NO_UNROLL
    for (uint64_t back = 0; back < UNITS_PER_READ && back <= last - first && !start; back++) {
        uint32_t unit = OBJECT_FIELD(uint32_t, walk, 4 * (last - first - back));

        if (unit)
            start = sr_dotnet_start_in_unit(unit, (last - back) * UNIT_BYTES, offset);
    }
    return start;
}

/* Where the method or stub starts that holds an address of the code heap `owner`; or 0. */
GLOBAL uint64_t sr_dotnet_find_start(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    DOTNET(walk);

    fetch_object(walk, own->owner, 48);

    uint64_t base = OBJECT_FIELD(uint64_t, walk, layout->heap_map_base);
    uint64_t map = OBJECT_FIELD(uint64_t, walk, layout->heap_nibble_map);
    uint64_t last = (address - base) / UNIT_BYTES;

    NO_UNROLL
    for (uint64_t i = 0; i < MOST_FURTHER_READS && (int64_t)last >= 0 && may_search_on(own, i);
         i++) {
        uint64_t start = sr_dotnet_start_in_units(handle, map, last, address - base);

        if (start)
            return base + start;
        last -= last % UNITS_PER_READ + 1;
        OPAQUE(last);
    }
    return 0;
}

/* A table's entries start with an offset, by which they are sorted. Counts those up to `offset`. */
GLOBAL uint64_t sr_dotnet_count_up_to(sr_handle handle, uint64_t table, uint64_t count,
                                      uint64_t entry_size, uint64_t offset)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t below = 0;

    NO_UNROLL
    for (int i = 0; walk && i < ROW_BITS && count; i++) {
        uint64_t half = count / 2;
        /* All ones if it is below. With a branch, the verifier would follow every search. */
        uint64_t is_below =
            (uint64_t)((int64_t)(FETCH(uint32_t, walk, table + (below + half) * entry_size) -
                                 offset - 1) >>
                       63);

        OPAQUE(is_below);
        below += is_below & (half + 1);
        count = half - (is_below & (~count & 1));
    }
    return below;
}

/* Reads the function that holds an offset from a table of them. Returns its row, or -1. */
UNWIND_INLINE int64_t find_in_functions(struct sr_walk *walk, uint64_t table, uint64_t count,
                                        uint64_t offset, struct runtime_function *function)
{
    uint64_t row = sr_dotnet_count_up_to(walk->handle, table, count, sizeof *function, offset) - 1;

    return row < count &&
                   fetch_bytes(walk, function, table + row * sizeof *function, sizeof *function) &&
                   offset < function->end
               ? (int64_t)row
               : -1;
}

enum {
    CLAUSE_IS_OTHER,
    CLAUSE_IS_FOUND,
    CLAUSE_IS_TOO_FAR,
};

/* It fills in `is_filter`. The filter's offset ends the clause, but for any padding: vm/eexcp.h. */
GLOBAL int sr_dotnet_try_clause(sr_handle handle, uint64_t clauses, uint64_t index, uint64_t size,
                                uint64_t offset)
{
    const uint32_t has_filter = 1, handler_at = 12,
                   filter_at = size == COMPILED_CLAUSE_SIZE ? 24 : 20;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return CLAUSE_IS_TOO_FAR;
    DOTNET(walk);

    if (!may_search_on(own, index))
        return CLAUSE_IS_TOO_FAR;
    fetch_object(walk, clauses + index * size, (uint8_t)size);
    own->is_filter = OBJECT_FIELD(uint32_t, walk, 0) & has_filter &&
                     OBJECT_FIELD(uint32_t, walk, filter_at) == offset;
    return own->is_filter || OBJECT_FIELD(uint32_t, walk, handler_at) == offset ? CLAUSE_IS_FOUND
                                                                                : CLAUSE_IS_OTHER;
}

/* Whether one of a method's clauses has its handler or its filter at an offset. */
GLOBAL int sr_dotnet_find_clause(sr_handle handle, uint64_t clauses, uint64_t count, uint64_t size,
                                 uint64_t offset)
{
    NO_UNROLL
    for (uint64_t i = 0; i < MOST_FURTHER_READS; i++) {
        OPAQUE(count);

        int result =
            i < count ? sr_dotnet_try_clause(handle, clauses, i, size, offset) : CLAUSE_IS_TOO_FAR;

        if (result != CLAUSE_IS_OTHER)
            return result == CLAUSE_IS_FOUND;
    }
    return false;
}

/* For an address in a code heap, fills in `header`, `function` and `body`. False for a stub. */
GLOBAL int sr_dotnet_find_compiled(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t start = sr_dotnet_find_start(handle, address);

    if (!walk || !start)
        return false;
    DOTNET(walk);

    own->header = FETCH(uint64_t, walk, start - 8);
    if (own->header <= layout->last_stub_kind)
        return false;

    uint64_t table = own->header + layout->header_functions;

    fetch_bytes(walk, &own->body, table, sizeof own->body);
    own->function = own->body;
    if (address - own->base < own->body.end)
        return true;
    if (find_in_functions(walk, table,
                          FETCH(uint32_t, walk, own->header + layout->header_function_count),
                          address - own->base, &own->function) < 0)
        return false;

    /* The header's second field leads to the clauses, which follow their count and a word. */
    uint64_t clauses = FETCH(uint64_t, walk, own->header + 8);

    sr_dotnet_find_clause(handle, clauses + 8, FETCH(uint32_t, walk, clauses - 8),
                          COMPILED_CLAUSE_SIZE, own->function.begin - own->body.begin);
    return true;
}

/* A section of the image, as its size above its offset; or 1 if it has none. */
GLOBAL uint64_t sr_dotnet_image_section(sr_handle handle, uint64_t type)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 1;
    DOTNET(walk);

    uint64_t found = recall_in_process(walk, own->base, type);

    if (found)
        return found;

    uint64_t header = FETCH(uint64_t, walk, own->owner + layout->precompiled_header);
    uint32_t count = FETCH(struct precompiled_header, walk, header).section_count;

    found = 1;
    NO_UNROLL
    for (uint64_t i = 0; i < MOST_SECTIONS && i < count; i++) {
        struct precompiled_section section =
            FETCH(struct precompiled_section, walk,
                  header + sizeof(struct precompiled_header) + i * sizeof section);

        if (section.type == type) {
            found = (uint64_t)section.size << 32 | section.offset;
            break;
        }
    }
    if (!own->failure)
        remember_in_process(walk, own->base, type, found);
    return found;
}

/*
 * If the precompiled `function` is an exception handler, gives the offset of its method's body;
 * else 0. The image lists the methods that have handlers, and where their clauses start.
 */
GLOBAL uint64_t sr_dotnet_handler_owner(sr_handle handle)
{
    struct method {
        uint32_t begin, clauses, next_begin, next_clauses;
    };
    const uint32_t entry_size = 8;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    DOTNET(walk);

    uint64_t section = sr_dotnet_image_section(handle, SECTION_HANDLERS);
    uint64_t table = own->base + (uint32_t)section;
    uint64_t count = sr_dotnet_count_up_to(handle, table, (section >> 32) / entry_size, entry_size,
                                           own->function.begin);

    if (!count)
        return 0;

    struct method method = FETCH(struct method, walk, table + (count - 1) * entry_size);
    uint32_t offset = own->function.begin - method.begin;

    return offset && sr_dotnet_find_clause(handle, own->base + method.clauses,
                                           (method.next_clauses - method.clauses) /
                                               PRECOMPILED_CLAUSE_SIZE,
                                           PRECOMPILED_CLAUSE_SIZE, offset)
               ? method.begin
               : 0;
}

/*
 * For an address in an image, fills in `row`, `function` and `body`, and makes `owner` the
 * ReadyToRunInfo. False for a stub.
 */
GLOBAL int sr_dotnet_find_precompiled(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    DOTNET(walk);

    /* One image can have the code of several assemblies. */
    own->owner = FETCH(uint64_t, walk, own->owner + layout->module_precompiled);
    own->owner = FETCH(uint64_t, walk, own->owner + layout->precompiled_composite);

    uint64_t section = sr_dotnet_image_section(handle, SECTION_FUNCTIONS);
    uint64_t table = own->base + (uint32_t)section, count = (section >> 32) / sizeof own->function;
    int64_t row = find_in_functions(walk, table, count, address - own->base, &own->function);
    /* A handler follows the rest of its method without a gap, which few bodies do. */
    uint64_t before = table + (uint64_t)(row - 1) * sizeof own->function;
    bool may_be_handler =
        row > 0 && FETCH(struct runtime_function, walk, before).end == own->function.begin;
    uint64_t body = may_be_handler ? sr_dotnet_handler_owner(handle) : 0;

    own->body = own->function;
    if (body)
        row = find_in_functions(walk, table, count, body, &own->body);
    own->row = (uint64_t)row;
    return row >= 0;
}

/* Returns an enum code_sort, having filled in what that sort has. */
UNWIND_INLINE int find_code(struct sr_walk *walk, uint64_t address)
{
    ((struct dotnet_walk *)own_state(walk))->failure = 0;

    int sort = sr_dotnet_find_section(walk->handle, address);

    if (sort == CODE_COMPILED && !sr_dotnet_find_compiled(walk->handle, address))
        return CODE_STUB;
    if (sort == CODE_PRECOMPILED && !sr_dotnet_find_precompiled(walk->handle, address))
        return CODE_STUB;
    return sort;
}
