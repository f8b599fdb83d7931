#include "libring/stream/definitions.h"

static void free_definition(void *value)
{
    struct definition *definition = value;

    if (!definition)
        return;
    vector_for_each (symbol, &definition->symbols)
        free(symbol->record);
    vector_free(&definition->symbols);
    free(definition);
}

static bool add_symbol(struct definitions *definitions, const struct stackring_symbol *record)
{
    struct definition *module =
        map_get(&definitions->by_type[STACKRING_RECORD_MODULE], record->module);

    if (!module)
        return true;

    struct defined_symbol symbol = {record->address, malloc(record_size(&record->record))};
    size_t rank = vector_rank(&module->symbols, address, record->address);

    if (!symbol.record || !vector_splice(&module->symbols, rank, 0, &symbol, 1)) {
        free(symbol.record);
        return false;
    }
    memcpy(symbol.record, record, record_size(&record->record));
    return true;
}

static bool keep(struct definitions *definitions, const struct stackring_record *record,
                 uint64_t id)
{
    struct map *map = &definitions->by_type[record->type];
    struct definition *old = map_get(map, id);
    struct definition *definition = calloc(1, sizeof *definition + record_size(record));

    if (!definition || !map_put(map, id, definition)) {
        free(definition);
        return false;
    }
    free_definition(old);
    definition->serial = ++definitions->serials;
    memcpy(definition->bytes, record, record_size(record));
    return true;
}

bool stackring_definitions_add(struct definitions *definitions,
                               const struct stackring_record *record)
{
    switch (record->type) {
    case STACKRING_RECORD_HEADER:
        return keep(definitions, record, 0);
    case STACKRING_RECORD_EVENT:
        return keep(definitions, record, ((const struct stackring_event *)record)->id);
    case STACKRING_RECORD_TARGET:
        return keep(definitions, record, ((const struct stackring_target *)record)->id);
    case STACKRING_RECORD_PROCESS:
        return keep(definitions, record, ((const struct stackring_process *)record)->key);
    case STACKRING_RECORD_CGROUP:
        return keep(definitions, record, ((const struct stackring_cgroup *)record)->id);
    case STACKRING_RECORD_MODULE:
        return keep(definitions, record, ((const struct stackring_module *)record)->id);
    case STACKRING_RECORD_COUNTS:
        return keep(definitions, record, ((const struct stackring_counts *)record)->event);
    case STACKRING_RECORD_SYMBOL:
        return add_symbol(definitions, (const struct stackring_symbol *)record);
    default:
        return true;
    }
}

void stackring_definitions_retire(struct definitions *definitions, uint16_t type, uint64_t id)
{
    if (type >= STACKRING_RECORD_TARGET && type <= STACKRING_RECORD_MODULE)
        free_definition(stackring_map_remove(&definitions->by_type[type], id));
}

const struct stackring_symbol *stackring_definitions_symbol(const struct definition *module,
                                                            uint64_t address)
{
    size_t rank = vector_rank(&module->symbols, address, address);
    const struct stackring_symbol *symbol = rank ? module->symbols.items[rank - 1].record : NULL;

    return symbol && address - symbol->address < symbol->size ? symbol : NULL;
}

void stackring_definitions_free(struct definitions *definitions)
{
    for (size_t type = 0; type < ARRAY_SIZE(definitions->by_type); type++)
        stackring_map_free(&definitions->by_type[type], free_definition);
}
