/* CPython. Its own list of threads leads to a thread's frames, with the GIL or without. */

#include "bpf/runtime.h"
#include "runtimes/python/layout.h"

struct python_walk {
    uint64_t interpreter, link; /* the search goes on with the thread that `link` points to */
    uint64_t hinted, cframe, code_type;
    uint64_t has_many_interpreters;
    uint64_t anchor, inner_anchor; /* the latest; and the last of the states before this one */
};

#define PYTHON(walk)                                                                               \
    __attribute__((unused)) struct sr_managed *managed = &(walk)->managed;                         \
    __attribute__((unused)) struct python_walk *own = own_state(walk);                             \
    const struct python_layout *layout = (const void *)(walk)->managed.layout

/* Whether this can be the cframe before one at `inner`. The first of all is in the thread state. */
GLOBAL int sr_python_is_outer(sr_handle handle, uint64_t cframe, uint64_t inner, uint64_t thread)
{
    const uint64_t near = 1 << 20, in_thread = 512;
    struct sr_walk *walk = walk_of(handle);

    if (!walk || cframe - inner - 1 >= near)
        return false;
    PYTHON(walk);

    uint64_t previous = peek(walk, cframe + layout->cframe_previous);

    return (previous - cframe - 1 < near || previous - thread < in_thread) &&
           peek(walk, peek(walk, cframe + layout->cframe_frame) + layout->frame_code);
}

/*
 * The loop's prologue links its cframe to the thread before it fills it in. The one before is then
 * only in a register.
 */
UNWIND_INLINE uint64_t settled_cframe(sr_handle handle, struct sr_walk *walk, uint64_t thread,
                                      uint64_t cframe)
{
    const uint64_t prologue = 192;
    const uint64_t *registers = walk->start.frame.registers.value;
    PYTHON(walk);

    if (registers[UNWIND_PC] - walk->managed.runtime.root - (uint64_t)layout->loop < prologue)
        for (unsigned i = 0; i < ARCH.registers; i++)
            if (sr_python_is_outer(handle, registers[i], cframe, thread))
                return registers[i];
    return cframe;
}

/*
 * A thread may have a state in each interpreter, and frames in several if one has called another.
 * So where there are many, all are searched. The newest comes first, and is nearly always the
 * callee.
 */
GLOBAL int sr_python_find_thread(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PYTHON(walk);

    if (!own->hinted)
        own->hinted = own->has_many_interpreters =
            peek(walk, peek(walk, walk->managed.runtime.root + layout->first_interpreter) +
                           layout->next_interpreter) != 0;
    own->inner_anchor = own->anchor;

    uint64_t *hint = thread_hint(walk), link = own->hinted ? own->link : *hint;
    uint64_t thread = link ? peek(walk, link) : 0;

    if (own->hinted && !thread) {
        own->interpreter =
            peek(walk, own->interpreter ? own->interpreter + layout->next_interpreter
                                        : walk->managed.runtime.root + layout->first_interpreter);
        own->link = own->interpreter + layout->first_thread;
        if (!own->interpreter)
            return STACKRING_END_COMPLETE;
    } else if (own->hinted) {
        own->link = thread + layout->next_thread;
    }
    if (own->hinted++ && is_cycle(managed, own->link))
        return STACKRING_END_NO_PROGRESS;
    if (thread && is_this_thread(walk, peek(walk, thread + layout->thread_id))) {
        *hint = link;
        managed->cursor = own->cframe = peek(walk, thread + layout->thread_frame);
        if (layout->has_cframes) {
            own->cframe = settled_cframe(handle, walk, thread, own->cframe);
            managed->cursor = peek(walk, own->cframe + layout->cframe_frame);
        }
    }
    return WALK_ON;
}

/* Adds a str as a name, or the bytes object of the line table. */
GLOBAL int sr_python_add_text(sr_handle handle, uint64_t which, uint64_t object)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || add_known_text(walk, which, object))
        return 0;
    PYTHON(walk);

    read_head(walk, object, which == PYTHON_LINES ? layout->bytes_data : layout->ascii_data);

    uint64_t length = SR_FIELD(uint64_t, managed->head, layout->object_length);
    uint32_t state = SR_FIELD(uint32_t, managed->head, layout->text_state);
    uint32_t width =
        state >> layout->text_compact_bit & 1 ? state >> layout->text_width_bit & 7 : 0;
    bool is_ascii = state >> layout->text_ascii_bit & 1;

    if (which == PYTHON_LINES)
        add_table(walk, which, object, object + layout->bytes_data, length);
    else
        add_name(walk, which, object, object + (is_ascii ? layout->ascii_data : layout->text_data),
                 length * width, width);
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

