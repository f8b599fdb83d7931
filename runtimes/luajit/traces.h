/*
 * Finds the innermost frame while a trace runs. A trace inlines calls, and writes no frames for
 * them. But its *snapshots* say how to rebuild the Lua stack should it exit, and each has a stretch
 * of its machine code: see lj_snap.c. Within a stretch, calls begin and end without a sign. So the
 * frames are those of the last snapshot that the next one still has.
 */
#pragma once

#include "runtimes/luajit/stack.h"

enum {
    /* Hints at the number of the trace at an address are kept for spans of these sizes. */
    NEAR_SPAN = 1 << 10,
    FAR_SPAN = 1 << 16,
    NO_TRACES = 1, /* in a page */
    TRACES_PER_STEP = 16,
};

/* Whether a trace has the current frame's code. If so, `code_object` is a copy of it. */
GLOBAL int sr_lua_is_in_trace(sr_handle handle, uint64_t number)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    LUA(walk);

    const uint8_t *trace = managed->code_object;
    uint64_t address =
        number && number < own->trace_count ? peek(walk, own->traces + 8 * number) : 0;

    if (!address || !read_bytes(walk, managed->code_object, address, layout->trace_size))
        return false;

    /* On arm64 each trace is followed by a jump for each exit, and up to five more instructions. */
    uint64_t stubs =
        IS_ARM64 ? 4 * (SR_FIELD(uint16_t, trace, layout->trace_snapshot_count) + 5) : 0;

    return frame_address(walk) - SR_FIELD(uint64_t, trace, layout->trace_code) <
           SR_FIELD(uint32_t, trace, layout->trace_code_size) + stubs;
}

UNWIND_INLINE int begin_at_trace_base(struct lua_listing *own)
{
    own->first = (struct lua_place){own->trace_base, 0};
    own->last.count = 0;
    own->stage = LUA_OPENS;
    return WALK_ON;
}

/* On x86-64 all traces share the stubs for their exits, which push twice and jump. */
UNWIND_INLINE bool is_in_exit_stub(struct sr_walk *walk, uint64_t code)
{
    LUA(walk);
    uint64_t pushed = own->c_frame - 16 - REGISTER(walk, ARCH.sp) -
                      SR_FIELD(uint16_t, managed->code_object, layout->trace_spills);
    uint8_t opcode = (uint8_t)code;

    if (IS_ARM64 || !walk->state.frame.exact)
        return false;
    return pushed == 16 ? opcode == 0xe9 || opcode == 0xff
                        : pushed <= 8 && (opcode == 0x6a || (pushed && opcode == 0xeb));
}

/* With its address, this tells a page of code from a later one in its place. */
UNWIND_INLINE uint64_t page_key(struct sr_walk *walk, uint64_t address)
{
    return sr_mix(NO_TRACES, peek(walk, address - address % SR_BLOCK));
}

/* On x86-64 a trace stores its number, though not at once. Returns WALK_DECLINED for other code. */
GLOBAL int sr_lua_begin_trace_search(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    uint64_t address = frame_address(walk);

    own->traces = peek(walk, global_at(walk, layout->traces));
    own->trace_count =
        peek_32(walk, global_at(walk, layout->traces + layout->trace_count_after_traces));
    own->stage = LUA_READS_SNAPSHOT;
    if (sr_lua_is_in_trace(handle, peek_32(walk, global_at(walk, layout->vm_state))))
        return WALK_ON;
    if (is_in_exit_stub(walk, peek_32(walk, address)))
        return begin_at_trace_base(own);
    if (recall_in_process(walk, address / SR_BLOCK, page_key(walk, address)) == NO_TRACES)
        return WALK_DECLINED;
    own->trace_hint = (uint32_t)(recall_in_process(walk, address / NEAR_SPAN, NEAR_SPAN)
                                     ?: recall_in_process(walk, address / FAR_SPAN, FAR_SPAN));
    own->stage = LUA_FINDS_TRACE;
    return WALK_ON;
}

/* Traces that lie together have numbers close together, so this works outwards from the hint. */
GLOBAL int sr_lua_find_trace(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    uint64_t address = frame_address(walk);

    if (own->traces_tried / 2 > (own->trace_count < UINT16_MAX ? own->trace_count : UINT16_MAX)) {
        remember_in_process(walk, address / SR_BLOCK, page_key(walk, address), NO_TRACES);
        return WALK_DECLINED;
    }
    NO_UNROLL
    for (int i = 0; i < TRACES_PER_STEP; i++) {
        uint64_t tried = READ_ONCE(own->traces_tried);
        uint64_t number = own->trace_hint + (tried % 2 ? (tried + 1) / 2 : -(tried / 2));

        own->traces_tried++;
        if (sr_lua_is_in_trace(handle, number)) {
            remember_in_process(walk, address / NEAR_SPAN, NEAR_SPAN, number);
            remember_in_process(walk, address / FAR_SPAN, FAR_SPAN, number);
            own->stage = LUA_READS_SNAPSHOT;
            break;
        }
    }
    return WALK_ON;
}

