/*
 * V8. Its frames are on the native stack, and are linked by frame pointers. Each starts with a
 * context and a function, or else with its type. Its code is of two sorts:
 *
 * - The builtins are in its file. They are the interpreter, much of the standard library, and the
 *   helpers that generated code calls. A helper is shown as a native frame.
 * - Generated code is that of the three compilers, of regular expressions and of WebAssembly.
 *
 * Only the innermost code can be without a frame, or have half of one.
 */
#include "runtimes/v8/functions.h"

#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#include "runtimes/v8/leaf_arm64.h"
#else
#include "runtimes/v8/leaf_x86_64.h"
#endif

#include "runtimes/v8/witness.h"

/* In older V8s a builtin has a trampoline: a code object that only jumps to it, in the file. */
enum {
    LARGEST_TRAMPOLINE = 32
};

UNWIND_INLINE int arrive(struct sr_walk *walk, uint64_t pc, uint64_t sp, uint64_t fp)
{
    walk->state.frame.guessed = false;
    unwind_quick_arrive(&ARCH, &walk->state.frame, pc & walk->state.thread.address_mask, sp, fp);
    return WALK_ON;
}

/* Leaves the frame at the frame pointer. The caller's stack pointer is `size` above that. */
GLOBAL int sr_v8_leave(sr_handle handle, uint64_t size)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;

    uint64_t fp = REGISTER(walk, ARCH.fp), caller_fp, pc;

    if (frame_size(walk) >= NEAR)
        return STACKRING_END_BAD_RUNTIME_FRAME;
    return stack_word(walk, fp, &caller_fp) && stack_word(walk, fp + 8, &pc)
               ? arrive(walk, pc, fp + size, caller_fp)
               : STACKRING_END_READ_FAULT;
}

/* Leaves code that has no frame. On arm64 it is not known how much it has pushed, which C++ needs.
 */
GLOBAL int sr_v8_return(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    V8(walk);

    if (ARCH.has_link_register && !sr_own_code(handle, own->caller_pc))
        return STACKRING_END_STACK_SWITCH;
    return arrive(walk, own->caller_pc, own->caller_sp, REGISTER(walk, ARCH.fp));
}

/* The interpreter saves its position only before it makes a call. */
UNWIND_INLINE void note_position(struct sr_walk *walk)
{
    V8(walk);
    struct unwind_registers *registers = &walk->state.frame.registers;
    uint64_t bytecode = *unwind_register(registers, layout->bytecode_register);
    uint64_t position = *unwind_register(registers, layout->position_register);

    if (bytecode == frame_slot(walk, FRAME_BYTECODE) &&
        position + 1 - layout->bytecode_start <
            (uint32_t)v8_smi(field(walk, bytecode, layout->array_length)))
        own->position = (uint32_t)position;
}

/* For a function's frame whose builtin has been shown: the interpreter's, or at some unknown line.
 */
GLOBAL int sr_v8_past_builtin(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    V8(walk);

    own->is_past_builtin = false;
    managed->frame = sr_v8_interpreted_frame(handle);
    if (!managed->frame) {
        uint64_t script = sr_v8_read_function(handle, frame_slot(walk, FRAME_FUNCTION));

        managed->frame =
            script < IN_SCRIPT
                ? unknown_frame(walk)
                : sr_frame_at(script_function(walk, V8_INTERPRETED, script), SR_NO_POSITION);
    }
    return sr_v8_leave(handle, 16);
}

UNWIND_INLINE bool returns_to_own_code(struct sr_walk *walk)
{
    return sr_own_code(walk->handle, on_stack(walk, REGISTER(walk, ARCH.fp) + 8) &
                                         walk->state.thread.address_mask);
}

/* An entry frame is that of a call from C++. At its beginning and its end it has no type. */
UNWIND_INLINE bool is_entry_frame(struct sr_walk *walk, uint64_t context)
{
    V8(walk);

    return is_type(context, layout->frames.entry) ||
           is_type(context, layout->frames.construct_entry) ||
           (frame_size(walk) == 0 && !returns_to_own_code(walk));
}

