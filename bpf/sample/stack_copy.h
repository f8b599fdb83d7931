/* Copies the stacks that a deferred walk may read to the private ring, a block at a time. */
#pragma once

#include "bpf/sample/goroutine.h"
#include "bpf/sample/platform.h"

enum block_result {
    BLOCK_COPIED,
    BLOCK_UNREADABLE,
    BLOCK_NO_ROOM
};

UNWIND_INLINE bool fill_block(struct sr_block *block, const struct sr_slot *slot, uint64_t address,
                              uint64_t size)
{
    block->type = SR_PRIVATE_BLOCK;
    block->sender = sr_sender(settings.event, slot->id);
    block->time_ns = slot->walk.sample.time_ns;
    block->address = address;
    block->size = size;
    return bpf_probe_read_user(block->bytes, (uint32_t)size, (const void *)address) == 0;
}

GLOBAL int sr_copy_block(uint32_t slot_id, uint64_t address, uint64_t size)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    char first_byte;

    /* Even a discarded block takes up room, and a large frame can be nearly all holes. */
    if (!slot || bpf_probe_read_user(&first_byte, 1, (const void *)address) != 0)
        return BLOCK_UNREADABLE;
    /* The last part of the ring is for samples: one without its stack can still say so. */
    if (bpf_ringbuf_query(&sr_private_ring, BPF_RB_AVAIL_DATA) >
        config.private_ring_size - config.private_ring_size / 4)
        return BLOCK_NO_ROOM;

    /* Only a constant size can be reserved, so part of a block goes by way of the slot. */
    if (size < SR_BLOCK) {
        size = AT_MOST(size, SR_BLOCK);
        if (!fill_block(&slot->scratch.block, slot, address, size))
            return BLOCK_UNREADABLE;
        return ring_output(&sr_private_ring, &slot->scratch.block,
                           __builtin_offsetof(struct sr_block, bytes) + size, BPF_RB_NO_WAKEUP)
                   ? BLOCK_NO_ROOM
                   : BLOCK_COPIED;
    }

    struct sr_block *block = LOCKING_RING(bpf_ringbuf_reserve(&sr_private_ring, sizeof *block, 0));

    if (!block)
        return BLOCK_NO_ROOM;
    if (!fill_block(block, slot, address, SR_BLOCK)) {
        bpf_ringbuf_discard(block, BPF_RB_NO_WAKEUP);
        return BLOCK_UNREADABLE;
    }
    bpf_ringbuf_submit(block, BPF_RB_NO_WAKEUP);
    return BLOCK_COPIED;
}

/* Copies from `copy_at` to the end of its block, and moves on. False when the copy is over. */
GLOBAL int sr_copy_next(uint32_t slot_id, uint64_t goes_down)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot || slot->copy.at >= slot->copy.end)
        return false;

    uint64_t address = slot->copy.at, end = (address | (SR_BLOCK - 1)) + 1;

    end = end < slot->copy.end ? end : slot->copy.end;

    int result = sr_copy_block(slot_id, address, end - address);

    if (result == BLOCK_NO_ROOM)
        return false;
    slot->copy.at = goes_down ? address - SR_BLOCK : end;
    return result == BLOCK_COPIED || address < slot->copy.holes_below;
}

/* Copies until a block is unreadable. Below `holes_below`, that is just a page not yet touched. */
GLOBAL int sr_copy(uint32_t slot_id, uint64_t first, uint64_t end, uint64_t goes_down,
                   uint64_t holes_below)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return 0;
    slot->copy.at = first;
    slot->copy.end = end;
    slot->copy.holes_below = holes_below;
    for (uint64_t done = 0; done < SR_MAX_STACK_COPY; done += SR_BLOCK)
        if (done >= config.stack_copy_size || !sr_copy_next(slot_id, goes_down))
            break;
    return 0;
}

enum chain_result {
    CHAIN_GOES_ON,
    CHAIN_ENDS,
    CHAIN_LEAVES
};

/* Moves `copy_at` one link along a chain of frame pointers, while it stays within the copy. */
GLOBAL int sr_follow_link(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    uint64_t next = 0, pc = 0;

    if (!slot || !stack_word(&slot->walk, slot->copy.at, &next) ||
        !stack_word(&slot->walk, slot->copy.at + 8, &pc))
        return CHAIN_ENDS;

    const struct sr_deferred *record = &slot->record;

    if (slot->copy.at < record->copied_start || slot->copy.at >= record->copied_end)
        return pc >= record->task.code_start && pc < record->task.code_end ? CHAIN_LEAVES
                                                                           : CHAIN_ENDS;
    slot->copy.at = next;
    return CHAIN_GOES_ON;
}

/* Go also calls the vDSO, and is called by C, on another stack. Frame pointers lead back. */
GLOBAL int sr_copy_linked_stack(uint32_t slot_id)
{
    const uint64_t size = 64 << 10;
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    int result = CHAIN_GOES_ON;

    if (!slot)
        return 0;
    slot->copy.at = slot->walk.start.frame.registers.value[ARCH.fp];
    for (int links = 0; links < 128 && result == CHAIN_GOES_ON; links++)
        result = sr_follow_link(slot_id);
    if (result == CHAIN_LEAVES)
        sr_copy(slot_id, slot->copy.at & -(uint64_t)SR_BLOCK, slot->copy.at + size, false, 0);
    return 0;
}

