/* Copies of the records that outlive their batch: what the stream has defined and not retired. */
#pragma once

#include "libring/base/map.h"
#include "libring/stream/record.h"

struct defined_symbol {
    uint64_t address;
    struct stackring_symbol *record;
};

struct definition {
    uint64_t serial;                       /* tells apart the definitions that have had one id */
    VECTOR(struct defined_symbol) symbols; /* of a module, by address */
    _Alignas(STACKRING_ALIGNMENT) uint8_t bytes[];
};

struct definitions {
    struct map by_type[STACKRING_RECORD_COUNTS + 1];
    uint64_t serials;
};

static inline const struct stackring_record *definition_record(const struct definition *definition)
{
    return definition ? (const void *)definition->bytes : NULL;
}

static inline const struct definition *definitions_find(const struct definitions *definitions,
                                                        uint16_t type, uint64_t id)
{
    return map_get(&definitions->by_type[type], id);
}

/* Keeps a copy if the record is a definition, or an event's counts. False when out of memory. */
bool stackring_definitions_add(struct definitions *definitions,
                               const struct stackring_record *record);

void stackring_definitions_retire(struct definitions *definitions, uint16_t type, uint64_t id);

const struct stackring_symbol *stackring_definitions_symbol(const struct definition *module,
                                                            uint64_t address);

void stackring_definitions_free(struct definitions *definitions);

const struct definitions *stackring_reader_definitions(const struct stackring_reader *reader);
