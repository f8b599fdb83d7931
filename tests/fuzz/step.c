/*
 * Walks by any rules over any stack. A step that succeeds must move, and the quick form must agree
 * with the operations. Input: flags, .debug_frame, the stack, and then the registers.
 */
#include "tests/fuzz/program.h"

enum {
    STACK = 0x7000
};

static bool read_stack(void *context, uint64_t address, uint64_t *word)
{
    struct cursor stack =
        cursor_over(((struct part *)context)->bytes, ((struct part *)context)->size);

    cursor_seek(&stack, address - STACK);

    uint64_t value = cursor_unsigned(&stack, 8);

    if (!stack.failed)
        *word = value;
    return !stack.failed;
}

static bool step(struct unwind_env *env, struct unwind_state *state)
{
    const struct unwind_arch *arch = env->arch;
    const uint64_t *now = state->frame.registers.value;
    uint64_t pc = now[UNWIND_PC], sp = now[arch->sp];
    uint32_t rule = unwind_table_find(env, 0, unwind_lookup_address(pc, state->frame.exact));
    union unwind_quick quick = {.word = rule ? unwind_table_word(env, rule) : 0};
    struct unwind_state other = *state;
    bool went_quickly = unwind_step_quickly(env, arch, &quick, &other);
    bool went = unwind_step(env, arch, rule, state) == UNWIND_OK;

    REQUIRE(!went || now[UNWIND_PC] != pc || now[arch->sp] != sp);
    if (went_quickly) {
        const uint64_t *theirs = other.frame.registers.value;

        REQUIRE(went && theirs[UNWIND_PC] == now[UNWIND_PC] && theirs[arch->sp] == now[arch->sp]);
        REQUIRE(theirs[arch->fp] == now[arch->fp]);
    }
    return went;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    uint8_t flags = cursor_byte(&input);
    struct part frames = take_part(&input), stack = take_part(&input), code = {0};
    struct unwind_table table = compile(
        (struct unwind_input){.debug_frame = {frames.bytes, frames.size}}, flags & 1, &code);
    struct unwind_arch arch = flags & 1 ? UNWIND_ARM64 : UNWIND_X86_64;
    struct unwind_env env = {&arch, table.words.items, table.words.count, read_stack, &stack};
    struct unwind_state state = {
        .frame = {.exact = flags & 2, .interrupted = flags & 2, .guessed = flags & 4},
        .thread = {.initial_sp = STACK + 256, .address_mask = UINT64_MAX >> (flags & 16)}};
    struct unwind_registers *registers = &state.frame.registers;

    registers->value[UNWIND_PC] = CODE + cursor_byte(&input);
    for (size_t reg = 0; reg < arch.registers; reg++)
        registers->value[reg] = STACK + (uint64_t)cursor_sleb(&input);
    registers->known = UNWIND_BIT(UNWIND_PC) | UNWIND_BIT(arch.sp) |
                       (flags & 8 ? 0 : UNWIND_BIT(arch.registers) - 1);
    for (int depth = 0; depth < 64 && step(&env, &state);)
        depth++;
    vector_free(&table.words);
    free(frames.bytes);
    free(stack.bytes);
    return 0;
}
