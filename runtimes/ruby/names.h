/* The names of Ruby's methods and classes. */
#pragma once

#include "runtimes/ruby/state.h"

/* The caller knows that the array is long enough. */
GLOBAL uint64_t sr_ruby_item(sr_handle handle, uint64_t array, uint64_t index)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    RUBY(walk);

    uint64_t flags = flags_of(walk, array);

    if ((flags & layout->type_mask) != layout->array_type)
        return 0;
    return peek(walk, (flags & layout->is_embedded ? array + layout->array_embedded
                                                   : peek(walk, array + layout->array_pointer)) +
                          8 * index);
}

/* An ID is a number for a name. Its string is in an array of arrays, next to its symbol: see
 * symbol.c.
 */
UNWIND_INLINE uint64_t string_of_id(struct sr_walk *walk, uint64_t id)
{
    const uint64_t per_array = 512;
    RUBY(walk);
    uint64_t serial = id > layout->last_operator ? id >> layout->scope_bits % 64 : id;
    uint64_t arrays = peek(walk, managed->runtime.root + layout->symbols_ids);

    return sr_ruby_item(walk->handle, sr_ruby_item(walk->handle, arrays, serial / per_array),
                        serial % per_array * 2);
}

/* Reads a string's start into `head`. Its address is 0 if it is none. */
UNWIND_INLINE struct sr_text text_of(struct sr_walk *walk, uint64_t string)
{
    RUBY(walk);

    if (!is_address(string))
        return (struct sr_text){0};
    read_head(walk, string, layout->string_size);

    uint64_t flags = SR_FIELD(uint64_t, managed->head, 0);
    uint32_t length = SR_FIELD(uint32_t, managed->head, layout->string_length);

    if ((flags & layout->type_mask) != layout->string_type)
        return (struct sr_text){0};
    if (flags & layout->is_not_embedded)
        return (struct sr_text){SR_FIELD(uint64_t, managed->head, layout->string_pointer), length};
    if (layout->embedded_length_mask)
        length = (flags & layout->embedded_length_mask) >> layout->embedded_length_shift % 64;
    return (struct sr_text){string + layout->string_embedded, length};
}

/* False if that is no string. */
GLOBAL int sr_ruby_add_string(sr_handle handle, uint64_t which, uint64_t string)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || add_known_text(walk, which, string))
        return true;

    struct sr_text text = text_of(walk, string);

    if (text.address)
        add_name(walk, which, string, text.address, text.size, 0);
    return text.address != 0;
}

/* Whether an ID is the wanted one. 0 stands for __classpath__, whose number is not fixed. */
GLOBAL int sr_ruby_is_id(sr_handle handle, uint64_t id, uint64_t wanted)
{
    const uint64_t start = 0x707373616c635f5f, size = 13;
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !id)
        return false;
    if ((wanted = wanted ?: recall_in_process(walk, 0, FACT_NAME_ID)))
        return id == wanted;

    struct sr_text text = text_of(walk, string_of_id(walk, id));

    if (text.size != size || peek(walk, text.address) != start)
        return false;
    remember_in_process(walk, 0, FACT_NAME_ID, id);
    return true;
}

/* For Ruby 3.1. An entry of an st_table is a hash, a key and a value. Names are set early. */
GLOBAL uint64_t sr_ruby_variable_in_table(sr_handle handle, uint64_t class, uint64_t wanted)
{
    const uint64_t most_entries = 64, entry_size = 24;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    RUBY(walk);

    uint64_t table =
        peek(walk, peek(walk, class + layout->class_extension) + layout->class_variables);
    uint64_t first = table ? peek(walk, table + layout->table_first) : 0;
    uint64_t count = table ? peek(walk, table + layout->table_end) - first : 0;
    uint64_t entries = table ? peek(walk, table + layout->table_entries) + first * entry_size : 0;

    NO_UNROLL
    for (uint64_t i = 0; i < most_entries && i < count; i++)
        if (sr_ruby_is_id(handle, peek(walk, entries + i * entry_size + 8), wanted))
            return peek(walk, entries + i * entry_size + 16);
    return 0;
}

