/* Where one version of CPython keeps things. Offsets that a version lacks are 0. */
#pragma once

#include "bpf/contract/runtime.h"

/* The built-in types that the walker tells apart, and then all other objects. */
enum python_kind {
    PYTHON_COROUTINE,
    PYTHON_ASYNC_GENERATOR,
    PYTHON_GENERATOR,
    PYTHON_FUNCTION,
    PYTHON_CLASS_METHOD,
    PYTHON_STATIC_METHOD,
    PYTHON_PROPERTY,
    PYTHON_CONTEXT,
    PYTHON_DICT,
    PYTHON_STR,
    PYTHON_INT,
    PYTHON_KNOWN_TYPES,
    PYTHON_OTHER = PYTHON_KNOWN_TYPES, /* its type is static */
    PYTHON_INSTANCE,                   /* its type has been made at run time, as a class is */
    PYTHON_NO_OBJECT,
};

struct python_layout {
    /* Where the interpreter's loop starts, and where the types are, from the runtime's root. */
    int32_t loop, types[PYTHON_KNOWN_TYPES];

    uint16_t first_interpreter, next_interpreter, first_thread, next_thread, thread_id;
    uint16_t thread_frame, thread_interpreter;
    uint16_t interpreter_modules; /* before 3.14, the way to the running task */
    uint16_t thread_task;         /* from then on */
    /* From 3.13 the runtime starts with a table of offsets, which may differ between patches. */
    uint16_t exported_first_interpreter, exported_next_interpreter, exported_first_thread;
    uint16_t exported_free_threaded, exported_modules, exported_thread_size;
    uint8_t minor, is_free_threaded;
    uint8_t knows_awaiters; /* a future says which task awaits it, and forgets that in time */
    /* In 3.11 and 3.12 the thread leads to its frame through a struct on the native stack. */
    uint8_t has_cframes, cframe_frame, cframe_previous;

    uint8_t frame_size, frame_previous, frame_code, frame_position;
    uint8_t frame_is_entry, frame_function, function_version; /* 3.11 */
    uint8_t frame_owner, generator_owner;
    uint8_t entry_owner; /* from 3.12, this and higher owners are for entry frames */
    uint8_t frame_copy;  /* which copy of the instructions the thread runs */
    uint16_t frame_locals;
    /* Its stack of values has `frame_depth` words from where `frame_stack` points. */
    uint8_t frame_stack, frame_depth;
    uint8_t awaited_slot; /* how many words below the top of that is what the frame awaits */

    /* Before 3.11 a generator and its frame point to each other. Since then, it holds the frame. */
    uint8_t generator_frame, frame_generator;
    uint8_t generator_state, frame_state; /* only one of them has a state */
    uint8_t first_suspended, last_suspended;

    uint8_t code_size, code_name, code_file, code_lines, code_first_line, code_flags;
    uint8_t code_instructions, code_first_traceable, code_version, code_copies, copies_entries;
    /* Before 3.11. */
    uint8_t code_bytes, code_arguments, code_locals, code_cells, code_cell_arguments;

    uint8_t object_type, object_head, object_length;
    uint8_t bytes_data, tuple_items, list_items, int_digits;
    uint8_t text_state, ascii_data, text_data;
    uint8_t text_width_bit, text_compact_bit, text_ascii_bit;
    uint8_t function_code, function_name, function_closure;
    uint16_t type_name, type_size, type_flags, type_dict, type_mro, type_keys, type_qualified_name;
    uint8_t dict_keys, dict_values, keys_count, keys_index_size, keys_kind, keys_indexes;
    uint8_t values_items;
    uint8_t managed_dict; /* from 3.11, how far before an instance the pointer to its dict is */
};

_Static_assert(sizeof(struct python_layout) <= 8 * SR_LAYOUT_WORDS, "it must fit a runtime");

/* A function's texts, and its numbers. Position 0 is before the first instruction, and each 2 bytes
 * of code have one. */
enum {
    PYTHON_NAME,
    PYTHON_FILE,
    PYTHON_LINES,
    PYTHON_METHOD, /* before 3.11, the __qualname__ of a class's function that has this code */
    PYTHON_FIRST_LINE = 0,
    PYTHON_MINOR, /* the version decides how the line table is read */
    PYTHON_IS_NESTED,
};
