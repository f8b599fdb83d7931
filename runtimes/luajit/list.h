/*
 * Lists the frames of one Lua thread, from the innermost. Those that one C frame runs are a group,
 * and that C frame is its anchor. A coroutine's listing ends at its first function, and the native
 * walk leads on to whatever has resumed it.
 */
#pragma once

#include "runtimes/luajit/interpreter.h"
#include "runtimes/luajit/names.h"
#include "runtimes/luajit/traces.h"

enum {
    MOST_STEPS = 60000,
    MOST_C_FRAMES = 8, /* in a row that run only C code */
};

/* The next C frame of the thread that runs Lua frames, or 0. */
GLOBAL uint64_t sr_lua_next_c_frame(sr_handle handle, uint64_t c_frame)
{
    struct sr_walk *walk = walk_of(handle);

    NO_UNROLL
    for (int i = 0; walk && c_frame && i < MOST_C_FRAMES; i++) {
        uint64_t previous = previous_c_frame(walk, c_frame);

        c_frame = previous > c_frame ? previous : 0;
        if (c_frame && !runs_only_c(walk, c_frame))
            return c_frame;
    }
    return 0;
}

/* Goes to the innermost frame, and forgets any that the listing has had. */
GLOBAL int sr_lua_open(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    begin_listing(walk);
    own->c_frame = own->has_skipped_c_frame ? sr_lua_next_c_frame(handle, own->first_c_frame)
                                            : own->first_c_frame;
    own->current = own->first;
    if (is_bottom(own, own->first.base) || !own->c_frame)
        return STACKRING_END_COMPLETE;
    if (!sr_lua_load(handle, own->first.base, own->first.pc) ||
        (own->is_generated && own->first.pc && own->found.instructions &&
         !has_pc(&own->found, own->first.pc)))
        return STACKRING_END_BAD_RUNTIME_FRAME;
    own->function = own->found;
    own->stage = LUA_FINDS_CALLER;
    return WALK_ON;
}

/* Fills in `caller` from a link that is a distance. Returns whether its instruction has called. */
UNWIND_INLINE bool follow_distance(sr_handle handle, struct sr_walk *walk, uint64_t link)
{
    LUA(walk);
    uint64_t base = own->current.base;
    bool continues = (link & LINK_SORTS) == LINK_CONTINUES;

    own->caller = (struct lua_place){base - (link & ~(uint64_t)LINK_SORTS), 0};
    own->was_from_c =
        link % 4 == LINK_FROM_C ||
        (continues && sr_lua_slot(handle, base, SLOT_CONTINUATION) == CONTINUES_CALLBACK);
    /* C code may run Lua code in the middle of an instruction, as for a finalizer or a hook. */
    if (own->was_from_c)
        own->caller.pc = c_frame_word(walk, sr_lua_next_c_frame(handle, own->c_frame), C_FRAME_PC);
    else if (continues && own->function.identity.sort != LUA_DUMMY)
        own->caller.pc = sr_lua_slot(handle, base, SLOT_CONTINUED_PC);
    return own->caller.pc && !own->was_from_c;
}

GLOBAL int sr_lua_find_caller(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    uint64_t link = sr_lua_slot(handle, own->current.base, SLOT_LINK);
    uint32_t instruction = 0;

    own->range = 0;
    /* A function with variable arguments has moved its frame above them. */
    if ((link & LINK_SORTS) == LINK_VARIADIC) {
        own->current.base -= link - LINK_VARIADIC;
        return link > LINK_SORTS && link < LINK_LIMIT && is_base(own, own->current.base)
                   ? WALK_ON
                   : STACKRING_END_BAD_RUNTIME_FRAME;
    }
    if (is_instruction(link)) {
        instruction = read_code(walk, link);
        own->caller = (struct lua_place){base_of_call(own->current.base, instruction), link};
        own->was_from_c = false;
    } else if (follow_distance(handle, walk, link)) {
        instruction = read_code(walk, own->caller.pc);
    }
    if (own->caller.base >= own->current.base ||
        (!sr_lua_load(handle, own->caller.base, own->caller.pc) &&
         !is_bottom(own, own->caller.base)))
        return STACKRING_END_BAD_RUNTIME_FRAME;
    if (!instruction && !is_instruction(link))
        return name_by(own, LUA_NAMELESS, 0, 0);
    return has_pc(&own->found, own->caller.pc) ? begin_name_search(walk, instruction)
                                               : STACKRING_END_BAD_RUNTIME_FRAME;
}

