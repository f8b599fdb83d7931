#include "libring/symbolize/finder.h"

#include "base/minmax.h"
#include "libring/stream/line_table.h"
#include "libring/stream/record.h"

#include "base/remote.h"
#include "libring/symbolize/kernel.h"

/* On the stream's clock, so that a capture gives the same names on every run. */
#define SWEEP_NS 1000000000ULL
#define IDLE_NS (10 * SWEEP_NS)

static void unload(struct finder *finder, struct module_tables *tables)
{
    stackring_symbols_free(&tables->symbols);
    vector_free(&tables->fdes);
    stackring_debug_close(tables->debug);
    stackring_go_lines_close(tables->go);
    finder->bytes -= tables->bytes;
    *tables = (struct module_tables){0};
}

/*
 * Only idle tables make way for others. Evicting those in use would have two large modules load
 * each other out for ever.
 */
void stackring_finder_begin(struct finder *finder)
{
    uint64_t now = stackring_reader_watermark(finder->reader);
    bool is_short = false, has_freed = false;

    finder->batch++;
    finder->out_of_memory = false;
    if (now - finder->swept_ns < SWEEP_NS)
        return;
    finder->swept_ns = now;
    vector_for_each (tables, &finder->modules)
        is_short |= tables->is_over_budget;
    for (size_t id = 0; id < finder->modules.count; id++) {
        struct module_tables *tables = &finder->modules.items[id];

        if (tables->serial && (tables->serial != finder_serial(finder, id) ||
                               (is_short && tables->used_ns + IDLE_NS < now))) {
            has_freed |= tables->bytes > 0;
            unload(finder, tables);
        }
    }
    vector_for_each (tables, &finder->modules)
        if (has_freed && tables->is_over_budget)
            unload(finder, tables);
    stackring_perf_maps_sweep(finder, false);
}

/* Remembers whose root leads to the module's files. NULL if the id names nothing. */
static struct module_tables *note_process(struct finder *finder,
                                          const struct stackring_sample *sample, uint16_t id)
{
    const struct stackring_process *process =
        stackring_reader_process(finder->reader, sample->process);
    uint64_t serial = finder_serial(finder, id);

    while (serial && finder->modules.count <= id && !finder->out_of_memory)
        finder->out_of_memory = !vector_push(&finder->modules, (struct module_tables){0});
    if (!serial || finder->modules.count <= id)
        return NULL;

    struct module_tables *tables = &finder->modules.items[id];

    if (tables->serial != serial)
        unload(finder, tables);
    tables->serial = serial;
    if (process || !sample->process || tables->process != sample->process)
        tables->uid = process ? process->uid : UINT32_MAX;
    tables->process = sample->process;
    return tables;
}

/* Also starts a search for the module's files. NULL if the id names nothing. */
static struct module_tables *tables_of(struct finder *finder, const struct stackring_sample *sample,
                                       uint16_t id, struct search *search)
{
    struct module_tables *tables = note_process(finder, sample, id);

    if (!tables)
        return NULL;
    tables->used_ns = sample->time_ns;
    search->places = &finder->places;
    search->module = stackring_reader_module(finder->reader, id);
    search->process = sample->process;
    search->uid = tables->uid;
    search->room = MAX(finder_room(finder) / 2, LEAST_ELF_ROOM);
    search->out_of_memory = search->is_forbidden = false;
    search->refused[0] = '\0';
    return tables;
}

/* Beside a sampler, a stalled mount must not hold up the ring. A report can wait for it. */
static bool limit_waits(const struct finder *finder)
{
    return stackring_limit_waits(finder->places.options.open_module != NULL);
}

int stackring_finder_stand_in(struct finder *finder, uint16_t id, uint64_t address,
                              struct stackring_sample *sample, struct stackring_frame *frame,
                              struct stackring_error *error)
{
    static const uint8_t frame_kinds[] = {
        [STACKRING_MODULE_KERNEL] = STACKRING_FRAME_KERNEL,
        [STACKRING_MODULE_KERNEL_MODULE] = STACKRING_FRAME_KERNEL,
        [STACKRING_MODULE_BPF] = STACKRING_FRAME_KERNEL,
        [STACKRING_MODULE_RUNTIME] = STACKRING_FRAME_MANAGED,
    };
    const struct stackring_module *module = stackring_reader_module(finder->reader, id);

