/*
 * A compiler moves a function's cold code elsewhere, and a stripped file has no symbol for it. But
 * it has an entry in the unwind data, into the middle of which the function jumps again and again.
 */
#include "base/cursor.h"
#include "sampler/module/elf_table.h"
#include "sampler/runtime/plugin.h"

enum {
    MAX_LOOP_SIZE = 4 << 20,
    LEAST_JUMPS = 4 /* bytes that merely look like jumps lead all over the place */
};

/* 0 if the bytes are no long jump. */
static int64_t jump_distance(struct cursor code, bool is_arm64)
{
    uint64_t first = cursor_unsigned(&code, is_arm64 ? 4 : 1);

    if (is_arm64)
        return first >> 26 == 5 ? 4 * sign_extend(first, 26) : 0;
    if (first != 0xe9 && !(first == 0x0f && cursor_byte(&code) >> 4 == 8))
        return 0;

    int64_t distance = cursor_signed(&code, 4);

    return code.failed ? 0 : distance + (int64_t)code.at;
}

static void list_jumps(struct elf_file *file, const GElf_Sym *function, word_vector *targets)
{
    bool is_arm64 = file->header.e_machine == EM_AARCH64;
    const Elf_Data *code = function->st_size <= MAX_LOOP_SIZE
                               ? stackring_elf_bytes(file, function->st_value, function->st_size)
                               : NULL;

    for (size_t at = 0; code && at < code->d_size; at += is_arm64 ? 4 : 1) {
        int64_t distance = jump_distance(
            cursor_over((const uint8_t *)code->d_buf + at, code->d_size - at), is_arm64);

        if (at + (uint64_t)distance >= code->d_size &&
            !budget_push(&file->budget, targets, function->st_value + at + (uint64_t)distance))
            break;
    }
    vector_sort(targets, compare_words);
}

struct sr_range stackring_function_around(struct elf_file *file, uint64_t address)
{
    word_vector starts = stackring_function_starts(file);
    struct sr_range found = {0};

    for (size_t i = 0; i + 1 < starts.count; i++)
        if (starts.items[i] <= address && address < starts.items[i + 1])
            found = (struct sr_range){starts.items[i], starts.items[i + 1] - starts.items[i]};
    budget_free(&file->budget, &starts);
    return found;
}

bool stackring_find_tail_callee(struct elf_file *file, const GElf_Sym *function, GElf_Sym *callee)
{
    word_vector starts = stackring_function_starts(file), targets = {0};
    size_t next = 0;

    *callee = (GElf_Sym){0};
    list_jumps(file, function, &targets);
    for (size_t i = 0; i + 1 < starts.count; i++) {
        uint64_t start = starts.items[i], size = starts.items[i + 1] - start;

        for (; next < targets.count && targets.items[next] <= start; next++)
            if (targets.items[next] == start && size > callee->st_size)
                *callee = (GElf_Sym){.st_value = start, .st_size = size};
    }
    budget_free(&file->budget, &starts);
    budget_free(&file->budget, &targets);
    return callee->st_size;
}

void stackring_find_loops(struct elf_file *file, const GElf_Sym *function,
                          struct sr_range loops[SR_LOOPS])
{
    word_vector starts = stackring_function_starts(file), targets = {0};
    size_t found = 0, next = 0;

    loops[found++] = (struct sr_range){function->st_value, function->st_size};
    list_jumps(file, function, &targets);
    for (size_t i = 0; i + 1 < starts.count && found < SR_LOOPS; i++) {
        size_t jumps = 0;

        for (; next < targets.count && targets.items[next] < starts.items[i + 1]; next++)
            jumps += targets.items[next] > starts.items[i] &&
                     (next == 0 || targets.items[next] != targets.items[next - 1]);
        if (jumps >= LEAST_JUMPS)
            loops[found++] =
                (struct sr_range){starts.items[i], starts.items[i + 1] - starts.items[i]};
    }
    budget_free(&file->budget, &starts);
    budget_free(&file->budget, &targets);
}
