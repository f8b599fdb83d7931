/*
 * Tells whether a futex wait is for a lock. The kernel is not told what a futex is for, so this
 * goes by the functions that wait: by their names, and where a file has lost those, by their code.
 */
#include "base/file.h"
#include "base/minmax.h"
#include "base/text.h"
#include "sampler/event/probe_sites.h"
#include "sampler/module/elf_table.h"
#include "sampler/wait/roles.h"
#include "sampler/wait/waits.h"

#include <bpf/bpf.h>

enum {
    MAX_FUNCTIONS = 1 << 14, /* with a role, in one file */
    NEAR_FRAMES = 3,         /* a wrapper or two, and the function that decides to wait */
};

struct role_range {
    uint64_t start;
    uint32_t size, role;
};

/* What a module has that bears on waits. */
struct wait_code {
    VECTOR(struct role_range) functions; /* by address */
    struct sr_range waiter_pool;         /* see is_atomic_wait() */
    bool defines_conditions, defines_main, is_glibc;
    bool hides_mutexes; /* it has no symbol table, and has Rust's std or a static C library in it */
};

struct waiting_frame {
    struct module *module;
    uint64_t address; /* where its call returns to */
    enum wait_role role;
};

struct waiter {
    struct events *events;
    const struct process *process;
    unsigned futex; /* enum sr_futex_facts */
    struct waiting_frame frames[SR_WAIT_FRAMES];
    size_t count;
    bool is_certain; /* every file could be read */
};

static void add_function(struct wait_code *code, uint64_t start, uint64_t size, enum wait_role role)
{
    if (role && code->functions.count < MAX_FUNCTIONS)
        (void)vector_push(&code->functions, (struct role_range){start, (uint32_t)size, role});
}

static void note_symbol(void *context, const char *name, const GElf_Sym *symbol)
{
    struct wait_code *code = context;

    if (GELF_ST_TYPE(symbol->st_info) == STT_FUNC) {
        add_function(code, symbol->st_value, symbol->st_size, stackring_wait_role(name));
        code->defines_conditions |= starts_with(name, "pthread_cond_wait");
        code->is_glibc |= starts_with(name, "__pthread_register_cancel");
        code->defines_main |= strcmp(name, "main") == 0;
    } else if (starts_with(name, "_ZZNSt8__detail18__waiter_pool_base6_S_for")) {
        code->waiter_pool = (struct sr_range){symbol->st_value, symbol->st_size};
    }
}

static void note_go_functions(struct wait_code *code, struct elf_file *file)
{
    struct pclntab table = stackring_elf_pclntab(file);
    struct go_function function;
    const char *start;
    char name[32];

    for (uint64_t i = 0; i < table.function_count; i++) {
        if (!stackring_pclntab_function(&table, i, &function))
            continue;

        size_t length = go_function_name(&function, sizeof name - 1, &start);

        snprintf(name, sizeof name, "%.*s", (int)length, start);
        add_function(code, function.start, function.end - function.start,
                     stackring_go_wait_role(name));
    }
}

/* glibc's joins jump to a function that has no name. From 2.43 that waits on a 2, as a mutex does.
 */
static void note_join(struct wait_code *code, struct elf_file *file)
{
    GElf_Sym join;
    uint64_t callee = stackring_elf_symbol(file, "pthread_join", &join)
                          ? stackring_tail_callee(file, join.st_value)
                          : 0;
    word_vector starts = callee ? stackring_function_starts(file) : (word_vector){0};

    for (size_t i = 0; i + 1 < starts.count; i++)
        if (starts.items[i] == callee)
            add_function(code, callee, starts.items[i + 1] - callee, ROLE_IDLE);
    budget_free(&file->budget, &starts);
}

static bool hides_mutexes(struct elf_file *file)
{
    const Elf_Data *comment = stackring_elf_section(file, ".comment", NULL);
    GElf_Shdr header;

    return !stackring_elf_find_section(file, ".symtab", &header) &&
           ((comment && memmem(comment->d_buf, comment->d_size, "rustc", strlen("rustc"))) ||
            (!stackring_elf_segment(file, PT_INTERP) &&
             stackring_elf_find_section(file, ".note.ABI-tag", &header)));
}

static bool open_file(struct waiter *waiter, const struct module *module, struct elf_file *file)
{
    bool is_open =
        stackring_module_open_elf(waiter->events->processes, waiter->process, module, file);

    waiter->is_certain &= is_open;
    return is_open;
}

