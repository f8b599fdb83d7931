/* Decodes the payload of a process context, which is OTEP 4719's message ProcessContext. */
#pragma once

#include "sampler/identity/resource.h"

/* Set `resource`, and the rest to zero. */
struct payload {
    struct resource *resource; /* gets the attributes whose values are texts, numbers or truths */
    enum {
        SCHEMA_NONE,
        SCHEMA_TLS, /* its threads have contexts, as OTEP 4947 says */
        SCHEMA_OTHER,
    } schema;
    word_vector keys; /* of those contexts' attributes, each in SR_KEY_WORDS */
};

/* False if it is damaged. What came before the damage has been added. */
bool stackring_payload_decode(struct payload *payload, const void *bytes, size_t size);
