/* One step, by each kind of rule. image.h gives the registers and stack that it starts from. */
#include "tests/unit/image.h"

#define CFA_IS(...) DW_CFA_def_cfa_expression, sizeof((uint8_t[]){__VA_ARGS__}), __VA_ARGS__

static struct image image;
static struct walk walk;

static void begin_on(uint16_t machine, const char *augmentation, struct bytes instructions)
{
    free_image(&image);
    image = (struct image){.machine = machine};
    add_cie(&image, augmentation);
    add_fde(&image, CODE, 0x100, instructions);
    compile(&image);
    start_walk(&walk, &image, CODE);
}

static void begin(struct bytes instructions)
{
    begin_on(0, "z", instructions);
}

static void expect_caller(uint64_t pc, uint64_t sp)
{
    ck_assert_int_eq(step(&walk), UNWIND_OK);
    ck_assert_uint_eq(REGISTER(walk, UNWIND_PC), pc);
    ck_assert_uint_eq(REGISTER(walk, walk.arch.sp), sp);
}

static bool is_known(unsigned reg)
{
    return walk.state.frame.registers.known & UNWIND_BIT(reg);
}

START_TEST(saved_registers_are_restored_and_the_rest_kept)
{
    begin(BYTES(DW_CFA_def_cfa_offset, 32, DW_CFA_offset | 3, 2, DW_CFA_register, 12, 3,
                DW_CFA_undefined, 13, DW_CFA_offset | 14, 99));
    expect_caller(0x103, STACK + 32);
    ck_assert_uint_eq(REGISTER(walk, X86_64_RBX), 0x102);
    ck_assert_uint_eq(REGISTER(walk, X86_64_R12), 0x1003);
    ck_assert(is_known(X86_64_R15) && !is_known(X86_64_R13) && !is_known(X86_64_R14) &&
              is_known(X86_64_RAX) && !walk.state.frame.exact);
}

START_TEST(a_return_address_is_looked_up_one_byte_back)
{
    begin(NOTHING);
    walk.stack[0] = CODE + 0x100;
    walk.stack[1] = CODE;
    expect_caller(CODE + 0x100, STACK + 8);
    expect_caller(CODE, STACK + 16);
    ck_assert_int_eq(step(&walk), UNWIND_NO_RULE);
}

START_TEST(each_failure_has_its_reason)
{
    begin(BYTES(DW_CFA_undefined, 16));
    ck_assert_int_eq(step(&walk), UNWIND_ROOT);
    begin(BYTES(DW_CFA_def_cfa_offset, 0x80, 0x40));
    ck_assert_int_eq(step(&walk), UNWIND_READ_FAULT);
    begin(BYTES(DW_CFA_def_cfa_offset_sf, 1, DW_CFA_offset_extended_sf, 16, 0x7e));
    ck_assert_int_eq(step(&walk), UNWIND_NO_PROGRESS);
    begin(BYTES(CFA_IS(DW_OP_call_frame_cfa)));
    ck_assert_int_eq(step(&walk), UNWIND_UNSUPPORTED);
    begin(BYTES(CFA_IS(DW_OP_skip, 0xfd, 0xff)));
    ck_assert_int_eq(step(&walk), UNWIND_UNSUPPORTED);
    begin(BYTES(DW_CFA_def_cfa_register, 10));
    walk.state.frame.registers.known &= ~UNWIND_BIT(X86_64_R10);
    ck_assert_int_eq(step(&walk), UNWIND_UNKNOWN_REGISTER);
}

START_TEST(only_an_interrupted_frame_may_leave_the_stack_pointer_alone)
{
    struct bytes vfork = BYTES(DW_CFA_def_cfa_offset, 0, DW_CFA_register, 16, 3);

    begin(vfork);
    expect_caller(0x1003, STACK);
    begin(vfork);
    walk.state.frame.interrupted = false;
    ck_assert_int_eq(step(&walk), UNWIND_NO_PROGRESS);
}

START_TEST(a_signal_frame_leads_to_an_interrupted_one_on_any_stack)
{
    begin_on(0, "zS",
             BYTES(CFA_IS(DW_OP_breg7, 16, DW_OP_deref), DW_CFA_expression, 16, 2, DW_OP_breg7, 24,
                   DW_CFA_expression, 0, 2, DW_OP_breg7, 32));
    expect_caller(0x103, 0x102);
    ck_assert(walk.state.frame.exact && is_known(X86_64_RAX));
    ck_assert_uint_eq(REGISTER(walk, X86_64_RAX), 0x104);
}

