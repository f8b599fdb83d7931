/* The functions by which programs allocate: those of C and C++, jemalloc, tcmalloc and mimalloc. */
#include "base/text.h"
#include "sampler/event/event.h"
#include "sampler/event/probe_sites.h"

#define FREES PROGRAM(sr_on_free)
#define MAY_THROW PROGRAM(sr_on_new)

/* Each allocator also has its functions under a prefix, for programs that keep the C library's. */
static const char *const prefixes[] = {"je_", "_rjem_", "tc_", "mi_"};

static const struct {
    const char *name;
    program_id program;
    bool is_extension;
} functions[] = {
    {"malloc", PROGRAM(sr_on_malloc)},
    {"valloc", PROGRAM(sr_on_malloc)},
    {"pvalloc", PROGRAM(sr_on_malloc)},
    {"calloc", PROGRAM(sr_on_calloc)},
    {"realloc", PROGRAM(sr_on_realloc)},
    {"aligned_alloc", PROGRAM(sr_on_memalign)},
    {"memalign", PROGRAM(sr_on_memalign)},
    {"posix_memalign", PROGRAM(sr_on_posix)},
    {"free", FREES},
    {"cfree", FREES},
    {"free_sized", FREES},
    {"free_aligned_sized", FREES},
    {"mallocx", PROGRAM(sr_on_malloc), true},
    {"rallocx", PROGRAM(sr_on_realloc), true},
    {"dallocx", FREES, true},
    {"sdallocx", FREES, true},
    {"mi_zalloc", PROGRAM(sr_on_malloc), true},
    {"mi_malloc_small", PROGRAM(sr_on_malloc), true},
    {"mi_malloc_aligned", PROGRAM(sr_on_malloc), true},
    {"mi_zalloc_aligned", PROGRAM(sr_on_malloc), true},
    {"mi_calloc_aligned", PROGRAM(sr_on_calloc), true},
    {"mi_realloc_aligned", PROGRAM(sr_on_realloc), true},
    {"mi_free_size", FREES, true},
    {"mi_free_aligned", FREES, true},
    {"mi_free_size_aligned", FREES, true},
};

struct allocator {
    program_id program; /* 0 for a function that is none */
    bool is_extension;
    bool is_operator; /* of C++ */
};

static bool is_name(const char *symbol, const char *name)
{
    return starts_with(symbol, name) && strchr("@", symbol[strlen(name)]);
}

static struct allocator allocator_named(const char *name)
{
    const char *plain = name;

    /* Not the forms that take a place. A dot marks a part that has been moved out. */
    if ((starts_with(name, "_Znwm") || starts_with(name, "_Znam")) && !strstr(name, "Pv"))
        return (struct allocator){strchr(name, '.') ? 0 : MAY_THROW, false, true};
    if ((starts_with(name, "_ZdlPv") || starts_with(name, "_ZdaPv")) && !strstr(name, "PvS_"))
        return (struct allocator){strchr(name, '.') ? 0 : FREES, false, true};
    if (!strstr(name, "alloc") && !strstr(name, "free") && !strstr(name, "memalign"))
        return (struct allocator){0};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (starts_with(name, prefixes[i]))
            plain = name + strlen(prefixes[i]);
    for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
        if (is_name(name, functions[i].name) || is_name(plain, functions[i].name))
            return (struct allocator){functions[i].program,
                                      functions[i].is_extension || plain != name};
    return (struct allocator){0};
}

static bool allocates(struct allocator allocator)
{
    return allocator.program && allocator.program != FREES;
}

/* A weak reference only asks whether the function is there. */
static bool calls_extensions(struct elf_file *file)
{
    GElf_Shdr header;
    GElf_Sym symbol;
    struct elf_symbols dynamic =
        stackring_elf_symbol_table(file, stackring_elf_find_section(file, ".dynsym", &header));

    for (int i = 0; gelf_getsym(dynamic.entries, i, &symbol); i++)
        if (symbol.st_shndx == SHN_UNDEF && GELF_ST_BIND(symbol.st_info) != STB_WEAK &&
            allocator_named(stackring_elf_string(file, dynamic.names, symbol.st_name) ?: "")
                .is_extension)
            return true;
    return false;
}

struct found_function {
    uint64_t address;
    struct allocator allocator;
};

struct found_functions {
    VECTOR(struct found_function) all;
    bool out_of_memory;
};

static void collect(void *context, const char *name, const GElf_Sym *symbol)
{
    const size_t most = 256;
    struct found_functions *found = context;
    struct allocator allocator = allocator_named(name);

    if (!allocator.program || GELF_ST_TYPE(symbol->st_info) != STT_FUNC || found->all.count == most)
        return;
    /* Where an operator is another name for a function of C, it cannot throw. */
    vector_for_each (known, &found->all) {
        if (known->address == symbol->st_value) {
            if (known->allocator.is_operator)
                known->allocator = allocator;
            return;
        }
    }
    found->out_of_memory |=
        !vector_push(&found->all, (struct found_function){symbol->st_value, allocator});
}

