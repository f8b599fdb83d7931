/*
 * Finds the innermost frame while a trace runs. A trace inlines calls, and writes no frames for
 * them. But its *snapshots* say how to rebuild the Lua stack should it exit, and each has a stretch
 * of its machine code: see lj_snap.c. So the frames are those of the last snapshot.
 */
#pragma once

#include "runtimes/luajit/stack.h"

enum {
    /* Hints at the number of the trace at an address are kept for spans of these sizes. */
    NEAR_SPAN = 1 << 10,
    FAR_SPAN = 1 << 16,
    NOT_A_TRACE = 1,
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
        number && number < own->trace_count ? peek(walk, own->trace + 8 * number) : 0;

    if (!address || !read_bytes(walk, managed->code_object, address, layout->trace_size))
        return false;

    /* On arm64 each trace is followed by the stubs for its exits. */
    uint64_t stubs =
        IS_ARM64 ? 4 * (SR_FIELD(uint16_t, trace, layout->trace_snapshot_count) + 5) : 0;

    return frame_address(walk) - SR_FIELD(uint64_t, trace, layout->trace_code) <
           SR_FIELD(uint32_t, trace, layout->trace_code_size) + stubs;
}

UNWIND_INLINE int begin_at_trace_base(struct lua_listing *own)
{
    own->first = (struct lua_place){own->trace_base, 0};
    own->entry_count = 0;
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

    return !IS_ARM64 && walk->state.frame.exact && pushed <= 16 &&
           (opcode == 0x6a || (pushed && (opcode == 0xeb || opcode == 0xe9 || opcode == 0xff)));
}

/* On x86-64 a trace stores its number, though not at once. Returns WALK_DECLINED for other code. */
GLOBAL int sr_lua_begin_trace_search(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    uint64_t address = frame_address(walk);

    own->trace = peek(walk, global_at(walk, layout->traces));
    own->trace_count =
        peek_32(walk, global_at(walk, layout->traces + layout->trace_count_after_traces));
    own->stage = LUA_READS_SNAPSHOT;
    if (sr_lua_is_in_trace(handle, peek_32(walk, global_at(walk, layout->vm_state))))
        return WALK_ON;

    uint64_t code = peek_32(walk, address);

    if (is_in_exit_stub(walk, code))
        return begin_at_trace_base(own);
    if (recall_in_process(walk, address, code << 32) == NOT_A_TRACE)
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

    uint64_t address = frame_address(walk), tried = own->traces_tried++;
    uint64_t number = own->trace_hint + (tried % 2 ? (tried + 1) / 2 : -(tried / 2));

    if (tried / 2 > (uint16_t)own->trace_count) {
        remember_in_process(walk, address, (uint64_t)peek_32(walk, address) << 32, NOT_A_TRACE);
        return WALK_DECLINED;
    }
    if (sr_lua_is_in_trace(handle, number)) {
        remember_in_process(walk, address / NEAR_SPAN, NEAR_SPAN, number);
        remember_in_process(walk, address / FAR_SPAN, FAR_SPAN, number);
        own->stage = LUA_READS_SNAPSHOT;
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
    own->entries = SR_FIELD(uint64_t, trace, layout->trace_entries) +
                   4ULL * SR_FIELD(uint32_t, managed->head, layout->snapshot_first_entry);
    own->entry_count = managed->head[layout->snapshot_entry_count];

    /* The entries are followed by the next instruction's address, above the innermost base. */
    uint64_t place = peek(walk, own->entries + 4ULL * own->entry_count);

    own->first = (struct lua_place){own->trace_base + 8 * (place % 256), place / 256 + 4};
    if (SR_FIELD(uint16_t, trace, layout->trace_link) && place % 256 &&
        size - offset <= after_moving_base && base_register(walk) == own->trace_base) {
        own->first.base = own->trace_base;
        own->entry_count = 0;
    }
    own->stage = LUA_OPENS;
    return WALK_ON;
}