START_TEST(common_expressions_need_no_evaluator)
{
    for (uint64_t offset = 0; offset < 32; offset++) {
        begin(BYTES(CFA_IS(DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11,
                           DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus)));
        REGISTER(walk, UNWIND_PC) += offset;
        expect_caller(0x100 + (offset % 16 >= 11), STACK + (offset % 16 >= 11 ? 16 : 8));
        ck_assert_uint_eq(image.table.stats.sampler_rows, 0);
    }
    begin(BYTES(CFA_IS(DW_OP_breg7, 8, DW_OP_breg9, 0, DW_OP_lit8, DW_OP_mul, DW_OP_plus,
                       DW_OP_deref, DW_OP_plus_uconst, 8)));
    REGISTER(walk, X86_64_R9) = 4;
    walk.stack[5] = STACK + 80;
    expect_caller(0x10a, STACK + 88);
    ck_assert_uint_eq(image.table.stats.sampler_rows, 0);
}

START_TEST(every_operator)
{
    const struct {
        struct bytes expression; /* starts with the CFA on the stack */
        int64_t value;
    } cases[] = {
        {BYTES(DW_OP_nop), STACK + 8},
        {BYTES(DW_OP_const1s, 0xfe, DW_OP_const1u, 0xfe, DW_OP_plus), 252},
        {BYTES(DW_OP_const2s, 0, 0xff, DW_OP_const2u, 0, 0xff, DW_OP_minus), -0x10000},
        {BYTES(DW_OP_const4s, 0, 0, 0, 0x80, DW_OP_const4u, 2, 0, 0, 0, DW_OP_mul), -(1LL << 32)},
        {BYTES(DW_OP_const8u, 1, 0, 0, 0, 0, 0, 0, 1), (1LL << 56) + 1},
        {BYTES(DW_OP_consts, 0x79, DW_OP_constu, 2, DW_OP_div), -3},
        {BYTES(DW_OP_lit7, DW_OP_lit4, DW_OP_mod, DW_OP_neg), -3},
        {BYTES(DW_OP_lit5, DW_OP_not, DW_OP_abs, DW_OP_plus_uconst, 1), 7},
        {BYTES(DW_OP_lit12, DW_OP_lit10, DW_OP_and, DW_OP_lit3, DW_OP_or, DW_OP_lit6, DW_OP_xor),
         13},
        {BYTES(DW_OP_consts, 0x70, DW_OP_lit2, DW_OP_shra), -4},
        {BYTES(DW_OP_consts, 0x7f, DW_OP_const1u, 60, DW_OP_shr, DW_OP_lit1, DW_OP_shl), 30},
        {BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot), 2},
        {BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot, DW_OP_drop, DW_OP_swap), 3},
        {BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_over, DW_OP_dup, DW_OP_pick, 2), 2},
        {BYTES(DW_OP_consts, 0x7f, DW_OP_lit0, DW_OP_lt, DW_OP_lit1, DW_OP_eq), 1},
        {BYTES(DW_OP_lit1, DW_OP_lit1, DW_OP_gt, DW_OP_lit0, DW_OP_ne), 0},
        {BYTES(DW_OP_lit1, DW_OP_lit1, DW_OP_le, DW_OP_lit1, DW_OP_ge), 1},
        {BYTES(DW_OP_lit4, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_lit9), 4},
        {BYTES(DW_OP_lit0, DW_OP_bra, 4, 0, DW_OP_lit9, DW_OP_skip, 1, 0, DW_OP_lit4), 9},
        {BYTES(DW_OP_deref), 0x101},
        {BYTES(DW_OP_bregx, 7, 16, DW_OP_deref_size, 1), 2},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        uint8_t instructions[32] = {DW_CFA_val_expression, 3, (uint8_t)cases[i].expression.size};

        memcpy(instructions + 3, cases[i].expression.start, cases[i].expression.size);
        begin((struct bytes){instructions, sizeof instructions});
        expect_caller(0x100, STACK + 8);
        ck_assert_msg(is_known(X86_64_RBX) && (int64_t)REGISTER(walk, X86_64_RBX) == cases[i].value,
                      "case %zu", i);
    }
}