/*
 * For Ruby 3.2. Where rb_vm_t has its array of shapes depends on the C library. It is followed by
 * the root shape, which is its first, and by their number.
 */
GLOBAL int sr_ruby_is_list_of_shapes(sr_handle handle, uint64_t field)
{
    const uint32_t fewest = 8, most = 1 << 24;
    struct sr_walk *walk = walk_of(handle);
    uint64_t words[3];

    if (!walk || !read_bytes(walk, words, field, sizeof words))
        return false;
    RUBY(walk);

    if (!is_address(words[0]) || words[0] != words[1] || (uint32_t)words[2] - fewest > most ||
        peek_32(walk, words[0] + layout->shape_parent) != UINT32_MAX)
        return false;
    remember_in_process(walk, 0, FACT_SHAPES, words[0]);
    return true;
}

/* A shape adds one variable to its parent. An object's is in the upper half of its flags. */
GLOBAL uint64_t sr_ruby_variable_by_shape(sr_handle handle, uint64_t class, uint64_t wanted)
{
    const uint64_t most_steps = 256;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    RUBY(walk);

    uint64_t vm =
        recall_in_process(walk, 0, FACT_SHAPES) ? 0 : peek(walk, own->thread + layout->thread_vm);

    NO_UNROLL
    for (uint64_t i = 0; vm && i < most_steps; i++)
        if (sr_ruby_is_list_of_shapes(handle, vm + 8 * i))
            break;

    uint64_t shapes = recall_in_process(walk, 0, FACT_SHAPES), id = peek(walk, class) >> 32;

    NO_UNROLL
    for (uint64_t i = 0; i < most_steps && shapes && id != UINT32_MAX; i++) {
        uint64_t shape = shapes + id * layout->shape_size;

        if (sr_ruby_is_id(handle, peek(walk, shape + layout->shape_name), wanted))
            return peek(walk, peek(walk, class + layout->class_variables) +
                                  8ULL * (peek_32(walk, shape + layout->shape_count) - 1));
        id = peek_32(walk, shape + layout->shape_parent);
    }
    return 0;
}

UNWIND_INLINE uint64_t class_variable(struct sr_walk *walk, uint64_t class, uint64_t id)
{
    RUBY(walk);

    return layout->shape_size ? sr_ruby_variable_by_shape(walk->handle, class, id)
                              : sr_ruby_variable_in_table(walk->handle, class, id);
}

UNWIND_INLINE bool is_module(const struct ruby_layout *layout, uint64_t flags)
{
    return (flags & layout->type_mask) == layout->class_type ||
           (flags & layout->type_mask) == layout->module_type;
}

/*
 * The name of a method's owner, with its enum ruby_form in the lowest bit. As in Ruby's backtraces,
 * only a class or a module that a constant leads to has one.
 */
GLOBAL uint64_t sr_ruby_owner(sr_handle handle, uint64_t owner)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t found;

    if (!walk || !owner)
        return 0;
    if (recall(walk, owner, 0, &found))
        return found;
    RUBY(walk);

    uint64_t class = owner, flags = flags_of(walk, owner);
    bool is_singleton =
        (flags & layout->type_mask) == layout->class_type && (flags & layout->is_singleton);

    if (is_singleton) {
        class = layout->class_attached ? peek(walk, owner + layout->class_attached)
                                       : class_variable(walk, owner, layout->attached_id);
        flags = flags_of(walk, class);
    }
    if (!is_module(layout, flags))
        found = 0;
    else if (!layout->class_name)
        found = class_variable(walk, class, 0);
    else
        found = peek(walk, class + layout->class_permanent) & layout->is_permanent
                    ? peek(walk, class + layout->class_name)
                    : 0;
    found = is_address(found) ? found | is_singleton : 0;
    remember(walk, owner, 0, found);
    return found;
}

/* Begins a function with what sr_ruby_owner() has given. */
UNWIND_INLINE void begin_method(struct sr_walk *walk, uint64_t name, uint32_t line)
{
    begin_function(walk, walk->managed.runtime.kind, SR_SHARED, line_block(line), name % 2);
    if (name)
        sr_ruby_add_string(walk->handle, RUBY_OWNER, name - name % 2);
}
