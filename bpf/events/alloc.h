/* alloc: a held sample for an allocation that is chosen, and the release when its block is freed.
 */
#pragma once

#include "bpf/go_labels.h"
#include "bpf/sample.h"
#include "shim/interval.h"

UNWIND_INLINE struct sr_block_name block_name(uint64_t address)
{
    return (struct sr_block_name){bpf_get_current_pid_tgid() >> 32, address};
}

UNWIND_INLINE void send_release(uint64_t pair_key)
{
    struct stackring_release release = {
        .record = {.type = STACKRING_RECORD_RELEASE, .head_size = sizeof release},
        .event = (uint16_t)config.event,
        .time_ns = bpf_ktime_get_ns(),
        .pair_key = pair_key,
    };

    if (READ_ONCE(settings.is_on))
        output_second_half(&release, sizeof release);
}

UNWIND_INLINE void on_free(uint64_t address)
{
    struct sr_block_name name = block_name(address);
    const uint64_t *pair_key = bpf_map_lookup_elem(&sr_blocks, &name);

    if (pair_key) {
        send_release(*pair_key);
        bpf_map_delete_elem(&sr_blocks, &name);
    }
}

UNWIND_INLINE void remember_block(uint64_t address, uint64_t pair_key)
{
    struct sr_block_name name = block_name(address);

    if (address)
        bpf_map_update_elem(&sr_blocks, &name, &pair_key, BPF_ANY);
    else
        send_release(pair_key);
}

/* The shim has jumped to its probe, so the stack is as it would be at `entry`, the real function.
 */
UNWIND_INLINE void on_shim_sample(void *context, uint64_t block, uint64_t weight, uint64_t entry)
{
    struct sr_slot *slot = begin_sample(weight, FROM_USER);

    if (!slot)
        return;
    slot->leaf = entry;
    slot->sample.flags |= STACKRING_SAMPLE_HELD;
    remember_block(block, add_pair_key(slot));
    finish_sample(context, slot);
}

/* Without the shim, bytes are counted down on each CPU. A race only moves a sample. */
UNWIND_INLINE uint64_t weigh(uint64_t size)
{
    struct sr_status *status = array_at(&sr_statuses, first_slot());
    uint64_t period = READ_ONCE(settings.period);

    if (!status || size >= period)
        return size;
    return count_down(&status->bytes_left, size, period, bpf_get_prandom_u32());
}

/* At the entry of an allocating function. `place` is where it leaves the block, if not in a
 * register. */
UNWIND_INLINE void on_allocation(struct saved_registers *context, uint64_t size, uint64_t place)
{
    struct sr_thread *thread = is_target() ? own_thread() : NULL;

    /* As when realloc() calls malloc(). */
    if (!thread || context->sp <= thread->outermost_sp)
        return;
    *thread = (struct sr_thread){.outermost_sp = context->sp, .address = place};

    uint64_t weight = weigh(size);
    struct sr_slot *slot = weight ? begin_sample(weight, FROM_USER) : NULL;

    if (slot) {
        slot->sample.flags |= STACKRING_SAMPLE_HELD;
        thread->pair_key = add_pair_key(slot);
        finish_sample(context, slot);
    }
}

UNWIND_INLINE void on_allocated(const struct saved_registers *context)
{
    uint64_t tid = (uint32_t)bpf_get_current_pid_tgid(), result = context->RESULT;
    const struct sr_thread *thread = hash_at(&sr_threads, tid);

    if (!thread || context->sp < thread->outermost_sp + RETURN_ADDRESS_SIZE)
        return;
    if (thread->address)
        result = (uint32_t)result ? 0 : user_word(thread->address);
    if (thread->pair_key)
        remember_block(result, thread->pair_key);
    bpf_map_delete_elem(&sr_threads, &tid);
}

/* A JVM has taken `size` bytes of its heap: for one object, or for a buffer that starts with it. */
UNWIND_INLINE void on_object(void *context, uint64_t class, uint64_t size)
{
    uint64_t label[] = {0x76616a0070616568, 'a'}; /* as little-endian words: heap, java */
    uint64_t period = READ_ONCE(settings.period);
    struct sr_slot *slot = class && bpf_get_prandom_u32() % period < size
                               ? begin_sample(size > period ? size : period, FROM_USER)
                               : NULL;

    if (!slot)
        return;
    slot->allocated_class = class;
    add_attribute(slot, STACKRING_ATTRIBUTE_LABELS, label, sizeof label);
    finish_sample(context, slot);
}
