/*
 * Finds the innermost frame while the interpreter runs, or C code that it has called.
 *
 * The base is in a register. Around most calls to C it is saved in the thread, and on x86-64 around
 * the others in the spare register. The PC register points into the frame's function, but while a
 * frame is made or left it holds that frame's link, and the slots may have other values. So a base
 * is taken only where it and the PC register agree, and a frame that is half made is left out.
 */
#pragma once

#include "runtimes/luajit/stack.h"

UNWIND_INLINE bool begin_at(struct lua_listing *own, uint64_t base, uint64_t pc)
{
    own->first = (struct lua_place){base, pc};
    return is_base(own, base);
}

/* The base to which a value would lead as the link of a frame; 0 if it is no link. */
GLOBAL uint64_t sr_lua_follow(sr_handle handle, uint64_t base, uint64_t link)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    LUA(walk);

    if (!is_instruction(link))
        return link < LINK_LIMIT ? base - (link & ~(uint64_t)LINK_SORTS) : 0;

    uint32_t call = link >= LINK_LIMIT ? peek_32(walk, link - 4) : 0;

    return OPCODE(call) >= layout->first_call && OPCODE(call) <= layout->last_call
               ? base_of_call(base, call)
               : 0;
}

/* Begins with the caller to which a link leads. */
GLOBAL int sr_lua_begin_at_caller(sr_handle handle, uint64_t base, uint64_t link)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    LUA(walk);

    uint64_t caller = sr_lua_follow(handle, base, link);

    if (is_instruction(link))
        return sr_lua_load(handle, caller, 0) && has_pc(&own->found, link) &&
               begin_at(own, caller, link);
    return begin_at(
        own, caller,
        (link & LINK_SORTS) == LINK_CONTINUES ? sr_lua_slot(handle, base, SLOT_CONTINUED_PC) : 0);
}

/*
 * A call moves the base before it stores the link. What is there until then may be the link of an
 * earlier call. On arm64 the base gets there in two steps, and the spare register has the old one.
 */
GLOBAL int sr_lua_try_call(sr_handle handle, uint64_t base, uint64_t pc)
{
    const uint32_t x86_64_stores_link = 0xf85a8948; /* mov [rdx - 8], rbx */
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !walk->state.frame.exact)
        return false;
    if (!IS_ARM64)
        return peek_32(walk, REGISTER(walk, UNWIND_PC)) == x86_64_stores_link &&
               sr_lua_begin_at_caller(handle, base, pc);

    uint64_t old = known_register(walk, SPARE_REGISTER),
             short_by = old - sr_lua_follow(handle, base, pc);

    return old && (short_by == 0 || (short_by == SLOT_FUNCTION && old != base)) &&
           sr_lua_begin_at_caller(handle, base + short_by, pc);
}

/* On arm64 a return steps the base through its results, and x2 has the place of the first. */
UNWIND_INLINE bool try_results(sr_handle handle, struct sr_walk *walk, uint64_t base, uint64_t pc)
{
    if (!IS_ARM64 || !walk->state.frame.exact || !is_instruction(pc))
        return false;

    uint64_t first_base = known_register(walk, 2) + SLOT_FUNCTION;

    return base - first_base - 1 < LINK_LIMIT && sr_lua_begin_at_caller(handle, first_base, pc);
}

/* For a PC register that points to code: that of the frame at `base`, or of its caller. */
GLOBAL int sr_lua_try_base(sr_handle handle, uint64_t base, uint64_t pc)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    LUA(walk);

    if (!is_base(own, base) || pc < LINK_LIMIT)
        return false;

    int sort = sr_lua_load(handle, base, 0);

    if (has_pc(&own->found, pc) || (sort == LUA_IN_C && pc - own->found.code <= 4))
        return begin_at(own, base, pc & -4ULL);
    if (!is_instruction(pc) || !sr_lua_begin_at_caller(handle, base, pc))
        return false;
    /*
     * A built-in function loads its link early, and keeps its caller's constants. But a function in
     * Lua may just have put a built-in one there, as its result.
     */
    if (sort == LUA_IN_C && sr_lua_slot(handle, base, SLOT_LINK) == pc &&
        (!walk->state.frame.exact ||
         known_register(walk, CONSTANTS_REGISTER) == own->found.constants))
        begin_at(own, base, 0);
    return true;
}

