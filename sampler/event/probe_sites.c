#include "sampler/event/probe_sites.h"

#include "base/text.h"
#include "unwind/code/instruction.h"
#include "unwind/host.h"

struct decoded {
    struct instruction instruction;
    bool is_return, can_be_probed;
    uint64_t slot; /* of the GOT, if x86-64 code jumps through one */
};

static struct decoded decode(struct elf_file *file, uint64_t address)
{
    uint8_t bytes[16] = {0};
    size_t size = file->header.e_machine == UNWIND_NATIVE.machine
                      ? stackring_elf_read(file, address, bytes, sizeof bytes)
                      : 0;
    struct code code = {&UNWIND_NATIVE, address, cursor_over(bytes, size)};
    struct decoded decoded = {code_decode(&code, address)};
    int32_t displacement;

    /* The kernel refuses an instruction that has the prefix notrack. */
    decoded.can_be_probed = UNWIND_NATIVE.has_link_register || bytes[0] != 0x3e;

    /* The other way to leave is a jump through the GOT. On arm64, "ret" has the top byte 0xd6. */
    if (decoded.instruction.flow == FLOW_LEAVE)
        decoded.is_return =
            UNWIND_NATIVE.has_link_register
                ? bytes[3] == 0xd6 && bytes[2] == 0x5f
                : bytes[decoded.instruction.length - 1] == 0xc3 && decoded.instruction.length <= 2;
    if (decoded.instruction.flow == FLOW_LEAVE && !UNWIND_NATIVE.has_link_register &&
        decoded.instruction.length > sizeof displacement) {
        memcpy(&displacement, bytes + decoded.instruction.length - sizeof displacement,
               sizeof displacement);
        decoded.slot = address + decoded.instruction.length + (uint64_t)displacement;
    }
    return decoded;
}

/* Go's way to grow a stack saves the arguments, makes one call, restores them, and jumps back. */
static bool starts_over(struct elf_file *file, uint64_t at, uint64_t entry)
{
    const int most_instructions = 96;
    bool has_called = false;

    for (int i = 0; i < most_instructions; i++) {
        struct instruction instruction = decode(file, at).instruction;

        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_CALL)
            return has_called && instruction.flow == FLOW_JUMP && instruction.target == entry;
        has_called |= instruction.flow == FLOW_CALL;
        at += instruction.length;
    }
    return false;
}

uint64_t stackring_entry_site(struct elf_file *file, uint64_t address)
{
    const int most_instructions = 12;
    uint64_t site = address, at = address;
    GElf_Shdr header;

    if (!stackring_elf_find_section(file, ".go.buildinfo", &header))
        return address;
    for (int i = 0; i < most_instructions; i++) {
        struct instruction instruction = decode(file, at).instruction;
        bool is_check =
            instruction.flow == FLOW_BRANCH && starts_over(file, instruction.target, address);

        if ((!is_check && instruction.flow != FLOW_NEXT) ||
            (instruction.written & 1U << UNWIND_NATIVE.sp))
            break;
        if (is_check || (instruction.is_padding && site == at && site != address))
            site = at + instruction.length;
        at += instruction.length;
    }
    return site;
}

/* See arch_uprobe_analyze_insn() for x86-64. */
uint64_t stackring_cheap_site(struct elf_file *file, uint64_t address)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa}, test_rdi[] = {0x48, 0x85, 0xff};
    uint8_t bytes[16] = {0};
    size_t at = 0;

    if (file->header.e_machine != EM_X86_64)
        return address;
    stackring_elf_read(file, address, bytes, sizeof bytes);
    at += memcmp(bytes + at, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    at += memcmp(bytes + at, test_rdi, sizeof test_rdi) == 0 ? sizeof test_rdi : 0;

    uint8_t flow = decode(file, address + at).instruction.flow;
    bool is_push = bytes[at + (bytes[at] == 0x41)] >> 3 == 0x50 >> 3;

    return is_push || flow == FLOW_BRANCH || flow == FLOW_JUMP ? address + at : address;
}

/* A library calls the functions that it exports through its PLT. 0 unless the slot is for one. */
static uint64_t own_function_at(struct elf_file *file, uint64_t slot)
{
    static const char *const sections[] = {".rela.plt", ".rela.dyn"};
    Elf_Data *symbols = stackring_elf_section(file, ".dynsym", NULL);
    GElf_Rela relocation;
    GElf_Sym symbol;

    for (size_t i = 0; slot && i < ARRAY_SIZE(sections); i++) {
        Elf_Data *relocations = stackring_elf_section(file, sections[i], NULL);

        for (int at = 0; gelf_getrela(relocations, at, &relocation); at++)
            if (relocation.r_offset == slot &&
                gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol) &&
                GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
                return symbol.st_value;
    }
    return 0;
}

/*
 * The end of the function that holds an address, or 0, by the sorted table of .eh_frame_hdr: see
 * the LSB's "Exception Frames". Linkers write that table, and compilers their ranges, in one
 * encoding each.
 */
