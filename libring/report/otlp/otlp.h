/*
 * OpenTelemetry's profiles signal. A request has a resource for each process, and in that a profile
 * for each event. These refer by index to the tables of the request's one dictionary.
 */
#pragma once

#include "libring/report/labels.h"
#include "libring/report/protobuf.h"

#include "otlp.pb-c.h"

#include <stackring/bpf.h>

enum table {
    MAPPINGS,
    LOCATIONS,
    FUNCTIONS,
    LINKS,
    STRINGS,
    ATTRIBUTES,
    STACKS,
    TABLE_COUNT,
};

/* It has only what has been asked of it, and each element once, as the protocol wants. */
struct dictionary {
    struct profile *profile;
    struct interner tables[TABLE_COUNT]; /* of encoded elements */
    struct map known[TABLE_COUNT];       /* from an id of the profile's to an index, plus one */
    struct map frame_types;              /* from the address of a type's name to its attribute */
    byte_vector element;
    size_t size; /* no less than that of its encoding */
};

/* No key appears twice. */
struct attribute_list {
    uint32_t indices[4 + MAX_LABELS], keys[4 + MAX_LABELS];
    size_t count;
};

/* dictionary.c. Those that add an element return its index. A failure sets `out_of_memory`. */
void stackring_otlp_dictionary_open(struct dictionary *dictionary, struct profile *profile);
uint32_t stackring_otlp_text(struct dictionary *dictionary, const char *text);
uint32_t stackring_otlp_link(struct dictionary *dictionary, struct stackring_trace trace);
uint32_t stackring_otlp_stack(struct dictionary *dictionary, uint32_t id);

/* The first adds nothing for an empty text. */
void stackring_otlp_list_text(struct dictionary *dictionary, struct attribute_list *list,
                              const char *key, const char *text);
void stackring_otlp_list_number(struct dictionary *dictionary, struct attribute_list *list,
                                const char *key, uint64_t number);

/* Appends it to a request. */
void stackring_otlp_dictionary_pack(struct dictionary *dictionary, byte_vector *request);
void stackring_otlp_dictionary_free(struct dictionary *dictionary);

/* frame_type.c: the value of profile.frame.type. */
const char *stackring_otlp_frame_type(const struct profile *profile, uint32_t frame);

/* resource.c: appends the encoding of a row's Resource. */
void stackring_otlp_resource(struct stackring_report *report, uint32_t row, byte_vector *out);

/* Numbers the rows' resources: two rows have one if they agree in process and target's labels. */
uint32_t stackring_otlp_resource_id(struct profile *profile, struct interner *resources,
                                    size_t row);

static inline ProtobufCBinaryData binary(const byte_vector *bytes)
{
    return (ProtobufCBinaryData){bytes->count, bytes->items};
}

static inline Stackring__Otlp__Value text_value(const char *text)
{
    Stackring__Otlp__Value value = STACKRING__OTLP__VALUE__INIT;

    value.kind_case = STACKRING__OTLP__VALUE__KIND_STRING_VALUE;
    value.string_value = (char *)text;
    return value;
}

static inline Stackring__Otlp__Value integer_value(int64_t number)
{
    Stackring__Otlp__Value value = STACKRING__OTLP__VALUE__INIT;

    value.kind_case = STACKRING__OTLP__VALUE__KIND_INT_VALUE;
    value.int_value = number;
    return value;
}