GLOBAL int sr_v8_in_builtin(sr_handle handle, uint64_t own_code)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    V8(walk);

    bool is_interrupted = walk->state.frame.interrupted;
    uint64_t context = frame_slot(walk, FRAME_CONTEXT), function = NO_FUNCTION;

    if (!is_interrupted && context % 2 && (managed->frame = sr_v8_interpreted_frame(handle)))
        return sr_v8_leave(handle, 16);
    managed->frame = native_frame(walk, own_code);
    if (is_interrupted && sr_v8_is_at_edge(handle))
        return sr_v8_return(handle);
    /* The deoptimizer has taken a frame off the stack, and works out those that replace it. */
    if (frame_size(walk) >= NEAR)
        return STACKRING_END_STACK_SWITCH;
    if (context % 2 && frame_size(walk) >= -FRAME_FUNCTION) {
        function = sr_v8_read_function(handle, frame_slot(walk, FRAME_FUNCTION));
        /* What a module of WebAssembly exports is in a script, but its frame is the builtin's. */
        if (function == NO_FUNCTION ||
            (function >= IN_SCRIPT &&
             type_of(walk, SHARED_FIELD(uint64_t, walk, layout->shared_name)) ==
                 layout->types.scope)) {
            if (is_interrupted && sr_v8_find_compiled_caller(handle))
                return sr_v8_return(handle);
            if (is_interrupted)
                note_position(walk);
            own->is_past_builtin = true;
            return WALK_ON;
        }
    }

    bool is_exit = is_type(context, layout->frames.builtin_exit);

    if (is_interrupted && !is_exit && !is_type(context, layout->frames.exit) &&
        sr_v8_is_frameless(handle))
        return sr_v8_return(handle);
    if (is_exit)
        function =
            sr_v8_read_function(handle, on_stack(walk, REGISTER(walk, ARCH.fp) + FRAME_BUILTIN));
    if (function == NOT_IN_SCRIPT)
        managed->frame = sr_v8_builtin_frame(handle) ?: managed->frame;
    /* The builtin that moves a function between tiers makes a frame without having been called. */
    if (is_type(context, layout->frames.internal) && !returns_to_own_code(walk)) {
        own->is_past_builtin = true;
        return arrive(walk, frame_address(walk) + 1, REGISTER(walk, ARCH.fp) + 8,
                      on_stack(walk, REGISTER(walk, ARCH.fp)));
    }
    return sr_v8_leave(handle, is_entry_frame(walk, context) ? ENTRY_CALLER_SP : 16);
}

/*
 * For generated code that is in no code object. It is WebAssembly's; or it has been moved since the
 * sample was taken; or it is not V8's at all.
 */
GLOBAL int sr_v8_in_wasm(sr_handle handle, uint64_t context)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    V8(walk);

    bool is_in_wasm = is_type(context, layout->frames.wasm);
    uint64_t instance = is_in_wasm ? frame_slot(walk, FRAME_FUNCTION) : 0;

    if (walk->state.frame.interrupted &&
        (sr_v8_is_at_edge(handle) || sr_v8_is_frameless(handle) ||
         (context % 2 && sr_v8_find_compiled_caller(handle))) &&
        sr_own_code(handle, own->caller_pc)) {
        managed->frame = sr_v8_wasm_frame(handle, instance ?: REGISTER(walk, INSTANCE_REGISTER));
        return sr_v8_return(handle);
    }
    /* Its frame may be only begun. */
    if (is_in_wasm || (frame_size(walk) == 0 && returns_to_own_code(walk)))
        managed->frame = sr_v8_wasm_frame(handle, instance ?: REGISTER(walk, INSTANCE_REGISTER));
    else if (context && context <= UINT8_MAX && context % 2 == 0 &&
             !is_type(context, layout->frames.exit) &&
             !is_type(context, layout->frames.builtin_exit))
        managed->frame = sr_v8_stub_frame(handle);
    else if (!walk->state.frame.interrupted && v8_is_pointer(context) &&
             v8_is_pointer(frame_slot(walk, FRAME_FUNCTION)))
        managed->frame = unknown_frame(walk);
    else
        return WALK_DECLINED;
    return sr_v8_leave(handle, 16);
}

