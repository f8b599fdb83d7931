/* HotSpot's step on x86-64. The frames are those of its cpu/x86/frame_x86.hpp. */
#pragma once

#include "runtimes/hotspot/code.h"
#include "runtimes/hotspot/objects.h"

/* From an interpreted frame's frame pointer. */
enum {
    FRAME_CALLER_SP = -8,
    FRAME_METHOD = -24,
    FRAME_LOCALS = -56,
    NEAR = 1 << 20, /* no frame is larger */
};

/* While it is in the frames that a virtual thread has left in the heap. */
struct hotspot_walk {
    uint64_t chunk, chunk_end, entry_fp;
    uint64_t blob; /* whose start is in `large_object` */
};

#define OWN(walk) ((struct hotspot_walk *)own_state(walk))
#define REGISTER(walk, name) (walk)->state.frame.registers.value[name]
#define BLOB_FIELD(type, walk, offset)                                                             \
    SR_FIELD(type, (walk)->managed.large_object + ((offset)&SR_LARGE_OBJECT_SIZE / 2), offset)

UNWIND_INLINE bool is_java_code(const struct sr_walk *walk, uint64_t address)
{
    return address - walk->managed.runtime.code.start < walk->managed.runtime.code.size;
}

/* 0 if it cannot be read. */
UNWIND_INLINE uint64_t on_stack(struct sr_walk *walk, uint64_t address)
{
    uint64_t word = 0;

    stack_word(walk, address, &word);
    return word;
}

UNWIND_INLINE int arrive(struct sr_walk *walk, uint64_t pc, uint64_t sp, uint64_t fp)
{
    walk->state.frame.guessed = false;
    unwind_quick_arrive(&ARCH, &walk->state.frame, pc, sp, fp);
    return WALK_ON;
}

/*
 * Goes on in the first chunk, from `chunk`, that has frames; after the last, on the carrier.
 * A return barrier is set only while there are some. If none are found there, the heap has changed
 * since the sample was taken.
 */
GLOBAL int sr_hotspot_enter_chunk(sr_handle handle, uint64_t chunk, uint64_t is_at_barrier)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    HOTSPOT(walk);

    struct hotspot_walk *own = OWN(walk);

    for (int i = 0; i < 4 && chunk; i++) {
        uint64_t start = chunk + (uint32_t)peek(walk, layout->chunk_stack_field), pc, fp;
        uint64_t sp = start + 8ULL * (uint32_t)java_field(walk, chunk, layout->chunk_sp_field);

        own->chunk = chunk;
        own->chunk_end =
            start + 8ULL * (uint32_t)java_field(walk, chunk, layout->chunk_bottom_field);
        if (layout->chunk_arguments_field)
            own->chunk_end -=
                8ULL * (uint32_t)java_field(walk, chunk, layout->chunk_arguments_field);
        if (sp < own->chunk_end)
            return stack_word(walk, sp - 16, &fp) && stack_word(walk, sp - 8, &pc)
                       ? arrive(walk, pc, sp, sp - 16 + 8 * fp)
                       : STACKRING_END_READ_FAULT;
        chunk = follow_field(walk, &layout->objects, chunk, layout->chunk_parent_field);
    }
    own->chunk = 0;
    return chunk || is_at_barrier ? STACKRING_END_BAD_RUNTIME_FRAME
                                  : arrive(walk, peek(walk, layout->continuation_return),
                                           own->entry_fp, own->entry_fp);
}

/* Leaves a frame whose return address is at `at`, just above the saved frame pointer. */
GLOBAL int sr_hotspot_return(sr_handle handle, uint64_t at, uint64_t sp, uint64_t is_fp_saved)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    HOTSPOT(walk);

    struct hotspot_walk *own = OWN(walk);
    uint64_t fp = REGISTER(walk, ARCH.fp), pc;

    if (own->chunk && sp + 16 >= own->chunk_end)
        return sr_hotspot_enter_chunk(
            handle, follow_field(walk, &layout->objects, own->chunk, layout->chunk_parent_field),
            false);
    if (sp - REGISTER(walk, ARCH.sp) - 1 >= NEAR)
        return STACKRING_END_NO_PROGRESS;
    if ((is_fp_saved && !stack_word(walk, at - 8, &fp)) || !stack_word(walk, at, &pc))
        return STACKRING_END_READ_FAULT;
    /* In a chunk, addresses are kept as distances in words. */
    return arrive(walk, pc, sp, own->chunk ? at - 8 + 8 * fp : fp);
}