static uint64_t function_end(struct elf_file *file, uint64_t address)
{
    const uint32_t usual_encodings = 0x3b031b01;
    const GElf_Phdr *header = stackring_elf_segment(file, PT_GNU_EH_FRAME);
    uint32_t head[3] = {0}, size = 0;
    int32_t entry[2];

    if (!header || stackring_elf_read(file, header->p_vaddr, head, sizeof head) != sizeof head ||
        head[0] != usual_encodings)
        return 0;

    uint64_t table = header->p_vaddr + sizeof head, first = 0;

    for (uint64_t count = head[2];; count -= count / 2) {
        uint64_t middle = first + count / 2;

        if (stackring_elf_read(file, table + middle * sizeof entry, entry, sizeof entry) !=
            sizeof entry)
            return 0;
        if (count <= 1)
            break;
        if (header->p_vaddr + (uint64_t)entry[0] <= address)
            first = middle;
    }

    /* An FDE starts with its length, its CIE, and the function's start and size. */
    uint64_t start = header->p_vaddr + (uint64_t)entry[0];

    stackring_elf_read(file, header->p_vaddr + (uint64_t)entry[1] + 3 * sizeof size, &size,
                       sizeof size);
    return address - start < size ? start + size : 0;
}

/* Appends where control can go from an instruction, or the instruction if it is an exit. */
static bool follow(struct elf_file *file, uint64_t at, word_vector *pending, struct exits *exits)
{
    struct decoded decoded = decode(file, at);
    uint64_t next = at + decoded.instruction.length, target = decoded.instruction.target;

    switch (decoded.instruction.flow) {
    case FLOW_INVALID:
        return false;
    case FLOW_CALL:
        /* One that never returns may be followed by anything. */
        target = function_end(file, at);
        return target && (next >= target || vector_push(pending, next));
    case FLOW_COMPUTED_JUMP:
        return decoded.can_be_probed && vector_push(&exits->jumps, at);
    case FLOW_TRAP:
        return true;
    case FLOW_LEAVE:
        if (decoded.is_return)
            return vector_push(&exits->returns, at);
        target = own_function_at(file, decoded.slot);
        return target ? vector_push(pending, target) : vector_push(&exits->jumps, at);
    case FLOW_JUMP:
        return vector_push(pending, target);
    case FLOW_BRANCH:
        return vector_push(pending, target) && vector_push(pending, next);
    default:
        return vector_push(pending, next);
    }
}

bool stackring_find_exits(struct elf_file *file, uint64_t address, struct exits *exits)
{
    const size_t most_instructions = 1 << 14;
    word_vector pending = {0};
    struct map seen = {0};
    bool is_whole = vector_push(&pending, address);

    while (pending.count && seen.count < most_instructions) {
        uint64_t at = pending.items[--pending.count];

        if (map_get_number(&seen, at))
            continue;
        if (!stackring_map_put_number(&seen, at, true))
            break;
        is_whole &= follow(file, at, &pending, exits);
    }
    is_whole &= pending.count == 0;
    vector_free(&pending);
    stackring_map_free(&seen, NULL);
    return is_whole;
}

static bool is_named(const struct go_function *function, const char *const *names, size_t count)
{
    const size_t longest = 64;
    const char *name;
    size_t length = go_function_name(function, longest, &name);

    for (size_t i = 0; i < count; i++)
        if (length == strlen(names[i]) && memcmp(name, names[i], length) == 0)
            return true;
    return false;
}

static void add_wait(struct elf_file *file, const struct go_function *function, uint64_t acquire,
                     struct go_waits *waits)
{
    const uint64_t longest = 256;

    for (uint64_t at = function->start; at < function->end && at < function->start + longest;) {
        struct instruction instruction = decode(file, at).instruction;

        if (instruction.flow == FLOW_INVALID)
            return;
        if (instruction.flow == FLOW_CALL && instruction.target == acquire &&
            waits->count < ARRAY_SIZE(waits->sites)) {
            waits->sites[waits->count].call = at;
            waits->sites[waits->count++].end = at + instruction.length;
            return;
        }
        at += instruction.length;
    }
}

/* Go's runtime/sema.go has these. WaitGroup and Cond go by other functions. */
struct go_waits stackring_go_waits(struct elf_file *file)
{
    static const char *const acquirers[] = {"runtime.semacquire1"};
    static const char *const waiters[] = {
        "sync.runtime_SemacquireMutex", "internal/sync.runtime_SemacquireMutex",
        "sync.runtime_SemacquireRWMutex", "sync.runtime_SemacquireRWMutexR"};
    struct pclntab table = stackring_elf_pclntab(file);
    struct go_waits waits = {0};
    struct go_function function;
    uint64_t acquire = 0;

    for (uint64_t i = 0; i < table.function_count && !acquire; i++)
        if (stackring_pclntab_function(&table, i, &function) && is_named(&function, acquirers, 1))
            acquire = function.start;
    for (uint64_t i = 0; i < table.function_count && acquire; i++)
        if (stackring_pclntab_function(&table, i, &function) &&
            is_named(&function, waiters, ARRAY_SIZE(waiters)))
            add_wait(file, &function, acquire, &waits);
    return waits;
}

uint64_t stackring_tail_callee(struct elf_file *file, uint64_t address)
{
    const int most_instructions = 8;

    for (int i = 0; i < most_instructions; i++) {
        struct instruction next = decode(file, address).instruction;

        if (next.flow != FLOW_NEXT)
            return next.flow == FLOW_JUMP ? next.target : 0;
        address += next.length;
    }
    return 0;
}
