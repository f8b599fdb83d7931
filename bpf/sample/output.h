/* Encodes what the kernel itself writes to the public ring. */
#pragma once

#include "bpf/kernel/ring.h"
#include "bpf/sample/platform.h"

/*
 * Without its completion or release a sample would be wrong. So that may use the ring's headroom,
 * and past that it waits in the sampler.
 */
UNWIND_INLINE void output_second_half(struct sr_second_half *half, uint64_t size)
{
    if (ring_output(&sr_ring, (char *)&half->record + STACKRING_FRAMING_SIZE,
                    size - STACKRING_FRAMING_SIZE, BPF_RB_NO_WAKEUP) == 0)
        return;
    half->type = SR_PRIVATE_SECOND_HALF;
    half->event = settings.event;

    bool wakes =
        bpf_ringbuf_query(&sr_private_ring, BPF_RB_AVAIL_DATA) > config.private_ring_size / 8;

    if (ring_output(&sr_private_ring, half, sizeof *half, wake_flag(SR_PRIVATE_RING, wakes)) != 0)
        __sync_fetch_and_add(&settings.dropped_halves, 1);
}

GLOBAL int sr_send_completion(uint32_t event, uint64_t pair_key, uint64_t since_ns, uint64_t now)
{
    struct sr_second_half half;

    __builtin_memset(&half, 0, sizeof half);
    half.completion.record.type = STACKRING_RECORD_COMPLETION;
    half.completion.record.head_size = sizeof half.completion;
    half.completion.event = (uint16_t)event;
    half.completion.time_ns = now;
    half.completion.weight = now - since_ns;
    half.completion.pair_key = pair_key;
    output_second_half(&half, sizeof half.completion);
    return 0;
}

GLOBAL int sr_send_release(uint64_t pair_key)
{
    struct sr_second_half half;

    __builtin_memset(&half, 0, sizeof half);
    half.release.record.type = STACKRING_RECORD_RELEASE;
    half.release.record.head_size = sizeof half.release;
    half.release.event = (uint16_t)settings.event;
    half.release.time_ns = bpf_ktime_get_ns();
    half.release.pair_key = pair_key;
    if (READ_ONCE(settings.is_on))
        output_second_half(&half, sizeof half.release);
    return 0;
}

GLOBAL int sr_encode_kernel_frame(uint32_t slot_id, uint64_t index)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    bool is_stale = READ_ONCE(control.insmod_ns) != READ_ONCE(control.known_insmod_ns);
    uint64_t mappings = READ_ONCE(control.kernel_mappings);

    if (!slot || index >= SR_KERNEL_FRAMES || !mappings || is_stale)
        return false;

    uint64_t address = slot->record.data[index];
    union sr_mapping mapping = mapping_near(mappings, address);

    slot->walk.frames[index] =
        sr_kernel_frame(&mapping, address) |
        (index < slot->record.exact_kernel_frames ? STACKRING_FRAME_EXACT : 0);
    return address >= mapping.start && address < mapping.end;
}

/* False if a frame is in code that the stream has yet to define. */
GLOBAL int sr_encode_kernel_frames(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    for (uint64_t i = 0; slot && i < SR_KERNEL_FRAMES && i < READ_ONCE(slot->record.kernel_frames);
         i++)
        if (!sr_encode_kernel_frame(slot_id, i))
            return false;
    return true;
}

GLOBAL int sr_is_allocator_frame(uint64_t frame)
{
    return sr_is_allocator(&control, frame);
}

/* Completes the sample in the slot and sends it. Returns as output_sample() does. */
GLOBAL int sr_deliver(uint32_t slot_id, uint32_t end)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    uint64_t *attribute = slot ? next_word(&slot->walk) : NULL;

    if (!attribute)
        return 1 + STACKRING_LOSS_TOO_LARGE;

    const uint64_t *name = slot->record.task.thread_name;
    uint64_t words = slot->walk.words, own = slot->record.attribute_words, dropped = 0;

    sr_set_end(&slot->walk.sample, (uint8_t)end, slot->record.kernel_is_cut);
    if (name[0] != slot->known.snapshot.name[0] || name[1] != slot->known.snapshot.name[1]) {
        *(struct stackring_attribute *)attribute =
            (struct stackring_attribute){.type = STACKRING_ATTRIBUTE_NAME, .size = SR_NAME_SIZE};
        attribute[1] = name[0];
        attribute[2] = name[1];
        attribute += 3;
        words += 3;
    }
    if (own)
        bpf_probe_read_kernel(attribute, (uint32_t)AT_MOST(own * 8, SR_ATTRIBUTE_WORDS * 8),
                              slot->record.attributes);
    while (slot->record.is_allocation && dropped < SR_INNER_ALLOCATORS &&
           dropped + 1 < slot->walk.words && sr_is_allocator_frame(slot->walk.frames[dropped + 1]))
        dropped++;
    slot->walk.sample.frame_words = (uint16_t)(slot->walk.words - dropped);
    words += own - dropped;

    /* The head moves up over the frames that are dropped. */
    uint64_t *head = (uint64_t *)&slot->walk.sample;

    for (int i = sizeof slot->walk.sample / 8 - 1; dropped && i > 0; i--)
        WRITE_ONCE(head[i + dropped], head[i]);
    OPAQUE(words);
    if (words > config.frame_words + 3 + SR_ATTRIBUTE_WORDS)
        return 1 + STACKRING_LOSS_TOO_LARGE;
    return output_sample(head + dropped + 1,
                         sizeof slot->walk.sample - STACKRING_FRAMING_SIZE + words * 8);
}