UNWIND_INLINE int return_by_fp(sr_handle handle, struct sr_walk *walk)
{
    uint64_t fp = REGISTER(walk, ARCH.fp);

    return sr_hotspot_return(handle, fp + 8, fp + 16, true);
}

/* The call stub, through which native code calls Java. Its wrapper knows the Java frame before. */
GLOBAL int sr_hotspot_entry(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    HOTSPOT(walk);

    uint64_t anchor, sp, pc, fp;

    if (!may_skip_native(walk))
        return return_by_fp(handle, walk);
    if (!stack_word(walk, REGISTER(walk, ARCH.fp) + (uint64_t)layout->frame_wrapper, &anchor))
        return STACKRING_END_READ_FAULT;
    anchor += layout->wrapper_anchor;
    if (anchor - REGISTER(walk, ARCH.fp) >= NEAR)
        return STACKRING_END_BAD_RUNTIME_FRAME;
    if (!stack_word(walk, anchor + layout->anchor_sp, &sp) ||
        !stack_word(walk, anchor + layout->anchor_pc, &pc) ||
        !stack_word(walk, anchor + layout->anchor_fp, &fp))
        return STACKRING_END_READ_FAULT;
    if (!sp)
        return STACKRING_END_COMPLETE;
    return sp <= anchor ? STACKRING_END_NO_PROGRESS
                        : arrive(walk, pc ?: on_stack(walk, sp - 8), sp, fp);
}

/*
 * Until its frame is whole, a method is in rbx and its caller's stack pointer in r13. The return
 * address is popped into rax while the locals are pushed. Returns WALK_DEFER past all that.
 */
UNWIND_INLINE int leave_method_entry(sr_handle handle, struct sr_walk *walk)
{
    HOTSPOT(walk);

    uint64_t sp = REGISTER(walk, X86_64_RSP), fp = REGISTER(walk, X86_64_RBP);
    uint64_t caller_sp = REGISTER(walk, X86_64_R13), pc = on_stack(walk, sp);
    bool is_early = caller_sp - sp < NEAR;

    if (!is_early && fp - sp >= (uint64_t)-layout->frame_bytecode)
        return WALK_DEFER;
    managed->frame =
        sr_hotspot_method(handle, HOTSPOT_INTERPRETED, REGISTER(walk, X86_64_RBX), 0, 0);
    if (!is_early || fp - sp <= 16)
        return sr_hotspot_return(handle, fp + 8,
                                 is_early ? caller_sp : on_stack(walk, fp + FRAME_CALLER_SP), true);
    if (pc == fp)
        pc = on_stack(walk, sp + 8);
    return arrive(walk, is_java_code(walk, pc) ? pc : REGISTER(walk, X86_64_RAX), caller_sp, fp);
}

/* After `leave`, a bytecode pops the return address into r13, and takes rbx as the stack pointer.
 */
GLOBAL int sr_hotspot_method_exit(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !read_code(walk, REGISTER(walk, UNWIND_PC)))
        return WALK_DEFER;
    HOTSPOT(walk);

    uint64_t sp = REGISTER(walk, X86_64_RSP), fp = REGISTER(walk, X86_64_RBP);
    uint64_t caller_sp = REGISTER(walk, X86_64_RBX), pc = REGISTER(walk, X86_64_R13);

    if (code_at_pc(walk, -1, 3) == (LEAVE << 16 | 0x415d))
        return arrive(walk, on_stack(walk, sp), caller_sp, fp);
    /* A native method has rdi and r11. */
    if (code_at_pc(walk, -1, 4) == ((uint32_t)LEAVE << 24 | 0x5f498b))
        return arrive(walk, on_stack(walk, sp), REGISTER(walk, X86_64_R11), fp);
    if (code_at_pc(walk, -2, 4) == ((uint32_t)LEAVE << 24 | 0x5f498b) ||
        code_at_pc(walk, -5, 4) == ((uint32_t)LEAVE << 24 | 0x5f498b))
        return arrive(walk, REGISTER(walk, X86_64_RDI), REGISTER(walk, X86_64_R11), fp);
    if (REGISTER(walk, UNWIND_PC) > layout->method_entries.start && is_java_code(walk, pc) &&
        caller_sp - sp < NEAR)
        return arrive(walk, pc, caller_sp, fp);
    return WALK_DEFER;
}