/*
 * An exception could not pass a return probe, so the function's own return instructions are probed.
 */
static int add_operator_new(struct events *events, struct event *event, struct probed_file *file,
                            uint64_t address, struct stackring_error *error)
{
    struct exits exits = {0};
    int result = 0;

    if (!stackring_find_exits(&file->elf, address, &exits))
        event->walker.settings->has_missed_new = true;
    vector_for_each (site, &exits.returns)
        result = result
                     ?: stackring_uprobe_add(events, event, file, *site, PROGRAM(sr_on_new_exit),
                                             false, error);
    vector_for_each (site, &exits.jumps)
        result = result
                     ?: stackring_uprobe_add(events, event, file, *site, PROGRAM(sr_on_new_jump),
                                             false, error);
    vector_free(&exits.returns);
    vector_free(&exits.jumps);
    return result;
}

/* The programs are put in place in this order: exits, frees, and only then what starts a sample. */
static int add_probes(struct events *events, struct event *event, struct probed_file *file,
                      const struct found_functions *found, struct stackring_error *error)
{
    int result = 0;

    vector_for_each (function, &found->all) {
        if (result < 0)
            break;
        if (!allocates(function->allocator))
            result = stackring_uprobe_add(events, event, file,
                                          stackring_cheap_site(&file->elf, function->address),
                                          FREES, false, error);
        else if (function->allocator.is_operator)
            result = add_operator_new(events, event, file, function->address, error);
        else
            result = stackring_uprobe_add(events, event, file, function->address,
                                          PROGRAM(sr_on_allocated), true, error);
    }
    vector_for_each (function, &found->all)
        if (result == 0 && allocates(function->allocator))
            result = stackring_uprobe_add(events, event, file, function->address,
                                          function->allocator.program, false, error);
    return result;
}

int stackring_allocators_probe(struct events *events, struct event *event, struct probed_file *file,
                               struct stackring_error *error)
{
    struct found_functions found = {0};
    int count = 0, result = 0;

    stackring_elf_functions(&file->elf, collect, &found);
    /* The C++ library's operators only call malloc(). */
    vector_for_each (function, &found.all)
        count += allocates(function->allocator) && !function->allocator.is_operator;
    if (found.out_of_memory)
        result = fail_no_memory(error);
    else if (count)
        result = stackring_uprobes_place(events, event, file,
                                         add_probes(events, event, file, &found, error), error);
    vector_free(&found.all);
    return result ?: count;
}

struct noting {
    struct sr_control *control;
    struct module *module;
};

static void note(void *context, const char *name, const GElf_Sym *symbol)
{
    const struct noting *noting = context;
    /* It is return addresses that are looked for. */
    uint64_t first =
        STACKRING_FRAME_OF(STACKRING_FRAME_NATIVE, noting->module->id) + symbol->st_value + 1;

    struct allocator allocator = allocator_named(name);

    noting->module->allocator_use.defines |= allocates(allocator) && !allocator.is_operator;
    noting->module->allocator_use.defines_extensions |= allocator.is_extension;
    /* These may call one another, and the outermost is then the leaf. */
    if ((!allocates(allocator) && strcmp(name, "reallocarray") != 0) ||
        symbol->st_value >= STACKRING_FRAME_ADDRESS_MASK || symbol->st_size > UINT16_MAX ||
        sr_is_allocator(noting->control, first))
        return;
    for (size_t i = 0; i < SR_ALLOCATORS; i++) {
        struct sr_allocator *entry = &noting->control->allocators[i];

        if (!entry->size) {
            entry->first = first;
            store_release(&entry->size, symbol->st_size);
            return;
        }
    }
}

void stackring_allocators_note(struct events *events, struct module *module, struct elf_file *file)
{
    if (!events->wants_allocators || module->is_hidden)
        return;
    stackring_elf_functions(file, note, &(struct noting){events->programs->control, module});
    module->allocator_use.calls_extensions = calls_extensions(file);
}

void stackring_allocators_note_known(struct events *events)
{
    vector_for_each (module, &events->modules->by_id) {
        struct elf_file file = {0};

        if (*module && (*module)->fd >= 0 &&
            open_elf(events->common, &file, (*module)->fd, "", NULL) == 0)
            stackring_allocators_note(events, *module, &file);
        stackring_elf_close(&file);
    }
}

void stackring_allocators_forget(struct events *events, const struct module *module)
{
    for (size_t i = 0; events->wants_allocators && i < SR_ALLOCATORS; i++)
        if ((uint16_t)(events->programs->control->allocators[i].first >> STACKRING_BIT_MODULE) ==
            module->id)
            store_release(&events->programs->control->allocators[i].size, 0);
}
