/*
 * Makes the current frame, once its caller's function is in `found`. The name comes from the
 * instruction with which the caller has fetched the function, as in lj_debug_funcname().
 */
#pragma once

#include "runtimes/luajit/stack.h"

enum {
    /* This much before any instruction can be read, as its prototype's fields come before it. */
    CODE_WINDOW = 64,
    MOST_WINDOWS = 1024, /* that one walk searches, besides the first for each call */
    BLOCK_INSTRUCTIONS = 1024,
};

/* Copies the code before an address to `code_object`, and returns the last instruction; or 0. */
UNWIND_INLINE uint32_t read_code(struct sr_walk *walk, uint64_t end)
{
    read_bytes(walk, walk->managed.code_object, end - CODE_WINDOW, CODE_WINDOW);
    return SR_FIELD(uint32_t, walk->managed.code_object, CODE_WINDOW - 4);
}

UNWIND_INLINE struct lua_opcode opcode_of(const struct luajit_layout *layout, uint32_t instruction)
{
    return layout->opcodes[AT_MOST(OPCODE(instruction), LUA_OPCODES - 1)];
}

UNWIND_INLINE int name_by(struct lua_listing *own, enum lua_naming naming, uint16_t index,
                          uint32_t position)
{
    own->call = (union lua_call){.position = position, .index = index, .naming = naming};
    own->stage = LUA_ADDS_FRAME;
    return WALK_ON;
}

/* The index of the current frame's instruction; 0, which is the header's, if it is unknown. */
UNWIND_INLINE uint64_t current_index(const struct lua_listing *own)
{
    return has_pc(&own->function, own->current.pc) && own->current.pc != own->function.code
               ? (own->current.pc - own->function.code) / 4 - 1
               : 0;
}

/* The lines of a large function are taken in blocks. This is the index before the current one. */
UNWIND_INLINE uint64_t block_start(const struct lua_listing *own)
{
    uint64_t index = current_index(own);

    return index ? index - 1 - (index - 1) % BLOCK_INSTRUCTIONS : 0;
}

/* With the caller's `pc`, this tells the current frame's range from all others of the walk. */
UNWIND_INLINE uint64_t callee_key(const struct lua_listing *own)
{
    return sr_mix(own->function.code + 4 * block_start(own) + own->is_approximate,
                  own->function.identity.word);
}

/* `call.index` is the function's slot while the search goes on. */
UNWIND_INLINE int begin_name_search(struct sr_walk *walk, uint32_t instruction)
{
    LUA(walk);
    uint8_t metamethod = opcode_of(layout, instruction).metamethod;

    /* Recursion repeats a call. */
    if (recall(walk, own->caller.pc, callee_key(own), &own->range))
        return name_by(own, LUA_NAMELESS, 0, 0);
    if (metamethod != layout->calls)
        return name_by(own, LUA_BY_METAMETHOD, metamethod, 0);
    /* A loop calls a copy of the variable that holds its iterator. */
    if (OPCODE(instruction) == layout->iterate)
        return name_by(own, LUA_BY_VARIABLE, OPERAND_A(instruction) - 3,
                       (uint32_t)(own->caller.pc - own->found.code) / 4 - 1);
    own->call = (union lua_call){.index = OPERAND_A(instruction)};
    own->searched_to = own->caller.pc - 4;
    own->stage = LUA_FINDS_NAME;
    return WALK_ON;
}

/* Ends the search if the instruction at `searched_to` has written the function's slot. */
GLOBAL int sr_lua_try_fetch(sr_handle handle, uint32_t instruction)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    uint8_t operand = opcode_of(layout, instruction).operand, opcode = OPCODE(instruction);
    uint16_t slot = own->call.index;

    if (own->searched_to <= own->found.code ||
        (operand == layout->is_base && slot >= OPERAND_A(instruction) &&
         (opcode != layout->set_nil || slot <= OPERAND_D(instruction))))
        return name_by(own, LUA_NAMELESS, 0, 0);
    if (operand != layout->is_target || slot != OPERAND_A(instruction))
        return WALK_ON;
    if (opcode == layout->move)
        return name_by(own, LUA_BY_VARIABLE, OPERAND_D(instruction),
                       (uint32_t)(own->searched_to - own->found.code) / 4);
    if (opcode == layout->get_upvalue)
        return name_by(own, LUA_BY_UPVALUE, OPERAND_D(instruction), 0);
    if (opcode != layout->get_global && opcode != layout->get_field)
        return name_by(own, LUA_NAMELESS, 0, 0);

    uint64_t constant =
        opcode == layout->get_global ? OPERAND_D(instruction) : OPERAND_C(instruction);

    own->name = peek(walk, own->found.constants - 8 * constant - 8);
    return name_by(own, LUA_BY_CONSTANT, 0, 0);
}

