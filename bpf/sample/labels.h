/*
 * A sample's labels are one attribute, which comes after all others. The thread context, the
 * goroutine and a runtime's walker each append to it.
 */
#pragma once

#include "bpf/sample/attributes.h"

/* Sets `label_end` to where the next key goes. */
UNWIND_INLINE void begin_labels(struct sr_slot *slot)
{
    slot->label_start = slot->label_end = 8 * (slot->record.attribute_words + 1ULL);
}

/* Makes an attribute of the text so far. False if there is none. */
GLOBAL int sr_end_labels(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return false;
    if (slot->label_end <= slot->label_start)
        return slot->label_start = 0;

    uint64_t *attributes = slot->record.attributes;

    SR_SET_FIELD(uint64_t,
                 (char *)attributes + AT_MOST(slot->label_end, sizeof slot->record.attributes - 8),
                 0, 0);
    attributes[AT_MOST(slot->label_start / 8 - 1, SR_ATTRIBUTE_WORDS - 1)] =
        STACKRING_ATTRIBUTE_LABELS | (slot->label_end - slot->label_start) << 32;
    slot->record.attribute_words = (uint32_t)(slot->label_end + 7) / 8;
    return true;
}

/* Adds the label that a walker has given. Room is kept for it beside a thread context's. */
GLOBAL int sr_add_walkers_label(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    const uint64_t room = sizeof slot->record.attributes - 8;

    if (!slot)
        return 0;
    if (!slot->label_start)
        begin_labels(slot);

    uint64_t at = AT_MOST(READ_ONCE(slot->label_end), room);
    uint64_t size = AT_MOST(READ_ONCE(slot->walk.label.size), sizeof slot->walk.label.text);

    /* The verifier knows only that the text ends within the slot, whose record goes on. */
    bpf_probe_read_kernel((char *)slot->record.attributes + at, (uint32_t)size,
                          slot->walk.label.text);
    slot->label_end += size;
    slot->record.has_labels = true;
    return sr_end_labels(slot_id);
}
