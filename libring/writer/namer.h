/* Puts into an outgoing stream the names that its samples need, each before its first use. */
#pragma once

#include "libring/symbolize/demangle.h"
#include "libring/symbolize/finder.h"

#include <stackring/writer.h>

/* Where records go. False when out of memory. */
struct outlet {
    bool (*put)(void *context, const struct stackring_record *record);
    void *context;
};

/* Set the first three. */
struct namer {
    struct finder *finder;
    enum stackring_names names;
    struct outlet outlet;
    struct map modules, processes; /* what the outgoing stream has been told of each */
    struct encoder encoder;
};

bool stackring_namer_cover(struct namer *namer, const struct stackring_sample *sample);

/* Addresses that have been dealt with are looked at again. */
void stackring_namer_choose(struct namer *namer, enum stackring_names names);

/* An incoming symbol or function range may cover what had no name, or take the place of others. */
void stackring_namer_note_range(struct namer *namer, uint16_t module, struct range range);

void stackring_namer_retire(struct namer *namer, uint16_t type, uint64_t id);

/* Also frees it. It may be used again. */
void stackring_namer_forget(struct namer *namer);
