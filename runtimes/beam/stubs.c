/*
 * Reads the offsets of Process, and some addresses, off the stubs. BEAM has generated those itself,
 * so they are the same whichever compiler has built it. See process_main.cpp, instr_call.cpp and
 * instr_bif.cpp in jit/x86 and jit/arm. The stubs are in the order of their names.
 */
#include "base/cursor.h"
#include "runtimes/beam/emulator.h"

enum {
    MOST_STUBS = 64 << 10, /* in bytes; they have about 16 KiB */
    STEP = 4096,
    SLACK = 256, /* zeros on either side, so that no match needs a bound of its own */
};

struct stubs {
    uint64_t address;
    const uint8_t *start, *end;
};

static uint64_t address_of(const struct stubs *stubs, const uint8_t *at)
{
    return stubs->address + (uint64_t)(at - stubs->start);
}

/* Where some bytes next end, or NULL. `from` may be NULL. */
static const uint8_t *past(const struct stubs *stubs, const uint8_t *from, const char *bytes,
                           size_t size)
{
    const uint8_t *at =
        from && from < stubs->end ? memmem(from, (size_t)(stubs->end - from), bytes, size) : NULL;

    return at ? at + size : NULL;
}

static uint64_t number_at(const uint8_t *at, size_t size)
{
    uint64_t number = 0;

    memcpy(&number, at, size);
    return number;
}

#ifdef __aarch64__
/* The first instruction from `from` on that has some bits, or NULL. */
static const uint8_t *find(const struct stubs *stubs, const uint8_t *from, uint32_t mask,
                           uint32_t bits)
{
    for (; from && from < stubs->end; from += 4)
        if ((number_at(from, 4) & mask) == bits)
            return from;
    return NULL;
}

/* The offset in a load or a store of a word. */
static uint16_t offset_in(const uint8_t *instruction)
{
    return (uint16_t)(8 * (number_at(instruction, 4) >> 10 & 0xfff));
}

/* The address that movz and movk have put together, just before an instruction. */
static uint64_t address_before(const uint8_t *at)
{
    uint64_t address = 0;

    for (int parts = 0; parts < 4; parts++) {
        uint64_t instruction = number_at(at -= 4, 4);

        address |= (instruction >> 5 & 0xffff) << 16 * (instruction >> 21 & 3);
        if ((instruction & 0x7f800000) != 0x72800000)
            break;
    }
    return address;
}

static bool match(const struct stubs *stubs, struct beam_layout *layout)
{
    /* mov x0, x21; mov x1, x2; add x2, x19, #N. Three loads from x1 and the call follow. */
    const uint8_t *nif =
        past(stubs, stubs->start, LITERAL("\xe0\x03\x15\xaa\xe1\x03\x02\xaa\x62\x02"));
    /* mov x2, x30; str xzr, [x21, #current] */
    const uint8_t *current = past(stubs, stubs->start, LITERAL("\xe2\x03\x1e\xaa\xbf"));
    /* stp x29, x30, [sp, #-16]!; mov x8, sp */
    const uint8_t *loop = past(stubs, stubs->start, LITERAL("\xfd\x7b\xbf\xa9\xe8\x03\x00\x91"));

    if (!nif || !current || !loop)
        return false;

    const uint8_t *nif_call = find(stubs, nif + 2, 0xfffffc1f, 0xd63f0000); /* blr */
    const uint8_t *index = find(stubs, loop, 0xffffffff, 0xb9400108);       /* ldr w8, [x8] */
    const uint8_t *stack = find(stubs, index, 0xffc07fff, 0xa94052b7); /* ldp x23, x20, [x21, #N] */
    const uint8_t *resume = find(stubs, stack, 0xffc003ff, 0xf94002a0); /* ldr x0, [x21, #i] */
    const uint8_t *end = find(stubs, resume, 0xffffffff, 0xd61f0000);   /* br x0 */

    /* Each of its three entries ends in a jump back. */
    for (int entries = 0; entries < 3 && end; entries++)
        end = find(stubs, end + 4, 0xfc000000, 0x14000000);

    const uint8_t *raised = find(stubs, end, 0xffc07fff, 0xa94052b7);

    if (!nif_call || !raised)
        return false;
    layout->raising = (struct sr_range){address_of(stubs, end + 4), (size_t)(raised - end)};
    layout->nif_call = (struct sr_range){address_of(stubs, nif_call), 4};
    layout->process_current = offset_in(current - 1);
    layout->scheduler_loop =
        (struct sr_range){address_of(stubs, loop - 8), (size_t)(end + 12 - loop)};
    layout->active_list = address_before(index);
    layout->process_stack = (uint16_t)(8 * (number_at(stack, 4) >> 15 & 0x7f) + 8);
    layout->process_resume = offset_in(resume);
    return true;
}
#else
/* The offset of a field, after a ModRM byte that has r13 for its base. */
static uint16_t offset_in(const uint8_t *modrm)
{
    return (uint16_t)number_at(modrm + 1, *modrm >> 6 == 1 ? 1 : 2);
}

