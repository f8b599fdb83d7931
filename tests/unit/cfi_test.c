/* Call-frame data to rows. The expected rows are worked out by hand from DWARF 5, section 6.4. */
#include "tests/unit/image.h"

#define NEXT (DW_CFA_advance_loc | 1)

static void expect_function(struct bytes instructions, const char *rows)
{
    struct image image = {0};

    add_fde(&image, CODE, 0x2000, instructions);
    expect_rows(&image, rows);
    free_image(&image);
}

START_TEST(every_way_to_advance)
{
    expect_function(
        BYTES(NEXT, DW_CFA_def_cfa_offset, 16, DW_CFA_advance_loc1, 0x40, DW_CFA_def_cfa_offset, 24,
              DW_CFA_advance_loc2, 0, 1, DW_CFA_def_cfa_offset, 32, DW_CFA_advance_loc4, 1, 0, 0, 0,
              DW_CFA_def_cfa_offset, 40, DW_CFA_MIPS_advance_loc8, 1, 0, 0, 0, 0, 0, 0, 0,
              DW_CFA_def_cfa_offset, 48, DW_CFA_set_loc, 0, 0x20, 0, 0, 0, 0, 0, 0, DW_CFA_nop,
              DW_CFA_def_cfa_offset, 8),
        "1000 rsp+8 ra=c-8; 1001 rsp+16 ra=c-8; 1041 rsp+24 ra=c-8; 1141 rsp+32 ra=c-8; "
        "1142 rsp+40 ra=c-8; 1143 rsp+48 ra=c-8; 2000 rsp+8 ra=c-8; 3000 none");
}

START_TEST(every_way_to_define_the_cfa)
{
    expect_function(
        BYTES(DW_CFA_def_cfa, 6, 16, NEXT, DW_CFA_def_cfa_register, 3, NEXT, DW_CFA_def_cfa_sf, 10,
              0x7c, NEXT, DW_CFA_def_cfa_offset_sf, 1, NEXT, DW_CFA_def_cfa_expression, 3,
              DW_OP_breg6, 0x78, DW_OP_deref, NEXT, DW_CFA_def_cfa_register, 7),
        "1000 rbp+16 ra=c-8; 1001 rbx+16 ra=c-8; 1002 r10+32 ra=c-8; 1003 r10-8 ra=c-8; "
        "1004 exp ra=c-8; 1005 rsp-8 ra=c-8; 3000 none");
}

START_TEST(every_way_to_place_a_register)
{
    expect_function(
        BYTES(DW_CFA_offset | 3, 2, NEXT, DW_CFA_offset_extended, 3, 3, NEXT,
              DW_CFA_offset_extended_sf, 3, 0x7f, NEXT, DW_CFA_GNU_negative_offset_extended, 3, 2,
              NEXT, DW_CFA_val_offset, 3, 2, NEXT, DW_CFA_val_offset_sf, 3, 0x7e, NEXT,
              DW_CFA_register, 3, 9, NEXT, DW_CFA_expression, 3, 2, DW_OP_breg7, 8, NEXT,
              DW_CFA_val_expression, 3, 1, DW_OP_lit5, NEXT, DW_CFA_undefined, 3, NEXT,
              DW_CFA_same_value, 3, NEXT, DW_CFA_undefined, 16, NEXT, DW_CFA_restore | 16, NEXT,
              DW_CFA_register, 16, 5, NEXT, DW_CFA_restore_extended, 16),
        "1000 rsp+8 rbx=c-16 ra=c-8; 1001 rsp+8 rbx=c-24 ra=c-8; 1002 rsp+8 rbx=c+8 ra=c-8; "
        "1003 rsp+8 rbx=c+16 ra=c-8; 1004 rsp+8 rbx=v-16 ra=c-8; 1005 rsp+8 rbx=v+16 ra=c-8; "
        "1006 rsp+8 rbx=r9 ra=c-8; 1007 rsp+8 rbx=exp ra=c-8; 1008 rsp+8 rbx=vexp ra=c-8; "
        "1009 rsp+8 rbx=u ra=c-8; 100a rsp+8 ra=c-8; 100b rsp+8 ra=u; 100c rsp+8 ra=c-8; "
        "100d rsp+8 ra=r5; 100e rsp+8 ra=c-8; 3000 none");
}

