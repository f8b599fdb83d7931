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

    int64_t fp_below = fp ? ra - fp : 0;

    if (ra > -8 || ra == fp || -ra > UINT16_MAX || fp_below != (uint8_t)fp_below ||
        ops[0].offset < 0)
        return none;
    return (union unwind_quick){
        .kind = ops[0].base == arch->sp ? UNWIND_RULE_QUICK_SP : UNWIND_RULE_QUICK_FP,
        .fp_below = (uint8_t)fp_below,
        .ra_below = (uint16_t)-ra,
        .cfa_offset = (uint32_t)ops[0].offset,
    };
}

struct usage {
    uint32_t rule, rows;
};

static int compare_usage(const void *left, const void *right)
{
    const struct usage *a = left, *b = right;

    return a->rows != b->rows ? COMPARE(b->rows, a->rows) : COMPARE(a->rule, b->rule);
}

/* Lists the rules, the commonest first, and gives each row its rule's place in that list. */
static struct usage *rank_rules(struct builder *builder)
{
    size_t count = builder->rules.entries.count;
    struct usage *ranked = calloc(count, sizeof *ranked);
    uint32_t *ranks = calloc(count, sizeof *ranks);

    if (ranked && ranks) {
        for (uint32_t rule = 0; rule < count; rule++)
            ranked[rule].rule = rule;
        vector_for_each (row, &builder->rows)
            ranked[row->rule].rows++;
        qsort(ranked, count, sizeof *ranked, compare_usage);
        for (uint32_t rank = 0; rank < count; rank++)
            ranks[ranked[rank].rule] = rank;
        vector_for_each (row, &builder->rows)
            *row = row_of(row->offset, ranks[row->rule]);
    } else {
        free(ranked);
        ranked = NULL;
    }
    free(ranks);
    return ranked;
}

/* A page that is twice as large costs each row a bit more, and saves half of the index. */
static union unwind_table_header choose_pages(const struct builder *builder)
{
    const row_vector *rows = &builder->rows;
    uint64_t first = rows->count ? rows->items[0].offset : 0;
    uint64_t extent = rows->count ? vector_last(rows)->offset - first : 0;
    union unwind_table_header header = {.base = rows->base + first,
                                        .page_bits = UNWIND_LEAST_PAGE_BITS,
                                        .machine = builder->arch.machine};

    while ((extent >> header.page_bits) * 32 / 2 > rows->count)
        header.page_bits++;
    header.page_count = rows->count ? (uint32_t)(extent >> header.page_bits) + 1 : 0;
    header.rows = UNWIND_HEADER_WORDS + header.page_count / 2 + 1;
    return header;
}

static void put_bits(uint64_t *words, uint64_t bit, uint64_t value)
{
    words[bit / 64] |= value << bit % 64;
    words[bit / 64 + 1] |= value >> 1 >> (63 - bit % 64);
}

/* Returns how many bytes the pages take. */
static uint64_t pack_pages(const row_vector *rows, union unwind_table_header header,
                           uint64_t *words)
{
    const union row *row = rows->items, *end = rows->count ? row + rows->count : row;
    uint64_t bit = 0, lead = 0, *pages = words + header.rows;

    for (uint64_t page = 0; page <= header.page_count; page++) {
        uint64_t start = header.base - rows->base + (page << header.page_bits);

        if (row < end && row->offset == start)
            lead = row++->rule;

        const union row *next = row;
        uint64_t all = lead | 1;

        while (next < end && next->offset < start + (1ULL << header.page_bits))
            all |= next++->rule;

        uint64_t rule_bits = 64 - __builtin_clzll(all);

        put_bits(words + UNWIND_HEADER_WORDS, page * 32,
                 (uint32_t)(bit / 8 << UNWIND_WIDTH_BITS | rule_bits));
        put_bits(pages, bit, lead);
        for (bit += rule_bits; row < next; row++, bit += header.page_bits + rule_bits) {
            lead = row->rule;
            put_bits(pages, bit, (row->offset - start) | lead << header.page_bits);
        }
        bit = (bit + 7) & ~7ULL;
    }
    return bit / 8;
}

static void pack(struct builder *builder, const struct usage *ranked, word_vector *words)
{
    const struct interner *rules = &builder->rules;
    union unwind_table_header header = choose_pages(builder);
    size_t rule_words = rules->entries.count * UNWIND_RULE_WORDS;
    uint64_t widest = header.page_bits + 64 - __builtin_clzll(rules->entries.count);
    size_t most = header.rows + (builder->rows.count + header.page_count + 1) * widest / 64 + 2;

    if (!budget_reserve(&builder->budget, words, most + rule_words + rules->words.count))
        return;
    memset(words->items, 0, most * sizeof *words->items);

    uint64_t page_bytes = pack_pages(&builder->rows, header, words->items);

    if (page_bytes >> (32 - UNWIND_WIDTH_BITS))
        budget_exceed(&builder->budget);
    header.rules = header.rows + (uint32_t)(page_bytes + 7) / 8;
    memcpy(words->items, header.words, sizeof header.words);
    words->count = header.rules + rule_words;
    for (uint32_t rank = 0; rank < rules->entries.count; rank++) {
        size_t at = header.rules + (size_t)rank * UNWIND_RULE_WORDS;
        uint32_t rule = ranked[rank].rule;
        union rule_summary summary = builder_summary(builder, rule);
        union unwind_body body = {.word = 0};

        body.ops = (uint32_t)(words->count - at);
        body.op_count = summary.op_count;
        body.flags = summary.flags;
        words->items[at] =
            stackring_quick_form(&builder->arch, summary, builder_ops(builder, rule)).word;
        words->items[at + 1] = body.word;
        budget_check(&builder->budget, vector_append(words, builder_ops(builder, rule),
                                                     interned_size(rules, rule) / 8 - 1));
    }
}

void stackring_builder_pack(struct builder *builder, struct unwind_table *table)
{
    struct usage *ranked = rank_rules(builder);

    if (budget_check(&builder->budget, ranked))
        pack(builder, ranked, &table->words);
    free(ranked);
    table->stats = builder->stats;
    table->stats.merged_rows = builder->rows.count;
    table->stats.rules = builder->rules.entries.count;
    table->stats.bytes = table->words.count * sizeof *table->words.items;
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
