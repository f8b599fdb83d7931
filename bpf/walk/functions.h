/*
 * How a runtime's walker turns a function into frames: see contract/runtime.h. It begins a
 * function, adds all that tells it from others to its key, and looks it up. Addresses are reused,
 * so a name goes into the key by its text, and a line table by its bytes.
 */
#pragma once

#include "bpf/walk/platform.h"

enum {
    SR_MAX_SENT_TEXT = 16 * SR_BLOCK, /* the sampler reads any more from the live process */
};

UNWIND_INLINE struct sr_memo *memo_for(struct sr_walk *walk, uint64_t first, uint64_t second)
{
    return &walk->managed.memos[sr_mix(first, second) % SR_MEMOS];
}

/* Gives what this job has remembered for two numbers, such as a function's address and a position.
 */
UNWIND_INLINE bool recall(struct sr_walk *walk, uint64_t first, uint64_t second, uint64_t *value)
{
    const struct sr_memo *memo = memo_for(walk, first, second);

    if (memo->job != walk->managed.jobs || memo->first != first || memo->second != second)
        return false;
    *value = memo->value;
    return true;
}

UNWIND_INLINE void remember(struct sr_walk *walk, uint64_t first, uint64_t second, uint64_t value)
{
    *memo_for(walk, first, second) = (struct sr_memo){walk->managed.jobs, first, second, value};
}

UNWIND_INLINE uint64_t salted(const struct sr_walk *walk, enum sr_sharing sharing, uint64_t first,
                              uint64_t second)
{
    return sr_mix(sr_mix(walk->managed.salts[sharing] + walk->managed.runtime.walker, first),
                  second);
}

/*
 * The answer for a key, or 0. Each look at the table of answers is likely to miss the TLB, so one
 * page has those that this slot has used last.
 */
UNWIND_INLINE uint64_t find_answer(struct sr_walk *walk, uint32_t index, uint64_t key)
{
    struct sr_recent *recent = &walk->managed.recent[(key >> 32) % SR_RECENT_ANSWERS];

    if (recent->key == key)
        return recent->value;

    uint64_t value = sr_answer_in(answer_set(walk, index), key);

    if (value)
        *recent = (struct sr_recent){key, value};
    return value;
}

/* The two numbers go into the key, and to the sampler. `kind` is that of the frames. */
UNWIND_INLINE void begin_function(struct sr_walk *walk, uint8_t kind, enum sr_sharing sharing,
                                  uint64_t first, uint64_t second)
{
    struct sr_managed *managed = &walk->managed;

    managed->function = (struct sr_function){salted(walk, sharing, first, second),
                                             managed->runtime.root,
                                             kind,
                                             sharing,
                                             {first, second}};
    managed->is_unreadable = managed->is_too_large = false;
    managed->head_size = managed->shortcut = 0;
}

/*
 * For a runtime that keeps line numbers and no other positions. The lines of a function are then
 * taken in blocks: make this its first number, and line_position() the position.
 */
UNWIND_INLINE uint64_t line_block(uint32_t line)
{
    return line - line % SR_LINE_BLOCK;
}

UNWIND_INLINE uint64_t line_position(uint32_t line)
{
    return line % SR_LINE_BLOCK;
}

/* Reads `size` bytes into `head`, and with them most short texts: a read costs more than its bytes.
 */
UNWIND_INLINE void read_head(struct sr_walk *walk, uint64_t object, uint8_t size)
{
    const uint64_t usual = 128;
    struct sr_managed *managed = &walk->managed;

    managed->head_address = object;
    managed->head_size = SR_BLOCK - object % SR_BLOCK >= usual && size < usual ? usual : size;
    if (!read_bytes(walk, managed->head, object, (uint8_t)managed->head_size))
        managed->is_unreadable = true;
}

/* Adds up to SR_DIGEST_CHUNK bytes to `digest`, from `head` if that has them. */
GLOBAL int sr_digest_chunk(sr_handle handle, uint64_t address, uint64_t size)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    struct sr_managed *managed = &walk->managed;
    uint64_t digest = sr_mix(managed->digest, size), offset = address - managed->head_address;

    size = AT_MOST(size, SR_DIGEST_CHUNK);
    if (offset > UINT8_MAX || offset + size > managed->head_size) {
        managed->is_unreadable |= !read_bytes(walk, managed->head, address, (uint32_t)size);
        offset = 0;
    }
    managed->head_size = 0;

    uint8_t *bytes = managed->head + AT_MOST(offset, UINT8_MAX);

    for (int word = 0; word < SR_DIGEST_STRIDE; word += 8)
        SR_SET_FIELD(uint64_t, bytes + size, word, 0);
    OPAQUE(size);
    NO_UNROLL
    for (uint64_t at = 0; at < SR_DIGEST_CHUNK && at < size; at += SR_DIGEST_STRIDE)
        for (int word = 0; word < SR_DIGEST_STRIDE; word += 8)
            digest = sr_mix(digest, SR_FIELD(uint64_t, bytes + at, word));
    managed->digest = digest;
    return 0;
}

UNWIND_INLINE struct sr_text_memo *text_memo_for(struct sr_walk *walk, uint64_t object)
{
    return &walk->managed.text_memos[sr_mix(0, object) % (SR_MEMOS / 2)];
}

