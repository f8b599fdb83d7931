/* alloc: a held sample for an allocation that is chosen, and the release when its block is freed.
 */
#pragma once

#include "bpf/contract/interval.h"
#include "bpf/sample/go_labels.h"
#include "bpf/sample/sample.h"

UNWIND_INLINE struct sr_block_name block_name(uint64_t address)
{
    return (struct sr_block_name){current_pid(), (uint32_t)OF_CURRENT(self_exec_id), address};
}

/* Stops following a block. Returns its pair key, or 0 if it was not being followed. */
GLOBAL uint64_t sr_take_block(uint64_t address)
{
    if (!address || !READ_ONCE(settings.blocks))
        return 0;

    struct sr_block_name name = block_name(address);
    const uint64_t *found = bpf_map_lookup_elem(&sr_blocks, &name);
    uint64_t pair_key = found ? *found : 0;

    if (!pair_key || bpf_map_delete_elem(&sr_blocks, &name) != 0)
        return 0;
    __sync_fetch_and_add(&settings.blocks, -1);
    return pair_key;
}

UNWIND_INLINE void on_free(uint64_t address)
{
    uint64_t pair_key = sr_take_block(address);

    if (pair_key)
        sr_send_release(pair_key);
}

/* A block that cannot be followed is released at once, so that it does not pass for a leak. */
GLOBAL int sr_follow_block(uint64_t address, uint64_t pair_key)
{
    struct sr_block_name name = block_name(address);

    /* One that was there has been freed in a way that no probe saw. */
    on_free(address);
    if (bpf_map_update_elem(&sr_blocks, &name, &pair_key, BPF_NOEXIST) == 0) {
        __sync_fetch_and_add(&settings.blocks, 1);
    } else {
        __sync_fetch_and_add(&settings.unfollowed_blocks, 1);
        sr_send_release(pair_key);
    }
    return 0;
}

/*
 * What a sampled block stands for as memory in use, or 0 if it is not to be followed. Once
 * sr_blocks is half full, a block is followed with a chance in proportion to its weight, and stands
 * for the others. Each further 64th of the map halves that chance.
 */
UNWIND_INLINE uint64_t weight_in_use(uint64_t weight)
{
    uint64_t blocks = READ_ONCE(settings.blocks), half = config.max_blocks / 2;

    if (!half || blocks < half)
        return weight;

    uint64_t halvings = 1 + (blocks - half) * 32 / half;
    uint64_t least = READ_ONCE(settings.rate.period) << (halvings < 31 ? halvings : 31);

    if (weight >= least)
        return weight;
    return ((uint64_t)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32()) % least < weight ? least
                                                                                            : 0;
}

/*
 * The shim numbers the blocks that it follows. The process is in the key, so it can name no
 * other's.
 */
UNWIND_INLINE uint64_t key_of_ticket(uint64_t ticket)
{
    uint64_t process =
        sr_mix(sr_mix(bpf_get_current_pid_tgid() >> 32, OF_CURRENT(group_leader, start_time)),
               OF_CURRENT(self_exec_id));

    return sr_mix(process, ticket) | 1ULL << 63;
}

UNWIND_INLINE uint64_t *probed_allocator(uint64_t function)
{
    return &settings.probed_allocators[sr_mix(0, function) % SR_PROBED];
}

/* A thread that is killed in its allocator leaves its entry to the next that has its id. */
UNWIND_INLINE bool is_inside(const struct sr_allocation *call, uint64_t sp)
{
    const uint64_t deepest = 1 << 20;

    return call && call->sp - sp < deepest && !call->may_throw;
}

/* The shim has jumped to its probe, so the stack is as it would be at `entry`, the real function.
 */