static const struct wait_code *code_of(struct waiter *waiter, struct module *module)
{
    static const struct wait_code none;
    struct elf_file file = {.fd = -1};

    if (!module->wait_code && open_file(waiter, module, &file) &&
        allocated(waiter->events->common, (module->wait_code = calloc(1, sizeof none)))) {
        module->wait_code->hides_mutexes = hides_mutexes(&file);
        note_go_functions(module->wait_code, &file);
        stackring_elf_symbols(&file, note_symbol, module->wait_code);
        if (module->wait_code->is_glibc)
            note_join(module->wait_code, &file);
        vector_sort(&module->wait_code->functions, compare_words);
    }
    stackring_module_close_elf(&file);
    return module->wait_code ?: &none;
}

static enum wait_role role_at(const struct wait_code *code, uint64_t address)
{
    size_t rank = vector_rank(&code->functions, start, address);
    const struct role_range *range = rank ? &code->functions.items[rank - 1] : NULL;

    return range && address - range->start < range->size ? range->role : ROLE_NONE;
}

static void take_frames(struct waiter *waiter, const word_vector *words)
{
    const struct modules *modules = waiter->events->modules;

    vector_for_each (word, words) {
        uint16_t id = (uint16_t)(*word >> STACKRING_BIT_MODULE);
        struct module *module = id < modules->by_id.count ? modules->by_id.items[id] : NULL;
        uint64_t address = *word & STACKRING_FRAME_ADDRESS_MASK;

        if (!module || (*word & STACKRING_FRAME_WIDE) || waiter->count == SR_WAIT_FRAMES)
            return;
        waiter->frames[waiter->count++] =
            (struct waiting_frame){module, address, role_at(code_of(waiter, module), address - 1)};
    }
}

/* SR_WAIT_UNKNOWN if no name says. */
static enum sr_wait_kind kind_by_names(const struct waiter *waiter)
{
    enum sr_wait_kind kind = SR_WAIT_UNKNOWN;

    for (size_t i = 0; i < waiter->count; i++) {
        switch (waiter->frames[i].role) {
        case ROLE_LOCK:
            return SR_WAIT_CONTENDED;
        case ROLE_IDLE:
            return SR_WAIT_IDLE;
        case ROLE_EITHER:
            return SR_WAIT_UNCLASSIFIED;
        case ROLE_INNER_LOCK:
            kind = SR_WAIT_CONTENDED;
            break;
        case ROLE_INNER_IDLE:
            kind = SR_WAIT_IDLE;
            break;
        default:
            break;
        }
    }
    return kind;
}

static bool has_role(const struct waiter *waiter, size_t frames, enum wait_role role)
{
    for (size_t i = 0; i < MIN(frames, waiter->count); i++)
        if (waiter->frames[i].role == role)
            return true;
    return false;
}

/* Whether the call is the shared C library's own. Its inner functions often have no names. */
static bool is_c_librarys(const struct waiter *waiter)
{
    const struct wait_code *code = waiter->count ? waiter->frames[0].module->wait_code : NULL;

    return code && code->defines_conditions && !code->defines_main &&
           waiter->frames[0].role != ROLE_SYSCALL;
}

/*
 * Whether an argument is set to the constant 2 shortly before the call that returns to `address`.
 */
static bool passes_two(struct elf_file *file, uint64_t address)
{
    uint8_t code[64];
    size_t size = stackring_elf_read(file, address - sizeof code, code, sizeof code);
    bool is_arm64 = file->header.e_machine == EM_AARCH64;

    for (size_t at = 0; at + 5 <= size; at += is_arm64 ? 4 : 1) {
        struct cursor cursor = cursor_over(code + at, size - at);
        uint64_t instruction = cursor_unsigned(&cursor, is_arm64 ? 4 : 5);

        /* mov w1, w2 or w3, #2; mov $2 to %ecx, %edx or %esi */
        if (is_arm64 ? instruction - 0x52800041 < 3
                     : instruction == 0x2b9 || instruction == 0x2ba || instruction == 0x2be)
            return true;
    }
    return false;
}

/*
 * In Rust's std and the C libraries only a mutex waits on a 2 that is a constant. A condition's or
 * a barrier's count passes through that value too.
 */
