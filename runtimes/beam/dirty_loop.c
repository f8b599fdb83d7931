/*
 * A dirty scheduler runs no generated code, so the walk hands over at its loop, which is C. A
 * stripped emulator of OTP 29 has no symbol for that. But the thread's function calls it last, just
 * before it would say that the thread has ended: see sched_dirty_cpu_thread_func() in
 * erl_process.c.
 */
#include "base/cursor.h"
#include "base/minmax.h"
#include "runtimes/beam/emulator.h"

enum {
    MOST_CODE = 32 << 20, /* the emulator has about 4 MiB */
    MOST_BETWEEN = 96,    /* the bytes from the call to the message's address */
};

/* Whether the four bytes at an offset stand for an address: on arm64, for its place in a page. */
static bool refers_to(const Elf_Data *code, uint64_t start, size_t at, uint64_t address,
                      bool is_arm64)
{
    uint32_t word = u32_at(code->d_buf, code->d_size, at);

    if (!is_arm64)
        return start + at + 4 + (uint64_t)(int32_t)word == address || word == address;
    if ((word & 0xfffffc1f) != (0x91000001 | address % 4096 << 10)) /* add x1, xN, #offset */
        return false;
    for (size_t back = at - 4; back > at - MOST_BETWEEN; back -= 4) {
        uint32_t before = u32_at(code->d_buf, code->d_size, back);
        int64_t pages = sign_extend((before >> 5 & 0x7ffff) << 2 | (before >> 29 & 3), 21);

        if ((before & 0x9f000000) == 0x90000000 &&
            (start + back) / 4096 + (uint64_t)pages == address / 4096)
            return true;
    }
    return false;
}

/* The function that the last call before an offset leads to. */
static struct sr_range last_callee(struct elf_file *file, const Elf_Data *code, uint64_t start,
                                   size_t at, bool is_arm64)
{
    for (size_t back = at - 4; back > at - MOST_BETWEEN; back -= is_arm64 ? 4 : 1) {
        uint32_t word = u32_at(code->d_buf, code->d_size, back);
        bool is_call = is_arm64 ? word >> 26 == 0x25
                                : (uint8_t)u32_at(code->d_buf, code->d_size, back - 1) == 0xe8;
        int64_t distance = is_arm64 ? 4 * sign_extend(word, 26) : 4LL + (int32_t)word;
        uint64_t target = start + back + (uint64_t)distance;
        struct sr_range callee =
            is_call ? stackring_function_around(file, target) : (struct sr_range){0};

        if (callee.size && callee.start == target)
            return callee;
    }
    return (struct sr_range){0};
}

struct sr_range stackring_beam_find_dirty_loop(struct elf_file *file)
{
    static const char message[] = "Dirty CPU scheduler thread number";
    bool is_arm64 = file->header.e_machine == EM_AARCH64;
    GElf_Sym symbol;

    if (stackring_elf_symbol(file, DIRTY_LOOP, &symbol))
        return (struct sr_range){symbol.st_value, symbol.st_size};

    uint64_t address, start;
    const Elf_Data *constants = stackring_elf_section(file, ".rodata", &address);
    const char *text =
        constants ? memmem(constants->d_buf, constants->d_size, message, strlen(message)) : NULL;
    const Elf_Data *code = text ? stackring_elf_section(file, ".text", &start) : NULL;

    for (size_t at = MOST_BETWEEN; code && at + 4 <= MIN(code->d_size, MOST_CODE);
         at += is_arm64 ? 4 : 1)
        if (refers_to(code, start, at, address + (size_t)(text - (char *)constants->d_buf),
                      is_arm64))
            return last_callee(file, code, start, at, is_arm64);
    return (struct sr_range){0};
}