GLOBAL int sr_lua_add_frame(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    if (sr_lua_may_have_returned(handle)) {
        begin_listing(walk);
        own->is_approximate = true;
    } else if (own->function.identity.sort != LUA_DUMMY) {
        if (!add_to_list(walk, make_frame(handle, walk)))
            return STACKRING_END_DEPTH_LIMIT;
        own->is_approximate &= !own->function.instructions;
    }
    own->current = own->caller;
    own->function = own->found;
    own->stage = LUA_FINDS_CALLER;
    if (!own->was_from_c)
        return is_bottom(own, own->current.base) ? STACKRING_END_BAD_RUNTIME_FRAME : WALK_ON;

    uint64_t next = sr_lua_next_c_frame(handle, own->c_frame);

    sr_end_group(handle, own->c_frame);
    if (!next)
        return STACKRING_END_COMPLETE;
    own->c_frame = next;
    if (!is_bottom(own, own->current.base))
        return WALK_ON;
    /* A C frame is left over, so the innermost has yet to make its first frame, or has left it. */
    own->stage = LUA_OPENS;
    return own->has_skipped_c_frame++ ? STACKRING_END_BAD_RUNTIME_FRAME : WALK_ON;
}

UNWIND_INLINE int take_list_step(sr_handle handle, struct sr_walk *walk)
{
    LUA(walk);

    switch (own->stage) {
    case LUA_FINDS_TRACE:
        return sr_lua_find_trace(handle);
    case LUA_READS_SNAPSHOT:
        return sr_lua_read_snapshot(handle);
    case LUA_FINDS_BASE:
        return find_base(handle, walk) ? WALK_ON : STACKRING_END_BAD_RUNTIME_FRAME;
    case LUA_OPENS:
        return sr_lua_open(handle);
    case LUA_FINDS_CALLER:
        return sr_lua_find_caller(handle);
    case LUA_FINDS_NAME:
        return sr_lua_find_name(handle);
    default:
        return sr_lua_add_frame(handle);
    }
}

/* Goes on after a step. WALK_DECLINED says that the native frame runs no Lua frames. */
GLOBAL int sr_lua_judge_step(sr_handle handle, uint32_t outcome)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    if (outcome == WALK_ON && ++lua_walk(walk)->list_steps < MOST_STEPS)
        return WALK_ON;
    /* A trace that returns to an outer frame moves the base just before its next snapshot. */
    if (outcome == STACKRING_END_BAD_RUNTIME_FRAME && own->is_generated && own->first.pc &&
        own->current.base >= own->trace_base) {
        own->is_approximate = true;
        return begin_at_trace_base(own);
    }
    if (outcome != WALK_DECLINED && own->is_generated && own->stage != LUA_FINDS_TRACE)
        managed->list.notes[managed->list.notes[0] != 0] = REGISTER(walk, ARCH.sp);
    sr_end_group(handle, own->c_frame);
    sr_end_listing(handle, outcome == WALK_DECLINED ? STACKRING_END_COMPLETE
                           : outcome == WALK_ON     ? STACKRING_END_NO_PROGRESS
                                                    : outcome);
    return WALK_ON;
}

/* A listing notes the first trace on the stack, and the last. */
UNWIND_INLINE bool is_listed_trace(struct sr_walk *walk)
{
    const uint64_t *notes = reached_list(walk)->notes;

    return notes[0] == REGISTER(walk, ARCH.sp) || notes[1] == REGISTER(walk, ARCH.sp);
}
