/*
 * protobuf-c would add a library to those that the sampler needs, and follows nested values as deep
 * as a process cares to make them. The fields' numbers are those of opentelemetry-proto.
 */
#include "sampler/identity/payload.h"

#include "base/cursor.h"
#include "base/minmax.h"
#include "bpf/contract/context.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>

enum wire_type {
    VARINT = 0,
    FIXED64 = 1,
    BYTES = 2,
    FIXED32 = 5,
};

#define TAG(number, wire_type) ((number) << 3 | (wire_type))

enum {
    CONTEXT_RESOURCE = TAG(1, BYTES),
    CONTEXT_ATTRIBUTE = TAG(2, BYTES),
    RESOURCE_ATTRIBUTE = TAG(1, BYTES),
    PAIR_KEY = TAG(1, BYTES),
    PAIR_VALUE = TAG(2, BYTES),
    VALUE_TEXT = TAG(1, BYTES),
    VALUE_BOOLEAN = TAG(2, VARINT),
    VALUE_INTEGER = TAG(3, VARINT),
    VALUE_DOUBLE = TAG(4, FIXED64),
    VALUE_ARRAY = TAG(5, BYTES),
    ARRAY_ELEMENT = TAG(1, BYTES),
};

struct field {
    uint64_t tag, number;
    struct cursor bytes;
};

/* False at the end of the message, and if that is damaged: the cursor has then failed. */
static bool next_field(struct cursor *message, struct field *field)
{
    if (!cursor_has_more(message))
        return false;
    *field = (struct field){cursor_uleb(message), .bytes = cursor_over("", 0)};
    switch (field->tag % 8) {
    case VARINT:
        field->number = cursor_uleb(message);
        break;
    case FIXED64:
    case FIXED32:
        field->number = cursor_unsigned(message, field->tag % 8 == FIXED64 ? 8 : 4);
        break;
    case BYTES:
        field->bytes = cursor_split(message, cursor_uleb(message));
        break;
    default:
        message->failed = true;
    }
    return !message->failed;
}

static struct span_of_text text_of(struct field field)
{
    return (struct span_of_text){(const char *)field.bytes.bytes + field.bytes.at,
                                 field.bytes.end - field.bytes.at};
}

static bool is_text(struct field field, const char *wanted)
{
    return field.tag == VALUE_TEXT && text_is(text_of(field), wanted);
}

/* The one field that an AnyValue has. Its tag is 0 if there is none. */
static struct field value_in(struct cursor any)
{
    struct field value = {.bytes = cursor_over("", 0)};

    for (struct field field; next_field(&any, &field);)
        value = field;
    return value;
}

static bool read_pair(struct cursor pair, struct field *key, struct field *value)
{
    *key = *value = (struct field){.bytes = cursor_over("", 0)};
    for (struct field field; next_field(&pair, &field);) {
        if (field.tag == PAIR_KEY)
            *key = field;
        if (field.tag == PAIR_VALUE)
            *value = value_in(field.bytes);
    }
    return !pair.failed;
}

/* With the fewest digits that give it back, and whatever the host's locale. */
static void print_double(uint64_t bits, char *text, size_t size)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), own = uselocale(plain);
    double number;

    memcpy(&number, &bits, sizeof number);
    for (int digits = 15; digits <= 17; digits++)
        if (snprintf(text, size, "%.*g", digits, number) && strtod(text, NULL) == number)
            break;
    uselocale(own);
    freelocale(plain);
}

static void add_attribute(struct resource *resource, struct field key, struct field value)
{
    char text[32];

    switch (value.tag) {
    case VALUE_TEXT:
        stackring_resource_add(resource, text_of(key), text_of(value), STACKRING_LABEL_TEXT);
        break;
    case VALUE_BOOLEAN:
        stackring_resource_add(resource, text_of(key), TEXT_OF(value.number ? "true" : "false"),
                               STACKRING_LABEL_BOOLEAN);
        break;
    case VALUE_INTEGER:
        snprintf(text, sizeof text, "%" PRId64, (int64_t)value.number);
        stackring_resource_add(resource, text_of(key), TEXT_OF(text), STACKRING_LABEL_INTEGER);
        break;
    case VALUE_DOUBLE:
        print_double(value.number, text, sizeof text);
        stackring_resource_add(resource, text_of(key), TEXT_OF(text), STACKRING_LABEL_DOUBLE);
        break;
    default:
        break;
    }
}

static bool read_resource(struct payload *payload, struct cursor resource)
{
    for (struct field field, key, value; next_field(&resource, &field);) {
        if (field.tag != RESOURCE_ATTRIBUTE)
            continue;
        if (!read_pair(field.bytes, &key, &value))
            return false;
        add_attribute(payload->resource, key, value);
    }
    return !resource.failed;
}

static bool read_keys(struct payload *payload, struct cursor array)
{
    payload->keys.count = 0;
    for (struct field field; next_field(&array, &field);) {
        struct field name = value_in(field.bytes);
        struct span_of_text text = text_of(name);
        uint64_t key[SR_KEY_WORDS] = {0};

        if (field.tag != ARRAY_ELEMENT || payload->keys.count / SR_KEY_WORDS == SR_CONTEXT_KEYS)
            continue;
        if (name.tag == VALUE_TEXT)
            memcpy(key, text.start, MIN(text.length, SR_LABEL_TEXT));
        payload->resource->out_of_memory |= !vector_append(&payload->keys, key, SR_KEY_WORDS);
    }
    return !array.failed;
}

static bool read_reference_data(struct payload *payload, struct cursor pair)
{
    struct field key, value;

    if (!read_pair(pair, &key, &value))
        return false;
    /* The second is its name while the OTEP is being tried out. */
    if (is_text(key, "threadlocal.schema_version"))
        payload->schema = is_text(value, "tls_v1") || is_text(value, "tlsdesc_v1_dev")
                              ? SCHEMA_TLS
                              : SCHEMA_OTHER;
    return !is_text(key, "threadlocal.attribute_key_map") || value.tag != VALUE_ARRAY ||
           read_keys(payload, value.bytes);
}

bool stackring_payload_decode(struct payload *payload, const void *bytes, size_t size)
{
    struct cursor context = cursor_over(bytes, size);

    for (struct field field; next_field(&context, &field);)
        if ((field.tag == CONTEXT_RESOURCE && !read_resource(payload, field.bytes)) ||
            (field.tag == CONTEXT_ATTRIBUTE && !read_reference_data(payload, field.bytes)))
            return false;
    return !context.failed;
}