START_TEST(the_quick_form_agrees_with_the_operations)
{
    uint64_t seed = 3;
    int quick_steps = 0;

    for (int round = 0; round < 20000; round++) {
        uint16_t machine = round % 2 ? UNWIND_ARM64.machine : 0;
        uint8_t sp = machine ? ARM64_SP : X86_64_RSP, fp = machine ? ARM64_FP : X86_64_RBP;
        uint8_t pick[5];

        for (size_t i = 0; i < sizeof pick; i++)
            pick[i] = (uint8_t)next_random(&seed);
        begin_on(machine, "z",
                 BYTES(DW_CFA_def_cfa, pick[0] % 2 ? sp : fp, pick[1] % 128, DW_CFA_offset_extended,
                       machine ? ARM64_LR : X86_64_RIP, pick[2] % 8, DW_CFA_offset_extended,
                       pick[3] % 2 ? fp : 3, pick[4] % 20));
        REGISTER(walk, fp) = STACK - 64 + next_random(&seed) % 512;

        struct unwind_state quick = walk.state;
        union unwind_quick rule = {.word = walk.env.words[unwind_table_find(&walk.env, 0, CODE)]};

        if (!unwind_step_quickly(&walk.env, &walk.arch, &rule, &quick))
            continue;
        quick_steps++;
        REQUIRE(step(&walk) == UNWIND_OK);
        for (unsigned reg = 0; reg < UNWIND_REGISTERS; reg++)
            REQUIRE(!(quick.frame.registers.known & UNWIND_BIT(reg)) ||
                    (is_known(reg) && quick.frame.registers.value[reg] == REGISTER(walk, reg)));
    }
    ck_assert_int_gt(quick_steps, 5000);
}

START_TEST(arm64_leaves_return_through_the_link_register_only_once)
{
    begin_on(UNWIND_ARM64.machine, "z", NOTHING);
    REGISTER(walk, ARM64_LR) = CODE + 8;
    expect_caller(CODE + 8, STACK);
    ck_assert_int_eq(step(&walk), UNWIND_UNKNOWN_REGISTER);
}

START_TEST(arm64_return_addresses_lose_their_signature)
{
    begin_on(UNWIND_ARM64.machine, "zB",
             BYTES(DW_CFA_AARCH64_negate_ra_state, DW_CFA_def_cfa_offset, 32, DW_CFA_offset | 29, 4,
                   DW_CFA_offset | 30, 3));
    walk.state.thread.address_mask = (1ULL << 48) - 1;
    walk.stack[1] = 0x003aULL << 48 | 0xaaaa00001234;
    expect_caller(0xaaaa00001234, STACK + 32);
}

START_TEST(arm64_finds_the_stack_pointer_again_after_a_guess)
{
    begin_on(UNWIND_ARM64.machine, "z",
             BYTES(DW_CFA_def_cfa_offset, 64, DW_CFA_offset | 29, 6, DW_CFA_offset | 30, 5));
    walk.state.frame.guessed = true;
    REGISTER(walk, ARM64_FP) = STACK + 160;
    expect_caller(0x100 + 21, STACK + 160 + 48);
}

START_TEST(arm64_lazy_binding_leaves_what_the_plt_has_pushed)
{
    const uint8_t above_the_cfa = 0x7f;

    begin_on(UNWIND_ARM64.machine, "z",
             BYTES(DW_CFA_offset_extended_sf, 30, above_the_cfa, DW_CFA_def_cfa_offset, 32,
                   DW_CFA_offset | 19, 4));
    expect_caller(0x100 + 5, STACK + 48);
    ck_assert_uint_eq(REGISTER(walk, 19), 0x100);
}

START_TEST(a_mapped_stack_just_below_the_main_one_is_not_taken_for_it)
{
    const uint64_t main_top = 0xffffc0000000, mmap_base = main_top - (20 << 20);
    const uint64_t own_top = mmap_base - (4 << 20);
    struct unwind_thread thread = {.initial_sp = main_top, .mmap_base = mmap_base};

    ck_assert_uint_eq(unwind_stack_top(&thread, main_top - (8 << 20)), main_top);
    ck_assert_msg(unwind_stack_top(&thread, own_top - 64) == 0, "it is a coroutine's");
    thread.thread_pointer = own_top;
    ck_assert_uint_eq(unwind_stack_top(&thread, own_top - 64), own_top);
}

UNIT_TESTS(saved_registers_are_restored_and_the_rest_kept,
           a_return_address_is_looked_up_one_byte_back, each_failure_has_its_reason,
           only_an_interrupted_frame_may_leave_the_stack_pointer_alone,
           a_signal_frame_leads_to_an_interrupted_one_on_any_stack,
           common_expressions_need_no_evaluator, every_operator,
           the_quick_form_agrees_with_the_operations,
           arm64_leaves_return_through_the_link_register_only_once,
           arm64_return_addresses_lose_their_signature,
           arm64_finds_the_stack_pointer_again_after_a_guess,
           arm64_lazy_binding_leaves_what_the_plt_has_pushed,
           a_mapped_stack_just_below_the_main_one_is_not_taken_for_it)
