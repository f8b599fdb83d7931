/* Where one version of CPython keeps things. Offsets that a version lacks are 0. */
#pragma once

#include "bpf/contract/runtime.h"

struct python_layout {
    int32_t loop; /* where the interpreter's loop starts, from the runtime's root */
    uint16_t first_interpreter, next_interpreter, first_thread, next_thread, thread_id;
    uint16_t thread_frame;
    /* From 3.13 the runtime starts with a table that gives the first three. */
    uint16_t exported_first_interpreter, exported_next_interpreter, exported_first_thread;
    uint16_t exported_free_threaded;
    uint8_t minor, is_free_threaded;
    /* In 3.11 and 3.12 the thread leads to its frame through a struct on the native stack. */
    uint8_t has_cframes, cframe_frame, cframe_previous;
    uint8_t frame_size, frame_previous, frame_code, frame_position;
    uint8_t frame_is_entry, frame_function, function_version; /* 3.11 */
    uint8_t frame_owner, generator_owner;
    uint8_t entry_owner; /* from 3.12, this and higher owners are for entry frames */
    uint8_t frame_copy;  /* which copy of the instructions the thread runs */
    uint8_t code_size, code_name, code_file, code_lines, code_first_line;
    uint8_t code_instructions, code_first_traceable, code_version, code_copies, copies_entries;
    uint8_t object_type, type_name, object_length, bytes_data;
    uint8_t text_state, ascii_data, text_data;
    uint8_t text_width_bit, text_compact_bit, text_ascii_bit;
};

_Static_assert(sizeof(struct python_layout) <= 8 * SR_LAYOUT_WORDS, "it must fit a runtime");

/* A function's texts, and its numbers. Position 0 is before the first instruction, and each 2 bytes
 * of code have one. */
enum {
    PYTHON_NAME,
    PYTHON_FILE,
    PYTHON_LINES,
    PYTHON_FIRST_LINE = 0,
    PYTHON_MINOR /* the version decides how the line table is read */
};
