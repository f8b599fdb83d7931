/* Where one version of Ruby keeps things. The names in the comments are those of its headers. */
#pragma once

#include "bpf/contract/runtime.h"

struct ruby_layout {
    uint8_t major, minor;

    /* rb_execution_context_t, of which each fiber has one; and rb_thread_t. */
    uint8_t context_size, context_stack, context_words, context_frame, context_thread;
    uint8_t context_machine_top, context_machine_size, thread_context, thread_vm;

    /* rb_control_frame_t; and the flags of an environment, which holds a frame's variables. */
    uint8_t frame_size, frame_pc, frame_iseq, frame_environment, frame_jit_return;
    uint32_t magic_mask, c_function, dummy, eval, rescue, is_c_frame, is_local, finishes_loop;

    /* An iseq is the bytecode of a method or a block. These are in its rb_iseq_constant_body. */
    uint8_t iseq_body, body_size, body_length, body_code, body_path, body_label, body_first_line;
    uint8_t body_parent, body_type, eval_type, body_lines, body_line_count, body_line_index,
        line_size;

    /* rb_callable_method_entry_t and rb_method_definition_t; and vm_svar, which may hold the first.
     */
    uint32_t internal_mask, method_entry, special_variables;
    uint8_t entry_size, entry_definition, entry_owner, variables_entry;
    uint8_t definition_size, definition_id, definition_serial;

    /* Any object; RString and RArray, whose contents may be embedded in them. */
    uint8_t type_mask, class_type, module_type, string_type, array_type;
    uint32_t is_singleton, is_not_embedded, is_embedded, embedded_length_mask;
    uint8_t string_size, string_length, string_pointer, string_embedded, embedded_length_shift;
    uint8_t array_embedded, array_pointer;

    /*
     * From 3.3 a class has fields for its name and for what it is the singleton of. Before, these
     * are instance variables: in 3.1 in a hash table, and in 3.2 in an array that a shape
     * describes.
     */
    uint8_t class_name, class_attached, class_permanent, is_permanent;
    uint8_t class_extension, class_variables;
    uint8_t table_first, table_end, table_entries;
    uint8_t shape_size, shape_name, shape_count, shape_parent;
    uint16_t attached_id;

    /* The root is ruby_global_symbols. Its first word starts out as `first_serial`. */
    uint16_t first_serial, last_operator;
    uint8_t symbols_ids, scope_bits;

    uint8_t merges_rescues; /* a backtrace has no frame for a rescue or an ensure clause */

    uint16_t local_words; /* of the file's thread-local variables. `detect` fills this in. */
};

_Static_assert(sizeof(struct ruby_layout) <= 8 * SR_LAYOUT_WORDS, "it must fit a runtime");

/* A function's texts. */
enum {
    RUBY_LABEL,
    RUBY_OWNER,
    RUBY_PATH,
};

/* Its numbers. A position is a line. */
enum {
    RUBY_LINE_BLOCK,
    RUBY_FORM,
};

enum ruby_form {
    RUBY_OF_INSTANCE,
    RUBY_OF_SINGLETON,
};