START_TEST(remembered_states_nest_and_include_the_cfa)
{
    expect_function(BYTES(DW_CFA_def_cfa_offset, 16, DW_CFA_remember_state, NEXT, DW_CFA_offset | 6,
                          2, DW_CFA_remember_state, NEXT, DW_CFA_def_cfa, 6, 32, NEXT,
                          DW_CFA_restore_state, NEXT, DW_CFA_restore_state),
                    "1000 rsp+16 ra=c-8; 1001 rsp+16 rbp=c-16 ra=c-8; 1002 rbp+32 rbp=c-16 ra=c-8; "
                    "1003 rsp+16 rbp=c-16 ra=c-8; 1004 rsp+16 ra=c-8; 3000 none");
}

START_TEST(what_no_walk_needs_makes_no_row)
{
    expect_function(BYTES(NEXT, DW_CFA_GNU_args_size, 16, NEXT, DW_CFA_offset | 23, 4, NEXT,
                          DW_CFA_GNU_window_save),
                    "1000 rsp+8 ra=c-8; 3000 none");
}

START_TEST(every_pointer_encoding)
{
    /* The pointer is at 0x419. Each FDE describes 0x10 bytes at 0x1000. */
    const struct {
        uint8_t encoding;
        struct bytes start_and_size;
    } cases[] = {
        {DW_EH_PE_absptr, BYTES(0, 0x10, 0, 0, 0, 0, 0, 0, 0x10, 0, 0, 0, 0, 0, 0, 0, 0)},
        {DW_EH_PE_udata8, BYTES(0, 0x10, 0, 0, 0, 0, 0, 0, 0x10, 0, 0, 0, 0, 0, 0, 0, 0)},
        {DW_EH_PE_sdata8, BYTES(0, 0x10, 0, 0, 0, 0, 0, 0, 0x10, 0, 0, 0, 0, 0, 0, 0, 0)},
        {DW_EH_PE_uleb128, BYTES(0x80, 0x20, 0x10, 0)},
        {DW_EH_PE_udata2, BYTES(0, 0x10, 0x10, 0, 0)},
        {DW_EH_PE_udata4 | DW_EH_PE_textrel, BYTES(0, 0x10, 0, 0, 0x10, 0, 0, 0, 0)},
        {DW_EH_PE_udata2 | DW_EH_PE_datarel, BYTES(0, 0x10, 0x10, 0, 0)},
        {DW_EH_PE_udata2 | DW_EH_PE_funcrel, BYTES(0, 0x10, 0x10, 0, 0)},
        {DW_EH_PE_sdata4 | DW_EH_PE_pcrel, BYTES(0xe7, 0x0b, 0, 0, 0x10, 0, 0, 0, 0)},
        {DW_EH_PE_sdata2 | DW_EH_PE_pcrel | DW_EH_PE_indirect, BYTES(0xe7, 0xfd, 0x10, 0, 0)},
        {DW_EH_PE_sleb128 | DW_EH_PE_pcrel | DW_EH_PE_indirect, BYTES(0xe7, 0x7b, 0x10, 0)},
        {DW_EH_PE_aligned,
         BYTES(9, 9, 9, 9, 9, 9, 9, 0, 0x10, 0, 0, 0, 0, 0, 0, 0x10, 0, 0, 0, 0, 0, 0, 0, 0)},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct image image = {.got = CODE};
        byte_vector body = {0};

        add_entry(&image, true, BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, cases[i].encoding));
        ck_assert(
            vector_append(&body, cases[i].start_and_size.start, cases[i].start_and_size.size));
        put_number(&body, 0x08070c, 3); /* the CFA is rsp+8, */
        put_number(&body, 0x0190, 2);   /* and the return address is below it */
        add_entry(&image, false, (struct bytes){body.items, body.count});
        expect_rows(&image, "1000 rsp+8 ra=c-8; 1010 none");
        vector_free(&body);
        free_image(&image);
    }
}

