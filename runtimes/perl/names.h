/* Makes a frame of a sub. Its name is put together as by cv_name() in pad.c. */
#pragma once

#include "runtimes/perl/state.h"

/* Adds a shared string. Unless it is marked as UTF-8, a name is Latin-1. A file's is bytes, after
 * "_<". */
GLOBAL int sr_perl_add_key(sr_handle handle, uint64_t which, uint64_t key)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !key || add_known_text(walk, which, key))
        return 0;
    PERL(walk);

    read_head(walk, key, layout->key_text);

    uint64_t text = key + layout->key_text,
             length = SR_FIELD(uint32_t, managed->head, layout->key_length);
    uint8_t flags;

    read_bytes(walk, &flags, text + length + 1, 1);
    if (which == PERL_FILE)
        add_name(walk, which, key, text + 2, length < 2 ? 0 : length - 2, 0);
    else
        add_name(walk, which, key, text, length, !(flags & layout->is_utf8));
    return 0;
}

/* As HvNAME_HEK(). Before 5.36, a hash's extra fields follow its buckets. */
GLOBAL uint64_t sr_perl_stash_name(sr_handle handle, uint64_t stash)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PERL(walk);

    const uint8_t *fields = managed->head;

    if (!read_bytes(walk, managed->head, stash, layout->value_size) ||
        !(SR_FIELD(uint32_t, fields, layout->value_flags) & layout->has_extras))
        return 0;

    uint64_t body = SR_FIELD(uint64_t, fields, layout->value_body);
    uint64_t extras = layout->stash_extras ? body + layout->stash_extras
                                           : SR_FIELD(uint64_t, fields, layout->value_pointer) +
                                                 8 * (peek(walk, body + layout->stash_max) + 1);
    uint64_t name = peek(walk, extras + layout->extras_name);

    return peek_32(walk, extras + layout->extras_name_count) ? peek(walk, name) : name;
}

/* The body of a sub or a format; 0 if the value is neither. */
UNWIND_INLINE uint64_t body_of_sub(struct sr_walk *walk, uint64_t sub)
{
    PERL(walk);

    read_bytes(walk, managed->head, sub, layout->value_size);

    uint8_t type = managed->head[layout->value_flags];

    return type == layout->sub_type || type == layout->format_type
               ? SR_FIELD(uint64_t, managed->head, layout->value_body)
               : 0;
}

/* Begins the function, and adds its name and its package's. False if the value is no sub. */
GLOBAL int sr_perl_begin_sub(sr_handle handle, uint64_t sub)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    PERL(walk);

    if (!read_bytes(walk, managed->head, body_of_sub(walk, sub), layout->sub_size))
        return false;

    uint32_t flags = SR_FIELD(uint32_t, managed->head, layout->sub_flags);
    uint64_t name = SR_FIELD(uint64_t, managed->head, layout->sub_name);
    uint64_t stash = SR_FIELD(uint64_t, managed->head, layout->sub_stash);
    enum perl_form form = !name                        ? PERL_UNKNOWN
                          : flags & layout->is_lexical ? PERL_LEXICAL
                                                       : PERL_QUALIFIED;

    /* Then it has a glob, which may have been assigned from another. */
    if (name && !(flags & layout->is_named)) {
        uint64_t glob =
            peek(walk, peek(walk, name + layout->value_pointer) + layout->glob_original) ?: name;
        uint64_t body = peek(walk, glob + layout->value_body);

        name = peek(walk, body + layout->glob_name);
        stash = peek(walk, body + layout->glob_stash);
    }
    stash = form == PERL_QUALIFIED ? sr_perl_stash_name(handle, stash) : 0;
    begin_function(walk, managed->runtime.kind, SR_SHARED, line_block(own->line), form);
    sr_perl_add_key(handle, PERL_NAME, name);
    sr_perl_add_key(handle, PERL_PACKAGE, stash);
    return true;
}

/* The frame at the line that has been found; 0 if `sub` is no sub. That may also be PERL_EVAL or
 * PERL_MAIN. */
GLOBAL uint64_t sr_perl_frame(sr_handle handle, uint64_t sub)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    PERL(walk);

    uint64_t file = SR_FIELD(uint64_t, managed->code_object, layout->statement_file), range;

    if (!recall(walk, sub, own->statement + ((uint64_t)(own->line / SR_LINE_BLOCK) << 48),
                &range)) {
        if (sub == PERL_EVAL || sub == PERL_MAIN)
            begin_function(walk, managed->runtime.kind, SR_SHARED, line_block(own->line), sub);
        else if (!sr_perl_begin_sub(handle, sub))
            return 0;
        if (layout->is_threaded)
            sr_add_c_string(handle, PERL_FILE, file);
        else
            sr_perl_add_key(handle, PERL_FILE,
                            peek(walk, peek(walk, file + layout->value_body) + layout->glob_name));
        range = sr_find_function(handle);
        remember(walk, sub, own->statement + ((uint64_t)(own->line / SR_LINE_BLOCK) << 48), range);
    }
    return sr_frame_at(range, line_position(own->line));
}
