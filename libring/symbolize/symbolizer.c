/* Turns batches of samples into stacks of locations, each of which is made once. */
#include "base/minmax.h"
#include "base/text.h"
#include "libring/symbolize/demangle.h"
#include "libring/symbolize/finder.h"

#include <stdio.h>

enum {
    KNOWN_FLAGS =
        STACKRING_SYMBOLIZER_MANGLED | STACKRING_SYMBOLIZER_NO_LINES | STACKRING_SYMBOLIZER_OFFLINE,
    MAX_WITHOUT_MODULE = 16 << 20, /* bytes; no retirement ever frees such frames */
    LEAST_FOR_BATCH = 64 << 20,    /* bytes */
    MAX_STACK_LOCATIONS = 1 << 18,
    MAX_BATCH_LOCATIONS = 1 << 24,
};

/* The locations of a frame. Those in a list have the same address. */
struct named {
    struct named *next;
    const struct name *symbol;
    uint64_t changes; /* that could affect it, when it was last known to be right */
    uint32_t count;
    uint32_t failure; /* if it has no name: the position of its module's failure, + 1 */
    bool is_from_stream;
    bool is_sampled; /* so that its lack of a name has been counted */
    struct stackring_location locations[];
};

/* Text that locations share. */
struct name {
    char *demangled; /* NULL until it is needed; may be `text` */
    char text[];
};

struct module_results {
    uint64_t serial;
    struct map by_address, names;
    const char *build_id, *file_hash; /* among `names` */
    size_t bytes;
};

struct stackring_symbolizer {
    struct finder finder;
    VECTOR(struct module_results) modules; /* by id */
    size_t bytes;
    uint64_t last_id, swept_ns, samples;
    VECTOR(struct stackring_stack) stacks;
    VECTOR(const struct stackring_location *) locations;
    const struct stackring_location
        *located[STACKRING_MAX_LINES]; /* by stackring_symbolizer_locate() */
    struct source_lines lines;
    char demangled[MAX_DEMANGLED];
};

static void free_named(void *value)
{
    for (struct named *named = value, *next; named; named = next) {
        next = named->next;
        free(named);
    }
}

static void free_name(void *value)
{
    struct name *name = value;

    if (name->demangled != name->text)
        free(name->demangled);
    free(name);
}

static void forget(struct stackring_symbolizer *symbolizer, struct module_results *results)
{
    stackring_map_free(&results->by_address, free_named);
    stackring_map_free(&results->names, free_name);
    symbolizer->bytes -= results->bytes;
    *results = (struct module_results){0};
}

static int take_options(struct search_places *places,
                        const struct stackring_symbolizer_options *given,
                        struct stackring_error *error)
{
    struct stackring_symbolizer_options *options = &places->options;
    int result = stackring_options_read(options, sizeof *options, given, error);

    if (result < 0)
        return result;
    if (options->flags & ~(uint32_t)KNOWN_FLAGS)
        return fail(error, EINVAL, "a flag is newer than this library; upgrade stackring");
    options->max_files = options->max_files ?: 64;
    options->max_memory = options->max_memory ?: 2ULL << 30;
    if (!vector_reserve(&places->folders, options->folder_count))
        return fail_no_memory(error);
    for (size_t i = 0; i < options->folder_count; i++) {
        if (!(places->folders.items[i] = realpath(options->folders[i], NULL)))
            return fail(error, errno,
                        "cannot look for symbols in %s: %m; give a folder that exists",
                        options->folders[i]);
        places->folders.count++;
    }
    return 0;
}

int stackring_symbolizer_open(const struct stackring_reader *reader,
                              const struct stackring_symbolizer_options *options,
                              struct stackring_symbolizer **opened, struct stackring_error *error)
{
    struct stackring_symbolizer *symbolizer = calloc(1, sizeof *symbolizer);

    *opened = NULL;
    if (!symbolizer)
        return fail_no_memory(error);
    symbolizer->finder.reader = reader;

    int result = take_options(&symbolizer->finder.places, options, error);

    if (result < 0)
        stackring_symbolizer_close(symbolizer);
    else
        *opened = symbolizer;
    return result;
}

