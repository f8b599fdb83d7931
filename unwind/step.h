/*
 * One step of a walk: from a frame to its caller. A pure function of a rule, the registers and a
 * way to read the stack, compiled into both the BPF program and user space.
 */
#pragma once

#include "unwind/frame.h"
#include "unwind/table.h"

/* The environment's other accessors. */
UNWIND_INLINE bool unwind_stack_word(struct unwind_env *env, uint64_t address, uint64_t *word);
UNWIND_INLINE enum unwind_status unwind_evaluate(struct unwind_env *env, uint32_t expression,
                                                 const struct unwind_registers *registers,
                                                 uint64_t *value);

/* A call can be the last instruction of a function, so look up a return address one byte back. */
UNWIND_INLINE uint64_t unwind_lookup_address(uint64_t pc, bool exact)
{
    return exact ? pc : pc - 1;
}

/* The top of the thread's own stack or signal stack, if `sp` seems to be on it; else 0. */
UNWIND_INLINE uint64_t unwind_stack_top(const struct unwind_thread *thread, uint64_t sp)
{
    /*
     * Randomization can put `mmap_base` within the main stack's reach, on arm64 in one process of
     * 200 (mmap_base() in Linux's mm/util.c). The C library puts TLS above the other stacks.
     */
    const uint64_t main_reach = 128 << 20, thread_reach = 64 << 20, arguments = 4096;

    if (sp - thread->signal_stack < thread->signal_stack_size)
        return thread->signal_stack + thread->signal_stack_size;
    if (sp > thread->mmap_base && thread->initial_sp + arguments - sp < main_reach)
        return sp > thread->initial_sp ? sp : thread->initial_sp;
    return thread->thread_pointer - sp < thread_reach ? thread->thread_pointer : 0;
}

/* The places that a quick rule reads. The CFA is the caller's stack pointer. */
struct unwind_slots {
    uint64_t cfa, ra, fp;
};

UNWIND_INLINE struct unwind_slots unwind_quick_slots(const union unwind_quick *rule, uint64_t sp,
                                                     uint64_t fp)
{
    struct unwind_slots slots;

    slots.cfa = (rule->kind == UNWIND_RULE_QUICK_FP ? fp : sp) + rule->cfa_offset;
    slots.ra = slots.cfa - rule->ra_below;
    slots.fp = slots.ra - rule->fp_below;
    return slots;
}

UNWIND_INLINE bool unwind_can_go_quickly(const struct unwind_arch *arch,
                                         const struct unwind_frame *frame)
{
    return !frame->guessed && (frame->registers.known & UNWIND_BIT(arch->fp));
}

/* Moves to a caller of which only these three registers are known. */
UNWIND_INLINE void unwind_quick_arrive(const struct unwind_arch *arch, struct unwind_frame *frame,
                                       uint64_t pc, uint64_t sp, uint64_t fp)
{
    frame->registers.value[UNWIND_PC] = pc;
    frame->registers.value[arch->sp] = sp;
    frame->registers.value[arch->fp] = fp;
    frame->registers.known = UNWIND_BIT(UNWIND_PC) | UNWIND_BIT(arch->sp) | UNWIND_BIT(arch->fp);
    frame->exact = frame->interrupted = false;
}

/* Steps by a rule's quick form if it can. If not, nothing changes: use unwind_step(). */
UNWIND_INLINE bool unwind_step_quickly(struct unwind_env *env, const struct unwind_arch *arch,
                                       const union unwind_quick *rule, struct unwind_state *state)
{
    uint64_t sp = state->frame.registers.value[arch->sp], pc;
    uint64_t fp = state->frame.registers.value[arch->fp];
    struct unwind_slots slots = unwind_quick_slots(rule, sp, fp);

    if (rule->kind < UNWIND_RULE_QUICK_SP || !unwind_can_go_quickly(arch, &state->frame) ||
        slots.cfa <= sp || (rule->fp_below && !unwind_stack_word(env, slots.fp, &fp)) ||
        !unwind_stack_word(env, slots.ra, &pc))
        return false;
    unwind_quick_arrive(arch, &state->frame, pc & state->thread.address_mask, slots.cfa, fp);
    return true;
}