/* Adds one of the function's texts to its key, and remembers it as that of `object`. */
GLOBAL int sr_digest(sr_handle handle, uint64_t which, uint64_t object)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    struct sr_managed *managed = &walk->managed;
    const struct sr_text *text = &managed->function.texts[which % SR_FUNCTION_TEXTS];

    if (text->size > SR_MAX_SENT_TEXT) {
        managed->is_too_large = true;
        return 0;
    }
    managed->digest = text->width;
    managed->text_left = text->size;
    NO_UNROLL
    for (uint64_t at = 0; at < SR_MAX_SENT_TEXT && at < READ_ONCE(managed->text_left);
         at += SR_DIGEST_CHUNK)
        sr_digest_chunk(handle, text->address + at, managed->text_left - at);
    if (!managed->is_unreadable)
        *text_memo_for(walk, object) =
            (struct sr_text_memo){managed->jobs, object, managed->digest, *text};
    managed->function.key = sr_mix(managed->function.key + which, managed->digest);
    return 0;
}

/* Adds the text of an object that this job has added before, without a read. False if it has not.
 */
UNWIND_INLINE bool add_known_text(struct sr_walk *walk, uint64_t which, uint64_t object)
{
    const struct sr_text_memo *memo = text_memo_for(walk, object);
    struct sr_function *function = &walk->managed.function;

    if (memo->job != walk->managed.jobs || memo->object != object)
        return false;
    function->texts[which % SR_FUNCTION_TEXTS] = memo->text;
    function->key = sr_mix(function->key + which, memo->digest);
    return true;
}

/* Adds `size` bytes that an object holds at `address`, as the function's text number `which`. */
UNWIND_INLINE void add_table(struct sr_walk *walk, uint64_t which, uint64_t object,
                             uint64_t address, uint64_t size)
{
    walk->managed.function.texts[which % SR_FUNCTION_TEXTS] =
        (struct sr_text){address, size < UINT32_MAX ? (uint32_t)size : UINT32_MAX};
    sr_digest(walk->handle, which, object);
}

/* The same for a name, as far as the stream keeps it. `width` is that of struct sr_text. */
UNWIND_INLINE void add_name(struct sr_walk *walk, uint64_t which, uint64_t object, uint64_t address,
                            uint64_t size, uint32_t width)
{
    walk->managed.function.texts[which % SR_FUNCTION_TEXTS] =
        (struct sr_text){address, (uint32_t)AT_MOST(size, SR_MAX_NAME), width};
    sr_digest(walk->handle, which, object);
}

/* The same for a name that a zero byte ends. */
GLOBAL int sr_add_c_string(sr_handle handle, uint64_t which, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !address || add_known_text(walk, which, address))
        return 0;

    int64_t length = string_length(walk, address);

    /* The sampler may yet be able to read it. */
    walk->managed.is_unreadable |= length < 0;
    add_name(walk, which, address, address, length < 0 ? SR_MAX_NAME : (uint64_t)length, 0);
    return 0;
}

/*
 * For a runtime that can tell its functions apart without reading their texts, as by a serial
 * number that it never gives out twice. Call this after begin_function(). It returns the function's
 * range, or 0 if the texts have to be added after all.
 */
UNWIND_INLINE uint64_t recall_function(struct sr_walk *walk, uint64_t first, uint64_t second)
{
    uint64_t key = sr_mix(salted(walk, SR_IN_PROCESS, first, second), walk->managed.function.key);

    walk->managed.shortcut = key;
    return find_answer(walk, sr_shortcut_index(key), key);
}

UNWIND_INLINE void enter_shortcut(struct sr_walk *walk, uint64_t key, uint64_t range)
{
    struct sr_answer_set *set = answer_set(walk, sr_shortcut_index(key));

    if (set)
        set->ways[(key >> 62) % SR_ANSWER_WAYS] = (struct sr_answer){key ^ range, range};
}

/*
 * These two keep any other number that is dear to work out, from one walk to the next. The key must
 * tell it from all others that the process will ever have. A number may be forgotten, and is never
 * 0.
 */
UNWIND_INLINE uint64_t recall_in_process(struct sr_walk *walk, uint64_t first, uint64_t second)
{
    uint64_t key = salted(walk, SR_IN_PROCESS, first, second);

    return find_answer(walk, sr_shortcut_index(key), key);
}

UNWIND_INLINE void remember_in_process(struct sr_walk *walk, uint64_t first, uint64_t second,
                                       uint64_t value)
{
    enter_shortcut(walk, salted(walk, SR_IN_PROCESS, first, second), value);
}

/* Whether the function that has been begun has an answer, so that no request will be sent. */
UNWIND_INLINE bool is_function_known(struct sr_walk *walk)
{
    uint64_t key = walk->managed.function.key;

    return find_answer(walk, sr_answer_index(key), key) != 0;
}

/* The range of the function that has been begun, for sr_frame_at(). */
GLOBAL uint64_t sr_find_function(sr_handle handle)
{
    const uint64_t of_key = SR_NO_POSITION - 1;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    struct sr_managed *managed = &walk->managed;
    uint64_t key = managed->is_unreadable  ? 0
                   : managed->is_too_large ? managed->shortcut
                                           : managed->function.key;
    uint64_t range = key ? find_answer(walk, sr_answer_index(key), key) : 0;

    if (range && managed->shortcut)
        enter_shortcut(walk, managed->shortcut, range);
    /* Recursion repeats a function, and one that is unknown should be requested only once. */
    if (range || (key && recall(walk, key, of_key, &range)))
        return range;
    managed->function.key = key;
    range = request_function(walk);
    remember(walk, key, of_key, range);
    return range;
}
