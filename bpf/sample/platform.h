/*
 * The kernel's side of walk/platform.h: a walk reads the current thread's memory, and sends the
 * sampler its requests for functions. It reads no struct of the kernel's, so that a runtime's
 * walker needs no relocation and loads quickly.
 */
#pragma once

#include "bpf/sample/slot.h"
#include "bpf/walk/functions.h"

UNWIND_INLINE struct sr_walk *walk_of(sr_handle handle)
{
    struct sr_slot *slot = array_at(&sr_slots, (uint32_t)handle);

    return slot ? &slot->walk : NULL;
}

UNWIND_INLINE struct sr_slot *slot_of(struct sr_walk *walk)
{
    return (void *)((char *)walk - __builtin_offsetof(struct sr_slot, walk));
}

UNWIND_INLINE const volatile struct sr_config *walk_config(const struct sr_walk *walk)
{
    return &config;
}

UNWIND_INLINE bool read_bytes(struct sr_walk *walk, void *buffer, uint64_t address, uint32_t size)
{
    return bpf_probe_read_user(buffer, size, (const void *)address) == 0;
}

UNWIND_INLINE int64_t string_length(struct sr_walk *walk, uint64_t address)
{
    return bpf_probe_read_user_str(slot_of(walk)->scratch.string, SR_MAX_NAME,
                                   (const void *)address) -
           1;
}

/*
 * Reads from a little before `address` to the end of its block. The read fails whole if a page is
 * missing, so it touches no page but those that the word itself is in.
 */
GLOBAL int sr_refill(sr_handle handle, uint64_t address)
{
    const uint64_t saved_registers = 128, line = 64;
    struct sr_walk *walk = walk_of(handle);
    uint64_t start = address % SR_BLOCK < saved_registers ? address - address % SR_BLOCK
                                                          : (address - saved_registers) & -line;
    uint64_t end = ((address + 7) | (SR_BLOCK - 1)) + 1;

    if (!walk)
        return false;
    /* Above the first stack pointer there are only the program's arguments. */
    if (address + 8 <= walk->state.thread.initial_sp && walk->state.thread.initial_sp < end)
        end = walk->state.thread.initial_sp;

    uint64_t size = AT_MOST(end - start, SR_WINDOW);

    walk->window = (struct sr_window){start};
    if (!read_bytes(walk, walk->stack, start, (uint32_t)size))
        return false;
    walk->window.words_end = size - 7;
    return true;
}

struct unwind_env {
    struct sr_walk *walk;
};

#define WALK_ENV(walk) (&(struct unwind_env){walk})

UNWIND_INLINE bool unwind_stack_word(struct unwind_env *env, uint64_t address, uint64_t *word)
{
    return stack_word(env->walk, address, word);
}

UNWIND_INLINE enum unwind_status unwind_evaluate(struct unwind_env *env, uint32_t expression,
                                                 const struct unwind_registers *registers,
                                                 uint64_t *value)
{
    return UNWIND_NO_EVALUATOR;
}

UNWIND_INLINE union sr_mapping find_mapping(struct sr_walk *walk, uint64_t address)
{
    const union sr_snapshot *snapshot = &slot_of(walk)->known.snapshot;
    union sr_mapping mapping = mapping_near(snapshot->mappings.word, address);

    if (snapshot->mappings.count && address >= mapping.start && address < mapping.end)
        return mapping;
    mapping.module = 0;
    mapping.reason = STACKRING_END_UNMAPPED;
    /* exec moves the leaf into new code before the hook on system calls has seen any. */
    mapping.state = snapshot->is_exhaustive && !walk->state.frame.interrupted ? SR_MAPPING_STOP
                                                                              : SR_MAPPING_PENDING;
    return mapping;
}

UNWIND_INLINE struct sr_answer_set *answer_set(struct sr_walk *walk, uint32_t index)
{
    return array_at(&sr_answers, index);
}

UNWIND_INLINE void load_layout(struct sr_walk *walk)
{
    read_arena(walk->managed.layout, sizeof walk->managed.layout, walk->managed.runtime.layout);
}

/* A global function takes no pointer, but a word that has been through a map is a number. */
UNWIND_INLINE uint64_t as_number(struct sr_slot *slot, const void *pointer)
{
    WRITE_ONCE(slot->number, (uint64_t)pointer);
    return READ_ONCE(slot->number);
}

/* False if there is no room. Attachments may use more of the ring than stacks may. */
GLOBAL int sr_attach(uint32_t slot_id, uint32_t kind, uint64_t at, uint64_t from, uint64_t size)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot || bpf_ringbuf_query(&sr_private_ring, BPF_RB_AVAIL_DATA) >
                     config.private_ring_size - config.private_ring_size / 8)
        return false;

    struct sr_attachment *attachment = &slot->scratch.attachment;

    attachment->type = SR_PRIVATE_ATTACHMENT;
    attachment->sender = sr_sender(settings.event, slot_id);
    attachment->time_ns = slot->walk.sample.time_ns;
    attachment->at = at;
    attachment->kind = kind;
    size = AT_MOST(size, SR_BLOCK);
    attachment->size = (uint32_t)size;

    long result =
        kind == SR_ATTACHED_MEMORY || kind == SR_ATTACHED_CONTEXT
            ? bpf_probe_read_user(attachment->bytes, (uint32_t)size, (const void *)from)
            : bpf_probe_read_kernel(attachment->bytes, (uint32_t)size, (const void *)from);

    return result == 0 && ring_output(&sr_private_ring, attachment,
                                      size + sizeof *attachment - SR_BLOCK, BPF_RB_NO_WAKEUP) == 0;
}

/* False unless it went whole. */
GLOBAL int sr_attach_text(uint32_t slot_id, uint64_t address, uint64_t size)
{
    NO_UNROLL
    for (uint64_t done = 0; done <= SR_MAX_SENT_TEXT; done += SR_BLOCK) {
        OPAQUE(size);
        if (done >= size)
            return true;
        if (!sr_attach(slot_id, SR_ATTACHED_MEMORY, address + done, address + done, size - done))
            break;
    }
    return false;
}

/* The sampler must hurry if it has to read the live process. */
UNWIND_INLINE uint64_t request_function(struct sr_walk *walk)
{
    struct sr_slot *slot = slot_of(walk);
    const struct sr_function *function = &walk->managed.function;

    if (slot->record.function_requests >= UINT16_MAX)
        return sr_placeholder_range(function->kind, 0);
    slot->is_urgent |= !function->key || !(walk->managed.runtime.flags &
                                           (SR_RUNTIME_INTERPRETS | SR_RUNTIME_SENDS_ALL));
    NO_UNROLL
    for (uint64_t i = 0; i < SR_FUNCTION_TEXTS; i++)
        slot->is_urgent |=
            !sr_attach_text(slot->id, function->texts[i].address, function->texts[i].size);
    sr_attach(slot->id, SR_ATTACHED_FUNCTION, ++slot->record.function_requests,
              as_number(slot, function), sizeof *function);
    return sr_placeholder_range(function->kind, (uint16_t)slot->record.function_requests);
}

UNWIND_INLINE void vouch_for_code(struct sr_walk *walk, uint64_t address, uint64_t key)
{
    struct sr_slot *slot = slot_of(walk);

    walk->managed.voucher = key;
    sr_attach(slot->id, SR_ATTACHED_VOUCHER, address, as_number(slot, &walk->managed.voucher),
              sizeof key);
}

UNWIND_INLINE uint64_t vouched_key(struct sr_walk *walk, uint64_t address)
{
    return 0;
}