GLOBAL int sr_hotspot_interpreted(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    HOTSPOT(walk);

    uint64_t fp = REGISTER(walk, ARCH.fp), running = 0, method, position, caller_sp;

    if (walk->state.frame.interrupted) {
        int outcome =
            REGISTER(walk, UNWIND_PC) - layout->method_entries.start < layout->method_entries.size
                ? leave_method_entry(handle, walk)
                : WALK_DEFER;

        outcome = outcome == WALK_DEFER ? sr_hotspot_method_exit(handle) : outcome;
        if (outcome != WALK_DEFER)
            return outcome;
        running = REGISTER(walk, X86_64_R13);
    }
    if (fp - REGISTER(walk, ARCH.sp) >= NEAR)
        return STACKRING_END_BAD_RUNTIME_FRAME;
    if (!stack_word(walk, fp + (uint64_t)layout->frame_bytecode, &position) ||
        !stack_word(walk, fp + FRAME_METHOD, &method) ||
        !stack_word(walk, fp + FRAME_CALLER_SP, &caller_sp))
        return STACKRING_END_READ_FAULT;
    if (!recall(walk, method, running ?: position, &managed->frame)) {
        managed->frame = sr_hotspot_method(handle, HOTSPOT_INTERPRETED, method, running, position);
        remember(walk, method, running ?: position, managed->frame);
    }
    if (!managed->frame)
        return STACKRING_END_BAD_RUNTIME_FRAME;
    if (OWN(walk)->chunk)
        caller_sp = fp + 8 * on_stack(walk, fp + FRAME_LOCALS) + 8 >= OWN(walk)->chunk_end
                        ? OWN(walk)->chunk_end
                        : fp + 8 * caller_sp;
    return sr_hotspot_return(handle, fp + 8, caller_sp, true);
}

/* Reads the start of the blob that holds `pc`. */
GLOBAL int sr_hotspot_find_blob(sr_handle handle, uint64_t pc)
{
    const uint8_t free_segment = 0xff;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    HOTSPOT(walk);

    uint64_t start = 0, segments = 0, least_size = 128;
    uint8_t back = 1;

    for (int i = 0; i < HOTSPOT_HEAPS; i++) {
        if (pc - layout->heaps[i].start < layout->heaps[i].size) {
            start = layout->heaps[i].start;
            segments = layout->heaps[i].segments;
        }
    }

    uint64_t segment = (pc - start) >> layout->segment_shift % 64;

    for (int i = 0; i < 256 && back; i++) {
        if (!read_bytes(walk, &back, segments + segment, 1) || back == free_segment)
            return false;
        segment -= back;
    }
    OWN(walk)->blob = start + (segment << layout->segment_shift % 64) + layout->block_size;
    return !back &&
           (read_bytes(walk, managed->large_object, OWN(walk)->blob,
                       layout->nmethod_size % SR_LARGE_OBJECT_SIZE) ||
            read_bytes(walk, managed->large_object, OWN(walk)->blob, (uint32_t)least_size));
}

UNWIND_INLINE uint64_t blob_pointer(struct sr_walk *walk, struct hotspot_pointer pointer)
{
    return pointer.is_address ? BLOB_FIELD(uint64_t, walk, pointer.at)
                              : OWN(walk)->blob + BLOB_FIELD(uint32_t, walk, pointer.at);
}

/* For an interrupted frame of a blob that knows its size. */
UNWIND_INLINE int shape_of_blob(sr_handle handle, struct sr_walk *walk)
{
    HOTSPOT(walk);
    int64_t offset = (int64_t)(REGISTER(walk, UNWIND_PC) - blob_pointer(walk, layout->code_begin));

    if (!read_code(walk, REGISTER(walk, UNWIND_PC)))
        return SHAPE_WHOLE;
    return sr_hotspot_shape(
        handle, offset < BLOB_FIELD(int16_t, walk, layout->blob_frame_complete) ? offset : -1);
}

