/*
 * The packed table, and its look-up. Shared with the BPF program.
 *
 * A table is a position-independent run of 64-bit words:
 *
 *   header  union unwind_table_header
 *   index   for each page of addresses, and one more: its first byte, and its rule numbers' width
 *   pages   the rule at its start, then its rows: an offset in the page and a rule number each
 *   rules   UNWIND_RULE_WORDS each, the commonest first
 *   bodies  each rule's operations and expressions
 *
 * A row holds until the next one. A table picks its page size, and a page spends only as many bits
 * on a rule number as it needs. Only a whole page is padded, to a byte.
 */
#pragma once

#include "unwind/rule.h"

/* Whoever includes this defines the environment and its accessors: see host.h. */
struct unwind_env;

/* The word at `index` of the memory that holds the tables; 0 outside it. */
UNWIND_INLINE uint64_t unwind_table_word(const struct unwind_env *env, uint32_t index);

/* The 64 bits that start `bit` bits into the words at `index`. */
UNWIND_INLINE uint64_t unwind_table_bits(const struct unwind_env *env, uint32_t index,
                                         uint64_t bit);

/* For that accessor: the bits from `bit` on, of the word that holds it and the next. */
UNWIND_INLINE uint64_t unwind_join_words(uint64_t low, uint64_t high, uint64_t bit)
{
    return low >> bit % 64 | high << 1 << (63 - bit % 64);
}

enum {
    UNWIND_HEADER_WORDS = 3,
    UNWIND_WIDTH_BITS = 5,      /* of the 32 in an entry of the index */
    UNWIND_LEAST_PAGE_BITS = 8, /* so that padding never looks like a row */
};

union unwind_table_header {
    struct {
        uint64_t base; /* the address at which page 0 starts */
        uint32_t page_count;
        uint16_t page_bits, machine;
        uint32_t rows, rules; /* in words, from the header */
    };
    uint64_t words[UNWIND_HEADER_WORDS];
};

UNWIND_INLINE union unwind_table_header unwind_table_header(const struct unwind_env *env,
                                                            uint32_t table)
{
    return (union unwind_table_header){.words = {unwind_table_word(env, table),
                                                 unwind_table_word(env, table + 1),
                                                 unwind_table_word(env, table + 2)}};
}

/* Positions are in bits, from the first page. A row's offset follows the rule before it. */
struct unwind_page {
    uint64_t first_rule, first_offset, row_bits, rule_bits, rows;
};

UNWIND_INLINE struct unwind_page unwind_page(const struct unwind_env *env, uint32_t table,
                                             uint64_t page_bits, uint32_t number)
{
    uint64_t entries = unwind_table_bits(env, table + UNWIND_HEADER_WORDS, 32ULL * number);
    uint64_t entry = (uint32_t)entries, end = (entries >> 32 >> UNWIND_WIDTH_BITS) * 8;
    struct unwind_page page = {.first_rule = (entry >> UNWIND_WIDTH_BITS) * 8,
                               .rule_bits = entry % (1 << UNWIND_WIDTH_BITS)};

    page.first_offset = page.first_rule + page.rule_bits;
    page.row_bits = page_bits + page.rule_bits;
    page.rows = (end - page.first_offset) / page.row_bits;
    return page;
}

/* `width` bits, fewer than 64, that start `bit` bits into the words at `words`. */
UNWIND_INLINE uint64_t unwind_bits(const struct unwind_env *env, uint32_t words, uint64_t bit,
                                   uint64_t width)
{
    return unwind_table_bits(env, words, bit) & ((1ULL << width) - 1);
}

/* The index of the first word of the rule for `address`, or 0 outside the table. */
UNWIND_INLINE uint32_t unwind_table_search(const struct unwind_env *env, uint32_t table,
                                           union unwind_table_header header, uint64_t address)
{
    uint64_t number = (address - header.base) >> header.page_bits;
    uint64_t offset = (address - header.base) & ((1ULL << header.page_bits) - 1);

    if (address < header.base || number >= header.page_count)
        return 0;

    struct unwind_page page = unwind_page(env, table, header.page_bits, (uint32_t)number);
    uint64_t low = 0, high = page.rows;

    for (int i = 0; i < 32 && low < high; i++) {
        uint64_t middle = (low + high) / 2;

        if (unwind_bits(env, table + header.rows, page.first_offset + middle * page.row_bits,
                        header.page_bits) <= offset)
            low = middle + 1;
        else
            high = middle;
    }

    uint64_t rule = unwind_bits(env, table + header.rows, page.first_rule + low * page.row_bits,
                                page.rule_bits);

    return table + header.rules + (uint32_t)rule * UNWIND_RULE_WORDS;
}

UNWIND_INLINE uint32_t unwind_table_find(const struct unwind_env *env, uint32_t table,
                                         uint64_t address)
{
    return unwind_table_search(env, table, unwind_table_header(env, table), address);
}
