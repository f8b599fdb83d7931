/* A process's resource: OpenTelemetry's word for the attributes that say who it is. */
#pragma once

#include "base/vector.h"
#include "libring/stream/service.h"

enum {
    MAX_RESOURCE_BYTES = 8192,
};

/* The values of two attributes of the process's record. Set `most_bytes`, and the rest to zero. */
struct resource {
    size_t most_bytes;
    byte_vector labels, types;
    bool is_cut; /* an attribute has not fitted */
    bool out_of_memory;
};

/* Text that need not end with a zero byte. */
struct span_of_text {
    const char *start;
    size_t length;
};

#define TEXT_OF(text) ((struct span_of_text){text, strlen(text)})

static inline bool text_is(struct span_of_text text, const char *wanted)
{
    return text.length == strlen(wanted) && memcmp(text.start, wanted, text.length) == 0;
}

/* Of two values for a key, the first stands. `type` is an enum stackring_label_type. */
void stackring_resource_add(struct resource *resource, struct span_of_text key,
                            struct span_of_text value, uint8_t type);

/* Adds a list as OTEL_RESOURCE_ATTRIBUTES has it. If that is malformed, it adds none of it. */
bool stackring_resource_add_list(struct resource *resource, const char *list);

void stackring_resource_free(struct resource *resource);