UNWIND_INLINE int return_by_shape(sr_handle handle, struct sr_walk *walk, int shape, uint64_t size)
{
    uint64_t sp = REGISTER(walk, ARCH.sp) + (shape == SHAPE_BARE        ? 8
                                             : shape == SHAPE_FP_PUSHED ? 16
                                                                        : size);

    return sr_hotspot_return(handle, sp - 8, sp, shape == SHAPE_WHOLE || shape == SHAPE_FP_PUSHED);
}

GLOBAL int sr_hotspot_compiled(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    HOTSPOT(walk);

    uint64_t pc = REGISTER(walk, UNWIND_PC), sp = REGISTER(walk, ARCH.sp);
    uint64_t size = 8ULL * BLOB_FIELD(uint32_t, walk, layout->blob_frame_size);
    bool is_interrupted = walk->state.frame.interrupted;
    /* A method handle's intrinsic only jumps. */
    int shape = !size ? SHAPE_BARE : is_interrupted ? shape_of_blob(handle, walk) : SHAPE_WHOLE;

    /* Deoptimization moves the return address into the frame. */
    if (!is_interrupted && (pc == blob_pointer(walk, layout->deoptimized) ||
                            pc == blob_pointer(walk, layout->deoptimized_handle)))
        pc = on_stack(walk, sp + BLOB_FIELD(uint32_t, walk, layout->nmethod_original_pc));
    begin_java_function(walk, managed->runtime.kind, HOTSPOT_COMPILED,
                        BLOB_FIELD(uint32_t, walk, layout->nmethod_id));
    managed->function.numbers[HOTSPOT_NMETHOD] = OWN(walk)->blob;
    /* Without a frame, nothing is inlined. */
    managed->frame = sr_frame_at(sr_find_function(handle),
                                 shape == SHAPE_WHOLE ? pc - blob_pointer(walk, layout->code_begin)
                                                      : SR_NO_POSITION);
    /* After a chunk, only the frame pointer of the carrier's frame is known. */
    if (OWN(walk)->entry_fp == sp)
        return return_by_fp(handle, walk);
    return return_by_shape(handle, walk, shape, size);
}

/* A virtual thread's outer frames stay in the heap until it returns to them, through a barrier. */
UNWIND_INLINE int cross_barrier(sr_handle handle, struct sr_walk *walk)
{
    HOTSPOT(walk);
    const struct hotspot_objects *objects = &layout->objects;
    uint64_t thread = peek(walk, walk->start.thread_pointer + objects->thread_slot);
    uint64_t virtual = object_at(objects, peek(walk, peek(walk, thread + objects->thread_virtual)));
    uint64_t continuation = follow_field(walk, objects, virtual, layout->continuation_field);

    if (!layout->continuation_field || !objects->thread_slot || !continuation)
        return STACKRING_END_UNSUPPORTED_RULE;
    if (REGISTER(walk, ARCH.fp) <= OWN(walk)->entry_fp)
        return STACKRING_END_NO_PROGRESS;
    OWN(walk)->entry_fp = REGISTER(walk, ARCH.fp);
    return sr_hotspot_enter_chunk(
        handle, follow_field(walk, objects, continuation, layout->tail_field), true);
}

/* The interpreter pushes its return addresses itself. Any other follows a call. */
GLOBAL int sr_hotspot_is_return(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);
    uint8_t code[6];

    if (!walk)
        return false;
    HOTSPOT(walk);

    if (address - layout->interpreter.start < layout->interpreter.size)
        return true;
    return read_bytes(walk, code, address - sizeof code, sizeof code) && ends_in_call(code);
}

/* Most stubs keep a frame pointer. The rest push a few registers, or none. */
GLOBAL int sr_hotspot_leave_stub(sr_handle handle)
{
    const uint64_t most_pushed = 8;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;

    uint64_t sp = REGISTER(walk, ARCH.sp), fp = REGISTER(walk, ARCH.fp);

    for (uint64_t i = 0; i < most_pushed && sp + 8 * i != fp; i++) {
        uint64_t word = on_stack(walk, sp + 8 * i);

        /* Native code calls only such stubs as push nothing. */
        if ((is_java_code(walk, word) || (i == 0 && walk->state.frame.interrupted)) &&
            sr_hotspot_is_return(handle, word))
            return arrive(walk, word, sp + 8 * i + 8, fp);
    }

    /* A method's entry barrier pushes a word before its frame pointer. */
    uint64_t at = fp + (on_stack(walk, fp + 8) == UINT64_MAX ? 16 : 8), pc = on_stack(walk, at);

    return fp - sp < NEAR && (is_java_code(walk, pc) || sr_hotspot_is_return(handle, pc))
               ? arrive(walk, pc, at + 8, on_stack(walk, fp))
               : STACKRING_END_NO_UNWIND_INFO;
}