UNWIND_INLINE void on_shim_sample(struct saved_registers *context, uint64_t ticket, uint64_t weight,
                                  uint64_t entry)
{
    /* The call is counted already if that function has a probe too, or its caller has. */
    if (*probed_allocator(entry) == entry ||
        is_inside(hash_at(&sr_threads, kernel_tid()), context->sp))
        return;

    struct sr_slot *slot = begin_sample(weight, FROM_USER);

    if (!slot)
        return;
    slot->leaf = entry;
    slot->record.is_allocation = true;
    if (ticket) {
        slot->walk.sample.flags |= STACKRING_SAMPLE_HELD;
        add_word(slot, STACKRING_ATTRIBUTE_PAIR_KEY, key_of_ticket(ticket));
    } else {
        __sync_fetch_and_add(&settings.unfollowed_blocks, 1);
    }
    pass_to_native(context, slot);
}

UNWIND_INLINE void on_shim_free(uint64_t ticket)
{
    if (current_target())
        sr_send_release(key_of_ticket(ticket));
}

/*
 * Without the shim, bytes are counted down on each CPU. A race only moves a sample. There is one
 * count, so at any period but the general one each allocation takes its own chance.
 */
UNWIND_INLINE uint64_t weigh(uint64_t size, uint64_t period)
{
    struct sr_status *status = array_at(&sr_statuses, first_slot());

    if (!status || size >= period)
        return size;
    if (period != READ_ONCE(settings.rate.period))
        return bpf_get_prandom_u32() % period < size ? period : 0;
    return count_down(&status->bytes_left, size, period, bpf_get_prandom_u32());
}

/* At the entry of an allocating function. `call` has only what the arguments give. */
UNWIND_INLINE void on_allocation(const struct saved_registers *context, struct sr_allocation call)
{
    note_probed_call(context->pc, context->sp);
    call.period = current_period();

    struct sr_allocation *outermost = call.period ? &thread_at(kernel_tid())->allocation : NULL;

    /*
     * A call is left to the one that it is inside, as when realloc() calls malloc(). But operator
     * new may have been left by an exception, so there the inner one takes over.
     */
    if (!outermost || is_inside(outermost, context->sp))
        return;
    call.sp = context->sp;
    call.function = context->pc;
    if (*probed_allocator(call.function) != call.function)
        *probed_allocator(call.function) = call.function;
    /* Another thread may be given that address before this call returns. */
    call.old_key = sr_take_block(call.old_block);
    *outermost = call;
}

/* `has_returned` is false at a return instruction, where the stack is as it was at the entry. */
UNWIND_INLINE void on_allocated(struct saved_registers *context, bool has_returned)
{
    const struct sr_allocation *found = hash_at(&sr_threads, kernel_tid());

    if (!found || (has_returned ? context->sp < found->sp + RETURN_ADDRESS_SIZE
                                : context->sp != found->sp || !found->may_throw))
        return;

    struct sr_allocation call = *found;
    uint64_t block = context->RESULT;

    forget_thread(kernel_tid());
    if (call.result_at)
        block = (uint32_t)block ? 0 : user_word(call.result_at);
    /* A realloc() that fails leaves the old block as it was. One to the size 0 frees it. */
    if (call.old_key && (block || !call.size))
        sr_send_release(call.old_key);
    else if (call.old_key)
        sr_follow_block(call.old_block, call.old_key);

    uint64_t weight = block ? weigh(call.size, call.period) : 0;
    struct sr_slot *slot = weight ? begin_sample(weight, FROM_USER) : NULL;

    if (!slot)
        return;

    uint64_t in_use = weight_in_use(weight);

    slot->leaf = call.function;
    slot->walk.start.returned_to = has_returned ? context->pc : 0;
    slot->record.is_allocation = true;
    if (in_use) {
        slot->walk.sample.flags |= STACKRING_SAMPLE_HELD;
        sr_follow_block(block, add_pair_key(slot));
    }
    if (in_use > weight)
        add_word(slot, STACKRING_ATTRIBUTE_IN_USE, in_use);
    pass_to_native(context, slot);
}

/* At a jump whose target is not known ahead. As a rule only a request that fails gets there. */
UNWIND_INLINE void on_jump_from_new(const struct saved_registers *context)
{
    const struct sr_allocation *call = hash_at(&sr_threads, kernel_tid());

    if (call && call->may_throw && call->sp == context->sp)
        WRITE_ONCE(settings.has_missed_new, true);
}
