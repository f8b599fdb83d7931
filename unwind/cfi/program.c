/* Runs call-frame instructions: DWARF 5, section 6.4.2. */
#include "base/minmax.h"
#include "unwind/cfi/entry.h"

#include <dwarf.h>

enum {
    MAX_REMEMBERED = 256,
    CFA_AARCH64_NEGATE_RA_STATE_WITH_PC = 0x2c, /* newer than some dwarf.h */
};

struct program {
    struct cfi *cfi;
    const struct cie *cie;
    struct cursor cursor;
    struct frame_state state;
    uint64_t function, address;
};

/* Finds the entry, or claims another's and returns false. */
static inline bool recall_sequel(const struct cfi *cfi, const struct frame_state *state,
                                 uint8_t column, struct sequel **entry)
{
    const struct location *location = &state->columns[column];
    struct sequel *sequel = *entry =
        &cfi->sequels[map_mix((state->history << 32) + ((uint64_t)location->offset << 8) + column) %
                      SEQUELS];

    if (sequel->history == state->history && sequel->column == column &&
        sequel->location.kind == location->kind && sequel->location.reg == location->reg &&
        sequel->location.expression == location->expression &&
        sequel->location.offset == location->offset)
        return true;
    *sequel = (struct sequel){state->history, .location = *location, .column = column};
    return false;
}

/* The column of a DWARF register, or -1 for one that no walk needs, such as a vector register. */
static int column_of(const struct program *program, uint64_t reg)
{
    if (reg == program->cie->header.return_column)
        return UNWIND_PC;
    return reg < program->cfi->builder->arch.registers ? (int)reg : -1;
}

static void set_column(struct program *program, uint64_t reg, struct location location)
{
    int column = column_of(program, reg);
    struct sequel *sequel;

    if (column < 0)
        return;
    program->state.columns[column] = location;
    program->state.changed |= UNWIND_BIT(column);
    if (!recall_sequel(program->cfi, &program->state, (uint8_t)column, &sequel))
        sequel->result = ++program->cfi->histories;
    program->state.history = sequel->result;
}

static void restore_column(struct program *program, uint64_t reg)
{
    int column = column_of(program, reg);

    if (column >= 0)
        set_column(program, reg, program->cie->initial.columns[column]);
}

static uint8_t read_register(struct program *program)
{
    uint64_t reg = cursor_uleb(&program->cursor);

    return (uint8_t)MIN(reg, UINT8_MAX);
}

static int64_t read_factored(struct program *program, bool is_signed)
{
    return (int64_t)(cursor_leb128(&program->cursor, is_signed) *
                     (uint64_t)program->cie->header.data_alignment);
}

static uint32_t read_block(struct program *program)
{
    size_t at = program->cursor.at;

    cursor_take(&program->cursor, cursor_uleb(&program->cursor));
    return (uint32_t)at;
}

static void advance(struct program *program, uint64_t delta)
{
    program->cursor.failed |=
        __builtin_mul_overflow(delta, program->cie->header.code_alignment, &delta) ||
        __builtin_add_overflow(program->address, delta, &program->address);
}

/* The instructions whose first operand is the register that they describe. */
static void run_register_instruction(struct program *program, uint8_t code)
{
    uint64_t reg = cursor_uleb(&program->cursor);
    struct location location = {0};

    switch (code) {
    case DW_CFA_restore_extended:
        restore_column(program, reg);
        return;
    case DW_CFA_undefined:
        location.kind = LOCATION_UNDEFINED;
        break;
    case DW_CFA_register:
        location.kind = LOCATION_REGISTER;
        location.reg = read_register(program);
        break;
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        location.kind = LOCATION_OFFSET;
        location.offset = read_factored(program, code == DW_CFA_offset_extended_sf);
        break;
    case DW_CFA_GNU_negative_offset_extended:
        location.kind = LOCATION_OFFSET;
        location.offset = (int64_t)(0 - (uint64_t)read_factored(program, false));
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        location.kind = LOCATION_VALUE_OFFSET;
        location.offset = read_factored(program, code == DW_CFA_val_offset_sf);
        break;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        location.kind = code == DW_CFA_expression ? LOCATION_EXPRESSION : LOCATION_VALUE_EXPRESSION;
        location.expression = read_block(program);
        break;
    case DW_CFA_same_value:
        break;
    default:
        program->cursor.failed = true;
    }
    set_column(program, reg, location);
}