/* The address that an instruction has put in rdi, just before another. */
static uint64_t address_before(const uint8_t *at)
{
    return memcmp(at - 10, LITERAL("\x48\xbf")) == 0 ? number_at(at - 8, 8) : number_at(at - 4, 4);
}

static bool match(const struct stubs *stubs, struct beam_layout *layout)
{
    /* mov 16(%rsi), %rcx; mov 24(%rsi), %r8; mov 32(%rsi), %r9. The call follows. */
    const uint8_t *nif =
        past(stubs, stubs->start, LITERAL("\x48\x8b\x4e\x10\x4c\x8b\x46\x18\x4c\x8b\x4e\x20"));
    /* pop %rdx; movq $0, current(%r13) */
    const uint8_t *current = past(stubs, stubs->start, LITERAL("\x5a\x49\xc7"));
    /* It starts with sub $N, %rsp. Then: and $-64, %rsp; mov %rsp, (%rdi) */
    const uint8_t *loop = past(stubs, stubs->start, LITERAL("\x48\x83\xe4\xc0\x48\x89\x27"));
    /* mov $3, %esi or %rsi; mov (%rdi), %r12d */
    const uint8_t *index = past(stubs, loop, LITERAL("\x03\x00\x00\x00\x44\x8b\x27"));
    /* mov stop(%r13), %rsp */
    const uint8_t *stack = past(stubs, index, LITERAL("\x49\x8b\x65"));
    /* mov i(%r13), %rax */
    const uint8_t *resume = past(stubs, stack, LITERAL("\x49\x8b\x85")), *end = resume;

    /* Each of its three entries has lea -N(%rbx), %rsp; perhaps vzeroupper; and a jump back. */
    for (int entries = 0; entries < 3; entries++)
        end = past(stubs, end, LITERAL("\x48\x8d\x63"));
    end = past(stubs, end, LITERAL("\xe9"));

    const uint8_t *raised = past(stubs, end, LITERAL("\x49\x8b\x65"));

    if (!nif || !current || !raised)
        return false;
    layout->raising = (struct sr_range){address_of(stubs, end + 4), (size_t)(raised - end)};
    layout->nif_call = (struct sr_range){address_of(stubs, nif), 6};
    layout->process_current = offset_in(current);
    layout->scheduler_loop =
        (struct sr_range){address_of(stubs, loop - 14), (size_t)(end + 18 - loop)};
    layout->active_list = address_before(index[-8] == 0xbe ? index - 8 : index - 10);
    layout->process_stack = offset_in(stack - 1);
    layout->process_resume = offset_in(resume - 1);
    return true;
}
#endif

/* After the stubs proper come some functions of no module, each with the usual header. */
static uint64_t find_stack_bottom(const struct stubs *stubs, const struct beam_layout *layout,
                                  struct memory *memory)
{
    for (const uint8_t *at = stubs->end; (at -= 8) >= stubs->start;) {
        struct mfa mfa;

        memcpy(&mfa, at, sizeof mfa);
        if (is_atom(mfa.module) && !mfa.arity &&
            stackring_beam_is_named(layout, memory, mfa.function, "normal_exit"))
            return address_of(stubs, at + sizeof mfa);
    }
    return 0;
}

bool stackring_beam_read_stubs(struct beam_layout *layout, struct memory *memory, uint64_t module)
{
    uint8_t *bytes = calloc(1, MOST_STUBS + 2 * SLACK), *start = bytes + SLACK + MOST_STUBS;
    struct stubs stubs = {module, start, start};
    bool is_found = false;

    /* It goes no further down than it must: to read a page of shared memory is to allocate it. */
    while (bytes && !is_found && stubs.end - start <= MOST_STUBS - STEP) {
        size_t size = (stubs.address - 1) % STEP + 1;

        stubs.start = start -= size;
        stubs.address -= size;
        if (!memory_read(memory, stubs.address, start, size))
            break;
        is_found = match(&stubs, layout);
    }
    layout->stack_bottom = is_found ? find_stack_bottom(&stubs, layout, memory) : 0;
    free(bytes);
    layout->stubs = (struct sr_range){module - MOST_STUBS, MOST_STUBS};
    return layout->stack_bottom && layout->process_current <= PROCESS_SIZE - 8 &&
           layout->process_resume <= PROCESS_SIZE - 8;
}