void stackring_symbolizer_close(struct stackring_symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    vector_for_each (results, &symbolizer->modules)
        forget(symbolizer, results);
    vector_free(&symbolizer->modules);
    stackring_finder_free(&symbolizer->finder);
    vector_free(&symbolizer->stacks);
    vector_free(&symbolizer->locations);
    free(symbolizer);
}

struct finder *stackring_symbolizer_finder(struct stackring_symbolizer *symbolizer)
{
    return &symbolizer->finder;
}

const struct stackring_shortfall *
stackring_symbolizer_shortfall(const struct stackring_symbolizer *symbolizer, size_t index)
{
    const struct symbolization_failures *failures = &symbolizer->finder.failures;

    if (index >= failures->all.count)
        return NULL;
    failures->all.items[index].public.all_samples = symbolizer->samples;
    return &failures->all.items[index].public;
}

static void *allocate(struct stackring_symbolizer *symbolizer, struct module_results *results,
                      size_t size)
{
    const size_t overhead = 64; /* the allocator's, and a share of a map */
    void *block = calloc(1, size);

    symbolizer->finder.out_of_memory |= !block;
    results->bytes += size + overhead;
    symbolizer->bytes += size + overhead;
    return block;
}

static struct name *share(struct stackring_symbolizer *symbolizer, struct module_results *results,
                          const char *text)
{
    size_t length = text ? strnlen(text, MAX_SYMBOL_NAME) : 0;
    struct name *name;

    if (length == 0)
        return NULL;

    uint64_t key = stackring_map_hash(text, length);

    for (; (name = map_get(&results->names, key)); key++)
        if (strncmp(name->text, text, length) == 0 && !name->text[length])
            return name;
    name = allocate(symbolizer, results, sizeof *name + length + 1);
    if (name && map_put(&results->names, key, name)) {
        memcpy(name->text, text, length);
        return name;
    }
    free(name);
    symbolizer->finder.out_of_memory = true;
    return NULL;
}

static void set_function(struct stackring_symbolizer *symbolizer, struct module_results *results,
                         struct name *name, struct stackring_location *location)
{
    if (!name)
        return;
    if (!name->demangled) {
        const char *text =
            (symbolizer->finder.places.options.flags & STACKRING_SYMBOLIZER_MANGLED) ||
                    frame_is_managed(&location->frame)
                ? name->text
                : stackring_demangle(name->text, symbolizer->demangled);
        size_t size = strlen(text) + 1;
        char *copy = text == name->text ? NULL : allocate(symbolizer, results, size);

        name->demangled = copy ? memcpy(copy, text, size) : name->text;
    }
    location->linker_name = name->text;
    location->function = name->demangled;
}

static const char *share_hex(struct stackring_symbolizer *symbolizer,
                             struct module_results *results, const struct stackring_record *module,
                             uint16_t attribute)
{
    char hex[2 * MAX_BUILD_ID + 1];
    size_t size;
    const void *bytes = stackring_record_attribute(module, attribute, &size);
    const struct name *name =
        share(symbolizer, results, stackring_text_hex(bytes, MIN(size, MAX_BUILD_ID), hex));

    return name ? name->text : NULL;
}

/* Any new symbol may override a name from a file, but only a replacement one from the stream. */
static uint64_t changes_for(const struct named *named, const struct definition *module)
{
    if (!module)
        return 0;
    return named->is_from_stream ? module->names.replacements : module->names.changes;
}

static void note_checked(struct named *named, const struct definition *module,
                         const struct function *function)
{
    named->is_from_stream = function->is_from_stream;
    named->changes = changes_for(named, module);
}

