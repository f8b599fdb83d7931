/*
 * Before 3.11, code has no qualified name, and a frame does not lead to its function, which has. A
 * method's first argument leads to classes, though. If one of them holds a function whose code is
 * the frame's, and both agree on the class's name, that is the method for certain.
 */
#pragma once

#include "runtimes/python/dicts.h"

enum {
    MOST_CLASSES = 32,    /* of those that a class inherits from */
    MOST_CELLS = 16,      /* of a frame's variables that inner functions use */
    MOST_CANDIDATES = 16, /* objects that are looked at for one attribute of a class */
    MOST_WRAPPED = 4,     /* of those, from one wrapper */
};

/* Whether an entry is under the code's name. A private name has the class's in front of it. */
GLOBAL int sr_python_is_method(sr_handle handle, uint64_t private_code)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    PYTHON(walk);

    return own->table.key == SR_FIELD(uint64_t, managed->code_object, layout->code_name) ||
           (private_code && peek(walk, own->table.value + layout->function_code) == private_code);
}

DEFINE_SEARCH(find_method, sr_python_is_method)

UNWIND_INLINE uint64_t *candidate_at(struct sr_walk *walk, uint64_t index)
{
    return (uint64_t *)(void *)walk->managed.large_object + AT_MOST(index, MOST_CANDIDATES);
}

/*
 * Gives a candidate if it is the function of some code. If not, what it may wrap becomes candidates
 * too: a decorator's wrapper has the method in its closure.
 */
GLOBAL uint64_t sr_python_try_candidate(sr_handle handle, uint64_t index, uint64_t code)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PYTHON(walk);

    uint64_t object = *candidate_at(walk, index), first = field_address(walk, object, 0), count;
    int kind = sr_python_kind(handle, object);

    if (kind == PYTHON_FUNCTION) {
        if (peek(walk, object + layout->function_code) == code)
            return object;

        uint64_t cells = peek(walk, object + layout->function_closure);

        first = cells + layout->tuple_items;
        count = cells ? peek(walk, cells + layout->object_length) : 0;
    } else {
        count = kind == PYTHON_PROPERTY
                    ? 3
                    : kind == PYTHON_CLASS_METHOD || kind == PYTHON_STATIC_METHOD;
    }
    NO_UNROLL
    for (uint64_t i = 0; i < MOST_WRAPPED && i < count; i++) {
        uint64_t wrapped = peek(walk, first + 8 * i);

        *candidate_at(walk, own->candidates++) =
            kind == PYTHON_FUNCTION ? peek(walk, field_address(walk, wrapped, 0)) : wrapped;
    }
    return 0;
}

/* The digest of a text's first characters. */
UNWIND_INLINE uint64_t digest_of(sr_handle handle, struct sr_walk *walk, struct python_text text,
                                 uint64_t length)
{
    walk->managed.digest = text.width;
    sr_digest_chunk(handle, text.address, length * text.width);
    return walk->managed.digest;
}

/*
 * Whether a function's __qualname__ puts it right in a class. A class may have borrowed a function
 * of another's, and functools.wraps() may have given a function another's name.
 */
GLOBAL int sr_python_is_named_for(sr_handle handle, uint64_t function, uint64_t class)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    PYTHON(walk);

    uint64_t name = SR_FIELD(uint64_t, managed->code_object, layout->code_name);
    struct python_text text = read_str(walk, peek(walk, class + layout->type_qualified_name));
    uint64_t length = text.length, digest = digest_of(handle, walk, text, length);

    text = read_str(walk, peek(walk, function + layout->function_name));
    return text.length == length + 1 + peek(walk, name + layout->object_length) &&
           digest_of(handle, walk, text, length) == digest;
}

/* The function of some code among a class's own attributes, or 0. */
GLOBAL uint64_t sr_python_method_in(sr_handle handle, uint64_t class, uint64_t code,
                                    uint64_t is_private)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PYTHON(walk);

    uint64_t function = 0;

    if (!(peek(walk, class + layout->type_flags) & HEAP_TYPE))
        return 0;
    open_dict(handle, walk, peek(walk, class + layout->type_dict));
    *candidate_at(walk, 0) = find_method(handle, own, is_private ? code : 0);
    own->candidates = 1;
    NO_UNROLL
    for (uint64_t i = 0; i < MOST_CANDIDATES && i < READ_ONCE(own->candidates) && !function; i++)
        function = sr_python_try_candidate(handle, i, code);
    return function && sr_python_is_named_for(handle, function, class) ? function : 0;
}