/*
 * Copies the goroutine, whose saved registers lead to its stack, and then that. One that a signal
 * has interrupted may have saved none.
 */
UNWIND_INLINE void copy_goroutine(uint32_t slot_id, uint64_t goroutine, bool is_in_handler)
{
    const uint64_t saved_below = 16;
    uint64_t start = is_in_handler ? user_word(goroutine + SR_G_STACK_LOW)
                                   : user_word(goroutine + GO_SAVED_SP) - saved_below;

    sr_copy(slot_id, goroutine, goroutine + G_SIZE, false, 0);
    sr_copy(slot_id, start, user_word(goroutine + SR_G_STACK_HIGH), false, UINT64_MAX);
}

GLOBAL int sr_may_need_learning(uint32_t slot_id, uint64_t address)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot || !address)
        return false;

    union sr_mapping mapping = mapping_near(slot->known.snapshot.mappings.word, address);
    bool is_exception = (mapping.state == SR_MAPPING_RUNTIME || mapping.state == SR_MAPPING_LOOP) &&
                        address == slot->walk.blocked_at;

    /* In a process without JIT code, a new mapping is most likely a library. */
    return address - mapping.start < mapping.end - mapping.start
               ? mapping.state == SR_MAPPING_LEARNT || is_exception
               : slot->known.snapshot.fallback_rule != 0;
}

/*
 * The sampler may have to read JIT code for its rule, and by then that can have been freed. So the
 * code is copied too: around the frame at which the walk has stopped, or else around the leaf.
 */
GLOBAL int sr_copy_code(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot || !is_snapshot_of(&slot->known.snapshot, &slot->record.task))
        return 0;

    uint64_t pc = slot->walk.blocked_at;

    if (!sr_may_need_learning(slot_id, pc)) {
        pc = slot->walk.start.frame.registers.value[UNWIND_PC];
        if (!sr_may_need_learning(slot_id, pc))
            return 0;
    }
    slot->record.copied_code = (pc & -(uint64_t)SR_BLOCK) - SR_BLOCK;
    return sr_copy(slot_id, slot->record.copied_code, slot->record.copied_code + SR_COPIED_CODE,
                   false, UINT64_MAX);
}

/* Copies what a runtime's witness has asked for, unless the thread's own copy has it. */
GLOBAL int sr_copy_other_stacks(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    for (int i = 0; slot && slot->stage == STAGE_WITNESS && i < SR_OTHER_STACKS; i++) {
        const struct sr_range *range = &slot->walk.managed.other_stacks[i];
        uint64_t end = range->start + range->size;

        if (range->start < slot->record.copied_start || end > slot->record.copied_end)
            sr_copy(slot_id, range->start, end, false, 0);
    }
    return 0;
}

/*
 * Where the stack ends that the thread is on; 0 if that is not known. A runtime's own stack can lie
 * in a heap near the thread's, so the word of a witness comes first.
 */
GLOBAL uint64_t sr_top_to_copy(uint32_t slot_id, uint64_t sp)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return 0;
    for (int i = 0; slot->stage == STAGE_WITNESS && i < SR_OTHER_STACKS; i++) {
        const struct sr_range *range = &slot->walk.managed.other_stacks[i];

        if (range_holds(range, sp))
            return range->start + range->size;
    }
    return unwind_stack_top(&slot->walk.state.thread, sp);
}

UNWIND_INLINE void copy_stacks(uint32_t slot_id, struct sr_slot *slot, bool serves_goroutine)
{
    const struct unwind_thread *thread = &slot->walk.state.thread;
    uint64_t sp = slot->walk.start.frame.registers.value[ARCH.sp];
    /* Below the stack pointer there is the red zone. Above the top, the loader's arguments. */
    const uint64_t margin = 256;
    uint64_t start = sp - margin;
    uint64_t top = sr_top_to_copy(slot_id, sp), ids = bpf_get_current_pid_tgid();

    /* A stack of unknown extent is a coroutine's. It is small, and the heap around it is not. */
    sr_copy(slot_id, start, top ? top + margin : start + config.stack_copy_size / 8 + SR_BLOCK,
            false, top ? top : sp);
    slot->record.copied_start = start;
    slot->record.copied_end = slot->copy.at;

    bool is_in_handler = sp - thread->signal_stack < thread->signal_stack_size;

    /* Where on its own stack the thread was interrupted is not known, so start from the top. */
    if (is_in_handler)
        sr_copy(slot_id,
                ((uint32_t)ids == ids >> 32 ? thread->initial_sp : thread->thread_pointer) &
                    -(uint64_t)SR_BLOCK,
                UINT64_MAX, true, 0);
    if (serves_goroutine || (is_in_handler && thread->goroutine > UNWIND_NO_GOROUTINE))
        copy_goroutine(slot_id, thread->goroutine, is_in_handler);
    else if (!is_in_handler)
        sr_copy_linked_stack(slot_id);
}
