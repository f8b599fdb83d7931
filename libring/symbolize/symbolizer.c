#include "libring/symbolize/demangle.h"
#include "libring/symbolize/modules.h"

#include <stackring/symbolizer.h>

enum {
    MAX_WITHOUT_MODULE = 1 << 16
};

/* The locations of one address, which differ in the frame's kind and flags. */
struct named {
    struct stackring_location location;
    struct named *next;
    char function[];
};

struct stackring_symbolizer {
    struct stackring_symbolizer_options options;
    struct module_cache modules;
    VECTOR(const struct stackring_location *) stack;
    uint64_t locations;
    char demangled[MAX_DEMANGLED];
};

static void free_named(void *value)
{
    for (struct named *named = value, *next; named; named = next) {
        next = named->next;
        free(named);
    }
}

int stackring_symbolizer_open(const struct stackring_reader *reader,
                              const struct stackring_symbolizer_options *options,
                              struct stackring_symbolizer **symbolizer,
                              struct stackring_error *error)
{
    struct stackring_symbolizer_options own;
    int result = stackring_options_read(&own, sizeof own, options, error);

    *symbolizer = NULL;
    if (result < 0)
        return result;
    *symbolizer = calloc(1, sizeof **symbolizer);
    if (!*symbolizer)
        return fail_no_memory(error);
    (*symbolizer)->options = own;
    (*symbolizer)->modules = (struct module_cache){.reader = reader, .release_result = free_named};
    return 0;
}

void stackring_symbolizer_close(struct stackring_symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    stackring_module_cache_free(&symbolizer->modules);
    vector_free(&symbolizer->stack);
    free(symbolizer);
}

/* The stream's own name wins: it was taken while the code was running. */
static const char *linker_name(struct stackring_symbolizer *symbolizer,
                               struct cached_module *module, uint64_t address)
{
    const struct stackring_symbol *kept = stackring_definitions_symbol(module->definition, address);

    if (kept)
        return stackring_record_text(&kept->record, STACKRING_ATTRIBUTE_NAME);

    const struct symbol *symbol = stackring_module_symbol(&symbolizer->modules, module, address);

    return symbol ? symbol_name(&module->symbols, symbol) : NULL;
}

static struct named *name_frame(struct stackring_symbolizer *symbolizer,
                                struct cached_module *module, const struct stackring_frame *frame)
{
    const char *function = NULL, *path = NULL;

    if (module->definition) {
        path =
            stackring_record_text(definition_record(module->definition), STACKRING_ATTRIBUTE_PATH);
        function = linker_name(symbolizer, module, stackring_frame_lookup_address(frame));
    }
    if (function && !symbolizer->options.mangled)
        function = stackring_demangle(function, symbolizer->demangled);

    size_t size = function ? strlen(function) + 1 : 0;
    struct named *named = calloc(1, sizeof *named + size);

    if (named)
        named->location = (struct stackring_location){
            .id = ++symbolizer->locations,
            .frame = *frame,
            .module = path,
            .function = function ? memcpy(named->function, function, size) : NULL,
        };
    return named;
}

static const struct stackring_location *locate(struct stackring_symbolizer *symbolizer,
                                               const struct stackring_frame *frame)
{
    struct cached_module *module = stackring_module_cache_get(&symbolizer->modules, frame->module);

    if (!module)
        return NULL;

    struct named *first = map_get(&module->addresses, frame->address), *named;

    for (named = first; named; named = named->next) {
        const struct stackring_frame *other = &named->location.frame;

        if (other->kind == frame->kind && other->exact == frame->exact &&
            other->guessed == frame->guessed)
            return &named->location;
    }
    named = name_frame(symbolizer, module, frame);
    if (!named || !map_put(&module->addresses, frame->address, named)) {
        free(named);
        return NULL;
    }
    named->next = first;
    return &named->location;
}

int stackring_symbolize(struct stackring_symbolizer *symbolizer,
                        const struct stackring_sample *sample,
                        const struct stackring_location *const **locations,
                        struct stackring_error *error)
{
    struct stackring_frames frames = stackring_sample_frames(sample);
    struct stackring_frame frame;
    struct cached_module *none = stackring_module_cache_get(&symbolizer->modules, 0);

    /* No retirement ever frees the frames that have no module. */
    if (none && none->addresses.count > MAX_WITHOUT_MODULE)
        stackring_map_free(&none->addresses, free_named);
    symbolizer->stack.count = 0;
    while (stackring_frames_next(&frames, &frame)) {
        const struct stackring_location *location = locate(symbolizer, &frame);

        if (!location || !vector_push(&symbolizer->stack, location))
            return fail_no_memory(error);
    }
    *locations = symbolizer->stack.items;
    return (int)symbolizer->stack.count;
}
