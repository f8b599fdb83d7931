/* Reads the frames of a Lua stack, from memory or from a trace's snapshot, and their functions. */
#pragma once

#include "runtimes/luajit/state.h"

enum {
    FIRST_COMPUTED = 0x8000, /* a lower reference in a trace is to a constant */
    SLOT_IS_COMPUTED = 1,    /* in place of its value */
    CODE_CHUNK = 256,
};

/* The few slots past the stack's end are for the arguments of a call that will make it grow. */
UNWIND_INLINE bool is_base(const struct lua_listing *own, uint64_t base)
{
    return base % 8 == 0 && own->stack + SLOT_FUNCTION <= base && base <= own->stack_end + 128;
}

UNWIND_INLINE bool is_bottom(const struct lua_listing *own, uint64_t base)
{
    return base == own->stack + SLOT_FUNCTION;
}

/* The reference that a snapshot has for a slot, or 0. An entry has the slot in its top byte. */
GLOBAL int sr_lua_find_entry(sr_handle handle, uint64_t entries, uint64_t count, uint64_t slot)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    LUA(walk);

    count = AT_MOST(count, UINT8_MAX);
    read_bytes(walk, managed->head, entries, (uint32_t)(4 * count));
    NO_UNROLL
    for (uint64_t i = 0; i < count; i++)
        if (managed->head[4 * i + 3] == slot)
            return SR_FIELD(uint16_t, managed->head + 4 * i, 0);
    return 0;
}

UNWIND_INLINE uint16_t find_entry(sr_handle handle, const struct lua_snapshot *snapshot,
                                  uint64_t slot)
{
    return (uint16_t)sr_lua_find_entry(handle, snapshot->entries, snapshot->count, slot);
}

/* A snapshot counts from the function of the frame in which its trace runs. */
UNWIND_INLINE uint64_t slot_at(const struct lua_listing *own, uint64_t address)
{
    return (address + SLOT_FUNCTION - own->trace_base) / 8;
}

/* One of a frame's slots, or 0. */
GLOBAL uint64_t sr_lua_slot(sr_handle handle, uint64_t base, uint64_t below)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    LUA(walk);

    uint64_t address = base - below, slot = slot_at(own, address);
    /* The frame in which the trace runs keeps its link. An entry for that marks a tail call. */
    bool may_have_entry = own->last.count && slot <= UINT8_MAX && slot != 1 &&
                          (slot || find_entry(handle, &own->last, 1));
    uint64_t reference = may_have_entry ? find_entry(handle, &own->last, slot) : 0;
    uint64_t tag = below == SLOT_FUNCTION ? ~(uint64_t)layout->function_type << TAG_SHIFT : 0;

    if (reference)
        return reference < FIRST_COMPUTED ? peek(walk, own->constants + 8 * reference + 8) | tag
                                          : SLOT_IS_COMPUTED;
    return read_frame(walk, address, (uint8_t)below) ? SR_FIELD(uint64_t, frame_fields(walk), 0)
                                                     : 0;
}

/* Fills in `found` from the prototype whose first instruction is at `code`. */
GLOBAL int sr_lua_load_prototype(sr_handle handle, uint64_t code)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return LUA_NO_FUNCTION;
    LUA(walk);

    const uint8_t *fields = managed->head;
    struct lua_function *found = &own->found;

    read_bytes(walk, managed->head, code - layout->prototype_size, layout->prototype_size);
    if (fields[layout->object_type] != layout->prototype_type)
        return LUA_NO_FUNCTION;

    uint32_t first_line = SR_FIELD(uint32_t, fields, layout->prototype_first_line),
             lines = SR_FIELD(uint32_t, fields, layout->prototype_line_count);

    found->code = code;
    found->instructions = SR_FIELD(uint32_t, fields, layout->prototype_instructions);
    found->constants = SR_FIELD(uint64_t, fields, layout->prototype_constants);
    found->chunk = SR_FIELD(uint64_t, fields, layout->prototype_chunk);
    found->lines = SR_FIELD(uint64_t, fields, layout->prototype_lines);
    found->upvalues = SR_FIELD(uint64_t, fields, layout->prototype_upvalues);
    found->variables = SR_FIELD(uint64_t, fields, layout->prototype_variables);
    found->end =
        code - layout->prototype_size + SR_FIELD(uint32_t, fields, layout->prototype_total_size);
    found->identity.first_line = first_line;
    found->identity.sort = first_line || !lines ? LUA_IN_LUA : LUA_MAIN_CHUNK;
    found->identity.line_width = lines <= UINT8_MAX ? 1 : lines <= UINT16_MAX ? 2 : 4;
    return LUA_IN_LUA;
}

