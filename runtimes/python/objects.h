/* Python's objects: what type one has, and what a str says. */
#pragma once

#include "runtimes/python/state.h"

enum {
    HEAP_TYPE = 1 << 9, /* Py_TPFLAGS_HEAPTYPE */
    KEY_WORDS = 5,      /* a longer text has no key */
    KEY_LENGTHS = 64,
};

/* Like peek(), for memory that is known to be there. If it is not, the stack is not whole. */
GLOBAL uint64_t sr_python_field(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t word;

    if (!walk)
        return 0;
    PYTHON(walk);

    own->has_gap |= !read_bytes(walk, &word, address, sizeof word);
    return word;
}

/* The fields that follow an object's head are numbered from 0. */
UNWIND_INLINE uint64_t field_address(struct sr_walk *walk, uint64_t object, uint64_t number)
{
    PYTHON(walk);

    return object + layout->object_head + 8 * number;
}

/*
 * Gives an enum python_kind. A program that embeds Python may hold a copy of a built-in type, which
 * the dynamic linker has made. The copy points to the same name.
 */
GLOBAL int sr_python_kind(sr_handle handle, uint64_t object)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || object < SR_BLOCK)
        return PYTHON_NO_OBJECT;
    PYTHON(walk);

    uint64_t type = peek(walk, object + layout->object_type);
    uint64_t kind = recall_in_process(walk, FACT_KIND, type);

    if (kind)
        return (uint8_t)(kind - 1);

    uint64_t flags = type ? peek(walk, type + layout->type_flags) : 0;

    if (!flags || flags & HEAP_TYPE)
        return flags ? PYTHON_INSTANCE : PYTHON_NO_OBJECT;

    uint64_t name = peek(walk, type + layout->type_name);

    NO_UNROLL
    for (kind = 0; kind < PYTHON_KNOWN_TYPES; kind++) {
        uint64_t known = managed->runtime.root + (uint64_t)layout->types[kind];

        if (type == known || name == peek(walk, known + layout->type_name))
            break;
    }
    /* What merely looks like a static type may be overwritten by a real one. */
    if (name && (kind < PYTHON_KNOWN_TYPES || peek(walk, type + layout->type_mro)))
        remember_in_process(walk, FACT_KIND, type, kind + 1);
    return (int)kind;
}

/* The generator that owns the frame which has just been read, or 0. */
UNWIND_INLINE uint64_t generator_of(struct sr_walk *walk, uint64_t frame)
{
    PYTHON(walk);
    const uint8_t *fields = frame_fields(walk);

    if (layout->frame_generator)
        return SR_FIELD(uint64_t, fields, layout->frame_generator);
    return fields[layout->frame_owner] == layout->generator_owner ? frame - layout->generator_frame
                                                                  : 0;
}

UNWIND_INLINE bool is_generator(int kind)
{
    return kind == PYTHON_COROUTINE || kind == PYTHON_ASYNC_GENERATOR || kind == PYTHON_GENERATOR;
}

/*
 * The generator that an object is, or 0. A coroutine is a sort of generator, with the same struct.
 * What __await__(), asend() and anext() give stands for one too, and has it in its first field.
 */
GLOBAL uint64_t sr_python_generator_in(sr_handle handle, uint64_t object)
{
    struct sr_walk *walk = walk_of(handle);

    NO_UNROLL
    for (int i = 0; walk && i < 3; i++) {
        int kind = sr_python_kind(handle, object);

        if (kind != PYTHON_OTHER)
            return is_generator(kind) ? object : 0;
        object = peek(walk, field_address(walk, object, 0));
    }
    return 0;
}

struct python_text {
    uint64_t address, length;
    uint32_t width; /* 0 if the characters are not in the object itself */
};

/* Where the characters of a str are. It is read into `head`. */
UNWIND_INLINE struct python_text read_str(struct sr_walk *walk, uint64_t object)
{
    PYTHON(walk);

    read_head(walk, object, layout->ascii_data);

    uint32_t state = SR_FIELD(uint32_t, managed->head, layout->text_state);
    bool is_ascii = state >> layout->text_ascii_bit & 1;

    return (struct python_text){
        object + (is_ascii ? layout->ascii_data : layout->text_data),
        SR_FIELD(uint64_t, managed->head, layout->object_length),
        state >> layout->text_compact_bit & 1 ? state >> layout->text_width_bit & 7 : 0};
}

/* A short ASCII text is compared by a key: a hash, with the length in its low bits. */
union short_text {
    char characters[8 * KEY_WORDS];
    uint64_t words[KEY_WORDS];
};

UNWIND_INLINE uint64_t text_key(const union short_text *text, uint64_t length)
{
    const uint64_t *words = text->words;
    uint64_t hash =
        sr_mix(sr_mix(sr_mix(sr_mix(sr_mix(0, words[0]), words[1]), words[2]), words[3]), words[4]);

    return hash * KEY_LENGTHS + length;
}

/* The compiler works it out, so that the program needs no data. */
#define TEXT_KEY(literal) text_key(&(const union short_text){literal}, sizeof literal - 1)

/* The key of a str, or 0. Unless `length` is 0, it is 0 for one of another length too. */
GLOBAL uint64_t sr_python_text_key(sr_handle handle, uint64_t object, uint64_t length)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PYTHON(walk);

    union short_text *text = (void *)managed->head;
    uint64_t found;

    own->has_gap |= !read_bytes(walk, &found, object + layout->object_length, sizeof found);
    if (found - 1 >= sizeof *text || (length && found != length))
        return 0;
    managed->head_size = 0;
    *text = (union short_text){0};
    own->has_gap |= !read_bytes(walk, text, object + layout->ascii_data,
                                (uint32_t)AT_MOST(found, sizeof *text));
    return text_key(text, found);
}