START_TEST(every_kind_of_cie)
{
    struct image image = {0};

    add_entry(&image, true,
              BYTES(3, 'z', 'P', 'L', 'R', 'S', 0, 2, 0x7c, 0x90, 0, 7, 0x9b, 1, 2, 3, 4, 0x1b,
                    DW_EH_PE_udata2, DW_CFA_def_cfa, 7, 8, DW_CFA_offset | 16, 2));
    add_entry(&image, false, BYTES(0, 0x10, 8, 0, 4, 9, 9, 9, 9, NEXT, DW_CFA_def_cfa_offset, 16));
    expect_rows(&image, "1000 rsp+8 ra=c-8 signal; 1002 rsp+16 ra=c-8 signal; 1008 none");
    free_image(&image);

    image = (struct image){.is_debug_frame = true};
    add_entry(&image, true, BYTES(4, 0, 8, 0, 1, 0x78, 16, DW_CFA_def_cfa, 7, 8, 0x90, 1));
    put_number(&image.frames, UINT32_MAX, 4); /* 64-bit DWARF */
    put_number(&image.frames, 24, 8);
    put_number(&image.frames, 0, 8);
    put_number(&image.frames, CODE, 8);
    put_number(&image.frames, 4, 8);
    expect_rows(&image, "1000 rsp+8 ra=c-8; 1004 none");
    free_image(&image);
}

START_TEST(gaps_empty_and_unsorted_entries)
{
    struct image image = {0};

    add_fde(&image, 0x1030, 0x10, NOTHING);
    add_fde(&image, 0x1000, 0x10, NOTHING);
    add_fde(&image, 0x1008, 0, BYTES(DW_CFA_def_cfa_offset, 99));
    add_fde(&image, 0x1040, 0x10, BYTES(DW_CFA_advance_loc | 0x20, DW_CFA_def_cfa_offset, 99));
    expect_rows(&image, "1000 rsp+8 ra=c-8; 1010 none; 1030 rsp+8 ra=c-8; 1050 none");
    ck_assert_uint_eq(image.table.stats.rows, 3);
    ck_assert_uint_eq(image.table.stats.damaged_entries, 0);
    free_image(&image);
}

static void add_three_functions(struct image *image, size_t offsets[3])
{
    put_number(&image->search_table, 0x03030301, 4);
    put_number(&image->search_table, EH_FRAME, 4);
    put_number(&image->search_table, 3, 4);
    for (uint8_t i = 0; i < 3; i++) {
        offsets[i] = add_fde(image, CODE + 0x10 * i, 0x10,
                             BYTES(DW_CFA_def_cfa_offset, 8 * (i + 1), NEXT, DW_CFA_nop));
        put_number(&image->search_table, CODE + 0x10 * i, 4);
        put_number(&image->search_table, EH_FRAME + offsets[i], 4);
    }
}

START_TEST(damage_to_any_byte_of_an_entry_costs_only_its_function)
{
    struct image image = {0};
    size_t offsets[3];
    struct walk walk;

    add_three_functions(&image, offsets);
    for (size_t at = offsets[1]; at < offsets[2]; at++) {
        uint8_t sound = image.frames.items[at];

        for (unsigned value = 0; value < 256; value++) {
            image.frames.items[at] = (uint8_t)value;
            compile(&image);
            for (uint64_t offset = 0; offset < 0x30; offset += offset == 0xf ? 0x11 : 1) {
                start_walk(&walk, &image, CODE + offset);
                REQUIRE(step(&walk) == UNWIND_OK &&
                        REGISTER(walk, UNWIND_PC) == 0x100 + offset / 16);
            }
        }
        image.frames.items[at] = sound;
    }
    image.frames.items[offsets[2] - 1] = 0x3f;
    expect_rows(&image, "1000 rsp+8 ra=c-8; 1010 unsupported; 1020 rsp+24 ra=c-8; 1030 none");
    ck_assert_uint_eq(image.table.stats.damaged_entries, 1);
    free_image(&image);
}