UNWIND_INLINE uint64_t *unwind_register(struct unwind_registers *registers, uint64_t reg)
{
    /* The empty statements keep clang from checking one copy of `reg` and indexing by another. */
    __asm__ volatile("" : "+r"(reg));
    if (reg >= UNWIND_REGISTERS)
        reg = 0;
    __asm__ volatile("" : "+r"(reg));
    return &registers->value[reg];
}

/* Computes the operation that is at word `at` of the tables. */
UNWIND_INLINE enum unwind_status unwind_compute(struct unwind_env *env, union unwind_op op,
                                                uint32_t at, struct unwind_registers *before,
                                                uint64_t *value)
{
    uint64_t base = *unwind_register(before, op.base), cfa = before->value[UNWIND_CFA];

    if (op.kind == UNWIND_OP_UNDEFINED)
        return UNWIND_UNSUPPORTED;
    if (!(before->known >> op.base & 1))
        return UNWIND_UNKNOWN_REGISTER;

    if (op.kind == UNWIND_OP_EXPRESSION || op.kind == UNWIND_OP_LOAD_EXPRESSION) {
        enum unwind_status status = unwind_evaluate(env, at + (uint32_t)op.offset, before, value);

        if (status != UNWIND_OK)
            return status;
    } else if (op.kind == UNWIND_OP_ADD_SCALED) {
        *value = cfa + (base << op.shift);
    } else if (op.kind == UNWIND_OP_PLT) {
        *value = cfa + ((base & 15) >= (uint64_t)op.offset ? 8 : 0);
    } else if (op.kind == UNWIND_OP_ROOT_IF_ZERO) {
        *value = cfa;
        return base == 0 ? UNWIND_ROOT : UNWIND_OK;
    } else {
        *value = base + (uint64_t)op.offset;
    }

    if (op.kind == UNWIND_OP_LOAD || op.kind == UNWIND_OP_LOAD_EXPRESSION)
        return unwind_stack_word(env, *value, value) ? UNWIND_OK : UNWIND_READ_FAULT;
    return UNWIND_OK;
}

/*
 * In a function that realigns its stack, GCC says that the frame pointer is saved where it points,
 * and goes on saying so after the epilogue has restored it. It then points out of the frame.
 */
UNWIND_INLINE bool unwind_is_restored_already(const struct unwind_arch *arch, union unwind_op op,
                                              const struct unwind_registers *before)
{
    uint64_t sp = before->value[arch->sp];

    return op.kind == UNWIND_OP_LOAD && op.target == arch->fp && op.base == arch->fp &&
           op.offset == 0 && before->value[arch->fp] - sp >= before->value[UNWIND_CFA] - sp;
}

/* What a rule without operations means for this frame; UNWIND_OK for a rule that has some. */
UNWIND_INLINE enum unwind_status unwind_status_of_kind(uint8_t kind, uint64_t sp,
                                                       const struct unwind_thread *thread)
{
    /* A loader that is run as a command pops its own arguments, and _start pushes a few words. */
    const uint64_t moved_at_most = 256;

    if (kind >= UNWIND_RULE_GENERAL)
        return UNWIND_OK;
    if (kind == UNWIND_RULE_ROOT ||
        (kind == UNWIND_RULE_ENTRY && sp - thread->initial_sp + moved_at_most <= 2 * moved_at_most))
        return UNWIND_ROOT;
    if (kind == UNWIND_RULE_SWITCH)
        return UNWIND_SWITCHING;
    return kind == UNWIND_RULE_UNSUPPORTED ? UNWIND_UNSUPPORTED : UNWIND_NO_RULE;
}

/* Gives a register its value by the operation at word `at`. It fails only if the step must. */
UNWIND_INLINE enum unwind_status unwind_apply(struct unwind_env *env,
                                              const struct unwind_arch *arch, uint32_t at,
                                              struct unwind_state *state)
{
    union unwind_op op = {.word = unwind_table_word(env, at)};
    struct unwind_registers *after = &state->frame.registers, *before = &state->before;
    struct unwind_registers *into = op.target == UNWIND_CFA ? before : after;
    uint64_t value = 0;

    if (unwind_is_restored_already(arch, op, before))
        return UNWIND_OK;

    enum unwind_status status = unwind_compute(env, op, at, before, &value);