/* An argument that an inner function uses is moved to a cell, which comes after the locals. */
GLOBAL uint64_t sr_python_first_argument(sr_handle handle, uint64_t frame)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PYTHON(walk);

    const uint8_t *fields = managed->code_object;
    uint64_t locals = frame + layout->frame_locals, argument = peek(walk, locals);
    uint64_t arguments = SR_FIELD(uint64_t, fields, layout->code_cell_arguments);

    if (argument || !arguments)
        return argument;

    uint64_t cells = locals + 8ULL * SR_FIELD(uint32_t, fields, layout->code_locals);
    uint64_t count =
        peek(walk, SR_FIELD(uint64_t, fields, layout->code_cells) + layout->object_length);

    NO_UNROLL
    for (uint64_t i = 0; i < MOST_CELLS && i < count; i++)
        if (peek(walk, arguments + 8 * i) == 0)
            return peek(walk, field_address(walk, peek(walk, cells + 8 * i), 0));
    return 0;
}

/* Whether the code's name is one that Python mangles: it starts with two underscores, not ends. */
UNWIND_INLINE bool is_private(struct sr_walk *walk)
{
    const uint16_t underscores = '_' << 8 | '_';
    PYTHON(walk);
    struct python_text name =
        read_str(walk, SR_FIELD(uint64_t, managed->code_object, layout->code_name));

    return name.width == 1 && (uint16_t)peek_32(walk, name.address) == underscores &&
           peek_32(walk, name.address + name.length - 4) >> 16 != underscores;
}

/* Looks through a class and those that it inherits from, once for each piece of code. */
GLOBAL uint64_t sr_python_method_of(sr_handle handle, uint64_t class, uint64_t code)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PYTHON(walk);

    uint64_t name = SR_FIELD(uint64_t, managed->code_object, layout->code_name), function = 0;

    if (recall_in_process(walk, sr_mix(class, name), code))
        return 0;

    uint64_t classes = peek(walk, class + layout->type_mro), is_mangled = is_private(walk);
    uint64_t count = peek(walk, classes + layout->object_length);
    uint8_t had_gap = own->has_gap;

    NO_UNROLL
    for (uint64_t i = 0; i < MOST_CLASSES && i < count && !function; i++)
        function = sr_python_method_in(handle, peek(walk, classes + layout->tuple_items + 8 * i),
                                       code, is_mangled);
    if (function)
        remember_in_process(walk, FACT_METHOD, code, function);
    else if (!own->has_gap)
        remember_in_process(walk, sr_mix(class, name), code, true);
    own->has_gap = had_gap;
    return function;
}

/* The __qualname__ of the method that a frame runs, or 0. Its code has just been read. */
UNWIND_INLINE uint64_t method_name(sr_handle handle, struct sr_walk *walk, uint64_t frame,
                                   uint64_t code)
{
    const uint64_t of_classes = 1ULL << 31; /* Py_TPFLAGS_TYPE_SUBCLASS */
    PYTHON(walk);

    if (!layout->code_arguments ||
        !SR_FIELD(uint32_t, managed->code_object, layout->code_arguments))
        return 0;

    uint64_t function = recall_in_process(walk, FACT_METHOD, code);

    /* Both may have been freed since. */
    if (!function || peek(walk, function + layout->function_code) != code ||
        sr_python_kind(handle, function) != PYTHON_FUNCTION) {
        uint64_t argument = sr_python_first_argument(handle, frame);
        uint64_t type = argument ? peek(walk, argument + layout->object_type) : 0;
        uint64_t flags = type ? peek(walk, type + layout->type_flags) : 0;

        function = flags & of_classes ? sr_python_method_of(handle, argument, code) : 0;
        if (!function && flags & HEAP_TYPE)
            function = sr_python_method_of(handle, type, code);
    }
    return function ? peek(walk, function + layout->function_name) : 0;
}
