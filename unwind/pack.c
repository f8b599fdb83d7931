/* Writes the layout that table.h reads. */
#include "unwind/builder.h"
#include "unwind/host.h"

union unwind_quick stackring_quick_form(const struct unwind_arch *arch, union rule_summary summary,
                                        const union unwind_op *ops)
{
    const union unwind_quick none = {.kind = summary.kind};
    int64_t ra = 0, fp = 0;

    if (summary.kind != UNWIND_RULE_GENERAL || (summary.flags & ~UNWIND_INFERRED) ||
        ops[0].kind != UNWIND_OP_VALUE || (ops[0].base != arch->sp && ops[0].base != arch->fp))
        return none;

    for (size_t i = 1; i < summary.op_count; i++) {
        if (!unwind_is_essential(arch, ops[i].target) && ops[i].target != arch->fp)
            continue;
        if (ops[i].kind != UNWIND_OP_LOAD || ops[i].base != UNWIND_CFA || ops[i].offset == 0)
            return none;
        if (ops[i].target == UNWIND_PC)
            ra = ops[i].offset;
        else if (ops[i].target == arch->fp)
            fp = ops[i].offset;
        else
            return none;
    }

    int64_t delta = fp ? fp - ra : 0;

    if (ra == 0 || ra == fp || ra != (int16_t)ra || delta != (int8_t)delta)
        return none;
    return (union unwind_quick){
        .kind = ops[0].base == arch->sp ? UNWIND_RULE_QUICK_SP : UNWIND_RULE_QUICK_FP,
        .fp_delta = (int8_t)delta,
        .ra_offset = (int16_t)ra,
        .cfa_offset = ops[0].offset,
    };
}

/* Places the parts of a table for one page size, and returns where its rules would start. */
static uint64_t lay_out(const row_vector *rows, union unwind_table_header *header)
{
    uint64_t pages =
        rows->count ? ((vector_last(rows)->address - header->base) >> header->page_bits) + 1 : 0;

    if (pages > UINT32_MAX / 2)
        return UINT64_MAX;

    uint64_t rows_at = UNWIND_HEADER_WORDS + pages / 2 + 1;
    uint64_t rules_at = rows_at + (rows->count * (header->page_bits + header->rule_bits) + 63) / 64;

    header->page_count = (uint32_t)pages;
    header->rows = (uint32_t)rows_at;
    header->rules = (uint32_t)rules_at;
    return rules_at;
}

static bool choose_header(const struct builder *builder, union unwind_table_header *best)
{
    union unwind_table_header header = {
        .base = builder->rows.count ? builder->rows.items[0].address : 0,
        .rule_bits = (uint8_t)(64 - __builtin_clzll((builder->rules.entries.count - 1) | 1)),
        .machine = builder->arch.machine,
    };
    uint64_t least = UINT32_MAX / 2;

    for (header.page_bits = 4; header.page_bits < 64; header.page_bits++) {
        uint64_t words = lay_out(&builder->rows, &header);

        if (words < least) {
            least = words;
            *best = header;
        }
    }
    return least < UINT32_MAX / 2;
}

static void put_bits(uint64_t *words, uint64_t bit, uint64_t value)
{
    words[bit / 64] |= value << bit % 64;
    words[bit / 64 + 1] |= value >> 1 >> (63 - bit % 64);
}

static void pack_rows(const row_vector *rows, union unwind_table_header header, uint64_t *words)
{
    uint64_t page = 0, width = header.page_bits + header.rule_bits;

    for (uint64_t i = 0; i <= rows->count; i++) {
        uint64_t offset = i < rows->count ? rows->items[i].address - header.base : 0;
        uint64_t last_page = i < rows->count ? offset >> header.page_bits : header.page_count;

        for (; page <= last_page; page++)
            put_bits(words + UNWIND_HEADER_WORDS, page * 32, i);
        if (i == rows->count)
            break;
        put_bits(words + header.rows, i * width, offset & ((1ULL << header.page_bits) - 1));
        put_bits(words + header.rows, i * width + header.page_bits, rows->items[i].rule);
    }
}

bool stackring_builder_pack(const struct builder *builder, struct unwind_table *table)
{
    const struct interner *rules = &builder->rules;
    word_vector *words = &table->words;
    union unwind_table_header header = {0};

    if (!choose_header(builder, &header))
        return false;

    size_t fixed = header.rules + rules->entries.count * UNWIND_RULE_WORDS;

    if (!vector_reserve(words, fixed + rules->words.count))
        return false;
    memset(words->items, 0, fixed * sizeof *words->items);
    memcpy(words->items, header.words, sizeof header.words);
    words->count = fixed;
    pack_rows(&builder->rows, header, words->items);

    for (uint32_t rule = 0; rule < rules->entries.count; rule++) {
        size_t at = header.rules + (size_t)rule * UNWIND_RULE_WORDS;
        union rule_summary summary = builder_summary(builder, rule);
        union unwind_body body = {.word = 0};

        body.ops = (uint32_t)(words->count - at);
        body.op_count = summary.op_count;
        body.flags = summary.flags;
        words->items[at] =
            stackring_quick_form(&builder->arch, summary, builder_ops(builder, rule)).word;
        words->items[at + 1] = body.word;
        if (!vector_append(words, builder_ops(builder, rule), interned_size(rules, rule) / 8 - 1))
            return false;
    }

    table->stats = builder->stats;
    table->stats.merged_rows = builder->rows.count;
    table->stats.rules = rules->entries.count;
    table->stats.bytes = words->count * sizeof *words->items;
    return true;
}

void stackring_unwind_frame_pointer_rule(const struct unwind_arch *arch,
                                         uint64_t words[UNWIND_FRAME_POINTER_WORDS])
{
    union unwind_body body = {.ops = UNWIND_RULE_WORDS, .op_count = 3, .flags = UNWIND_GUESSED};

    words[0] = (union unwind_quick){.kind = UNWIND_RULE_GENERAL}.word;
    words[1] = body.word;
    words[2] = unwind_op(UNWIND_OP_VALUE, UNWIND_CFA, arch->fp, 16).word;
    words[3] = unwind_op(UNWIND_OP_LOAD, arch->fp, UNWIND_CFA, -16).word;
    words[4] = unwind_op(UNWIND_OP_LOAD, UNWIND_PC, UNWIND_CFA, -8).word;
}
