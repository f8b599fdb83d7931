/*
 * What the parts of LuaJIT's walker share. Each Lua thread has a stack of values of its own, which
 * grows upwards. A frame is known by its *base*. Below that it has its function, and then a *link*:
 * the caller's next instruction, or else the distance to the caller's base and the sort of call.
 * lj_frame.h has all of this.
 */
#pragma once

#include "bpf/runtime.h"
#include "runtimes/luajit/layout.h"

#define IS_ARM64 (ARCH.has_link_register)

/* The VM's registers, by their DWARF numbers. */
#define BASE_REGISTER (IS_ARM64 ? 19 : 1)
#define SPARE_REGISTER (IS_ARM64 ? 17 : 6) /* at times it has a base too */
#define PC_REGISTER (IS_ARM64 ? 21 : 3)
#define CONSTANTS_REGISTER (IS_ARM64 ? 20 : 15)
#define DISPATCH_REGISTER (IS_ARM64 ? 22 : 14)
#define EXIT_THREAD_REGISTER (IS_ARM64 ? 23 : 6) /* while the exit of a trace is handled */

/* A C frame, from its stack pointer. */
#define C_FRAME_SIZE (IS_ARM64 ? 208 : 80)
#define C_FRAME_PREVIOUS (IS_ARM64 ? 0 : 32)
#define C_FRAME_PC (IS_ARM64 ? 8 : 24)
#define C_FRAME_THREAD 16
#define C_FRAME_RESULTS (IS_ARM64 ? 40 : 8) /* negative if it runs only C code */

/* How far below its base a frame has these. Only a continuation has the last two. */
enum {
    SLOT_LINK = 8,
    SLOT_FUNCTION = 16,
    SLOT_CONTINUED_PC = 24,
    SLOT_CONTINUATION = 32,
};

enum {
    LINK_FROM_C = 1, /* in the low two bits, where a link to an instruction has 0 */
    LINK_CONTINUES = 2,
    LINK_VARIADIC = 3,
    LINK_SORTS = 7,
    LINK_LIMIT = 1 << 20, /* a distance is less, and an address is more */
    CONTINUES_CALLBACK = 1,
    TAG_SHIFT = 47,
};

enum lua_stage {
    LUA_FINDS_TRACE,
    LUA_READS_SNAPSHOT,
    LUA_FINDS_BASE,
    LUA_OPENS,
    LUA_FINDS_CALLER,
    LUA_FINDS_NAME,
    LUA_ADDS_FRAME,
};

struct lua_function {
    uint64_t object; /* 0 if it has been found by an instruction */
    uint64_t code;
    /* The rest is only for a function in Lua. */
    uint64_t constants, chunk;
    uint64_t lines, upvalues, variables, end; /* each of these tables ends at the next */
    uint32_t instructions;
    union lua_identity identity;
};

/* `pc` follows the frame's current instruction, and is 0 if that is unknown. */
struct lua_place {
    uint64_t base, pc;
};

/* A snapshot has an entry for each slot that its trace has changed. */
struct lua_snapshot {
    uint64_t entries, count;
};

/* The state of a listing. */
struct lua_listing {
    uint64_t stack, stack_end;
    uint64_t saved_base;             /* the thread's, which is stale while Lua code runs */
    uint64_t first_c_frame, c_frame; /* the second runs the current frame */
    struct lua_place first, current, caller;
    struct lua_function function; /* of the current frame */
    struct lua_function found;    /* by sr_lua_load() */
    union lua_call call;
    uint64_t name;        /* the string of LUA_BY_CONSTANT */
    uint64_t searched_to; /* in the caller's code */
    uint64_t range;       /* of the current function, if this walk has met the same call before */

    /* A trace has the frames from `trace_base` up only in its snapshots: see traces.h. */
    uint64_t trace_base, constants;
    struct lua_snapshot last, next;
    uint64_t traces; /* their array */
    uint32_t trace_hint, trace_count, traces_tried;

    uint8_t stage;
    uint8_t is_generated;   /* the native frame's code */
    uint8_t is_approximate; /* the innermost frame's place */
    uint8_t was_from_c;     /* the current frame ends its C frame's group */
    uint8_t has_skipped_c_frame;
};

_Static_assert(sizeof(struct lua_listing) <= SR_LARGE_OBJECT_SIZE, "it must fit a walk");

/* What lasts from one listing to the next. */
struct lua_walk {
    uint64_t subroutine_caller; /* the stack pointer to which one of the VM's has returned, or 0 */
    uint64_t last_sp;
    uint64_t list_steps, windows_searched;
};

UNWIND_INLINE struct lua_walk *lua_walk(struct sr_walk *walk)
{
    return own_state(walk);
}

#define LUA(walk)                                                                                  \
    __attribute__((unused)) struct sr_managed *managed = &(walk)->managed;                         \
    __attribute__((unused)) const struct luajit_layout *layout = (const void *)managed->layout;    \
    __attribute__((unused)) struct lua_listing *own = (void *)managed->large_object

UNWIND_INLINE uint64_t known_register(const struct sr_walk *walk, unsigned number)
{
    return walk->state.frame.registers.known & UNWIND_BIT(number) ? REGISTER(walk, number) : 0;
}

/* On x86-64 a call to C does not keep it, but one to a subroutine does. */
UNWIND_INLINE uint64_t base_register(struct sr_walk *walk)
{
    return IS_ARM64 || walk->state.frame.exact ||
                   lua_walk(walk)->subroutine_caller == REGISTER(walk, ARCH.sp)
               ? known_register(walk, BASE_REGISTER)
               : 0;
}

/*
 * Where one of the VM's global variables is. The rule for another compiler's code recovers no
 * register, but that code may well have left this one alone.
 */
UNWIND_INLINE uint64_t global_at(const struct sr_walk *walk, int64_t offset)
{
    return (known_register(walk, DISPATCH_REGISTER)
                ?: walk->start.frame.registers.value[DISPATCH_REGISTER]) +
           (uint64_t)offset;
}

/* A field of a C frame, or 0. */
UNWIND_INLINE uint64_t c_frame_word(struct sr_walk *walk, uint64_t c_frame, uint64_t offset)
{
    uint64_t word = 0;

    return stack_word(walk, c_frame + offset, &word) ? word : 0;
}

UNWIND_INLINE uint64_t previous_c_frame(struct sr_walk *walk, uint64_t c_frame)
{
    return c_frame_word(walk, c_frame, C_FRAME_PREVIOUS) & -4ULL;
}

UNWIND_INLINE bool runs_only_c(struct sr_walk *walk, uint64_t c_frame)
{
    return (int32_t)c_frame_word(walk, c_frame, C_FRAME_RESULTS) < 0;
}

/* The parts of a bytecode instruction. */
#define OPCODE(instruction) ((uint8_t)(instruction))
#define OPERAND_A(instruction) ((uint8_t)((instruction) >> 8))
#define OPERAND_C(instruction) ((uint8_t)((instruction) >> 16))
#define OPERAND_D(instruction) ((uint16_t)((instruction) >> 16))
