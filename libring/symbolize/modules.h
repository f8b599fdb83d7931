/* Finds the symbol table behind each module of a stream, when a frame first needs it. */
#pragma once

#include "libring/stream/definitions.h"
#include "libring/symbolize/symbols.h"

struct cached_module {
    const struct definition *definition; /* NULL if the id names nothing */
    uint64_t serial;
    bool loaded;
    struct symbol_table symbols;
    struct map addresses; /* the owner's results */
};

/* Set `reader`, and those of the next three that apply. */
struct module_cache {
    const struct stackring_reader *reader;
    int (*open_module)(void *context, uint16_t id);
    void *context;
    void (*release_result)(void *result);
    VECTOR(struct cached_module) by_id;
};

/* The entry for an id, emptied if it has been redefined. NULL when out of memory. */
struct cached_module *stackring_module_cache_get(struct module_cache *cache, uint16_t id);

/* Looks in the module's own file, or the kernel's table, if that is still the sampled one. */
struct symbol *stackring_module_symbol(const struct module_cache *cache,
                                       struct cached_module *module, uint64_t address);

void stackring_module_cache_free(struct module_cache *cache);