/* The witness vouches for a frame's function, but other optimized code may have taken its place. */
UNWIND_INLINE bool is_replaced(struct sr_walk *walk, uint64_t kind, uint64_t function)
{
    V8(walk);

    if (managed->heap != SR_HEAP_LATER || kind == layout->baseline_kind || !function)
        return false;

    uint64_t shared = deopt_item(walk, layout->deopt_shared);
    uint64_t wanted = field(walk, function, layout->function_shared);

    /* It may be in a wrapper. */
    return shared != wanted && field(walk, shared, 8) != wanted;
}

GLOBAL int sr_v8_in_code_object(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    V8(walk);

    uint64_t address = frame_address(walk), offset = address - own->code_start;
    uint64_t kind = code_kind(walk), size = CODE_FIELD(uint32_t, walk, layout->code_size);
    bool is_trampoline = kind < layout->baseline_kind && size <= LARGEST_TRAMPOLINE;
    bool is_bare =
        (walk->state.frame.interrupted &&
         (is_trampoline ? returns_as_on_entry(walk) : sr_v8_is_at_edge(handle))) ||
        sr_v8_is_in_prologue(handle, offset, size - offset, kind == layout->baseline_kind);
    uint64_t function = is_bare ? 0 : frame_slot(walk, FRAME_FUNCTION);

    if (kind >= layout->baseline_kind) {
        managed->frame =
            is_replaced(walk, kind, function)
                ? unknown_frame(walk)
                : sr_v8_compiled_frame(handle, kind, function ?: REGISTER(walk, FUNCTION_REGISTER),
                                       offset);
        if (!is_bare && !walk->state.frame.interrupted)
            remember(walk, address, 1, managed->frame);
    } else if (kind == layout->regexp_kind) {
        managed->frame = sr_v8_regexp_frame(
            handle, is_bare ? 0 : on_stack(walk, REGISTER(walk, ARCH.fp) + REGEXP_ARGUMENT));
    } else if (is_bare || !(managed->frame = sr_v8_interpreted_frame(handle))) {
        /* On request, V8 gives each function a copy of the interpreter's entry. */
        managed->frame = sr_v8_stub_frame(handle);
    }
    return is_bare ? sr_v8_return(handle)
                   : sr_v8_leave(handle, kind == layout->regexp_kind ? REGEXP_CALLER_SP : 16);
}

UNWIND_INLINE int v8_step(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    V8(walk);

    uint64_t address = frame_address(walk), own_code = sr_own_code(handle, address);
    bool is_interrupted = walk->state.frame.interrupted;

    /* Only the sampler can tell which module its range of code is in. */
    if (own_code == SR_NOT_OWN_CODE)
        return range_holds(&managed->runtime.code, address) ? WALK_DEFER : WALK_HAND_OVER;
    if (!(walk->state.frame.registers.known & UNWIND_BIT(ARCH.fp)))
        return STACKRING_END_UNSUPPORTED_RULE;
    if (own->is_past_builtin)
        return sr_v8_past_builtin(handle);
    if (own_code != SR_GENERATED_CODE)
        return sr_v8_in_builtin(handle, own_code);
    if (!is_interrupted && recall(walk, address, 1, &managed->frame))
        return sr_v8_leave(handle, 16);

    uint64_t context = frame_slot(walk, FRAME_CONTEXT);
    /* A long search is not worth its time for a frame that can have no name. */
    bool may_be_function = (context % 2 || is_interrupted) && managed->heap != SR_HEAP_CHANGED;

    if (!is_type(context, layout->frames.wasm) &&
        (is_interrupted || !is_type(context, layout->frames.wasm_to_js)) &&
        sr_v8_find_code(handle, address, may_be_function ? LARGEST_FUNCTION : LARGEST_STUB))
        return sr_v8_in_code_object(handle);
    return sr_v8_in_wasm(handle, context);
}

RUNTIME_WALKER(v8, NO_STEP, v8_step, NO_STEP, sr_v8_witness)
