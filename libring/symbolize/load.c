/* Loads a module's symbols and debug data, within the budget, and says why if it cannot. */
#include "libring/symbolize/finder.h"

static void note(struct finder *finder, const struct search *search, enum failure_cause cause)
{
    stackring_failure_note(&finder->failures, search->module, cause,
                           cause == CAUSE_OTHER_BUILD ? search->refused : NULL, 0);
}

/* The frames may well have their functions from the stream, so nothing else would show this. */
static void note_forbidden(struct finder *finder, const struct search *search)
{
    note(finder, search, CAUSE_FORBIDDEN);
    stackring_definitions_warn((struct definitions *)stackring_reader_definitions(finder->reader),
                               STACKRING_WARNING_FILE_FORBIDDEN,
                               "this user may not open some of the sampled files, so their frames "
                               "have no lines; have the lines put into the stream, with "
                               "--keep-lines or --names all");
}

static bool has_section(struct found_file *file, const char *name)
{
    GElf_Shdr header;

    return file->elf.elf && stackring_elf_find_section(&file->elf, name, &header);
}

static uint64_t text_address(struct found_file *file)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf.elf, section));)
        if (gelf_getshdr(section, &header) &&
            strcmp(stackring_elf_section_name(&file->elf, &header), ".text") == 0)
            return header.sh_addr;
    return 0;
}

/* prelink moves a file, and leaves its build id and its debug file as they were. */
static bool find_bias(const struct search *search, struct found_file *binary,
                      struct found_file *debug, uint64_t *bias)
{
    uint64_t there = text_address(debug), here = binary->elf.elf ? text_address(binary) : 0;
    size_t size;
    const struct stackring_segment *segments =
        stackring_record_attribute(&search->module->record, STACKRING_ATTRIBUTE_SEGMENTS, &size);
    bool fits = here || !there || !size;

    *bias = here && there ? here - there : 0;
    for (size_t i = 0; i < size / sizeof *segments; i++)
        fits |= there - segments[i].address < segments[i].size;
    return fits;
}

static bool open_debug(struct search *search, struct found_file *binary, const char *section,
                       struct found_file *debug, uint64_t *bias)
{
    if (stackring_search_debug(search, section, debug) && !find_bias(search, binary, debug, bias))
        stackring_found_close(debug);
    return debug->elf.elf;
}

static bool add_from_files(struct finder *finder, struct search *search,
                           struct module_tables *tables)
{
    struct found_file binary, debug = {0};
    uint64_t bias = 0;
    bool has_binary = stackring_search_binary(search, &binary);
    bool added = !has_binary || stackring_symbols_add_elf(&tables->symbols, &binary.elf);

    tables->has_binary = has_binary;
    if (has_binary)
        search->refused[0] = '\0';
    tables->cause = has_binary             ? CAUSE_STRIPPED
                    : search->is_forbidden ? CAUSE_FORBIDDEN
                                           : CAUSE_MISSING;
    if (has_section(&binary, ".symtab")) {
        tables->cause = CAUSE_NO_SYMBOL;
    } else if (open_debug(search, &binary, ".symtab", &debug, &bias)) {
        added = added && stackring_symbols_add_debug(&tables->symbols, &debug.elf, bias);
        tables->cause = CAUSE_NO_SYMBOL;
    } else if (search->refused[0]) {
        note(finder, search, CAUSE_OTHER_BUILD);
    } else if (search->places->lacks_client && tables->cause != CAUSE_FORBIDDEN) {
        tables->cause = CAUSE_NO_CLIENT;
    } else if (has_binary && search->module->kind == STACKRING_MODULE_FILE &&
               stackring_search_is_reachable(search)) {
        tables->cause = CAUSE_STRIPPED_HERE;
    }
    if (binary.elf.budget.failure == -E2BIG || debug.elf.budget.failure == -E2BIG) {
        tables->is_over_budget = true;
        note(finder, search, CAUSE_MEMORY);
    }
    search->out_of_memory |=
        binary.elf.budget.failure == -ENOMEM || debug.elf.budget.failure == -ENOMEM;
    stackring_found_close(&binary);
    stackring_found_close(&debug);
    return added;
}

/* The name of a loadable module; NULL for the core. */
static const char *kernel_module_name(const struct stackring_module *module)
{
    if (module->kind == STACKRING_MODULE_KERNEL)
        return NULL;
    return stackring_record_text(&module->record, STACKRING_ATTRIBUTE_NAME) ?: "";
}

static uint64_t kernel_base_of(const struct stackring_module *module)
{
    const char *name = kernel_module_name(module);

    return name ? stackring_kernel_module_base(name) : stackring_kernel_base();
}

static void list_kernel_names(struct finder *finder, const struct search *search,
                              struct module_tables *tables)
{
    struct symbol_table *listed = &finder->kernel.listed;

    tables->tried_kernel_list = true;
    finder->bytes -= symbols_bytes(listed);
    listed->limit = finder_room(finder) / 2;
    if (!stackring_kernel_names_list(&finder->kernel, kernel_module_name(search->module),
                                     tables->kernel_base)) {
        if (symbols_are_too_many(listed))
            note(finder, search, CAUSE_MEMORY);
        tables->is_over_budget = symbols_are_too_many(listed);
        finder->out_of_memory |= !tables->is_over_budget;
        stackring_symbols_free(listed);
    }
    finder->bytes += symbols_bytes(listed);
}

struct function stackring_find_kernel_function(struct finder *finder, const struct search *search,
                                               struct module_tables *tables, uint64_t address)
{
    struct function found;