/* The range of the code object that has just been read. `version` is that of its function, or 0. */
GLOBAL uint64_t sr_python_function(sr_handle handle, uint64_t code, uint64_t version)
{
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
    return sr_find_function(handle);
}

/* Leaves a frame in `frame`, or 0 for one that has not started, which a traceback leaves out. */
GLOBAL int sr_python_frame(sr_handle handle, uint64_t code, uint64_t position, uint64_t version)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PYTHON(walk);

    const uint8_t *fields = managed->code_object;
    int64_t offset = (int32_t)position * (layout->minor == 10 ? 2LL : 1);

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
    managed->frame = sr_frame_at(sr_python_function(handle, code, version),
                                 offset < 0 ? 0 : (uint64_t)offset / 2 + 1);
    return WALK_ON;
}

/*
 * In 3.11, a function gets a serial number once a call of it has been specialized, and loses that
 * when its code is replaced. No other in the process ever has the same. So with that number, a call
 * that has been seen before is known without a look at its code.
 */
UNWIND_INLINE int find_python_frame(sr_handle handle, struct sr_walk *walk, uint64_t code,
                                    uint64_t position)
{
    PYTHON(walk);
    uint64_t function = SR_FIELD(uint64_t, frame_fields(walk), layout->frame_function);
    uint64_t version =
        layout->function_version ? peek_32(walk, function + layout->function_version) : 0;
    /* The innermost frame is seldom at the same instruction again. */
    bool is_call = version && managed->list.count;

    managed->frame = is_call ? recall_in_process(walk, sr_mix(code, position), version) : 0;
    if (managed->frame)
        return WALK_ON;

    int outcome = sr_python_frame(handle, code, position, version);

    if (is_call && outcome == WALK_ON && sr_is_named(managed->frame))
        remember_in_process(walk, sr_mix(code, position), version, managed->frame);
    return outcome;
}

/* A caller's frames lie above its callee's. If not, the interpreters came in the wrong order. */
UNWIND_INLINE int end_python_group(sr_handle handle, struct sr_walk *walk, uint64_t anchor)
{
    struct python_walk *own = own_state(walk);

    /* From 3.15 the last entry frame has no frames of its own, and is in the thread state. */
    if (walk->managed.list.count == walk->managed.grouped)
        return WALK_ON;
    own->anchor = anchor;
    sr_end_group(handle, anchor);
    return anchor < own->inner_anchor ? STACKRING_END_BAD_RUNTIME_FRAME : WALK_ON;
}

GLOBAL int sr_python_step(sr_handle handle)
{
    const uint64_t tags = 7; /* of a reference, from 3.14 */
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PYTHON(walk);

    uint64_t frame = managed->cursor;

    if (!frame)
        return walk->managed.list.count && !own->has_many_interpreters
                   ? STACKRING_END_COMPLETE
                   : sr_python_find_thread(handle);
    if (walk->managed.list.count && is_cycle(managed, frame))
        return STACKRING_END_NO_PROGRESS;
    if (!read_frame(walk, frame, layout->frame_size))
        return STACKRING_END_READ_FAULT;

    const uint8_t *fields = frame_fields(walk);

    managed->cursor = SR_FIELD(uint64_t, fields, layout->frame_previous);
    if (layout->entry_owner && fields[layout->frame_owner] >= layout->entry_owner)
        return end_python_group(handle, walk, frame);

    uint64_t code = SR_FIELD(uint64_t, fields, layout->frame_code) & ~tags;
    uint64_t position = SR_FIELD(uint64_t, fields, layout->frame_position);

    if (!layout->code_instructions)
        position = (uint32_t)position;
    if (!recall(walk, code, position, &managed->frame)) {
        int outcome = find_python_frame(handle, walk, code, position);

        if (outcome != WALK_ON)
            return outcome;
        remember(walk, code, position, managed->frame);
    }
    if (!add_to_list(walk, managed->frame))
        return STACKRING_END_DEPTH_LIMIT;
    if (!layout->code_instructions) {
        sr_end_group(handle, SR_NO_ANCHOR);
    } else if (layout->frame_is_entry && fields[layout->frame_is_entry]) {
        uint64_t cframe = own->cframe;

        /* The frame's own link is set later than the thread's, and cleared earlier. */
        own->cframe = peek(walk, cframe + layout->cframe_previous);
        managed->cursor = peek(walk, own->cframe + layout->cframe_frame);
        return end_python_group(handle, walk, cframe);
    }
    return WALK_ON;
}

RUNTIME_WALKER(python, sr_python_step, NO_STEP, NO_STEP, NO_STEP)
