/* Copies of the records that outlive their batch: what the stream has defined and not retired. */
#pragma once

#include "base/map.h"
#include "base/ranges.h"
#include "libring/stream/warnings.h"

/* What the stream has said of a module's addresses, or of a process's. */
struct kept_names {
    struct range_set symbols, function_ranges, line_tables;
    struct map strings, sources;
    struct map table_sources; /* made from the line tables on request; a record in `sources` wins */
    uint64_t changes;         /* to the symbols and the function ranges */
    uint64_t replacements;    /* those of the changes that have taken one away */
    size_t bytes;
};

struct definition {
    uint64_t serial; /* tells apart the definitions that have had one id */
    struct kept_names names;
    _Alignas(STACKRING_ALIGNMENT) uint8_t bytes[];
};

struct definitions {
    struct map by_type[STACKRING_RECORD_WATERMARK + 1];
    struct warnings warnings;
    uint64_t serials;
    size_t bytes;        /* about what all of them take, with their names */
    uint64_t max_memory; /* 0 for the default */
    uint64_t dropped;
    struct stackring_retirement retiring; /* ended the last batch, and takes effect after it */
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

/* Keeps a definition, an event's counts, a watermark or a warning. False when out of memory. */
bool stackring_definitions_add(struct definitions *definitions,
                               const struct stackring_record *record);

/* Whether the record would change what an earlier sample of its batch means. */
bool stackring_definitions_would_replace(const struct definitions *definitions,
                                         const struct stackring_record *record);

/* The latest watermark's time; before the first, the header's. */
uint64_t stackring_definitions_watermark(const struct definitions *definitions);

/* Carries out `retiring`. */
void stackring_definitions_retire(struct definitions *definitions);

/* Lists a warning of the reader's own. Without memory, it is left out. */
void stackring_definitions_warn(struct definitions *definitions, enum stackring_warning_code code,
                                const char *message);

/* The names that apply to a frame of a sample, or NULL. */
const struct kept_names *stackring_definitions_names(const struct definitions *definitions,
                                                     uint16_t module, uint64_t process);

const struct stackring_symbol *stackring_kept_symbol(const struct kept_names *names,
                                                     uint64_t address);

const struct stackring_function_range *stackring_kept_function_range(const struct kept_names *names,
                                                                     uint64_t address);

/* A module's source record for an address, which may be made now from a line table; or NULL. */
const struct stackring_source *stackring_definitions_source(const struct definitions *definitions,
                                                            uint16_t module, uint64_t address);

void stackring_definitions_free(struct definitions *definitions);

const struct definitions *stackring_reader_definitions(const struct stackring_reader *reader);
