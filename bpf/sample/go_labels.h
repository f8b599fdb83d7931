/* The pprof labels of the thread's goroutine. They are the process's own memory, and untrusted. */
#pragma once

#include "bpf/sample/goroutine.h"
#include "bpf/sample/labels.h"

enum {
    G_LABELS_FIRST = 336, /* from Go 1.18 to 1.26, a goroutine has them at 344 to 360 */
    G_LABELS_LAST = 384,
    MAP_SHIFT = 9, /* before 1.24: a map has 2^this buckets, */
    MAP_BUCKETS = 16,
    BUCKET_KEYS = 8, /* and a bucket has 8 tags, 8 keys and 8 values */
    BUCKET_VALUES = BUCKET_KEYS + 8 * 16,
    LEAST_LIVE_TAG = 5,
};

enum {
    LAST_LABEL_START = 8 * SR_EARLY_ATTRIBUTE_WORDS - SR_LABEL_TEXT - 16
};

/* Appends the Go string whose header is at `address`, cut to the limit, and a zero byte. */
GLOBAL int sr_add_go_string(uint32_t slot_id, uint64_t address)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    uint64_t bytes = user_word(address), length = AT_MOST(user_word(address + 8), SR_LABEL_TEXT);

    if (!slot || slot->label_end > LAST_LABEL_START)
        return false;

    char *text = (char *)slot->record.attributes + AT_MOST(slot->label_end, LAST_LABEL_START);

    if (length && bpf_probe_read_user(text, (uint32_t)length, (const void *)bytes) != 0)
        return false;
    text[length] = '\0';
    slot->label_end += length + 1;
    return true;
}

GLOBAL int sr_add_go_label(uint32_t slot_id, uint64_t key, uint64_t value)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    uint64_t before = slot ? slot->label_end : 0;

    if (slot &&
        !(user_word(key + 8) && sr_add_go_string(slot_id, key) && sr_add_go_string(slot_id, value)))
        slot->label_end = before;
    return 0;
}

/* It follows sr_find_goroutine(). Returns how many words of attributes it has added. */
GLOBAL int sr_add_go_labels(uint32_t slot_id, uint64_t offset, uint32_t are_listed)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return 0;

    uint64_t labels = user_word(slot->walk.state.thread.goroutine + offset);
    uint64_t first = user_word(labels);
    uint32_t words = slot->record.attribute_words;

    if (!first)
        return 0;
    begin_labels(slot);
    if (are_listed) {
        for (uint64_t i = 0; i < SR_LABELS && i < user_word(labels + 8); i++)
            sr_add_go_label(slot_id, first + 32 * i, first + 32 * i + 16);
    } else if ((user_word(first + MAP_SHIFT) & 0xff) == 0) {
        uint64_t bucket = user_word(first + MAP_BUCKETS);

        for (uint64_t i = 0; i < SR_LABELS; i++)
            if ((user_word(bucket + i) & 0xff) >= LEAST_LIVE_TAG)
                sr_add_go_label(slot_id, bucket + BUCKET_KEYS + 16 * i,
                                bucket + BUCKET_VALUES + 16 * i);
    }
    sr_end_labels(slot_id);
    return (int)(slot->record.attribute_words - words);
}

/* Adds the labels at an offset in the goroutine, if it leads to a short list or a small map. */
GLOBAL int sr_try_go_labels(uint32_t slot_id, uint64_t offset)
{
    const uint64_t most_listed = 1024;
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    uint64_t labels = slot ? user_word(slot->walk.state.thread.goroutine + offset) : 0;
    /* A map starts with its count, and a list with a pointer. */
    uint64_t first = user_word(user_word(labels));
    bool are_listed = first > SR_LABELS;

    if (!slot || !first || (are_listed && user_word(labels + 8) - 1 >= most_listed))
        return false;
    slot->record.supposed_labels.offset = (uint16_t)offset;
    slot->record.supposed_labels.are_listed = are_listed;
    slot->record.supposed_labels.words = (uint16_t)sr_add_go_labels(slot_id, offset, are_listed);
    return slot->record.supposed_labels.words != 0;
}

/*
 * Until the sampler has read the program, the place of the labels is not known. This takes the
 * first that will do. The sampler drops them if it was another.
 */
GLOBAL int sr_suppose_go_labels(uint32_t slot_id)
{
    for (uint64_t offset = G_LABELS_FIRST; offset <= G_LABELS_LAST; offset += 8)
        if (sr_try_go_labels(slot_id, offset))
            break;
    return 0;
}