    if (!module)
        return fail(error, EINVAL, "the stream has no module %u now; ask before it is retired", id);

    bool is_known =
        id < finder->modules.count && finder->modules.items[id].serial == finder_serial(finder, id);
    uint8_t kind = module->kind < ARRAY_SIZE(frame_kinds) ? frame_kinds[module->kind] : 0;

    finder->out_of_memory = false;
    *sample =
        (struct stackring_sample){.time_ns = stackring_reader_watermark(finder->reader),
                                  .process = is_known ? finder->modules.items[id].process : 0};
    *frame = (struct stackring_frame){
        .address = address, .module = id, .kind = kind ?: STACKRING_FRAME_NATIVE, .exact = true};
    return 0;
}

bool stackring_find_binary(struct finder *finder, const struct stackring_sample *sample,
                           uint16_t id, struct search *search, struct found_file *binary)
{
    bool were_limited = limit_waits(finder);
    bool is_found =
        tables_of(finder, sample, id, search) && stackring_search_binary(search, binary);

    stackring_limit_waits(were_limited);
    return is_found;
}

/* The stream's own range spares reading the file's unwind data, and outlasts the file. */
static struct range find_unnamed(struct finder *finder, struct search *search,
                                 struct module_tables *tables, const struct stackring_frame *frame)
{
    struct range kept = kept_function_range(finder, frame);

    if (kept.size)
        return kept;
    if (!tables->tried_fdes) {
        bool were_limited = limit_waits(finder);

        tables->tried_fdes = true;
        stackring_load_fdes(finder, search, tables);
        stackring_limit_waits(were_limited);
    }
    return stackring_fde_ranges_find(&tables->fdes, stackring_frame_lookup_address(frame));
}

struct function stackring_find_function(struct finder *finder,
                                        const struct stackring_sample *sample,
                                        const struct stackring_frame *frame)
{
    const struct stackring_symbol *kept = stackring_reader_symbol(finder->reader, sample, frame);
    uint64_t address = stackring_frame_lookup_address(frame);
    struct search search;

    /* The stream's own name wins: it was taken while the code was running. */
    if (kept) {
        const char *name = stackring_record_text(&kept->record, STACKRING_ATTRIBUTE_NAME);

        note_process(finder, sample, frame->module);
        return name ? (struct function){{kept->address, kept->size}, name, .is_from_stream = true}
                    : (struct function){kept_function_range(finder, frame)};
    }
    if (frame->kind == STACKRING_FRAME_JIT && !frame->module)
        return stackring_find_jit_function(finder, sample, address);
    if (frame_is_unread(frame))
        return (struct function){0};

    struct module_tables *tables = tables_of(finder, sample, frame->module, &search);

    if (!tables)
        return (struct function){0};
    if (!tables->tried_symbols) {
        bool were_limited = limit_waits(finder);

        stackring_load_symbols(finder, &search, tables);
        stackring_limit_waits(were_limited);
    }
    tables->tried_symbols = true;
    if (tables->kernel_base)
        return stackring_find_kernel_function(finder, &search, tables, address);

    const struct symbol *symbol = stackring_symbols_find(&tables->symbols, address);

    if (symbol)
        return (struct function){{symbol->address, symbol->size},
                                 symbol_name(&tables->symbols, symbol)};
    return (struct function){find_unnamed(finder, &search, tables, frame)};
}

static const char *kept_string(const struct finder *finder, uint16_t module, uint32_t id)
{
    const void *string = stackring_reader_string(finder->reader, module, id);

    return stackring_record_text(string, STACKRING_ATTRIBUTE_NAME);
}

static void name_lines(const struct finder *finder, uint16_t module,
                       const struct stackring_line *kept, size_t count, struct source_lines *lines)
{
    for (; lines->count < count; kept++)
        lines->items[lines->count++] =
            (struct source_line){.function = kept_string(finder, module, kept->function),
                                 .file = kept_string(finder, module, kept->file),
                                 .line = kept->line};
}

static void read_source(const struct finder *finder, const struct stackring_source *source,
                        struct source_lines *lines)
{
    size_t size;

    lines->is_approximate =
        stackring_record_attribute(&source->record, STACKRING_ATTRIBUTE_APPROXIMATE, &size) && size;