static bool is_nameless_mutex(struct waiter *waiter, const struct waiting_frame *frame)
{
    const struct wait_code *code = frame->module->wait_code;
    struct elf_file file = {.fd = -1};
    bool is_mutex = code && code->hides_mutexes && (waiter->futex & SR_FUTEX_ON_TWO) &&
                    open_file(waiter, frame->module, &file) && passes_two(&file, frame->address);

    stackring_module_close_elf(&file);
    return is_mutex;
}

/* Whether x86-64 code has an operand in the range, relative to its instruction or absolute. */
static bool refers_to(const Elf_Data *code, uint64_t start, struct sr_range range)
{
    for (size_t at = 0; code && at + sizeof(int32_t) <= code->d_size; at++) {
        int32_t operand;

        memcpy(&operand, (const char *)code->d_buf + at, sizeof operand);
        if (start + at + sizeof operand + (uint64_t)operand - range.start < range.size ||
            (uint64_t)operand - range.start < range.size)
            return true;
    }
    return false;
}

/*
 * libstdc++ has the waits of std::atomic, and so of latches, barriers and semaphores, in its
 * headers. Inlined, they leave no name. But they count their waiters in a pool that nothing else
 * uses.
 */
static bool is_atomic_wait(struct waiter *waiter, const struct waiting_frame *frame)
{
    const struct wait_code *code = frame->module->wait_code;
    struct elf_file file = {.fd = -1};
    bool is_wait = false;

    if (code && code->waiter_pool.size && open_file(waiter, frame->module, &file) &&
        file.header.e_machine == EM_X86_64) {
        struct range function = stackring_elf_function_at(&file, frame->address - 1);

        is_wait =
            function.size && refers_to(stackring_elf_bytes(&file, function.start, function.size),
                                       function.start, code->waiter_pool);
    }
    stackring_module_close_elf(&file);
    return is_wait;
}

static enum sr_wait_kind kind_of(struct waiter *waiter)
{
    const unsigned low_level_lock = SR_FUTEX_PLAIN | SR_FUTEX_ON_TWO;
    enum sr_wait_kind kind = kind_by_names(waiter);

    /*
     * Of glibc's own waits only a lock's and a barrier's are plain. This finds the mutex that a
     * condition variable takes again before it returns.
     */
    if (is_c_librarys(waiter) && (waiter->futex & low_level_lock) == low_level_lock &&
        waiter->frames[0].role == ROLE_NONE && !has_role(waiter, NEAR_FRAMES, ROLE_IDLE) &&
        waiter->frames[0].module->wait_code->is_glibc)
        return SR_WAIT_CONTENDED;
    if (kind != SR_WAIT_UNKNOWN)
        return kind;
    /* What is left of its own are timed and robust mutexes, inner locks, joins and semaphores. */
    if (is_c_librarys(waiter) && !has_role(waiter, 1, ROLE_CALLS_BACK))
        return waiter->futex & (SR_FUTEX_ON_TWO | SR_FUTEX_ON_FLAG) ? SR_WAIT_CONTENDED
                                                                    : SR_WAIT_IDLE;
    if (has_role(waiter, NEAR_FRAMES, ROLE_CALLS_BACK))
        return SR_WAIT_CONTENDED;
    for (size_t i = 0; i < MIN(NEAR_FRAMES, waiter->count); i++)
        if (is_nameless_mutex(waiter, &waiter->frames[i]))
            return SR_WAIT_CONTENDED;
    return waiter->count > 1 && waiter->frames[0].role == ROLE_SYSCALL &&
                   is_atomic_wait(waiter, &waiter->frames[1])
               ? SR_WAIT_IDLE
               : SR_WAIT_UNCLASSIFIED;
}

void stackring_wait_classify(struct events *events, struct deferred_sample *sample,
                             const word_vector *frames)
{
    const struct event *event = stackring_event_find(events, sample->record.sample.event);
    struct waiter waiter = {events, sample->process, sample->record.futex, .is_certain = true};

    take_frames(&waiter, frames);

    uint32_t kind = kind_of(&waiter);

    sample->record.wait_kind = (uint16_t)kind;
    if (sample->record.wait_key && waiter.is_certain)
        bpf_map_update_elem(WALKER_MAP(&event->walker, sr_wait_kinds), &sample->record.wait_key,
                            &kind, BPF_ANY);
}

void stackring_wait_code_forget(struct events *events, const struct module *module)
{
    struct sr_control *control = events->programs->control;

    if (module->wait_code)
        store_release(&control->retired_modules, control->retired_modules + 1);
}

void stackring_wait_code_free(struct wait_code *code)
{
    if (code)
        vector_free(&code->functions);
    free(code);
}
