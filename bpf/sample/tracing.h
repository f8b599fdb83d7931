/* Takes out of a stack what only tracing has put there. */
#pragma once

#include "bpf/kernel/task.h"
#include "bpf/sample/slot.h"

enum {
    MOST_TRACING_FRAMES = 8
};

GLOBAL int sr_is_tracing_code(uint64_t ranges, uint64_t address)
{
    union sr_mapping range = mapping_near(ranges, address);

    return address >= range.start && address < range.end;
}

/* The kernel's stack starts with this program, and with the functions that call it. */
GLOBAL int sr_drop_tracing_frames(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    uint64_t ranges = READ_ONCE(control.tracing_code), dropped = MOST_TRACING_FRAMES;

    if (!slot || !ranges)
        return 0;
    while (dropped && (dropped > slot->record.kernel_frames ||
                       !sr_is_tracing_code(ranges, slot->record.data[dropped - 1])))
        dropped--;
    slot->record.kernel_frames -= (uint32_t)dropped;
    /* This copies upwards a word at a time, so the two may overlap. */
    bpf_probe_read_kernel(slot->record.data,
                          (uint32_t)AT_MOST(slot->record.kernel_frames, SR_KERNEL_FRAMES) * 8,
                          slot->record.data + dropped);
    return 0;
}

UNWIND_INLINE uint64_t *probed_entry(uint64_t address)
{
    return &control.probed[address / 16 % SR_PROBED];
}

UNWIND_INLINE void note_probed(const struct saved_registers *context)
{
    if (!arch_interrupted_kernel(context) && *probed_entry(context->pc) != context->pc)
        *probed_entry(context->pc) = context->pc;
}

UNWIND_INLINE struct sr_probed_call *probed_call(void)
{
    return &control.probed_calls[bpf_get_current_pid_tgid() % SR_PROBED_CALLS];
}

UNWIND_INLINE uint64_t seal_of_call(uint64_t pc, uint64_t sp, uint64_t return_address)
{
    return sr_mix(sr_mix(sr_mix(bpf_get_current_pid_tgid(), pc), sp), return_address);
}

/*
 * For the entry probe of a function that has a return probe. The kernel is about to replace the
 * return address on the stack, and lists the true one only afterwards.
 */
UNWIND_INLINE void note_probed_call(uint64_t pc, uint64_t sp)
{
    uint64_t return_address = ARCH.has_link_register ? 0 : user_word(sp);

    *probed_call() = (struct sr_probed_call){return_address, seal_of_call(pc, sp, return_address)};
}

/* For a thread that the kernel is taking into such a function. `pending` is its newest listed. */
UNWIND_INLINE void undo_entry(uint64_t *registers, struct return_instance *pending,
                              struct sr_returns *returns)
{
    uint64_t pc = registers[UNWIND_PC], sp = registers[ARCH.sp];
    uint64_t listed_sp = BPF_CORE_READ(pending, stack);
    struct sr_probed_call call = *probed_call();

    /* The kernel emulates a push, and moves the stack pointer before the pc. */
    if (listed_sp == sp + RETURN_ADDRESS_SIZE && pc == BPF_CORE_READ(pending, func))
        registers[ARCH.sp] = listed_sp;
    else if (listed_sp != sp && call.seal == seal_of_call(pc, sp, call.return_address) &&
             user_word(sp) == returns->trampoline)
        returns->addresses[returns->count++ % SR_RETURNS] = call.return_address;
}

UNWIND_INLINE bool has_met_uprobes(void)
{
    return bpf_core_field_exists(((struct task_struct *)NULL)->utask) && OF_CURRENT(utask);
}

/* Puts a thread that is in the middle of a uprobe back in its own code. */
GLOBAL int sr_undo_uprobes(uint32_t slot_id)
{
    const uint64_t slot_size = 128;
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot || !has_met_uprobes())
        return 0;

    struct task_struct *task = current_task();
    struct uprobe_task *probing = BPF_CORE_READ(task, utask);
    struct sr_returns *returns = &slot->walk.start.returns;
    uint64_t *registers = slot->walk.start.frame.registers.value, pc = registers[UNWIND_PC];

    /* The instruction that a breakpoint has replaced is run from a copy. */
    if (BPF_CORE_READ(probing, active_uprobe) && pc - BPF_CORE_READ(probing, xol_vaddr) < slot_size)
        registers[UNWIND_PC] =
            BPF_CORE_READ(probing, vaddr) + pc - BPF_CORE_READ(probing, xol_vaddr);
    else if (*probed_entry(pc - 1) == pc - 1 && arch_may_follow_breakpoint(registers))
        registers[UNWIND_PC] = pc - 1;

    struct return_instance *pending = BPF_CORE_READ(probing, return_instances);

    returns->trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
    if (returns->trampoline && pc - returns->trampoline < slot_size) {
        uint64_t sp = registers[ARCH.sp] +
                      arch_trampoline_depth(returns->trampoline, pc - returns->trampoline);

        registers[UNWIND_PC] = returns->trampoline;
        registers[ARCH.sp] = sp;
        /* Once the kernel has dealt with it, the true address is where the trampoline's was. */
        if (!pending || BPF_CORE_READ(pending, stack) + RETURN_ADDRESS_SIZE > sp)
            bpf_probe_read_user(&registers[UNWIND_PC], RETURN_ADDRESS_SIZE,
                                (const void *)(sp - RETURN_ADDRESS_SIZE));
        slot->walk.start.frame.exact = slot->walk.start.frame.interrupted = false;
    } else if (returns->trampoline && !ARCH.has_link_register) {
        undo_entry(registers, pending, returns);
    }
    /*
     * One that was reached by a tail call shares its caller's. Before 6.13, the one whose probe is
     * running is still listed.
     */
    for (uint32_t i = 0; i < 2 * SR_RETURNS && pending; i++) {
        uint64_t address = BPF_CORE_READ(pending, orig_ret_vaddr);

        if (!BPF_CORE_READ(pending, chained) && returns->count < SR_RETURNS &&
            address != slot->walk.start.returned_to)
            returns->addresses[returns->count++ % SR_RETURNS] = address;
        pending = BPF_CORE_READ(pending, next);
    }
    return 0;
}

/* Defines a uprobe's program, whose `action` sees the registers as `context`. */
#define UPROBE_IN(section, name, action)                                                           \
    SEC(section) int name(struct saved_registers *context)                                         \
    {                                                                                              \
        note_probed(context);                                                                      \
        action;                                                                                    \
        keep_own_stack(context);                                                                   \
        return 0;                                                                                  \
    }
