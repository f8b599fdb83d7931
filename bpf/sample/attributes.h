/* A sample's attributes, which are read when it is taken and go with it down either path. */
#pragma once

#include "bpf/kernel/task.h"
#include "bpf/sample/slot.h"

/* Where the next attribute goes, with room for the largest. */
UNWIND_INLINE uint64_t *next_attribute(struct sr_deferred *record)
{
    return record->attributes + AT_MOST(record->attribute_words, SR_SMALL_ATTRIBUTE_WORDS);
}

/* `size` is 8 or 16. */
UNWIND_INLINE void add_attribute(struct sr_deferred *record, uint16_t type, const void *value,
                                 uint32_t size)
{
    uint64_t *attribute = next_attribute(record);

    attribute[0] = type | (uint64_t)size << 32;
    attribute[1] = ((const uint64_t *)value)[0];
    attribute[2] = size > 8 ? ((const uint64_t *)value)[1] : 0;
    record->attribute_words += 1 + size / 8;
    if (type == STACKRING_ATTRIBUTE_LABELS)
        record->has_labels = true;
}

UNWIND_INLINE void add_word(struct sr_slot *slot, uint16_t type, uint64_t word)
{
    add_attribute(&slot->record, type, &word, sizeof word);
}

/* Gives the sample a key that no other of its event has. */
UNWIND_INLINE uint64_t add_pair_key(struct sr_slot *slot)
{
    uint64_t key = (uint64_t)slot->id << 48 | ++slot->pairs;

    add_word(slot, STACKRING_ATTRIBUTE_PAIR_KEY, key);
    return key;
}

UNWIND_INLINE const uint64_t *trace_in(void *outer, uint32_t tid)
{
    void *map = array_at(outer, 0);

    return map ? bpf_map_lookup_elem(map, &tid) : NULL;
}

/* `trace` is a struct stackring_trace. False if it is none. */
UNWIND_INLINE bool add_trace_ids(struct sr_deferred *record, const uint64_t *trace)
{
    if (!trace || !(trace[0] | trace[1]))
        return false;
    add_attribute(record, STACKRING_ATTRIBUTE_TRACE_ID, trace, 16);
    add_attribute(record, STACKRING_ATTRIBUTE_SPAN_ID, trace + 2, 8);
    return true;
}

UNWIND_INLINE void add_trace(struct sr_deferred *record, uint32_t tid)
{
    add_trace_ids(record, trace_in(&sr_hash_traces, tid) ?: trace_in(&sr_lru_traces, tid));
}

GLOBAL int sr_add_trace(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (slot)
        add_trace(&slot->record, (uint32_t)bpf_get_current_pid_tgid());
    return 0;
}
