/* Writes to the public ring. */
#pragma once

#include "bpf/walker.h"

enum {
    DELIVERED = 0
};

/* Returns DELIVERED, or the cause of the loss plus one. `payload` starts after the framing. */
UNWIND_INLINE int output_sample(void *payload, uint64_t size)
{
    uint64_t limit = config.ring_size - config.ring_headroom;
    uint64_t used = bpf_ringbuf_query(&sr_ring, BPF_RB_AVAIL_DATA) + STACKRING_FRAMING_SIZE + size;
    /* Otherwise the next watermark wakes the reader. */
    uint64_t wake = used >= config.ring_size / 4 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;

    if (used > limit)
        return 1 + (STACKRING_FRAMING_SIZE + size > limit ? STACKRING_LOSS_TOO_LARGE
                                                          : STACKRING_LOSS_RING_FULL);
    /* There was room, so another writer held the lock, or took the room meanwhile. */
    return bpf_ringbuf_output(&sr_ring, payload, size, wake) ? 1 + STACKRING_LOSS_RING_BUSY
                                                             : DELIVERED;
}

GLOBAL int sr_encode_kernel_frame(uint32_t cpu, uint64_t index)
{
    struct sr_slot *slot = array_at(&sr_slots, cpu);
    uint64_t mappings = READ_ONCE(control.kernel_mappings);

    if (!slot || index >= SR_KERNEL_FRAMES || !mappings)
        return false;

    uint64_t address = slot->late.data[index];
    union sr_mapping mapping = sr_mapping_at(NULL, (uint32_t)sr_find_mapping(mappings, address));

    slot->frames[index] = sr_kernel_frame(&mapping, address) | (index ? 0 : STACKRING_FRAME_EXACT);
    return address >= mapping.start && address < mapping.end;
}

/* False if a frame is in code that the stream has yet to define. */
GLOBAL int sr_encode_kernel_frames(uint32_t cpu)
{
    struct sr_slot *slot = array_at(&sr_slots, cpu);

    for (uint64_t i = 0; slot && i < SR_KERNEL_FRAMES && i < READ_ONCE(slot->late.kernel_frames); i++)
        if (!sr_encode_kernel_frame(cpu, i))
            return false;
    return true;
}

/* Completes the sample in the slot and sends it. Returns as output_sample() does. */
GLOBAL int sr_deliver(uint32_t cpu, uint32_t end)
{
    struct sr_slot *slot = array_at(&sr_slots, cpu);
    uint64_t *attribute = slot ? next_word(slot) : NULL;

    if (!attribute)
        return 1 + STACKRING_LOSS_TOO_LARGE;

    const uint64_t *name = slot->late.task.thread_name;
    uint64_t words = slot->words;

    slot->sample.frame_words = (uint16_t)words;
    sr_set_end(&slot->sample, (uint8_t)end, slot->late.kernel_frames >= config.max_kernel_frames);
    if (name[0] != slot->image.name[0] || name[1] != slot->image.name[1]) {
        *(struct stackring_attribute *)attribute =
            (struct stackring_attribute){.type = STACKRING_ATTRIBUTE_NAME, .size = SR_NAME_SIZE};
        attribute[1] = name[0];
        attribute[2] = name[1];
        words += 3;
    }
    OPAQUE(words);
    if (words > config.frame_words + 3)
        return 1 + STACKRING_LOSS_TOO_LARGE;
    return output_sample((char *)&slot->sample + STACKRING_FRAMING_SIZE,
                         sizeof slot->sample - STACKRING_FRAMING_SIZE + words * 8);
}