static void run_extended_instruction(struct program *program, uint8_t code)
{
    struct cursor *cursor = &program->cursor;
    struct location *cfa = &program->state.columns[UNWIND_CFA];

    switch (code) {
    /* Every return address is stripped, signed or not. */
    case DW_CFA_AARCH64_negate_ra_state:
    case CFA_AARCH64_NEGATE_RA_STATE_WITH_PC:
        break;
    case DW_CFA_GNU_args_size:
        cursor_uleb(cursor);
        break;
    case DW_CFA_set_loc: {
        uint64_t address = stackring_cfi_pointer(
            program->cfi, cursor, program->cie->header.pointer_encoding, program->function);

        cursor->failed |= address < program->address;
        program->address = address;
        break;
    }
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        advance(program, cursor_unsigned(cursor, (size_t)1 << (code - DW_CFA_advance_loc1)));
        break;
    case DW_CFA_MIPS_advance_loc8:
        advance(program, cursor_unsigned(cursor, 8));
        break;
    /* Compilers rely on these two covering the CFA as well, as they do in libgcc. */
    case DW_CFA_remember_state:
        if (program->cfi->remembered.count == MAX_REMEMBERED)
            cursor->failed = true;
        else
            cursor->failed |= !budget_push(&program->cfi->builder->budget,
                                           &program->cfi->remembered, program->state);
        break;
    case DW_CFA_restore_state:
        if (program->cfi->remembered.count)
            program->state = program->cfi->remembered.items[--program->cfi->remembered.count];
        else
            cursor->failed = true;
        break;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
        cfa->kind = LOCATION_REGISTER;
        cfa->reg = read_register(program);
        if (code == DW_CFA_def_cfa)
            cfa->offset = (int64_t)cursor_uleb(cursor);
        else if (code == DW_CFA_def_cfa_sf)
            cfa->offset = read_factored(program, true);
        break;
    case DW_CFA_def_cfa_offset_sf:
        cfa->offset = read_factored(program, true);
        break;
    case DW_CFA_def_cfa_expression:
        cfa->kind = LOCATION_VALUE_EXPRESSION;
        cfa->expression = read_block(program);
        break;
    default:
        run_register_instruction(program, code);
    }
}

/* Runs until the address moves on, the instructions end or one fails. */
static inline __attribute__((always_inline)) void run_row(struct program *program)
{
    for (uint64_t row = program->address;
         program->address == row && cursor_has_more(&program->cursor);) {
        uint8_t code = cursor_byte(&program->cursor), operand = code & 0x3f;

        if ((code & 0xc0) == DW_CFA_advance_loc)
            advance(program, operand);
        else if ((code & 0xc0) == DW_CFA_offset)
            set_column(program, operand,
                       (struct location){LOCATION_OFFSET, .offset = read_factored(program, false)});
        else if ((code & 0xc0) == DW_CFA_restore)
            restore_column(program, operand);
        else if (code == DW_CFA_def_cfa_offset) /* a third of all */
            program->state.columns[UNWIND_CFA].offset = (int64_t)cursor_uleb(&program->cursor);
        else if (code != DW_CFA_nop)
            run_extended_instruction(program, code);
    }
}

static void start_program(struct program *program, struct cfi *cfi, const struct cie *cie,
                          struct cursor instructions, uint64_t function)
{
    cfi->bytes_run += instructions.end - instructions.at;
    instructions.failed |= cfi->bytes_run > 2 * cfi->section.size;
    program->cfi = cfi;
    program->cie = cie;
    program->cursor = instructions;
    program->state = cie->initial;
    program->function = program->address = function;
    cfi->remembered.count = 0;
}

bool stackring_cfi_run_initial(struct cfi *cfi, struct cie *cie, struct cursor instructions)
{
    struct program program;

    start_program(&program, cfi, cie, instructions, 0);
    run_row(&program);
    cie->initial = program.state;
    return !program.cursor.failed && program.address == 0;
}

/* Also counts the row. */
static uint32_t rule_of_row(const struct cfi *cfi, const struct cie *cie,
                            const struct frame_state *state)
{
    struct stackring_table_stats *stats = &cfi->builder->stats;
    struct sequel *sequel;

    if (!recall_sequel(cfi, state, UNWIND_CFA, &sequel))
        stackring_cfi_lower(cfi, cie, state, sequel);
    stats->rows++;
    stats->unsupported_rows += sequel->is_unsupported;
    stats->sampler_rows += sequel->needs_sampler;
    return (uint32_t)sequel->result;
}

void stackring_cfi_cover(struct cfi *cfi, const struct region *region)
{
    struct builder *builder = cfi->builder;
    struct program program;
    struct fde fde;

    if (!stackring_cfi_fde(cfi, region->entry, &fde))
        return;
    start_program(&program, cfi, fde.cie, fde.instructions, fde.start);
    while (program.address < region->end && !program.cursor.failed && builder_goes_on(builder)) {
        uint64_t start = program.address;

        run_row(&program);
        if (program.address == start)
            program.address = region->end;
        if (!program.cursor.failed)
            builder_cover(builder, start, MIN(program.address, region->end),
                          rule_of_row(cfi, fde.cie, &program.state));
    }

    /* The damage may have begun before it showed, so the earlier rows go too. */
    if (program.cursor.failed) {
        builder->stats.damaged_entries++;
        stackring_builder_uncover(builder, region->start);
        builder_cover(builder, region->start, region->end,
                      stackring_builder_plain_rule(builder, UNWIND_RULE_UNSUPPORTED));
    }
}
