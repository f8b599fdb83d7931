/* Where one version of CPython keeps things. Offsets that a version lacks are 0. */
#pragma once

#include "bpf/shared.h"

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
    uint8_t frame_is_entry; /* 3.11 */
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

/* A place's objects, and its numbers. */
enum {
    PYTHON_NAME,
    PYTHON_FILE,
    PYTHON_LINES,
    PYTHON_FIRST_LINE = 0,
    PYTHON_OFFSET /* in bytes, into the instructions; negative before the first */
};

/* The bytes in each character of a str. */
UNWIND_INLINE uint64_t python_text_width(const struct python_layout *layout, const uint8_t *head)
{
    uint32_t state = SR_FIELD(uint32_t, head, layout->text_state);

    return state >> layout->text_compact_bit & 1 ? state >> layout->text_width_bit & 7 : 0;
}

/* `head` has the first `bytes_data` bytes of the line table, or `ascii_data` of a str. */
UNWIND_INLINE struct sr_extent python_extent(const struct python_layout *layout, uint64_t which,
                                             const uint8_t *head)
{
    uint64_t length = SR_FIELD(uint64_t, head, layout->object_length);
    bool is_ascii = SR_FIELD(uint32_t, head, layout->text_state) >> layout->text_ascii_bit & 1;

    if (which == PYTHON_LINES)
        return (struct sr_extent){layout->bytes_data, length};
    return (struct sr_extent){is_ascii ? layout->ascii_data : layout->text_data,
                              length * python_text_width(layout, head)};
}

UNWIND_INLINE uint64_t python_head_size(const struct python_layout *layout, uint64_t which)
{
    return which == PYTHON_LINES ? layout->bytes_data : layout->ascii_data;
}
