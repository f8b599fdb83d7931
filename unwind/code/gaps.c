#include "unwind/code/gaps.h"

#include "base/minmax.h"
#include "unwind/code/infer.h"

enum {
    READ_AHEAD = 64 << 10,
    LONGEST_INSTRUCTIONS = 32, /* read past a gap, to see what follows it */
    PLAIN_STARTS = 61,
    STRETCH = 256 << 10, /* a longer gap is taken in parts */
    BUDGET = 4 << 20,    /* bytes of one file that are decoded; the rest keep no rule */
};

struct gaps {
    struct builder *builder;
    const row_vector *known;
    size_t budget;
    uint64_t end; /* of the gap that is being filled */
    uint32_t rule_at_end;
    /* A linker has one way to pad each length. */
    struct {
        bool is_known;
        uint8_t bytes[LONGEST_INSTRUCTIONS];
    } paddings[LONGEST_INSTRUCTIONS];
    /* Most functions start with the same few bytes. These are known to start no trampoline. */
    uint16_t plain_starts[PLAIN_STARTS];
};

struct code stackring_code_read(struct builder *builder, uint64_t address, size_t size)
{
    byte_vector *bytes = &builder->code;

    if (address < builder->code_address || address + size > builder->code_address + bytes->count) {
        size = MAX(size, READ_AHEAD);
        bytes->count = 0;
        builder->code_address = address;
        if (budget_reserve(&builder->budget, bytes, size))
            bytes->count = stackring_builder_read(builder, address, bytes->items, size);
    }
    return (struct code){&builder->arch, builder->code_address,
                         cursor_over(bytes->items, bytes->count)};
}

static void cover_plainly(struct builder *builder, uint64_t start, uint64_t end, uint8_t kind)
{
    if (start < end)
        builder_cover(builder, start, end, stackring_builder_plain_rule(builder, kind));
}

/*
 * makecontext() plants the address of a function that no call can enter: one that begins by loading
 * the stack pointer, or says that it has no caller. glibc's for arm64 may do neither.
 */
static bool starts_trampoline(struct gaps *gaps, const struct code *code, uint64_t address)
{
    const struct builder *builder = gaps->builder;
    struct cursor bytes = code_at(code, address);
    uint16_t start = (uint16_t)cursor_unsigned(&bytes, sizeof start);

    if (address == gaps->end &&
        builder_summary(builder, gaps->rule_at_end).kind == UNWIND_RULE_ROOT)
        return address != builder->input->entry;
    if (start && gaps->plain_starts[start % PLAIN_STARTS] == start)
        return false;

    struct instruction first = code_decode(code, address);

    /* A push, of one byte or two. */
    if (first.length <= sizeof start && first.move.from == code->arch->sp && first.written)
        gaps->plain_starts[start % PLAIN_STARTS] = start;
    /* Skip an endbr64 or a bti. */
    if (first.flow == FLOW_NEXT && !first.written)
        first = code_decode(code, address += first.length);

    bytes = code_at(code, address);
    /* mov x0, x19; cbnz x0, setcontext */
    if (code->arch->has_link_register &&
        (cursor_unsigned(&bytes, 8) & 0xff00001fffffffff) == 0xb5000000aa1303e0)
        return true;
    return first.move.to == code->arch->sp && first.move.from != code->arch->sp &&
           first.move.from != code->arch->fp;
}

/* The end of the straight run of instructions that starts at `address`. */
static uint64_t end_of_run(const struct code *code, uint64_t address, uint64_t end)
{
    struct instruction instruction;

    do {
        instruction = code_decode(code, address);
        address += instruction.length;
    } while (address < end && instruction_falls_through(&instruction) && !instruction.is_padding);
    return MIN(address, end);
}

static bool is_padding(struct gaps *gaps, const struct code *code, uint64_t start, uint64_t end)
{
    struct cursor cursor = code_at(code, start);
    uint64_t address = start, size = end - start;
    const uint8_t *bytes = size < ARRAY_SIZE(gaps->paddings) ? cursor_take(&cursor, size) : NULL;

    if (bytes && gaps->paddings[size].is_known &&
        memcmp(gaps->paddings[size].bytes, bytes, size) == 0)
        return true;
    for (struct instruction next; address < end && (next = code_decode(code, address)).is_padding;)
        address += next.length;
    if (bytes && address == end) {
        gaps->paddings[size].is_known = true;
        memcpy(gaps->paddings[size].bytes, bytes, size);
    }
    return address >= end;
}

