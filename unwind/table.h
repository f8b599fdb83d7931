/*
 * The packed table, and its look-up. Shared with the BPF program.
 *
 * A table is a position-independent run of 64-bit words:
 *
 *   header  union unwind_table_header
 *   index   for each page of addresses, and one more: how many rows come before it (32 bits)
 *   rows    by address, packed without padding: an offset in the page, then a rule number
 *   rules   UNWIND_RULE_WORDS each
 *   bodies  each rule's operations and expressions
 *
 * A row holds until the next one. Each table picks the page size that makes it smallest, and spends
 * only as many bits on a rule number as it needs, so neither code size nor rule count has a cap.
 */
#pragma once

#include "unwind/rule.h"

/* Whoever includes this defines the environment and its accessors: see host.h. */
struct unwind_env;

/* The word at `index` of the memory that holds the tables; 0 outside it. */
UNWIND_INLINE uint64_t unwind_table_word(const struct unwind_env *env, uint32_t index);

enum {
    UNWIND_HEADER_WORDS = 3
};

union unwind_table_header {
    struct {
        uint64_t base; /* the address at which page 0 starts */
        uint32_t page_count;
        uint8_t page_bits, rule_bits;
        uint16_t machine;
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

UNWIND_INLINE uint32_t unwind_rows_before(const struct unwind_env *env, uint32_t table,
                                          uint32_t page)
{
    return (uint32_t)(unwind_table_word(env, table + UNWIND_HEADER_WORDS + page / 2) >>
                      (page % 2 * 32));
}

/* `width` bits, fewer than 64, that start `bit` bits into the words at `words`. */
UNWIND_INLINE uint64_t unwind_bits(const struct unwind_env *env, uint32_t words, uint64_t bit,
                                   uint32_t width)
{
    uint64_t low = unwind_table_word(env, words + (uint32_t)(bit / 64));
    uint64_t high = unwind_table_word(env, words + (uint32_t)(bit / 64) + 1);

    return (low >> bit % 64 | high << 1 << (63 - bit % 64)) & ((1ULL << width) - 1);
}

/* The index of the first word of the rule for `address`, or 0 outside the table. */
UNWIND_INLINE uint32_t unwind_table_find(const struct unwind_env *env, uint32_t table,
                                         uint64_t address)
{
    union unwind_table_header header = unwind_table_header(env, table);
    uint64_t page = (address - header.base) >> header.page_bits;
    uint64_t offset = (address - header.base) & ((1ULL << header.page_bits) - 1);
    uint64_t width = header.page_bits + header.rule_bits;

    if (address < header.base || page >= header.page_count)
        return 0;

    uint64_t low = unwind_rows_before(env, table, (uint32_t)page);
    uint64_t high = unwind_rows_before(env, table, (uint32_t)page + 1);

    for (int i = 0; i < 32 && low < high; i++) {
        uint64_t middle = (low + high) / 2;

        if (unwind_bits(env, table + header.rows, middle * width, header.page_bits) <= offset)
            low = middle + 1;
        else
            high = middle;
    }

    /* The first row is at the base, so one precedes `low`, if only on an earlier page. */
    uint64_t rule = unwind_bits(env, table + header.rows, (low - 1) * width + header.page_bits,
                                header.rule_bits);

    return table + header.rules + (uint32_t)rule * UNWIND_RULE_WORDS;
}