/* For a PC register with a distance, which is the link of this frame or of one that it makes. */
GLOBAL int sr_lua_try_distance(sr_handle handle, uint64_t base, uint64_t pc)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    LUA(walk);

    int sort = sr_lua_load(handle, base, 0);
    uint64_t link = sr_lua_slot(handle, base, SLOT_LINK);
    uint64_t caller = base - (pc & ~(uint64_t)LINK_SORTS);
    bool is_its_own = (link ^ pc) <= LINK_SORTS && !is_instruction(link);

    if (is_bottom(own, base))
        return begin_at(own, base, 0);
    if (is_its_own && (walk->state.frame.exact || sort != LUA_IN_C))
        return sr_lua_begin_at_caller(handle, base, link);
    if (sort && sr_lua_follow(handle, base, link) &&
        (is_its_own || !IS_ARM64 || caller != own->saved_base))
        return begin_at(own, base, 0);
    return begin_at(own, caller, 0);
}

/* For the way in from C and back there, where the frame that has called C is the innermost. */
GLOBAL int sr_lua_try_crossing(sr_handle handle, uint64_t base, uint64_t pc)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    LUA(walk);

    bool has_old_base =
        walk->state.frame.exact && known_register(walk, SPARE_REGISTER) == own->saved_base;

    if (!base || pc <= LINK_SORTS ||
        (pc % 4 == LINK_FROM_C && (has_old_base || is_base(own, pc & ~(uint64_t)LINK_SORTS))))
        return begin_at(own, own->saved_base, 0);
    /* vm_return works out the caller's base in the PC register. */
    return !IS_ARM64 && (begin_at(own, pc, 0) || begin_at(own, -pc, 0));
}

/* For a PC register that the code has borrowed. */
GLOBAL int sr_lua_try_any(sr_handle handle, uint64_t base)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    LUA(walk);

    if (sr_lua_load(handle, base, 0) &&
        sr_lua_follow(handle, base, sr_lua_slot(handle, base, SLOT_LINK)))
        return begin_at(own, base, 0);
    return !walk->state.frame.exact && begin_at(own, own->saved_base, 0);
}

/* This is inlined, as most kernels allow only eight nested calls. */
UNWIND_INLINE bool find_base(sr_handle handle, struct sr_walk *walk)
{
    LUA(walk);
    uint64_t base = base_register(walk), pc = known_register(walk, PC_REGISTER);
    uint64_t spare =
        IS_ARM64 && !walk->state.frame.exact ? 0 : known_register(walk, SPARE_REGISTER);

    own->stage = LUA_OPENS;
    /* coroutine.resume() steps over its first argument, once it has saved its base. */
    if (base == own->saved_base + 8 && sr_lua_load(handle, own->saved_base, 0) == LUA_IN_C &&
        !sr_lua_load(handle, base, 0) &&
        (!IS_ARM64 || pc == sr_lua_slot(handle, base, SLOT_FUNCTION)))
        base = own->saved_base;
    if (sr_lua_try_call(handle, base, pc) || try_results(handle, walk, base, pc) ||
        sr_lua_try_base(handle, base, pc) || sr_lua_try_base(handle, spare, pc) ||
        sr_lua_try_base(handle, own->saved_base, pc))
        return true;
    base = is_base(own, base) ? base : !IS_ARM64 && is_base(own, spare) ? spare : 0;
    return sr_lua_try_crossing(handle, base, pc) ||
           (pc < LINK_LIMIT ? sr_lua_try_distance(handle, base, pc) : sr_lua_try_any(handle, base));
}
