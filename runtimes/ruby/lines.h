/*
 * An iseq has a line for each run of instructions. A bit vector marks where the runs start, and has
 * the count of those before every 64th bit: see succ_index_lookup() in Ruby's iseq.c.
 */
#pragma once

#include "runtimes/ruby/state.h"

UNWIND_INLINE uint64_t count_bits(uint64_t bits)
{
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* How many runs start at or before a position. The first few counts are written out. */
GLOBAL uint64_t sr_ruby_count_runs(sr_handle handle, uint64_t index, uint64_t position)
{
    const uint64_t per_word = 9, written_out = 54, per_block = 512, block_size = 80;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    if (position < written_out)
        return peek(walk, index + position / per_word * 8) >> position % per_word * 7 & 0x7f;
    position -= written_out;

    uint64_t block = index + written_out / per_word * 8 + position / per_block * block_size;
    uint64_t word = position % per_block / 64;

    return peek_32(walk, block) + (word ? peek(walk, block + 8) >> (word - 1) * 9 & 0x1ff : 0) +
           count_bits(peek(walk, block + 16 + 8 * word) << (63 - position % 64));
}

/* For the iseq whose body is in `code_object`. A pc that is not in it gives the line of its start.
 */
UNWIND_INLINE uint32_t line_at(struct sr_walk *walk, uint64_t pc)
{
    RUBY(walk);
    const uint8_t *body = managed->code_object;
    uint64_t position = (pc - SR_FIELD(uint64_t, body, layout->body_code)) / 8, run = 1;
    uint64_t runs = SR_FIELD(uint32_t, body, layout->body_line_count);
    /* In 3.1 that is a Fixnum. */
    int32_t line =
        SR_FIELD(int32_t, body, layout->body_first_line) >> (layout->class_extension ? 1 : 0);

    if (position > SR_FIELD(uint32_t, body, layout->body_length))
        runs = 0;
    /* The pc is past the instruction that runs. */
    if (runs > 1)
        run = sr_ruby_count_runs(walk->handle, SR_FIELD(uint64_t, body, layout->body_line_index),
                                 position - (position > 0));
    if (run - 1 < runs)
        line = (int32_t)peek_32(walk, SR_FIELD(uint64_t, body, layout->body_lines) +
                                          (run - 1) * layout->line_size);
    return line > 0 ? (uint32_t)line : 0;
}