START_TEST(random_damage_is_survived)
{
    uint64_t seed = 1;
    size_t offsets[3];
    struct walk walk;

    for (int round = 0; round < 20000; round++) {
        struct image image = {0};

        add_three_functions(&image, offsets);
        add_fde(&image, 0x1030, 0x10,
                BYTES(DW_CFA_def_cfa_expression, 6, DW_OP_breg7, 8, DW_OP_lit8, DW_OP_dup,
                      DW_OP_plus, DW_OP_plus, DW_CFA_expression, 6, 2, DW_OP_lit8, DW_OP_minus));
        for (int i = 0; i < 3; i++) {
            byte_vector *section = next_random(&seed) % 8 ? &image.frames : &image.search_table;

            section->items[next_random(&seed) % section->count] = (uint8_t)next_random(&seed);
        }
        compile(&image);

        uint64_t pc = CODE + next_random(&seed) % 0x40;

        start_walk(&walk, &image, pc);
        REQUIRE(step(&walk) != UNWIND_OK || REGISTER(walk, UNWIND_PC) != pc ||
                REGISTER(walk, X86_64_RSP) != STACK);
        free_image(&image);
    }
}

/* From a few dense rows to more rules than 16 bits can number, spread over 2^40 bytes. */
START_TEST(the_packed_table_finds_every_row)
{
    static const struct {
        size_t functions, rules;
        uint64_t longest;
    } shapes[] = {
        {1, 1, 9}, {300, 3, 3}, {5000, 700, 200}, {150000, 150000, 40}, {400, 50, 1 << 30}};
    uint64_t seed = 2;

    for (size_t shape = 0; shape < ARRAY_SIZE(shapes); shape++) {
        struct image image = {.code_size = 1ULL << 40};
        VECTOR(struct stackring_segment) truth = {0};
        struct walk walk;

        for (uint64_t i = 0, start = CODE + 1; i < shapes[shape].functions; i++) {
            uint64_t size = 1 + next_random(&seed) % shapes[shape].longest;
            uint64_t cfa = 8 + next_random(&seed) % shapes[shape].rules;

            add_fde(&image, start, size,
                    BYTES(DW_CFA_def_cfa_offset, cfa | 0x80, cfa >> 7 | 0x80, cfa >> 14));
            REQUIRE(vector_push(&truth, (struct stackring_segment){start, cfa, size}));
            start += size + next_random(&seed) % 2;
        }
        compile(&image);
        start_walk(&walk, &image, 0);
        REQUIRE(unwind_table_find(&walk.env, 0, CODE) == 0);
        vector_for_each (function, &truth) {
            uint64_t end = function->address + function->size;
            uint64_t probes[] = {function->address, end - 1, end};
            bool is_followed = function < vector_last(&truth) && function[1].address == end;

            for (size_t i = 0; i < (is_followed ? 2 : 3); i++) {
                union unwind_quick rule = {
                    .word = image.table.words.items[unwind_table_find(&walk.env, 0, probes[i])]};

                REQUIRE((uint64_t)rule.cfa_offset == (probes[i] < end ? function->offset : 0));
            }
        }
        vector_free(&truth);
        free_image(&image);
    }
}

UNIT_TESTS(every_way_to_advance, every_way_to_define_the_cfa, every_way_to_place_a_register,
           remembered_states_nest_and_include_the_cfa, what_no_walk_needs_makes_no_row,
           every_pointer_encoding, every_kind_of_cie, gaps_empty_and_unsorted_entries,
           damage_to_any_byte_of_an_entry_costs_only_its_function, random_damage_is_survived,
           the_packed_table_finds_every_row)
