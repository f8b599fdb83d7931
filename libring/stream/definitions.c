#include "libring/stream/definitions.h"

#include "libring/stream/line_table.h"
#include "libring/stream/record.h"

/* A symbol or a function range. */
struct kept_range {
    struct range range;
    _Alignas(STACKRING_ALIGNMENT) uint8_t bytes[];
};

#define DEFAULT_MAX_MEMORY (1ULL << 30)

/* With the allocator's share, and that of the map or tree. */
static size_t cost_of(const struct stackring_record *record)
{
    return record_size(record) + 96;
}

void stackring_definitions_warn(struct definitions *definitions, enum stackring_warning_code code,
                                const char *message)
{
    struct stackring_warning head = {.code = (uint16_t)code};
    struct encoder encoder = {0};

    stackring_encode_head(&encoder, STACKRING_RECORD_WARNING, &head, sizeof head);
    stackring_encode_text(&encoder, STACKRING_ATTRIBUTE_MESSAGE, message);
    if (stackring_encoded(&encoder))
        stackring_warnings_add(&definitions->warnings, (void *)stackring_encoded(&encoder));
    vector_free(&encoder.bytes);
}

/* Takes room, or counts a drop. Names leave the last eighth to definitions, which matter more. */
static bool take_room(struct definitions *definitions, struct kept_names *names, size_t bytes)
{
    uint64_t most = definitions->max_memory ?: DEFAULT_MAX_MEMORY;

    if (definitions->bytes + bytes > (names ? most - most / 8 : most)) {
        if (definitions->dropped++ == 0)
            stackring_definitions_warn(definitions, STACKRING_WARNING_DEFINITIONS_DROPPED,
                                       "the stream's names and definitions do not fit the reader's "
                                       "memory, so some frames lack them; raise the reader's cap");
        return false;
    }
    definitions->bytes += bytes;
    if (names)
        names->bytes += bytes;
    return true;
}

static void free_definition(void *value)
{
    struct definition *definition = value;

    if (!definition)
        return;
    stackring_ranges_free(&definition->names.symbols, free);
    stackring_ranges_free(&definition->names.function_ranges, free);
    stackring_map_free(&definition->names.strings, free);
    stackring_map_free(&definition->names.sources, free);
    stackring_ranges_free(&definition->names.line_tables, free);
    stackring_map_free(&definition->names.table_sources, free);
    free(definition);
}

static size_t own_cost(const struct stackring_record *record)
{
    return sizeof(struct definition) + cost_of(record);
}

/* Takes a definition out of its map already, or NULL. */
static void discard(struct definitions *definitions, struct definition *definition)
{
    if (definition)
        definitions->bytes -= own_cost(definition_record(definition)) + definition->names.bytes;
    free_definition(definition);
}

static struct kept_names *names_of(const struct definitions *definitions, uint16_t module,
                                   uint64_t process)
{
    struct definition *owner =
        module ? map_get(&definitions->by_type[STACKRING_RECORD_MODULE], module)
               : map_get(&definitions->by_type[STACKRING_RECORD_PROCESS], process);

    return owner ? &owner->names : NULL;
}

const struct kept_names *stackring_definitions_names(const struct definitions *definitions,
                                                     uint16_t module, uint64_t process)
{
    return names_of(definitions, module, process);
}

static const void *record_at(const struct range_set *set, uint64_t address)
{
    const struct kept_range *kept = ranges_at(set, address);

    return kept ? kept->bytes : NULL;
}

const struct stackring_symbol *stackring_kept_symbol(const struct kept_names *names,
                                                     uint64_t address)
{
    return names ? record_at(&names->symbols, address) : NULL;
}

const struct stackring_function_range *stackring_kept_function_range(const struct kept_names *names,
                                                                     uint64_t address)
{
    return names ? record_at(&names->function_ranges, address) : NULL;
}

/* The record takes the place of those that it overlaps. `set` is one of those in `names`. */
static bool keep_range(struct definitions *definitions, struct kept_names *names,
                       struct range_set *set, struct range range,
                       const struct stackring_record *record)
{
    if (!range_is_valid(range))
        return true;

    names->changes++;
    for (struct kept_range *old; (old = stackring_ranges_take(set, range)); free(old)) {
        names->replacements++;
        names->bytes -= cost_of((void *)old->bytes);
        definitions->bytes -= cost_of((void *)old->bytes);
    }
    if (!take_room(definitions, names, cost_of(record)))
        return true;

    struct kept_range *kept = malloc(sizeof *kept + record_size(record));

    if (!kept)
        return false;
    kept->range = range;
    memcpy(kept->bytes, record, record_size(record));
    return stackring_ranges_replace(set, &kept->range);
}

