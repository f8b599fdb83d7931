/* From one of Python's frames to its function and its position. */
#pragma once

#include "runtimes/python/methods.h"

/* Adds a str as a name, or the bytes object of the line table. */
GLOBAL int sr_python_add_text(sr_handle handle, uint64_t which, uint64_t object)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || add_known_text(walk, which, object))
        return 0;
    PYTHON(walk);

    if (which == PYTHON_LINES) {
        read_head(walk, object, layout->bytes_data);
        add_table(walk, which, object, object + layout->bytes_data,
                  SR_FIELD(uint64_t, managed->head, layout->object_length));
    } else {
        struct python_text text = read_str(walk, object);

        add_name(walk, which, object, text.address, text.length * text.width, text.width);
    }
    return 0;
}

UNWIND_INLINE bool is_python_code(struct sr_walk *walk)
{
    const uint64_t name = 'c' | 'o' << 8 | 'd' << 16 | 'e' << 24, with_end = (1ULL << 40) - 1;
    PYTHON(walk);
    uint64_t type = SR_FIELD(uint64_t, managed->code_object, layout->object_type);
    uint64_t text = type == own->code_type ? 0 : peek(walk, type + layout->type_name);
    uint64_t found = text ? peek(walk, text) : name;

    /* The name may be in a page that the process has yet to touch. */
    if (!type || (type != own->code_type && !text) || (found && (found & with_end) != name))
        return false;
    own->code_type = type;
    return true;
}

/*
 * The range of the code object that has just been read. `version` is that of its function, and
 * `method` what method_name() has given. Each may be 0.
 */
GLOBAL uint64_t sr_python_function(sr_handle handle, uint64_t code, uint64_t version,
                                   uint64_t method)
{
    const uint32_t nested = 0x10; /* CO_NESTED */
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PYTHON(walk);

    const uint8_t *fields = managed->code_object;
    uint64_t lines = SR_FIELD(uint64_t, fields, layout->code_lines);

    /* From 3.12, code has a serial number of its own. */
    if (layout->code_version)
        version = SR_FIELD(uint32_t, fields, layout->code_version);
    begin_function(walk, managed->runtime.kind, SR_SHARED,
                   SR_FIELD(uint32_t, fields, layout->code_first_line), layout->minor);

    /* That saves reading texts, which are seldom in a cache. */
    uint64_t range = version ? recall_function(walk, sr_mix(code, lines), version) : 0;

    if (range)
        return range;
    sr_python_add_text(handle, PYTHON_NAME, SR_FIELD(uint64_t, fields, layout->code_name));
    sr_python_add_text(handle, PYTHON_FILE, SR_FIELD(uint64_t, fields, layout->code_file));
    sr_python_add_text(handle, PYTHON_LINES, lines);
    if (method) {
        uint32_t is_nested = SR_FIELD(uint32_t, fields, layout->code_flags) & nested;

        managed->function.numbers[PYTHON_IS_NESTED] = is_nested;
        managed->function.key = sr_mix(managed->function.key, is_nested);
        sr_python_add_text(handle, PYTHON_METHOD, method);
    }
    return sr_find_function(handle);
}

/* Before 3.11, a frame's position counts bytes, or in 3.10 instructions. This gives bytes. */
UNWIND_INLINE int64_t counted_offset(const struct python_layout *layout, uint64_t position)
{
    return (int32_t)position * (layout->minor == 10 ? 2LL : 1);
}

/* Leaves a frame in `frame`, or 0 for one that has not started, which a traceback leaves out. */
UNWIND_INLINE int read_python_frame(sr_handle handle, struct sr_walk *walk, uint64_t frame,
                                    uint64_t code, uint64_t position, uint64_t version)
{
    PYTHON(walk);
    const uint8_t *fields = managed->code_object;
    int64_t offset = counted_offset(layout, position);

    if (!read_bytes(walk, managed->code_object, code, layout->code_size))
        return STACKRING_END_READ_FAULT;
    if (!is_python_code(walk))
        return STACKRING_END_BAD_RUNTIME_FRAME;
    managed->frame = 0;
    if (layout->code_instructions) {
        uint64_t start = code + layout->code_instructions;

        if (layout->frame_copy)
            start = peek(walk,
                         SR_FIELD(uint64_t, fields, layout->code_copies) + layout->copies_entries +
                             8ULL * SR_FIELD(uint32_t, frame_fields(walk), layout->frame_copy));
        offset = (int64_t)(position - start);
        if (offset < 2LL * SR_FIELD(int32_t, fields, layout->code_first_traceable) &&
            frame_fields(walk)[layout->frame_owner] != layout->generator_owner)
            return WALK_ON;
    }

    uint64_t method = method_name(handle, walk, frame, code);

    managed->frame = sr_frame_at(sr_python_function(handle, code, version, method),
                                 offset < 0 ? 0 : (uint64_t)offset / 2 + 1);
    return WALK_ON;
}

/*
 * Leaves the frame that read_frame() has just read in `frame`.
 *
 * In 3.11, a function gets a serial number once a call of it has been specialized, and loses that
 * when its code is replaced. No other in the process ever has the same. So with that number, a call
 * that has been seen before is known without a look at its code.
 */
GLOBAL int sr_python_frame(sr_handle handle, uint64_t frame)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PYTHON(walk);

    const uint8_t *fields = frame_fields(walk);
    uint64_t code = untagged(SR_FIELD(uint64_t, fields, layout->frame_code));
    uint64_t position = SR_FIELD(uint64_t, fields, layout->frame_position);

    if (!layout->code_instructions)
        position = (uint32_t)position;
    if (recall(walk, code, position, &managed->frame))
        return WALK_ON;

    uint64_t function = SR_FIELD(uint64_t, fields, layout->frame_function);
    uint64_t version =
        layout->function_version ? peek_32(walk, function + layout->function_version) : 0;
    /* The innermost frame is seldom at the same instruction again. */
    bool is_call = version && managed->list.count;

    managed->frame = is_call ? recall_in_process(walk, sr_mix(code, position), version) : 0;
    if (!managed->frame) {
        int outcome = read_python_frame(handle, walk, frame, code, position, version);

        if (outcome != WALK_ON)
            return outcome;
        if (is_call && sr_is_named(managed->frame))
            remember_in_process(walk, sr_mix(code, position), version, managed->frame);
    }
    remember(walk, code, position, managed->frame);
    return WALK_ON;
}
