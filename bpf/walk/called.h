/*
 * Some JIT compilers' code keeps the interpreter's list of frames, so it is only one native frame.
 * The interpreter enters it by an indirect call, as often as native code enters the interpreter.
 * That is too often to hand over to a walker, which takes two of the kernel's 33 tail calls each
 * time.
 *
 * Such code either keeps a frame pointer or only pushes. In the second case nothing stale lies
 * between the stack pointer and the return address.
 */
#pragma once

#include "bpf/walk/platform.h"

/* Whether an address follows a call through a register or through memory, in such an interpreter.
 */
GLOBAL int sr_is_from_interpreter(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);
    bool is_caller = false;

    if (!walk)
        return false;
    for (uint32_t i = 0; i < SR_RUNTIMES && i < READ_ONCE(walk->runtimes.count); i++)
        is_caller |= range_holds(&walk->runtimes.each[i].callers, address);

    uint64_t code = is_caller ? peek(walk, address - 8) : 0;

    if (ARCH.has_link_register)
        return (code >> 32 & 0xfffffc1f) == 0xd63f0000;
    /* The last two have a short and a long offset, but not from the pc. */
    return (code >> 48 & 0xf8ff) == 0xd0ff || (code >> 40 & 0xf8ff) == 0x50ff ||
           (code >> 16 & 0xf8ff) == 0x90ff;
}

/* Leaves a frame in code that no file holds, if an interpreter has called it. If not, nothing
 * changes.
 */
GLOBAL int sr_leave_called_code(sr_handle handle)
{
    const uint64_t most_pushed = 32, largest_frame = 64 << 10;
    struct sr_walk *walk = walk_of(handle);
    bool has_callers = false;

    for (uint32_t i = 0; walk && i < SR_RUNTIMES && i < READ_ONCE(walk->runtimes.count); i++)
        has_callers |= walk->runtimes.each[i].callers.size != 0;
    if (!walk || !has_callers || !unwind_can_go_quickly(&ARCH, &walk->state.frame))
        return false;

    struct unwind_frame *frame = &walk->state.frame;
    uint64_t sp = frame->registers.value[ARCH.sp], fp = frame->registers.value[ARCH.fp];
    uint64_t pc, caller_fp;

    NO_UNROLL
    for (uint64_t i = 0; !ARCH.has_link_register && i < most_pushed && sp + 8 * i != fp; i++) {
        if (stack_word(walk, sp + 8 * i, &pc) && sr_is_from_interpreter(handle, pc)) {
            unwind_quick_arrive(&ARCH, frame, pc, sp + 8 * i + 8, fp);
            return true;
        }
    }
    if (fp - sp >= largest_frame || !stack_word(walk, fp + 8, &pc) ||
        !stack_word(walk, fp, &caller_fp) ||
        !sr_is_from_interpreter(handle, pc &= walk->state.thread.address_mask))
        return false;
    unwind_quick_arrive(&ARCH, frame, pc, fp + 16, caller_fp);
    return true;
}