static bool add_symbol(struct definitions *definitions, const struct stackring_symbol *symbol)
{
    struct kept_names *names = names_of(definitions, symbol->module, symbol->process);

    return !names || keep_range(definitions, names, &names->symbols,
                                (struct range){symbol->address, symbol->size}, &symbol->record);
}

static bool add_function_range(struct definitions *definitions,
                               const struct stackring_function_range *function)
{
    struct kept_names *names = names_of(definitions, function->module, 0);

    return !names ||
           keep_range(definitions, names, &names->function_ranges,
                      (struct range){function->address, function->size}, &function->record);
}

/* The first record for a key stands. `map` is one of those in `names`. */
static bool keep_once(struct definitions *definitions, struct kept_names *names, struct map *map,
                      uint64_t key, const struct stackring_record *record)
{
    if (map_get(map, key) || !take_room(definitions, names, cost_of(record)))
        return true;

    void *copy = record_copy(record);

    if (copy && map_put(map, key, copy))
        return true;
    free(copy);
    return false;
}

static bool add_string(struct definitions *definitions, const struct stackring_string *string)
{
    struct kept_names *names = names_of(definitions, string->module, 0);

    return !names || keep_once(definitions, names, &names->strings, string->id, &string->record);
}

static bool add_source(struct definitions *definitions, const struct stackring_source *source)
{
    struct kept_names *names = names_of(definitions, source->module, 0);

    return !names ||
           keep_once(definitions, names, &names->sources, source->address, &source->record);
}

static bool add_line_table(struct definitions *definitions,
                           const struct stackring_line_table *table)
{
    struct kept_names *names = names_of(definitions, table->module, 0);

    return !names || !take_room(definitions, names, cost_of(&table->record)) ||
           stackring_line_tables_add(&names->line_tables, table);
}

static void make_source(struct definitions *definitions, struct kept_names *names, uint16_t module,
                        uint64_t address)
{
    struct stackring_source head = {.module = module, .address = address};
    struct encoder encoder = {0};
    struct table_lines lines;

    if (!stackring_line_tables_find(&names->line_tables, address, &lines))
        return;
    stackring_encode_head(&encoder, STACKRING_RECORD_SOURCE, &head, sizeof head);
    stackring_encode_attribute(&encoder, STACKRING_ATTRIBUTE_LINES, lines.items,
                               lines.count * sizeof *lines.items);
    if (lines.is_approximate)
        stackring_encode_attribute(&encoder, STACKRING_ATTRIBUTE_APPROXIMATE, "\1", 1);

    const struct stackring_record *record = stackring_encoded(&encoder);

    if (record)
        keep_once(definitions, names, &names->table_sources, address, record);
    vector_free(&encoder.bytes);
}

const struct stackring_source *stackring_definitions_source(const struct definitions *definitions,
                                                            uint16_t module, uint64_t address)
{
    struct kept_names *names = names_of(definitions, module, 0);
    const struct stackring_source *source = names ? map_get(&names->sources, address) : NULL;

    if (source || !names)
        return source;
    if (!map_get(&names->table_sources, address))
        make_source((struct definitions *)definitions, names, module, address);
    return map_get(&names->table_sources, address);
}

static bool keep(struct definitions *definitions, const struct stackring_record *record,
                 uint64_t id)
{
    struct map *map = &definitions->by_type[record->type];
    struct definition *old = map_get(map, id);

    /* The header, the watermark and whatever takes no more room are always kept. An old definition
     * must not pass for the new. */
    if (id == 0 || (old && record_size(record) <= record_size(definition_record(old)))) {
        definitions->bytes += own_cost(record);
    } else if (!take_room(definitions, NULL, own_cost(record))) {
        discard(definitions, stackring_map_remove(map, id));
        return true;
    }

    struct definition *definition = calloc(1, sizeof *definition + record_size(record));

    if (!definition || !map_put(map, id, definition)) {
        definitions->bytes -= own_cost(record);
        free(definition);
        return false;
    }
    if (old && record->type == STACKRING_RECORD_PROCESS) {
        definition->names = old->names;
        old->names = (struct kept_names){0};
    }
    discard(definitions, old);
    definition->serial = ++definitions->serials;
    memcpy(definition->bytes, record, record_size(record));
    return true;
}