/* The function that was called has its symbol's name, which is the same with or without lines. */
static struct named *name_frame(struct stackring_symbolizer *symbolizer,
                                struct module_results *results,
                                const struct stackring_sample *sample,
                                const struct stackring_frame *frame)
{
    struct finder *finder = &symbolizer->finder;
    struct source_lines *lines = &symbolizer->lines;
    struct function function = stackring_find_function(finder, sample, frame);
    struct name *symbol = share(symbolizer, results, function.name);
    const void *module = stackring_reader_module(finder->reader, frame->module);
    char path[PATH_MAX];

    if (!results->by_address.count) {
        results->build_id =
            share_hex(symbolizer, results, module, STACKRING_ATTRIBUTE_GNU_BUILD_ID);
        results->file_hash = share_hex(symbolizer, results, module, STACKRING_ATTRIBUTE_FILE_HASH);
    }
    lines->count = 0;
    if (!(finder->places.options.flags & STACKRING_SYMBOLIZER_NO_LINES))
        stackring_find_lines(finder, sample, frame, LINES_ANYWHERE, lines);
    if (lines->count == 0)
        lines->items[lines->count++] = (struct source_line){0};

    struct named *named =
        allocate(symbolizer, results, sizeof *named + lines->count * sizeof *named->locations);

    if (named) {
        named->symbol = symbol;
        note_checked(named, finder_module(finder, frame->module), &function);
    }
    for (size_t i = 0; named && i < lines->count; i++) {
        const struct source_line *line = &lines->items[i];
        struct stackring_location *location = &named->locations[named->count++];
        const struct name *file = share(symbolizer, results, source_path(line, path));

        *location = (struct stackring_location){
            .id = ++symbolizer->last_id,
            .frame = *frame,
            .module = stackring_record_text(module, STACKRING_ATTRIBUTE_PATH),
            .file = file ? file->text : NULL,
            .line = line->line,
            .start_line = line->start_line,
            .inlined = i + 1 < lines->count,
            .approximate = lines->is_approximate,
            .language = stackring_reader_language(finder->reader, frame),
            .build_id = results->build_id,
            .go_build_id = stackring_record_text(module, STACKRING_ATTRIBUTE_GO_BUILD_ID),
            .file_hash = results->file_hash,
        };
        if (!location->inlined)
            location->function_address = function.range.start;
        set_function(symbolizer, results,
                     symbol && !location->inlined ? symbol
                                                  : share(symbolizer, results, line->function),
                     location);
    }
    return named;
}

/* A later symbol may rename an address. A JIT frame's name depends on its process and time too. */
static bool is_same(struct stackring_symbolizer *symbolizer, struct named *named,
                    const struct definition *module, const struct stackring_sample *sample,
                    const struct stackring_frame *frame)
{
    const struct stackring_location *known = &named->locations[named->count - 1];

    if (known->frame.kind != frame->kind || known->frame.exact != frame->exact ||
        known->frame.guessed != frame->guessed)
        return false;
    if (frame->module && named->changes == changes_for(named, module))
        return true;

    struct function now = stackring_find_function(&symbolizer->finder, sample, frame);

    if (now.range.start != known->function_address)
        return false;
    if (now.name ? !named->symbol || strncmp(now.name, named->symbol->text, MAX_SYMBOL_NAME) != 0
                 : named->symbol != NULL)
        return false;
    note_checked(named, module, &now);
    return true;
}

static struct named *locate(struct stackring_symbolizer *symbolizer,
                            const struct stackring_sample *sample,
                            const struct stackring_frame *frame)
{
    const struct definition *module = finder_module(&symbolizer->finder, frame->module);
    uint64_t serial = module ? module->serial : 0;

    while (symbolizer->modules.count <= frame->module)
        if (!vector_push(&symbolizer->modules, (struct module_results){0}))
            return NULL;

    struct module_results *results = &symbolizer->modules.items[frame->module];

    if (results->serial != serial)
        forget(symbolizer, results);
    results->serial = serial;

    struct named *first = map_get(&results->by_address, frame->address), *named;

    for (named = first; named; named = named->next)
        if (is_same(symbolizer, named, module, sample, frame))
            return named;
    named = name_frame(symbolizer, results, sample, frame);
    if (!named || symbolizer->finder.out_of_memory ||
        !map_put(&results->by_address, frame->address, named)) {
        free(named);
        return NULL;
    }
    named->next = first;
    return named;
}