    /* Only a process that has a sampler can be expected to be allowed BPF. */
    if (finder->places.options.open_module &&
        stackring_kernel_names_ask(&finder->kernel, kernel_module_name(search->module),
                                   tables->kernel_base, address, &found))
        return found;
    if (!tables->tried_kernel_list)
        list_kernel_names(finder, search, tables);
    return stackring_kernel_names_find(&finder->kernel, tables->kernel_base, address);
}

static bool add_symbols(struct finder *finder, struct search *search, struct module_tables *tables)
{
    const struct stackring_module *module = search->module;
    bool is_opaque = module->flags & STACKRING_MODULE_OPAQUE;

    switch (module->kind) {
    case STACKRING_MODULE_FILE:
    case STACKRING_MODULE_VDSO:
        tables->cause = CAUSE_OPAQUE;
        return is_opaque || add_from_files(finder, search, tables);
    case STACKRING_MODULE_KERNEL:
    case STACKRING_MODULE_KERNEL_MODULE:
        tables->cause = CAUSE_KERNEL;
        if (!is_opaque && stackring_is_this_boot(finder->reader))
            tables->kernel_base = kernel_base_of(module);
        return true;
    default:
        tables->cause = CAUSE_NO_SYMBOL;
        return true;
    }
}

void stackring_load_symbols(struct finder *finder, struct search *search,
                            struct module_tables *tables)
{
    struct symbol_table *symbols = &tables->symbols;

    symbols->limit = finder_room(finder) / 2; /* the rest is for the file */

    bool loaded = add_symbols(finder, search, tables) && stackring_symbols_settle(symbols);

    finder->out_of_memory |= search->out_of_memory || (!loaded && !symbols_are_too_many(symbols));
    if (symbols_are_too_many(symbols)) {
        tables->is_over_budget = true;
        note(finder, search, CAUSE_MEMORY);
    }
    if (!loaded)
        stackring_symbols_free(symbols);
    tables->bytes += symbols_bytes(symbols);
    finder->bytes += symbols_bytes(symbols);
}

void stackring_load_fdes(struct finder *finder, struct search *search, struct module_tables *tables)
{
    struct found_file binary;

    if (tables->has_binary && stackring_search_binary(search, &binary)) {
        stackring_fde_ranges_read(&tables->fdes, &binary.elf, &tables->symbols);
        if (binary.elf.budget.failure)
            vector_free(&tables->fdes);
        if (binary.elf.budget.failure == -E2BIG) {
            tables->is_over_budget = true;
            note(finder, search, CAUSE_MEMORY);
        }
        search->out_of_memory |= binary.elf.budget.failure == -ENOMEM;
        stackring_found_close(&binary);
    }
    finder->out_of_memory |= search->out_of_memory;
    tables->bytes += tables->fdes.capacity * sizeof *tables->fdes.items;
    finder->bytes += tables->fdes.capacity * sizeof *tables->fdes.items;
}

void stackring_account_lines(struct finder *finder, const struct search *search, int result,
                             const struct budget *budget, struct module_tables *tables)
{
    if (tables->debug || tables->go) {
        tables->bytes += budget->used;
        finder->bytes += budget->used;
    }
    finder->out_of_memory |= result == -ENOMEM || search->out_of_memory;
    tables->is_over_budget |= result == -E2BIG;
    if (result == -E2BIG)
        note(finder, search, CAUSE_MEMORY);
    else if (result == -EBADMSG)
        note(finder, search, CAUSE_DAMAGED);
    else if (result == -ENOENT)
        note(finder, search, search->refused[0] ? CAUSE_OTHER_BUILD : CAUSE_PART_MISSING);
}

/* Leaves the file that has the module's lines in `debug`, if any. True if that is by Go's table. */
static bool find_lines(struct search *search, struct found_file *debug, uint64_t *bias)
{
    struct found_file binary;

    if (stackring_search_binary(search, &binary)) {
        search->refused[0] = '\0';
        search->is_forbidden = false;
    }

    bool has_dwarf = has_section(&binary, ".debug_info");

    if (!has_dwarf && (open_debug(search, &binary, ".debug_info", debug, bias) ||
                       !has_section(&binary, ".go.buildinfo"))) {
        stackring_found_close(&binary);
        return false;
    }
    *debug = binary;
    return !has_dwarf;
}

void stackring_load_lines(struct finder *finder, struct search *search, bool only_if_fleeting,
                          struct module_tables *tables)
{
    struct budget budget = {finder_room(finder)};
    struct found_file debug;
    uint64_t bias = 0;

    if (!module_is_elf(search->module))
        return;

    bool is_go = find_lines(search, &debug, &bias);

    finder->out_of_memory |= search->out_of_memory;
    if (!debug.elf.elf) {
        if (search->refused[0])
            note(finder, search, CAUSE_OTHER_BUILD);
        else if (search->is_forbidden)
            note_forbidden(finder, search);
        return;
    }
    tables->is_fleeting = debug.is_inside || !stackring_search_is_reachable(search);
    search->refused[0] = '\0';
    if (only_if_fleeting && !tables->is_fleeting) {
        tables->has_skipped_lines = true;
        stackring_found_close(&debug);
        return;
    }

    int result = is_go ? stackring_go_lines_open(&debug, &budget, &tables->go)
                       : stackring_debug_open(search, &debug, bias, &budget, &tables->debug);

    stackring_account_lines(finder, search, result, &budget, tables);
}
