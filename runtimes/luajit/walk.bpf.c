/*
 * LuaJIT. The state of its interpreter is in registers, so its list of frames can be found only
 * from a native frame of the VM or of a trace. The code step lists the Lua thread that such a frame
 * runs, and then leaves the frame, which the unwind data cannot do at every instruction.
 */
#include "runtimes/luajit/threads.h"

UNWIND_INLINE struct lua_shape shape_at(const struct luajit_layout *layout, uint64_t offset)
{
    size_t index = 0;

    NO_UNROLL
    while (index + 1 < LUA_SHAPES && layout->shape_starts[index + 1] <= offset)
        index++;
    return layout->shapes[index];
}

/* A C frame has the frame pointer at its top. Below are x19 to x28, or rbx, r15 and r14. */
UNWIND_INLINE unsigned saved_register(unsigned index)
{
    if (index == 0)
        return ARCH.fp;
    return IS_ARM64 ? 18 + index : index == 1 ? 3 : 17 - index;
}

/* Moves to the caller, whose stack pointer is `cfa`. `saved` is an enum lua_saved. */
GLOBAL int sr_lua_return(sr_handle handle, uint64_t cfa, uint64_t saved)
{
    const unsigned all = IS_ARM64 ? 11 : 4;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;

    struct unwind_frame *frame = &walk->state.frame;
    uint64_t pc = known_register(walk, IS_ARM64 ? ARM64_LR : 0);

    if ((saved || !IS_ARM64) && !stack_word(walk, cfa - 8, &pc))
        return STACKRING_END_READ_FAULT;
    lua_walk(walk)->subroutine_caller = saved ? 0 : cfa;
    /* Only a trace uses these. */
    if (saved == SAVED_IN_TRACE && !IS_ARM64)
        frame->registers.known &= ~(UNWIND_BIT(12) | UNWIND_BIT(13));
#pragma GCC unroll 11
    for (unsigned i = 0; i < all; i++) {
        if (i >= saved && saved < SAVED_ALL)
            break;
        if (!stack_word(walk, cfa - 16 - 8ULL * i, &frame->registers.value[saved_register(i)]))
            return STACKRING_END_READ_FAULT;
        frame->registers.known |= UNWIND_BIT(saved_register(i));
    }
    frame->registers.value[UNWIND_PC] = pc & walk->state.thread.address_mask;
    frame->registers.value[ARCH.sp] = cfa;
    frame->exact = frame->interrupted = false;
    return WALK_ON;
}

UNWIND_INLINE uint64_t generated_frame(sr_handle handle, struct sr_walk *walk, uint8_t sort)
{
    if (!is_shown(walk, STACKRING_FRAME_JIT))
        return 0;
    begin_function(walk, STACKRING_FRAME_JIT, SR_SHARED, (union lua_identity){.sort = sort}.word,
                   0);
    return sr_frame_at(sr_find_function(handle), SR_NO_POSITION);
}

/*
 * Declines generated code that is no trace, unless it is a callback's trampoline. Those follow the
 * address to which they all jump. On x86-64 they push rbp, and then move to ah and rbp: see
 * lj_ccallback.c.
 */
GLOBAL int sr_lua_leave_other_code(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;

    uint64_t pc = REGISTER(walk, UNWIND_PC), target_at = pc - pc % SR_BLOCK + (IS_ARM64 ? 16 : 0);

    if (!walk->state.frame.exact ||
        !range_holds(&walk->managed.runtime.code, peek(walk, target_at)))
        return WALK_DECLINED;

    uint8_t opcode = IS_ARM64 ? 0 : (uint8_t)peek_32(walk, pc);
    uint64_t saved = opcode == 0xb4 || opcode == 0x48 || opcode == 0xff;

    walk->managed.frame = generated_frame(handle, walk, LUA_TRAMPOLINE);
    return sr_lua_return(handle, REGISTER(walk, ARCH.sp) + (IS_ARM64 ? 0 : 8 + 8 * saved), saved);
}

/* For a frame that is listed, or that cannot have Lua frames. `code` is from sr_own_code(). */
GLOBAL int sr_lua_leave(sr_handle handle, uint64_t code, uint64_t words, uint64_t saved)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;

    uint64_t cfa = REGISTER(walk, ARCH.sp) + 8 * words;

    if (saved == SAVED_BY_TABLE)
        return WALK_DECLINED;

    uint64_t frame = code == SR_GENERATED_CODE ? generated_frame(handle, walk, LUA_TRACE)
                                               : native_frame(walk, code);

    walk->managed.frame = frame;
    if (saved == SAVED_IN_TRACE) {
        if (next_anchor(walk) - REGISTER(walk, ARCH.sp) > LARGEST_TRACE_FRAME)
            return reached_list(walk)->end ?: STACKRING_END_BAD_RUNTIME_FRAME;
        cfa = next_anchor(walk) + C_FRAME_SIZE;
    }

    int outcome = sr_lua_return(handle, cfa, saved);

    walk->managed.frame = with_marks(walk, frame);
    return outcome;
}

/* For the sampler, which cannot list any more: whether the dispatch register rules a trace out. */
GLOBAL int sr_lua_is_foreign(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    return walk && peek(walk, walk->managed.runtime.root) &&
           !read_thread(walk, running_thread(walk));
}

GLOBAL int sr_lua_step_in_code(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    LUA(walk);

    uint64_t address = frame_address(walk), code = sr_own_code(handle, address);
    uint64_t sp = REGISTER(walk, ARCH.sp);
    struct lua_shape shape = {.saved = SAVED_IN_TRACE};

    if (!code && address == managed->offered)
        code = SR_GENERATED_CODE;

    bool is_generated = code == SR_GENERATED_CODE;

    if (!code)
        return WALK_HAND_OVER;
    /* The order of anchors says nothing once a signal's stack has been left for a lower one. */
    if (sp < lua_walk(walk)->last_sp)
        return STACKRING_END_STACK_SWITCH;
    lua_walk(walk)->last_sp = sp;
    if (!is_generated)
        shape = shape_at(layout, address - managed->runtime.code.start);
    if (is_generated && is_listed(walk) && !is_listed_trace(walk))
        return sr_lua_leave_other_code(handle);

    bool is_c_frame = shape.saved == SAVED_ALL && 8 * shape.words == C_FRAME_SIZE;

    if (is_listed(walk) || (is_c_frame ? runs_only_c(walk, sp) : shape.saved != SAVED_IN_TRACE))
        return sr_lua_leave(handle, code, shape.words, shape.saved);
    if (!may_list(walk))
        return is_generated && sr_lua_is_foreign(handle) ? sr_lua_leave_other_code(handle)
                                                         : STACKRING_END_RUNTIME_NOT_READY;
    begin_listing(walk);
    __builtin_memset(__builtin_assume_aligned(own, 8), 0, sizeof *own);
    return sr_lua_judge_step(handle, (uint32_t)(shape.saved == SAVED_IN_TRACE
                                                    ? sr_lua_begin_in_trace(handle, is_generated)
                                                    : sr_lua_begin_in_c_frame(handle)));
}

/* This is inlined, as most kernels allow only eight nested calls. */
UNWIND_INLINE int take_step(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !walk->managed.is_listing)
        return sr_lua_step_in_code(handle);
    return sr_lua_judge_step(handle, (uint32_t)take_list_step(handle, walk));
}

RUNTIME_WALKER(luajit, NO_STEP, take_step, NO_STEP, NO_STEP)