/* A stub may state its frame's size, keep a frame pointer, or have no frame. */
GLOBAL int sr_hotspot_stub(sr_handle handle)
{
    const uint64_t most_arguments = 2048;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    HOTSPOT(walk);

    uint64_t pc = REGISTER(walk, UNWIND_PC), sp = REGISTER(walk, ARCH.sp),
             fp = REGISTER(walk, ARCH.fp);
    int64_t size = 8LL * BLOB_FIELD(int32_t, walk, layout->blob_frame_size);
    uint64_t name = BLOB_FIELD(uint64_t, walk, layout->blob_name);
    bool has_many = (uint32_t)peek(walk, name) == ('S' | 't' << 8 | 'u' << 16 | 'b' << 24);
    uint64_t offset =
        unwind_lookup_address(pc, walk->state.frame.interrupted) - walk->managed.runtime.code.start;

    /* "StubRoutines (continuation"; or mov N(%r15), %rsp, should that name not be in memory. */
    if (size <= 0 && (peek(walk, name + 12) == 0x6e69746e6f632820 ||
                      (read_code(walk, pc) && code_at_pc(walk, 0, 3) == 0x498ba7)))
        return cross_barrier(handle, walk);
    /* In a blob that has many stubs, each address is named by itself. */
    if (is_shown(walk, STACKRING_FRAME_JIT)) {
        begin_java_function(walk, STACKRING_FRAME_JIT, HOTSPOT_STUB | (has_many ? offset << 32 : 0),
                            name);
        managed->frame = sr_frame_at(sr_find_function(handle), SR_NO_POSITION);
    }
    if (!walk->state.frame.interrupted)
        return size > 0 ? return_by_shape(handle, walk, SHAPE_WHOLE, (uint64_t)size)
                        : sr_hotspot_leave_stub(handle);

    int shape = size > 0              ? shape_of_blob(handle, walk)
                : read_code(walk, pc) ? sr_hotspot_shape(handle, -1)
                                      : SHAPE_WHOLE;

    if (shape != SHAPE_WHOLE ||
        (size > 0 && is_java_code(walk, on_stack(walk, sp + (uint64_t)size - 8))))
        return return_by_shape(handle, walk, shape, (uint64_t)size);

    /* An adapter moves the return address below the arguments, by way of rax. */
    uint64_t top = on_stack(walk, sp), caller_sp = REGISTER(walk, X86_64_R13);
    bool is_adapter = (uint32_t)peek(walk, name) == ('I' | '2' << 8 | 'C' << 16 | '/' << 24);

    if (is_adapter)
        return arrive(walk, is_java_code(walk, top) ? top : REGISTER(walk, X86_64_RAX),
                      caller_sp - sp <= most_arguments ? caller_sp : sp + 8, fp);
    return sr_hotspot_leave_stub(handle);
}

UNWIND_INLINE int hotspot_step(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    HOTSPOT(walk);
    uint64_t pc = REGISTER(walk, UNWIND_PC);

    if (!is_java_code(walk, frame_address(walk)))
        return WALK_HAND_OVER;
    if (!(walk->state.frame.registers.known & UNWIND_BIT(ARCH.fp)))
        return STACKRING_END_UNSUPPORTED_RULE;
    if (pc - layout->interpreter.start < layout->interpreter.size)
        return sr_hotspot_interpreted(handle);
    if (pc == layout->call_stub_return)
        return sr_hotspot_entry(handle);
    if (!sr_hotspot_find_blob(handle, unwind_lookup_address(pc, walk->state.frame.interrupted)))
        return STACKRING_END_BAD_RUNTIME_FRAME;
    return BLOB_FIELD(uint16_t, walk, layout->blob_header_size) == layout->nmethod_size
               ? sr_hotspot_compiled(handle)
               : sr_hotspot_stub(handle);
}
