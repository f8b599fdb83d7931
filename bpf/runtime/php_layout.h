/* Where one version of PHP keeps things. */
#pragma once

#include "bpf/shared.h"

struct php_layout {
    uint32_t api;      /* ZEND_MODULE_API_NO */
    uint32_t top_call; /* ZEND_CALL_TOP, in a frame's flags */
    uint16_t globals_frame;
    uint8_t is_thread_safe;
    uint8_t frame_size, frame_instruction, frame_function, frame_object, frame_flags,
        frame_previous;
    uint8_t function_type, internal_type, function_name, function_class, common_size;
    uint8_t code_size, code_file, code_first_line, code_instructions, code_count;
    uint8_t instruction_size, instruction_line, instruction_opcode, instruction_value;
    uint8_t include_opcode, object_type;
    uint8_t class_name, text_length, text_data;
    uint8_t generator_frame, generator_parent;
};

_Static_assert(sizeof(struct php_layout) <= 8 * SR_LAYOUT_WORDS, "it must fit a runtime");

/* A place's objects, and its numbers. */
enum {
    PHP_NAME,
    PHP_CLASS,
    PHP_FILE,
    PHP_UNREAD_INSTRUCTION, /* under the JIT compiler, its page may never have been touched */
    PHP_LINE = 0,
    PHP_INCLUSION /* of code outside a function: ZEND_EVAL, ZEND_INCLUDE and so on; 0 for the script
                   */
};

/* `head` has the first `text_data` bytes of a zend_string. */
UNWIND_INLINE struct sr_extent php_extent(const struct php_layout *layout, const uint8_t *head)
{
    return (struct sr_extent){layout->text_data, SR_FIELD(uint64_t, head, layout->text_length)};
}
