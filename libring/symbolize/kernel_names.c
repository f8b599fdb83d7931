#include "libring/symbolize/kernel_names.h"

#include "base/file.h"
#include "base/text.h"

#include <inttypes.h>
#include <linux/bpf.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum {
    ANSWER_SIZE = 1024, /* a name has at most 512 bytes */
    HELPER_SNPRINTF = 165,
};

/* This library does not link libbpf. */
static int call_bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
    return (int)syscall(SYS_bpf, command, attributes, sizeof *attributes);
}

#define BPF(command, ...)                                                                          \
    ({                                                                                             \
        static const union bpf_attr zeros_;                                                        \
        union bpf_attr attributes_ = zeros_, *with = &attributes_;                                 \
        __VA_ARGS__;                                                                               \
        call_bpf(command, with);                                                                   \
    })

static int make_array(uint32_t size, uint32_t flags)
{
    return BPF(BPF_MAP_CREATE, with->map_type = BPF_MAP_TYPE_ARRAY, with->key_size = 4,
               with->value_size = size, with->max_entries = 1, with->map_flags = flags,
               strcpy(with->map_name, "sr_name"));
}

/* The verifier wants a format in memory that nobody can change. */
static int make_format(void)
{
    static const char format[] = "%pS";
    int map = make_array(sizeof format, BPF_F_RDONLY_PROG);

    if (BPF(BPF_MAP_UPDATE_ELEM, with->map_fd = map, with->key = (uintptr_t) & (uint32_t){0},
            with->value = (uintptr_t)format) != 0 ||
        BPF(BPF_MAP_FREEZE, with->map_fd = map) != 0)
        close_fd(&map);
    return map;
}

/* bpf_snprintf(answer, ANSWER_SIZE, format, &its first argument, 8) */
static int load_program(int answer, int format)
{
    const uint8_t move = BPF_ALU64 | BPF_MOV, load_wide = BPF_LD | BPF_DW;
    const struct bpf_insn code[] = {
        {BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_0, BPF_REG_1},
        {BPF_STX | BPF_MEM | BPF_DW, BPF_REG_10, BPF_REG_0, .off = -8},
        {load_wide, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, .imm = answer},
        {0},
        {move, BPF_REG_2, .imm = ANSWER_SIZE},
        {load_wide, BPF_REG_3, BPF_PSEUDO_MAP_VALUE, .imm = format},
        {0},
        {move | BPF_X, BPF_REG_4, BPF_REG_10},
        {BPF_ALU64, BPF_REG_4, .imm = -8}, /* adds */
        {move, BPF_REG_5, .imm = 8},
        {BPF_JMP | BPF_CALL, .imm = HELPER_SNPRINTF},
        {BPF_JMP | BPF_EXIT},
    };

    return BPF(BPF_PROG_LOAD, with->prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
               with->insns = (uintptr_t)code, with->insn_cnt = ARRAY_SIZE(code),
               with->license = (uintptr_t) "Dual MIT/GPL", strcpy(with->prog_name, "sr_name"));
}

static bool has_program(struct kernel_names *names)
{
    if (names->has_tried_program)
        return names->answer;
    names->has_tried_program = true;

    int answer = make_array(ANSWER_SIZE, BPF_F_MMAPABLE), format = make_format();
    void *text = (names->program = load_program(answer, format)) < 0
                     ? MAP_FAILED
                     : mmap(NULL, ANSWER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, answer, 0);

    close_fd(&answer);
    close_fd(&format);
    if (text == MAP_FAILED)
        close_fd(&names->program);
    else
        names->answer = text;
    return names->answer;
}

/*
 * The first two have the bytes before NAME, where a retpoline on its way to NAME seems to return.
 * The third is the name by which the kernel's start-up code calls it.
 */
static const char *without_prefix(const char *name)
{
    static const char *const prefixes[] = {"__pfx_", "__cfi_", "__pi_"};

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        name += starts_with(name, prefixes[i]) ? strlen(prefixes[i]) : 0;
    return name;
}

/* The answer is "NAME+0xOFFSET/0xSIZE", and then " [MODULE]" outside the core; or a number. */
bool stackring_kernel_names_ask(struct kernel_names *names, const char *module, uint64_t base,
                                uint64_t offset, struct function *found)
{
    uint64_t address = base + offset, within, size;
    char owner[64] = "";

    if (!has_program(names) ||
        BPF(BPF_PROG_TEST_RUN, with->test.prog_fd = names->program,
            with->test.ctx_in = (uintptr_t)&address, with->test.ctx_size_in = sizeof address) != 0)
        return false;

    char *rest = names->answer;
    const char *name = without_prefix(strsep(&rest, "+"));

    *found = (struct function){0};
    /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
    if (rest && sscanf(rest, "%" SCNx64 "/%" SCNx64 " [%63[^] ]", &within, &size, owner) >= 2 &&
        within < size && within <= offset && strcmp(owner, module ?: "") == 0)
        *found = (struct function){{offset - within, size}, name};
    /* The kernel gives one alias. A system call without arguments has this one in either ABI. */
    return !starts_with(name, "__ia32_sys_");
}

static bool is_listed(const struct kernel_names *names, const char *module, uint64_t base)
{
    vector_for_each (known, &names->modules)
        if (module && known->address == base && strcmp(known->name, module) == 0)
            return names->listed.symbols.count;
    return !module && names->listed.symbols.count;
}

bool stackring_kernel_names_list(struct kernel_names *names, const char *module, uint64_t base)
{
    /* The list gives no sizes. No function comes near this one. */
    const uint32_t largest = 1 << 20;

    if (is_listed(names, module, base))
        return true;
    stackring_symbols_free(&names->listed);
    if (!stackring_kernel_modules(&names->modules))
        return false;
    kallsyms_for_each (entry) {
        struct symbol symbol = {entry.address, largest, .is_unsized = true,
                                .is_local = entry.type == 't'};
        const char *name = without_prefix(entry.name);

        if (strchr("TtWw", entry.type) &&
            !stackring_symbols_add(&names->listed, symbol, name, strlen(name)))
            return false;
    }
    return stackring_symbols_settle(&names->listed);
}

struct function stackring_kernel_names_find(const struct kernel_names *names, uint64_t base,
                                            uint64_t offset)
{
    const struct symbol *symbol = stackring_symbols_find(&names->listed, base + offset);

    if (!symbol || symbol->address < base)
        return (struct function){0};
    return (struct function){{symbol->address - base, symbol->size},
                             symbol_name(&names->listed, symbol)};
}

void stackring_kernel_names_free(struct kernel_names *names)
{
    if (names->answer) {
        munmap(names->answer, ANSWER_SIZE);
        close(names->program);
    }
    stackring_symbols_free(&names->listed);
    vector_free(&names->modules);
}