/* The last header of a function that a chunk of code has before `pc`, or 0. */
GLOBAL uint64_t sr_lua_find_header(sr_handle handle, uint64_t chunk, uint64_t pc)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    LUA(walk);

    read_bytes(walk, managed->head, chunk, CODE_CHUNK);
    NO_UNROLL
    for (int at = CODE_CHUNK - 4; at >= 0; at -= 4)
        if (managed->head[at] >= layout->first_header && chunk + (uint64_t)at < pc)
            return chunk + (uint64_t)at;
    return 0;
}

/* For a closure that a trace has only in a register. */
UNWIND_INLINE int load_by_instruction(sr_handle handle, uint64_t pc)
{
    const uint64_t most_chunks = 128;

    NO_UNROLL
    for (uint64_t i = 0; i < most_chunks; i++) {
        uint64_t code = sr_lua_find_header(handle, ((pc - 4) / CODE_CHUNK - i) * CODE_CHUNK, pc);

        if (code)
            return sr_lua_load_prototype(handle, code);
    }
    return LUA_NO_FUNCTION;
}

UNWIND_INLINE int sort_of(const struct lua_function *function)
{
    return function->identity.sort == LUA_MAIN_CHUNK ? LUA_IN_LUA : function->identity.sort;
}

/* Fills in `found` for a frame, and returns its sort, up to LUA_IN_LUA. */
GLOBAL int sr_lua_load(sr_handle handle, uint64_t base, uint64_t pc)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return LUA_NO_FUNCTION;
    LUA(walk);

    struct lua_function *found = &own->found;
    uint64_t value =
        is_base(own, base) && !is_bottom(own, base) ? sr_lua_slot(handle, base, SLOT_FUNCTION) : 0;
    uint64_t type = ~value >> TAG_SHIFT, object = value & ((1ULL << TAG_SHIFT) - 1);

    if (type == layout->function_type && object == found->object)
        return sort_of(found);
    found->object = found->instructions = found->identity.word = 0;
    if (value == SLOT_IS_COMPUTED)
        return pc ? load_by_instruction(handle, pc) : LUA_NO_FUNCTION;
    if (type == layout->thread_type)
        return found->identity.sort = LUA_DUMMY;
    if (type != layout->function_type ||
        !read_bytes(walk, managed->head, object, layout->function_size) ||
        managed->head[layout->object_type] != type)
        return LUA_NO_FUNCTION;
    found->object = object;
    found->code = SR_FIELD(uint64_t, managed->head, layout->function_code);
    found->identity.id = managed->head[layout->function_id];
    if (found->identity.id)
        return found->identity.sort = LUA_IN_C;
    return sr_lua_load_prototype(handle, found->code);
}

/* Whether a function in Lua may have this as its `pc`. */
UNWIND_INLINE bool has_pc(const struct lua_function *function, uint64_t pc)
{
    return function->instructions && pc - function->code <= 4ULL * function->instructions;
}

UNWIND_INLINE bool is_instruction(uint64_t link)
{
    return link % 4 == 0;
}

/* The base from which a call instruction has made a frame. */
UNWIND_INLINE uint64_t base_of_call(uint64_t base, uint32_t instruction)
{
    return base - SLOT_FUNCTION - 8ULL * OPERAND_A(instruction);
}