    const struct stackring_line *kept =
        stackring_record_attribute(&source->record, STACKRING_ATTRIBUTE_LINES, &size);

    if (size <= STACKRING_MAX_LINES * sizeof *kept)
        name_lines(finder, source->module, kept, size / sizeof *kept, lines);

    const uint32_t *starts =
        stackring_record_attribute(&source->record, STACKRING_ATTRIBUTE_START_LINES, &size);

    for (size_t i = 0; i < MIN(lines->count, size / sizeof *starts); i++)
        lines->items[i].start_line = starts[i];
}

/*
 * False if the stream has no source for the frame. Callers keep their own results, so this spares
 * the reader the record that stackring_reader_source() would make of a line table.
 */
static bool read_kept_lines(const struct finder *finder, const struct stackring_frame *frame,
                            struct source_lines *lines)
{
    const struct definition *module = finder_module(finder, frame->module);
    uint64_t address = stackring_frame_lookup_address(frame);
    const struct stackring_source *source =
        module ? map_get(&module->names.sources, address) : NULL;
    struct table_lines found;

    if (source) {
        read_source(finder, source, lines);
        return true;
    }
    if (!module || !stackring_line_tables_find(&module->names.line_tables, address, &found))
        return false;
    lines->is_approximate = found.is_approximate;
    name_lines(finder, frame->module, found.items, found.count, lines);
    return true;
}

void stackring_find_lines(struct finder *finder, const struct stackring_sample *sample,
                          const struct stackring_frame *frame, enum lines_effort effort,
                          struct source_lines *lines)
{
    struct search search;

    lines->count = 0;
    lines->is_approximate = lines->is_final = false;
    if (read_kept_lines(finder, frame, lines) || effort == LINES_IN_STREAM ||
        frame_is_managed(frame))
        return;

    struct module_tables *tables = tables_of(finder, sample, frame->module, &search);

    if (!tables)
        return;

    bool were_limited = limit_waits(finder);

    if (!tables->tried_lines || (tables->has_skipped_lines && effort == LINES_ANYWHERE)) {
        tables->tried_lines = true;
        tables->has_skipped_lines = false;
        stackring_load_lines(finder, &search, effort == LINES_IF_FLEETING, tables);
    }

    bool is_wanted = tables->is_fleeting || effort == LINES_ANYWHERE;

    if (is_wanted && tables->go) {
        stackring_go_lines_find(tables->go, stackring_frame_lookup_address(frame), lines);
    } else if (is_wanted && tables->debug) {
        struct budget budget = {finder_room(finder)};
        int result = stackring_debug_find(tables->debug, &search,
                                          stackring_frame_lookup_address(frame), &budget, lines);

        stackring_account_lines(finder, &search, result, &budget, tables);
        lines->is_final = result == 0;
    }
    stackring_limit_waits(were_limited);
}

uint32_t stackring_finder_miss(struct finder *finder, const struct stackring_frame *frame)
{
    const struct stackring_module *module = stackring_reader_module(finder->reader, frame->module);

    /* No file or option could supply the name. */
    if (frame_is_unread(frame))
        return 0;
    if (module && module->id < finder->modules.count)
        return stackring_failure_note(&finder->failures, module,
                                      finder->modules.items[module->id].cause, NULL, 1);
    if (frame->kind == STACKRING_FRAME_JIT)
        return stackring_failure_note(&finder->failures, NULL, CAUSE_NO_MAP, NULL, 1);
    return 0;
}

bool stackring_is_this_boot(const struct stackring_reader *reader)
{
    const void *header = stackring_reader_header(reader);
    const char *sampled = stackring_record_text(header, STACKRING_ATTRIBUTE_BOOT_ID);
    char now[BOOT_ID_SIZE];

    stackring_kernel_boot_id(now);
    return sampled && strcmp(sampled, now) == 0;
}

void stackring_finder_free(struct finder *finder)
{
    vector_for_each (tables, &finder->modules)
        unload(finder, tables);
    vector_free(&finder->modules);
    stackring_perf_maps_sweep(finder, true);
    stackring_map_free(&finder->perf_maps, NULL);
    stackring_kernel_names_free(&finder->kernel);
    stackring_failures_free(&finder->failures);
    stackring_search_places_free(&finder->places);
}
