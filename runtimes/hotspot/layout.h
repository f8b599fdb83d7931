/* Where one running HotSpot keeps things. The sampler reads it from the JVM's own tables. */
#pragma once

#include "bpf/contract/runtime.h"

enum {
    HOTSPOT_HEAPS = 3
};

/* A field of a blob that leads into it: an address in some versions, an offset in others. */
struct hotspot_pointer {
    uint16_t at, is_address;
};

/* What it takes to get from a thread to the objects that it refers to. */
struct hotspot_objects {
    uint64_t object_base, class_base;
    uint64_t
        blocker_field; /* this and other `_field`s: where the JVM keeps a Java field's offset */
    uint64_t id_field, waiter_field;
    int16_t thread_slot; /* where the thread pointer leads to the Thread; 0 until it is known */
    uint16_t thread_stack_base, thread_stack_size, thread_last_sp;
    uint16_t thread_monitor, thread_object, thread_virtual, thread_environment;
    uint16_t class_name, symbol_length, symbol_text;
    uint8_t object_shift, class_shift;
    uint8_t has_narrow_objects, has_narrow_classes, has_compact_headers, has_handles;
    uint8_t has_colored_pointers; /* generational ZGC */
};

struct hotspot_layout {
    struct hotspot_objects objects;
    struct {
        uint64_t start, size, segments; /* a byte for each leads back to the start of its block */
    } heaps[HOTSPOT_HEAPS];
    struct sr_range interpreter, method_entries;
    uint64_t call_stub_return;
    uint64_t
        continuation_return; /* where the JVM keeps the address that a continuation returns to */
    uint64_t continuation_field, tail_field, chunk_parent_field, chunk_sp_field, chunk_bottom_field,
        chunk_stack_field;
    uint64_t chunk_arguments_field; /* if not 0, a chunk has no bottom, and that is its size less
                                       these */
    struct hotspot_pointer code_begin, deoptimized, deoptimized_handle;
    uint16_t segment_shift, block_size;
    uint16_t blob_name, blob_header_size, blob_frame_size, blob_frame_complete;
    uint16_t nmethod_size, nmethod_id, nmethod_original_pc;
    uint16_t method_constants, constants_size, constants_pool, constants_code_size, constants_name;
    uint16_t constants_length;
    uint16_t pool_size, pool_holder;
    uint16_t wrapper_anchor, anchor_sp, anchor_pc, anchor_fp;
    uint16_t environment_task, task_method;
    int16_t frame_wrapper, frame_bytecode; /* in bytes, from the frame pointer */
    uint8_t caller_sp_register;            /* on arm64, as the interpreter is entered */
    uint8_t shows_compiled_method;
};

_Static_assert(sizeof(struct hotspot_layout) <= 8 * SR_LAYOUT_WORDS, "it must fit a runtime");

/* What a function is, as its first number says. */
enum hotspot_function {
    HOTSPOT_INTERPRETED, /* The second is the Method. A position is a bytecode index. */
    HOTSPOT_COMPILED, /* The second is an nmethod's compile id. A position is an offset in its code.
                       */
    HOTSPOT_STUB, /* The second is a blob's name, and the first's upper half may have an offset. */
    HOTSPOT_COMPILING, /* The second is the Method. */
    HOTSPOT_ALLOCATED, /* The second is the Klass. */
};

/* A function's numbers. */
enum {
    HOTSPOT_WHAT,
    HOTSPOT_WHICH,
    HOTSPOT_NMETHOD
};

/* A function's texts. */
enum {
    HOTSPOT_CLASS_NAME,
    HOTSPOT_METHOD_NAME,
    HOTSPOT_TABLES, /* those that follow the bytecodes in a ConstMethod. The lines come first. */
};
