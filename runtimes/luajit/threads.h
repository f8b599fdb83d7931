/* Finds the Lua thread that a native frame runs, and the first stage of its listing. */
#pragma once

#include "runtimes/luajit/list.h"

enum {
    LARGEST_TRACE_FRAME = 4096
};

/* Copies a Lua thread to `head`. False if the object is something else. */
UNWIND_INLINE bool read_thread(struct sr_walk *walk, uint64_t thread)
{
    LUA(walk);

    read_bytes(walk, managed->head, thread, layout->thread_size);
    return managed->head[layout->object_type] == layout->thread_type;
}

UNWIND_INLINE uint64_t running_thread(struct sr_walk *walk)
{
    LUA(walk);

    return peek(walk, global_at(walk, layout->trace_base - layout->thread_before_trace_base));
}

/* Takes the thread in `head`, and the first of its C frames that is not inside the current frame.
 */
GLOBAL int sr_lua_take_thread(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    LUA(walk);

    own->stack = SR_FIELD(uint64_t, managed->head, layout->thread_stack);
    own->stack_end = SR_FIELD(uint64_t, managed->head, layout->thread_stack_end);
    own->saved_base = SR_FIELD(uint64_t, managed->head, layout->thread_base);
    own->c_frame = SR_FIELD(uint64_t, managed->head, layout->thread_c_frame) & -4ULL;
    NO_UNROLL
    for (int i = 0; i < MOST_C_FRAMES && own->c_frame - 1 < REGISTER(walk, ARCH.sp) - 1; i++)
        own->c_frame = previous_c_frame(walk, own->c_frame);
    own->first_c_frame = own->c_frame;
    return 0;
}

/* Until its thread points to it, and again after that, a C frame may hold any value as its thread.
 */
GLOBAL int sr_lua_begin_in_c_frame(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    uint64_t sp = REGISTER(walk, ARCH.sp);

    if (!read_thread(walk, c_frame_word(walk, sp, C_FRAME_THREAD)))
        return walk->state.frame.exact ? WALK_DECLINED : STACKRING_END_BAD_RUNTIME_FRAME;
    sr_lua_take_thread(handle);
    own->stage = LUA_FINDS_BASE;
    /* A new state has a C frame before it has a stack. */
    return own->c_frame == sp && own->stack ? WALK_ON : WALK_DECLINED;
}

/* For generated code, and for the VM on its way into a trace or out of one. */
GLOBAL int sr_lua_begin_in_trace(sr_handle handle, uint64_t is_generated)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    /* The code that handles an exit may have run another thread by now. */
    if (read_thread(walk, is_generated || walk->state.frame.interrupted
                              ? running_thread(walk)
                              : known_register(walk, EXIT_THREAD_REGISTER)))
        sr_lua_take_thread(handle);
    if (own->c_frame - REGISTER(walk, ARCH.sp) > LARGEST_TRACE_FRAME)
        return is_generated ? WALK_DECLINED : STACKRING_END_BAD_RUNTIME_FRAME;
    /* Or it may have run this one, for a finalizer. */
    if (own->c_frame == next_anchor(walk))
        return WALK_DECLINED;
    own->trace_base = peek(walk, global_at(walk, layout->trace_base));
    own->is_approximate = true;
    own->is_generated = is_generated != 0;
    if (is_generated)
        return own->trace_base ? sr_lua_begin_trace_search(handle) : WALK_DECLINED;
    if (!reached_list(walk)->count) {
        own->trace_base = own->trace_base ?: own->saved_base;
        return begin_at_trace_base(own);
    }
    /* Lua code runs only once the exit is done, and has saved its place. */
    own->first = (struct lua_place){own->saved_base, c_frame_word(walk, own->c_frame, C_FRAME_PC)};
    own->stage = LUA_OPENS;
    return WALK_ON;
}