static void cover_padding(struct gaps *gaps, const struct code *code, uint64_t start, uint64_t end)
{
    cover_plainly(gaps->builder, start, end,
                  starts_trampoline(gaps, code, end) ? UNWIND_RULE_BOTTOM : UNWIND_RULE_PADDING);
}

/* Covers a stretch in which nothing is special. */
static void fill_plain(struct gaps *gaps, const struct code *code, uint64_t start, uint64_t end)
{
    if (is_padding(gaps, code, start, end))
        cover_padding(gaps, code, start, end);
    else
        stackring_infer(gaps->builder, gaps->known, code, start, end);
}

static void fill_stretch(struct gaps *gaps, uint64_t start, uint64_t end)
{
    struct builder *builder = gaps->builder;
    struct code code = stackring_code_read(builder, start, end - start + LONGEST_INSTRUCTIONS);
    struct draft rule;

    /* A file may claim more code than it has. */
    end = MIN(end, builder->code_address + builder->code.count);
    if (builder->input->entry - start >= end - start && is_padding(gaps, &code, start, end)) {
        cover_padding(gaps, &code, start, end);
        return;
    }
    for (uint64_t address = start, length; address < end; address++) {
        if (address == builder->input->entry) {
            fill_plain(gaps, &code, start, address);
            start = end_of_run(&code, address, end);
            cover_plainly(builder, address, start, UNWIND_RULE_ENTRY);
        } else if (address >= start && (length = code_match_sigreturn(&code, address, &rule))) {
            /* Its address is a return address, and is looked up one byte back. */
            uint64_t from = MAX(address - 1, start);

            fill_plain(gaps, &code, start, from);
            start = MIN(address + length, end);
            builder_cover(builder, from, start, stackring_builder_rule(builder, &rule));
        } else if (address >= start && (length = code_match_fiber_exit(&code, address))) {
            fill_plain(gaps, &code, start, MIN(address + length - 1, end));
            start = MIN(address + length, end);
            cover_plainly(builder, address + length - 1, start, UNWIND_RULE_BOTTOM);
        }
    }
    fill_plain(gaps, &code, start, end);
}

/* A function that is cut in two loses its rules. So a part ends where one seems to set up a frame.
 */
static uint64_t end_of_stretch(struct builder *builder, uint64_t start, uint64_t stop)
{
    uint64_t end = start + STRETCH;

    if (stop <= end)
        return stop;

    struct code code = stackring_code_read(builder, start, STRETCH + LONGEST_INSTRUCTIONS);
    bool is_entered = true;

    for (uint64_t address = end - STRETCH / 8; address < end;) {
        struct instruction next = code_decode(&code, address);

        if (!is_entered && next.move.to == code.arch->sp && next.move.addend < 0)
            return address;
        is_entered = next.is_padding ? is_entered : next.flow != FLOW_LEAVE;
        address += next.length;
    }
    return end;
}

static void fill_gap(struct gaps *gaps, uint64_t start, uint64_t end)
{
    const struct unwind_input *input = gaps->builder->input;

    for (size_t i = 0; i < input->text_count; i++) {
        const struct stackring_segment *text = &input->text[i];
        uint64_t stop = MIN(end, text->address + text->size);

        for (uint64_t at = MAX(start, text->address), size; at < stop; at += size) {
            size = end_of_stretch(gaps->builder, at, stop) - at;

            /* Padding costs next to nothing, and comes after every function. */
            if (gaps->builder->budget.failure ||
                (size > LONGEST_INSTRUCTIONS && size > gaps->budget))
                break;
            gaps->budget -= size > LONGEST_INSTRUCTIONS ? size : 0;
            fill_stretch(gaps, at, at + size);
        }
    }
}

void stackring_gaps_fill(struct builder *builder)
{
    row_vector known = builder->rows;
    struct gaps gaps = {builder, &known, BUDGET};
    uint64_t covered = known.base;

    builder->rows = (row_vector){.base = known.base};
    vector_for_each (row, &known) {
        if (row->rule == RULE_NONE)
            continue;
        gaps.end = known.base + row->offset;
        gaps.rule_at_end = row->rule;
        if (covered < gaps.end)
            fill_gap(&gaps, covered, gaps.end);
        covered = known.base + row[1].offset;
    }
    fill_gap(&gaps, covered, UINT64_MAX);

    row_vector filled = builder->rows;

    builder->rows = known;
    stackring_builder_merge(builder, &filled);
}