    if (status == UNWIND_OK) {
        *unwind_register(into, op.target) = value;
        into->known |= UNWIND_BIT(op.target);
    } else if (unwind_is_essential(arch, op.target)) {
        return status;
    } else {
        after->known &= ~UNWIND_BIT(op.target);
    }
    return UNWIND_OK;
}

/* As unwind_step(), with a function of the caller's that leads to unwind_apply(). */
UNWIND_INLINE enum unwind_status unwind_step_through(struct unwind_env *env,
                                                     const struct unwind_arch *arch, uint32_t rule,
                                                     struct unwind_state *state,
                                                     __typeof__(unwind_apply) *apply)
{
    struct unwind_frame *frame = &state->frame;
    struct unwind_registers *after = &frame->registers, *before = &state->before;

    if (rule == 0)
        return UNWIND_NO_RULE;

    union unwind_quick quick = {.word = unwind_table_word(env, rule)};
    union unwind_body body = {.word = unwind_table_word(env, rule + 1)};
    enum unwind_status status =
        unwind_status_of_kind(quick.kind, after->value[arch->sp], &state->thread);

    if (status != UNWIND_OK)
        return status;
    *before = *after;
    if (body.flags & UNWIND_ENTERS_GOROUTINE) {
        if (frame->is_above_scheduler || state->thread.goroutine == UNWIND_NO_GOROUTINE)
            return UNWIND_ROOT;
        if (!state->thread.goroutine)
            return UNWIND_UNSUPPORTED;
        before->value[UNWIND_CFA] = state->thread.goroutine;
        before->known |= UNWIND_BIT(UNWIND_CFA);
    }
    /*
     * A register that the rule leaves out is unchanged. That goes for scratch registers too: if a
     * caller's rule rests on one, as in OpenSSL's assembly, then its callees take care to keep it.
     */
    after->known &= body.flags & UNWIND_GUESSED ? 0 : ~arch->changed_by_call;

    /*
     * On arm64 a frame record may lie anywhere in its frame, so a guess leaves only a lower bound
     * of the stack pointer. This frame's own record gives the true one.
     */
    if (arch->has_link_register && frame->guessed && !(body.flags & UNWIND_GUESSED) &&
        quick.kind != UNWIND_RULE_QUICK_FP) {
        if (quick.kind != UNWIND_RULE_QUICK_SP || !quick.fp_below)
            return UNWIND_UNSUPPORTED;
        before->value[arch->sp] = before->value[arch->fp] - unwind_quick_slots(&quick, 0, 0).fp;
    }

    for (uint32_t i = 0; i < UNWIND_MAX_OPS && i < body.op_count; i++)
        if ((status = apply(env, arch, rule + body.ops + i, state)) != UNWIND_OK)
            return status;
    if (!(after->known & UNWIND_BIT(arch->sp)))
        after->value[arch->sp] = before->value[UNWIND_CFA];
    after->known |= UNWIND_BIT(arch->sp);
    after->value[UNWIND_PC] &= state->thread.address_mask;

    /* A function that was interrupted may hold its return address in a register. */
    if (!(body.flags & UNWIND_SWITCHES_STACK) &&
        after->value[arch->sp] + frame->interrupted <= before->value[arch->sp])
        return UNWIND_NO_PROGRESS;
    if (after->value[arch->sp] == before->value[arch->sp] &&
        after->value[UNWIND_PC] == before->value[UNWIND_PC])
        return UNWIND_NO_PROGRESS;

    frame->exact = frame->interrupted = body.flags & UNWIND_SIGNAL_FRAME;
    /* A goroutine calls morestack before it has saved its link register. */
    frame->interrupted |= arch->has_link_register && (body.flags & UNWIND_ENTERS_GOROUTINE);
    frame->guessed = body.flags & UNWIND_GUESSED;
    frame->is_above_scheduler |= (body.flags & UNWIND_LEAVES_GOROUTINE) != 0;
    return UNWIND_OK;
}

/*
 * Steps by the rule whose first word is at index `rule`, and recovers every register that it can.
 * Unless the result is UNWIND_OK, the frame's registers are spoilt.
 */
UNWIND_INLINE enum unwind_status unwind_step(struct unwind_env *env, const struct unwind_arch *arch,
                                             uint32_t rule, struct unwind_state *state)
{
    return unwind_step_through(env, arch, rule, state, unwind_apply);
}