/* Results that outgrow their share of the memory are made again. */
static void make_room(struct stackring_symbolizer *symbolizer)
{
    struct finder *finder = &symbolizer->finder;
    bool is_full = symbolizer->bytes > finder->places.options.max_memory / RESULTS_SHARE;

    stackring_finder_begin(finder);
    if (!is_full && symbolizer->swept_ns == finder->swept_ns)
        return;
    symbolizer->swept_ns = finder->swept_ns;
    for (size_t id = 0; id < symbolizer->modules.count; id++) {
        struct module_results *results = &symbolizer->modules.items[id];

        if (is_full || results->serial != finder_serial(&symbolizer->finder, id) ||
            (id == 0 && results->bytes > MAX_WITHOUT_MODULE))
            forget(symbolizer, results);
    }
}

#define OVERFULL "the names of one batch do not fit the symbolizer's memory; raise --symbol-memory"

/* Results are let go only between batches. */
static bool is_overfull(const struct stackring_symbolizer *symbolizer)
{
    return symbolizer->bytes > MAX(symbolizer->finder.places.options.max_memory, LEAST_FOR_BATCH);
}

static int add_stack(struct stackring_symbolizer *symbolizer, const struct stackring_sample *sample,
                     struct stackring_error *error)
{
    struct stackring_frames frames = stackring_sample_frames(sample);
    struct stackring_frame frame;
    size_t before = symbolizer->locations.count;

    symbolizer->samples++;
    while (stackring_frames_next(&frames, &frame)) {
        struct named *named = locate(symbolizer, sample, &frame);

        if (!named || !vector_reserve(&symbolizer->locations, named->count))
            return fail_no_memory(error);
        if (!named->is_sampled && !named->locations[named->count - 1].function)
            named->failure = stackring_finder_miss(&symbolizer->finder, &frame);
        named->is_sampled = true;
        if (named->failure && symbolizer->locations.count == before)
            symbolizer->finder.failures.all.items[named->failure - 1].public.samples++;
        for (size_t i = 0; i < named->count; i++)
            symbolizer->locations.items[symbolizer->locations.count++] = &named->locations[i];
        if (symbolizer->locations.count - before > MAX_STACK_LOCATIONS)
            return fail(error, E2BIG,
                        "a stack has more than %d frames and inlined calls; give --no-inline",
                        MAX_STACK_LOCATIONS);
        if (is_overfull(symbolizer))
            return fail(error, E2BIG, OVERFULL);
    }
    if (symbolizer->locations.count > MAX_BATCH_LOCATIONS)
        return fail(error, E2BIG,
                    "a batch has more than %d locations; pass fewer records at a time",
                    MAX_BATCH_LOCATIONS);
    if (!vector_push(&symbolizer->stacks,
                     (struct stackring_stack){sample, NULL, symbolizer->locations.count - before}))
        return fail_no_memory(error);
    return 0;
}

int stackring_symbolize(struct stackring_symbolizer *symbolizer,
                        const struct stackring_record *const *records, size_t count,
                        const struct stackring_stack **stacks, struct stackring_error *error)
{
    int result = vector_reserve(&symbolizer->locations, 0) ? 0 : fail_no_memory(error);
    size_t at = 0;

    make_room(symbolizer);
    symbolizer->stacks.count = symbolizer->locations.count = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        if (records[i]->type == STACKRING_RECORD_SAMPLE)
            result = add_stack(symbolizer, (const void *)records[i], error);
    vector_for_each (stack, &symbolizer->stacks) {
        stack->locations = symbolizer->locations.items + at;
        at += stack->depth;
    }
    *stacks = symbolizer->stacks.items;
    return result < 0 ? result : (int)symbolizer->stacks.count;
}

int stackring_symbolizer_locate(struct stackring_symbolizer *symbolizer, uint16_t module,
                                uint64_t address,
                                const struct stackring_location *const **locations,
                                struct stackring_error *error)
{
    struct stackring_sample sample;
    struct stackring_frame frame;
    int result =
        stackring_finder_stand_in(&symbolizer->finder, module, address, &sample, &frame, error);

    if (result < 0)
        return result;
    if (is_overfull(symbolizer))
        return fail(error, E2BIG, OVERFULL);

    const struct named *named = locate(symbolizer, &sample, &frame);

    if (!named)
        return fail_no_memory(error);
    for (size_t i = 0; i < named->count; i++)
        symbolizer->located[i] = &named->locations[i];
    *locations = symbolizer->located;
    return (int)named->count;
}