/* False if records of its type are not kept by id. */
static bool id_of(const struct stackring_record *record, uint64_t *id)
{
    switch (record->type) {
    case STACKRING_RECORD_EVENT:
        *id = ((const struct stackring_event *)record)->id;
        return true;
    case STACKRING_RECORD_TARGET:
        *id = ((const struct stackring_target *)record)->id;
        return true;
    case STACKRING_RECORD_PROCESS:
        *id = ((const struct stackring_process *)record)->key;
        return true;
    case STACKRING_RECORD_CGROUP:
        *id = ((const struct stackring_cgroup *)record)->id;
        return true;
    case STACKRING_RECORD_MODULE:
        *id = ((const struct stackring_module *)record)->id;
        return true;
    default:
        return false;
    }
}

bool stackring_definitions_add(struct definitions *definitions,
                               const struct stackring_record *record)
{
    uint64_t id;

    if (id_of(record, &id))
        return id == 0 || keep(definitions, record, id);
    switch (record->type) {
    case STACKRING_RECORD_HEADER:
    case STACKRING_RECORD_WATERMARK:
        return keep(definitions, record, 0);
    case STACKRING_RECORD_COUNTS:
        return keep(definitions, record, ((const struct stackring_counts *)record)->event);
    case STACKRING_RECORD_SYMBOL:
        return add_symbol(definitions, (const void *)record);
    case STACKRING_RECORD_FUNCTION_RANGE:
        return add_function_range(definitions, (const void *)record);
    case STACKRING_RECORD_STRING:
        return add_string(definitions, (const void *)record);
    case STACKRING_RECORD_SOURCE:
        return add_source(definitions, (const void *)record);
    case STACKRING_RECORD_LINE_TABLE:
        return add_line_table(definitions, (const void *)record);
    case STACKRING_RECORD_WARNING:
        return stackring_warnings_add(&definitions->warnings, (const void *)record);
    case STACKRING_RECORD_RETIREMENT:
        definitions->retiring = *(const struct stackring_retirement *)record;
        return true;
    default:
        return true;
    }
}

static bool overlaps_function_range(const struct definitions *definitions,
                                    const struct stackring_function_range *function)
{
    const struct kept_names *names = names_of(definitions, function->module, 0);

    return names && stackring_ranges_find(&names->function_ranges,
                                          (struct range){function->address, function->size});
}

bool stackring_definitions_would_replace(const struct definitions *definitions,
                                         const struct stackring_record *record)
{
    const struct stackring_symbol *symbol = (const void *)record;
    uint64_t id;

    if (id_of(record, &id))
        return definitions_find(definitions, record->type, id);
    if (record->type == STACKRING_RECORD_FUNCTION_RANGE)
        return overlaps_function_range(definitions, (const void *)record);
    if (record->type != STACKRING_RECORD_SYMBOL)
        return false;

    const struct kept_names *names = names_of(definitions, symbol->module, symbol->process);

    /* In a process, even an address that had no name may have held other code. */
    return names &&
           (!symbol->module ||
            stackring_ranges_find(&names->symbols, (struct range){symbol->address, symbol->size}));
}

uint64_t stackring_definitions_watermark(const struct definitions *definitions)
{
    const struct stackring_watermark *watermark = (const void *)definition_record(
        definitions_find(definitions, STACKRING_RECORD_WATERMARK, 0));
    const struct stackring_header *header =
        (const void *)definition_record(definitions_find(definitions, STACKRING_RECORD_HEADER, 0));

    if (watermark)
        return watermark->time_ns;
    return header ? header->time_ns : 0;
}

void stackring_definitions_retire(struct definitions *definitions)
{
    uint16_t type = definitions->retiring.type;

    if (type >= STACKRING_RECORD_TARGET && type <= STACKRING_RECORD_MODULE) {
        discard(definitions,
                stackring_map_remove(&definitions->by_type[type], definitions->retiring.id));
        stackring_warnings_retire(&definitions->warnings, &definitions->retiring,
                                  stackring_definitions_watermark(definitions));
    }
    definitions->retiring = (struct stackring_retirement){0};
}

void stackring_definitions_free(struct definitions *definitions)
{
    for (size_t type = 0; type < ARRAY_SIZE(definitions->by_type); type++)
        stackring_map_free(&definitions->by_type[type], free_definition);
    stackring_warnings_free(&definitions->warnings);
}
