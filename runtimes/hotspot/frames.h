/* HotSpot's code step. The frames are those of its frame_x86.hpp and frame_aarch64.hpp. */
#pragma once

#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#include "runtimes/hotspot/code_arm64.h"
#else
#include "runtimes/hotspot/code_x86_64.h"
#endif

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
        running = REGISTER(walk, BYTECODE_REGISTER);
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
    /*
     * On arm64 an interpreted frame keeps its stack pointer below its deepest operand stack, and an
     * interpreted callee builds its frame in the part that is not in use: generate_normal_entry().
     */
    if (ARCH.has_link_register && caller_sp < fp + 16)
        caller_sp = fp + 16;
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

GLOBAL int sr_hotspot_compiled(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    HOTSPOT(walk);

    drop_call_record(walk);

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

/* A stub may state its frame's size, keep a frame pointer, or have no frame. */
GLOBAL int sr_hotspot_stub(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    HOTSPOT(walk);

    uint64_t pc = REGISTER(walk, UNWIND_PC), sp = REGISTER(walk, ARCH.sp);
    int64_t size = 8LL * BLOB_FIELD(int32_t, walk, layout->blob_frame_size);
    uint64_t name = BLOB_FIELD(uint64_t, walk, layout->blob_name);
    bool has_many = peek_32(walk, name) == ('S' | 't' << 8 | 'u' << 16 | 'b' << 24);
    uint64_t offset =
        unwind_lookup_address(pc, walk->state.frame.interrupted) - walk->managed.runtime.code.start;

    /* "StubRoutines (continuation"; or its first instruction, should that name not be in memory. */
    if (size <= 0 && (peek(walk, name + 12) == 0x6e69746e6f632820 ||
                      (read_code(walk, pc) && is_at_barrier(walk))))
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

    if (peek_32(walk, name) == ('I' | '2' << 8 | 'C' << 16 | '/' << 24))
        return leave_adapter(walk);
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