/* Whether a snapshot's code begins at or before an offset. If so, `head` is a copy of it. */
GLOBAL int sr_lua_has_passed(sr_handle handle, uint64_t index, uint64_t offset)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    LUA(walk);

    const uint8_t *trace = managed->code_object;

    return index < SR_FIELD(uint16_t, trace, layout->trace_snapshot_count) &&
           read_bytes(walk, managed->head,
                      SR_FIELD(uint64_t, trace, layout->trace_snapshots) +
                          index * layout->snapshot_size,
                      layout->snapshot_size) &&
           SR_FIELD(uint16_t, managed->head, layout->snapshot_code) * (IS_ARM64 ? 4ULL : 1) <=
               offset;
}

/* The snapshot in `head`. */
UNWIND_INLINE struct lua_snapshot snapshot_in_head(struct sr_walk *walk)
{
    LUA(walk);

    return (struct lua_snapshot){
        SR_FIELD(uint64_t, managed->code_object, layout->trace_entries) +
            4ULL * SR_FIELD(uint32_t, managed->head, layout->snapshot_first_entry),
        managed->head[layout->snapshot_entry_count]};
}

GLOBAL int sr_lua_read_snapshot(sr_handle handle)
{
    /* A trace that goes on to another moves the base, and has no more than this left to run. */
    const uint64_t after_moving_base = IS_ARM64 ? 8 : 12;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    const uint8_t *trace = managed->code_object;
    uint64_t offset = frame_address(walk) - SR_FIELD(uint64_t, trace, layout->trace_code);
    uint64_t size = SR_FIELD(uint32_t, trace, layout->trace_code_size), index = 0;

    /* The result is 0 or 1. A branch on it would double the paths that the verifier follows. */
    NO_UNROLL
    for (uint64_t bit = 1 << 10; bit; bit /= 2)
        if (bit < SR_FIELD(uint16_t, trace, layout->trace_snapshot_count))
            index += bit * (uint32_t)sr_lua_has_passed(handle, index + bit, offset);
    if (offset >= size || !sr_lua_has_passed(handle, index, offset))
        return begin_at_trace_base(own);
    own->constants = SR_FIELD(uint64_t, trace, layout->trace_constants);
    own->last = snapshot_in_head(walk);
    /* A loop ends without inlined frames. Any other trace ends as its last snapshot has it. */
    if (sr_lua_has_passed(handle, index + 1, UINT64_MAX))
        own->next = snapshot_in_head(walk);
    else if (!SR_FIELD(uint32_t, trace, layout->trace_loop))
        own->next = own->last;

    /* The entries are followed by the next instruction's address, above the innermost base. */
    uint64_t place = peek(walk, own->last.entries + 4 * own->last.count);

    own->first = (struct lua_place){own->trace_base + 8 * (place % 256), place / 256 + 4};
    if (SR_FIELD(uint16_t, trace, layout->trace_link) && place % 256 &&
        size - offset <= after_moving_base && base_register(walk) == own->trace_base) {
        own->first.base = own->trace_base;
        own->last.count = 0;
    }
    own->stage = LUA_OPENS;
    return WALK_ON;
}

UNWIND_INLINE bool is_slot_kept(sr_handle handle, const struct lua_listing *own, uint64_t below)
{
    uint64_t slot = slot_at(own, own->current.base - below);

    return find_entry(handle, &own->last, slot) == find_entry(handle, &own->next, slot);
}

/* Whether the current frame is an inlined one whose call may have returned by now. */
GLOBAL int sr_lua_may_have_returned(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    LUA(walk);

    if (!own->last.count || own->current.base <= own->trace_base)
        return false;
    return !is_slot_kept(handle, own, SLOT_LINK) || !is_slot_kept(handle, own, SLOT_FUNCTION) ||
           ((sr_lua_slot(handle, own->current.base, SLOT_LINK) & LINK_SORTS) == LINK_CONTINUES &&
            !is_slot_kept(handle, own, SLOT_CONTINUED_PC));
}