/* Searches backwards through the code that has been read, and reads more. */
GLOBAL int sr_lua_find_name(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    NO_UNROLL
    for (int at = CODE_WINDOW - 8; at >= 0; at -= 4) {
        own->searched_to -= 4;
        sr_lua_try_fetch(handle, SR_FIELD(uint32_t, managed->code_object, at));
        if (READ_ONCE(own->stage) != LUA_FINDS_NAME)
            return WALK_ON;
    }
    if (lua_walk(walk)->windows_searched++ >= MOST_WINDOWS)
        return name_by(own, LUA_NAMELESS, 0, 0);
    return read_code(walk, own->searched_to + 4) ? WALK_ON : STACKRING_END_READ_FAULT;
}

/*
 * Of a chunk's name that is its source, only the start is shown. The same string may be a
 * function's whole name, so it is remembered by `which` as well.
 */
GLOBAL int sr_lua_add_string(sr_handle handle, uint64_t which, uint64_t string)
{
    const uint64_t shown = 49;
    struct sr_walk *walk = walk_of(handle);

    if (!walk || add_known_text(walk, which, string + which))
        return 0;
    LUA(walk);

    read_head(walk, string, layout->string_size + 1);

    uint64_t size = SR_FIELD(uint32_t, managed->head, layout->string_length);
    uint8_t first = managed->head[layout->string_size];

    if (which == LUA_CHUNK && first != '@' && first != '=' && size > shown)
        size = shown;
    add_name(walk, which, string + which, string + layout->string_size, size, 0);
    return 0;
}

/* Stripped bytecode has no tables. */
UNWIND_INLINE void add_debug_table(struct sr_walk *walk, uint64_t which, uint64_t start,
                                   uint64_t end)
{
    if (start && start < end && !add_known_text(walk, which, start))
        add_table(walk, which, start, start, end - start);
}

GLOBAL uint64_t sr_lua_find_function(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    LUA(walk);

    const struct lua_function *function = &own->function, *caller = &own->found;
    union lua_identity identity = function->identity;
    uint64_t lines = function->lines + block_start(own) * identity.line_width,
             lines_end = lines + (uint64_t)BLOCK_INSTRUCTIONS * identity.line_width;

    identity.is_approximate = own->is_approximate && function->instructions;
    begin_function(walk, managed->runtime.kind, SR_SHARED, identity.word, own->call.word);
    if (function->instructions) {
        sr_lua_add_string(handle, LUA_CHUNK, function->chunk);
        add_debug_table(walk, LUA_LINES, lines,
                        lines_end < function->upvalues ? lines_end : function->upvalues);
    }
    if (own->call.naming == LUA_BY_CONSTANT)
        sr_lua_add_string(handle, LUA_NAME, own->name);
    else if (own->call.naming == LUA_BY_UPVALUE)
        add_debug_table(walk, LUA_NAME, caller->upvalues, caller->variables);
    else if (own->call.naming == LUA_BY_VARIABLE)
        add_debug_table(walk, LUA_NAME, caller->variables, caller->end);
    return sr_find_function(handle);
}

UNWIND_INLINE uint64_t make_frame(sr_handle handle, struct sr_walk *walk)
{
    LUA(walk);
    uint64_t range = own->range ?: sr_lua_find_function(handle);

    /* The PC that a C frame has saved is no call's. */
    if (!own->range && !own->was_from_c)
        remember(walk, own->caller.pc, callee_key(own), range);
    return sr_frame_at(range, (current_index(own) - block_start(own)) << own->is_approximate % 2);
}
