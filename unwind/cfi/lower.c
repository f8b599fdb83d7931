/* Translates a row of DWARF's table into the operations of a rule. */
#include "unwind/cfi/entry.h"
#include "unwind/expression.h"

/* Past this an expression counts as unsupported. The longest in common use has 30 bytes. */
enum {
    MAX_EXPRESSION = 256
};

static bool lower_expression(const struct cfi *cfi, const struct location *location, uint8_t target,
                             struct draft *draft)
{
    struct cursor section = cursor_over(cfi->section.bytes, cfi->section.size);
    bool load = location->kind == LOCATION_EXPRESSION;

    cursor_seek(&section, location->expression);

    struct cursor expression = cursor_split(&section, cursor_uleb(&section));

    if (expression.end - expression.at > MAX_EXPRESSION ||
        !stackring_expression_is_valid(expression))
        return false;

    size_t count = stackring_expression_lower(&cfi->builder->arch, expression, target, load,
                                              draft->ops + draft->summary.op_count);

    draft->summary.op_count += (uint8_t)count;
    if (count == 0) {
        draft->expressions[draft->summary.op_count] = expression;
        draft_add(draft, unwind_op(load ? UNWIND_OP_LOAD_EXPRESSION : UNWIND_OP_EXPRESSION, target,
                                   UNWIND_PC, 0));
    }
    return true;
}

/* False if the location cannot be expressed. */
static bool lower_location(const struct cfi *cfi, const struct location *location, uint8_t target,
                           struct draft *draft)
{
    int32_t offset = (int32_t)location->offset;

    switch (location->kind) {
    case LOCATION_OFFSET:
    case LOCATION_VALUE_OFFSET:
        if (offset != location->offset)
            return false;
        draft_add(draft,
                  unwind_op(location->kind == LOCATION_OFFSET ? UNWIND_OP_LOAD : UNWIND_OP_VALUE,
                            target, UNWIND_CFA, offset));
        return true;
    case LOCATION_REGISTER:
        if (offset != location->offset || location->reg >= cfi->builder->arch.registers)
            return false;
        draft_add(draft, unwind_op(UNWIND_OP_VALUE, target, location->reg, offset));
        return true;
    case LOCATION_EXPRESSION:
    case LOCATION_VALUE_EXPRESSION:
        return lower_expression(cfi, location, target, draft);
    default:
        return false;
    }
}

static bool lower_row(const struct cfi *cfi, const struct cie *cie, const struct frame_state *state,
                      struct draft *draft)
{
    const struct unwind_arch *arch = &cfi->builder->arch;
    struct location ra = state->columns[UNWIND_PC];

    if (!lower_location(cfi, &state->columns[UNWIND_CFA], UNWIND_CFA, draft))
        return false;

    for (uint32_t left = (uint32_t)state->changed; left; left &= left - 1) {
        uint8_t reg = (uint8_t)__builtin_ctz(left);

        if (state->columns[reg].kind == LOCATION_SAME)
            continue;
        if (lower_location(cfi, &state->columns[reg], reg, draft))
            draft->summary.flags |= reg == arch->sp ? UNWIND_SWITCHES_STACK : 0;
        else if (reg != arch->sp)
            draft_add(draft, unwind_op(UNWIND_OP_UNDEFINED, reg, 0, 0));
        else if (state->columns[reg].kind != LOCATION_UNDEFINED)
            return false;
    }

    if (ra.kind == LOCATION_SAME && cie->header.return_column < arch->registers)
        ra =
            (struct location){.kind = LOCATION_REGISTER, .reg = (uint8_t)cie->header.return_column};
    return ra.kind == LOCATION_UNDEFINED || lower_location(cfi, &ra, UNWIND_PC, draft);
}

/*
 * On arm64 the PLT pushes x16 and the return address before it jumps to the loader's resolver. In
 * glibc's dl-trampoline.S the CFA leaves that pair out, which puts the return address above it.
 */
static bool omits_plt_push(const struct cfi *cfi, const struct frame_state *state)
{
    const struct location *columns = state->columns;
    const struct unwind_arch *arch = &cfi->builder->arch;

    return arch->has_link_register && columns[UNWIND_CFA].kind == LOCATION_REGISTER &&
           columns[UNWIND_PC].kind == LOCATION_OFFSET && columns[UNWIND_PC].offset == 8 &&
           columns[arch->sp].kind == LOCATION_SAME;
}

static void add_plt_push(struct frame_state *state)
{
    const uint64_t pushed = 16;

    for (struct location *at = state->columns; at < state->columns + UNWIND_REGISTERS; at++) {
        if (at == &state->columns[UNWIND_CFA])
            at->offset = (int64_t)((uint64_t)at->offset + pushed);
        else if (at->kind == LOCATION_OFFSET)
            at->offset = (int64_t)((uint64_t)at->offset - pushed);
    }
}

void stackring_cfi_lower(const struct cfi *cfi, const struct cie *cie,
                         const struct frame_state *state, struct sequel *made)
{
    bool is_root = state->columns[UNWIND_PC].kind == LOCATION_UNDEFINED;
    struct frame_state corrected;
    struct draft draft;

    if (!cie->header.is_signal_frame && omits_plt_push(cfi, state)) {
        corrected = *state;
        add_plt_push(&corrected);
        state = &corrected;
    }
    draft_begin(&draft, is_root ? UNWIND_RULE_ROOT : UNWIND_RULE_GENERAL,
                cie->header.is_signal_frame ? UNWIND_SIGNAL_FRAME | UNWIND_SWITCHES_STACK : 0);
    if (!lower_row(cfi, cie, state, &draft)) {
        made->is_unsupported = !is_root;
        draft_begin(&draft, is_root ? UNWIND_RULE_ROOT : UNWIND_RULE_UNSUPPORTED, 0);
    }
    for (size_t i = 0; i < draft.summary.op_count; i++)
        made->needs_sampler |= op_has_expression(draft.ops[i]) &&
                               unwind_is_essential(&cfi->builder->arch, draft.ops[i].target);
    made->result = stackring_builder_rule(cfi->builder, &draft);
}
