/*
 * What the two halves of LuaJIT agree on. Offsets are in bytes, and are those of lj_obj.h and
 * lj_jit.h in a build with 64-bit references.
 *
 * The *VM* is the interpreter and its subroutines, which are assembly under one entry of the unwind
 * data. Each time that C enters it, it makes a native frame, which LuaJIT calls a *C frame*. A
 * *trace* is compiled code, and runs in that frame too.
 */
#pragma once

#include "bpf/contract/runtime.h"

enum {
    LUA_SHAPES = 64,
    LUA_OPCODES = 104,
};

/* Each value below SAVED_ALL counts the first of the registers that a C frame saves. */
enum lua_saved {
    SAVED_ALL = 4,
    SAVED_IN_TRACE, /* the frame has a trace's height, which only its Lua thread knows */
    SAVED_BY_TABLE, /* the unwind data is right */
};

/* How much of its native frame an instruction of the VM has. */
struct lua_shape {
    uint8_t words : 5; /* from the stack pointer to the caller's */
    uint8_t saved : 3; /* an enum lua_saved */
};

/* What a bytecode instruction does with its operand A, and the metamethod that it may call. */
struct lua_opcode {
    uint8_t operand : 3;
    uint8_t metamethod : 5;
};

struct luajit_layout {
    /* These come from the file. The first three are from the address in the dispatch register. */
    int16_t traces, trace_base, vm_state;
    uint16_t shape_starts[LUA_SHAPES]; /* in order, from the start of the VM; then UINT16_MAX */
    struct lua_shape shapes[LUA_SHAPES];
    struct lua_opcode opcodes[LUA_OPCODES];
    uint8_t first_header; /* the opcodes from here on begin a function */

    /* These tell the table of opcodes in the file, and that it is the one that has been expected.
     */
    uint16_t first_mode, header_mode;
    uint32_t modes_sum;
    uint8_t common_opcodes; /* all versions have these, and `modes_sum` covers them */

    uint8_t move, get_global, get_field, get_upvalue, set_nil, first_call, iterate, last_call;
    uint8_t is_target, is_base, calls; /* two for `operand`, and one for `metamethod` */
    uint8_t thread_before_trace_base, trace_count_after_traces;
    uint8_t object_type, thread_type, function_type, prototype_type;
    uint8_t thread_size, thread_base, thread_stack, thread_stack_end, thread_c_frame;
    uint8_t function_size, function_id, function_code;
    uint8_t prototype_size, prototype_instructions, prototype_constants, prototype_total_size;
    uint8_t prototype_chunk, prototype_first_line, prototype_line_count, prototype_lines;
    uint8_t prototype_upvalues, prototype_variables;
    uint8_t string_size, string_length;
    uint8_t trace_size, trace_code, trace_code_size, trace_spills, trace_link, trace_loop;
    uint8_t trace_constants, trace_snapshots, trace_snapshot_count, trace_entries;
    uint8_t snapshot_size, snapshot_code, snapshot_first_entry, snapshot_entry_count;
};

_Static_assert(sizeof(struct luajit_layout) <= 8 * SR_LAYOUT_WORDS, "it must fit a runtime");

/* A function's texts. */
enum {
    LUA_CHUNK, /* the name of the file or string that it was compiled from */
    LUA_LINES, /* a block of its table of lines. Position 0 is the line of its definition. */
    LUA_NAME,  /* or the caller's table of names: see enum lua_naming */
};

enum lua_sort {
    LUA_NO_FUNCTION,
    LUA_DUMMY, /* a frame that LuaJIT has made only to keep a place */
    LUA_IN_C,
    LUA_IN_LUA,
    LUA_MAIN_CHUNK,
    LUA_TRACE,      /* the native frame of any trace */
    LUA_TRAMPOLINE, /* and of the code by which C enters an FFI callback */
};

/* A function's first number. */
union lua_identity {
    struct {
        uint32_t first_line;
        uint8_t sort;           /* an enum lua_sort */
        uint8_t line_width;     /* in bytes, of an entry in its table of lines */
        uint8_t id;             /* above 1 for a built-in function */
        uint8_t is_approximate; /* its positions are then doubled: see describe.c */
    };
    uint64_t word;
};

/* A function has no name of its own. It gets one from the way in which its caller has found it. */
enum lua_naming {
    LUA_NAMELESS,
    LUA_BY_CONSTANT,   /* a global or a field */
    LUA_BY_VARIABLE,   /* `index` is the local variable's slot, at `position` */
    LUA_BY_UPVALUE,    /* `index` is the upvalue's */
    LUA_BY_METAMETHOD, /* `index` is the metamethod's */
};

/* Its second number. */
union lua_call {
    struct {
        uint32_t position;
        uint16_t index;
        uint16_t naming; /* an enum lua_naming */
    };
    uint64_t word;
};
