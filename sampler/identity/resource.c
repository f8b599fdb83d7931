#include "sampler/identity/resource.h"

#include "base/text.h"

#include <stackring/reader.h>

#include <ctype.h>

static bool has(const struct resource *resource, struct span_of_text wanted)
{
    const char *start = (const char *)resource->labels.items ?: "";
    struct stackring_labels labels = {start, start + resource->labels.count};

    for (const char *key, *value; stackring_labels_next(&labels, &key, &value);)
        if (text_is(wanted, key))
            return true;
    return false;
}

/* An SDK that has not been told its service's name makes one up, as the conventions say. */
static bool is_no_name(struct span_of_text value)
{
    const char *made_up = "unknown_service";

    return !value.length ||
           (value.length >= strlen(made_up) && memcmp(value.start, made_up, strlen(made_up)) == 0);
}

void stackring_resource_add(struct resource *resource, struct span_of_text key,
                            struct span_of_text value, uint8_t type)
{
    const size_t kept_for_name = resource->most_bytes / 4;
    byte_vector *labels = &resource->labels;

    key.length = strnlen(key.start, key.length);
    value.length = strnlen(value.start, value.length);

    bool is_name = text_is(key, SERVICE_KEY);
    size_t size = key.length + value.length + 2;

    if (!key.length || (is_name && is_no_name(value)) || has(resource, key))
        return;
    if (labels->count + size > resource->most_bytes - (is_name ? 0 : kept_for_name) ||
        (!is_name && resource->types.count >= MAX_PROCESS_LABELS - 1)) {
        resource->is_cut = true;
        return;
    }
    if (!vector_reserve(labels, size) || !vector_push(&resource->types, type)) {
        resource->out_of_memory = true;
        return;
    }

    uint8_t *at = memset(labels->items + labels->count, 0, size);

    memcpy(at, key.start, key.length);
    memcpy(at + key.length + 1, value.start, value.length);
    labels->count += size;
}

/* Trims the text and undoes its percent-encoding, in place. NULL if that is malformed. */
static const char *decode(char *text)
{
    char *start = text + strspn(text, " \t\r\n"), *end = start + strlen(start), *out = start;

    while (end > start && strchr(" \t\r\n", end[-1]))
        *--end = '\0';
    for (const char *in = start; *in; in++) {
        if (*in != '%') {
            *out++ = *in;
        } else if (isxdigit((uint8_t)in[1]) && isxdigit((uint8_t)in[2])) {
            *out++ = (char)strtoul((char[]){in[1], in[2], '\0'}, NULL, 16);
            in += 2;
        } else {
            return NULL;
        }
    }
    *out = '\0';
    return start;
}

bool stackring_resource_add_list(struct resource *resource, const char *list)
{
    VECTOR(const char *) texts = {0};
    char *copy = strdup(list), *rest = copy;
    bool is_sound = true;

    resource->out_of_memory |= !copy;
    while (rest && is_sound) {
        char *entry = strsep(&rest, ",");
        const char *key = decode(strsep(&entry, "=")), *value = entry ? decode(entry) : NULL;

        if (key && !*key && !entry)
            continue;
        is_sound = key && *key && value;
        resource->out_of_memory |= !vector_append(&texts, ((const char *[]){key, value}), 2);
    }
    /* SDKs let the later of two entries for a key count. */
    for (size_t i = texts.count; is_sound && i; i -= 2)
        stackring_resource_add(resource, TEXT_OF(texts.items[i - 2]), TEXT_OF(texts.items[i - 1]),
                               STACKRING_LABEL_TEXT);
    vector_free(&texts);
    free(copy);
    return is_sound;
}

void stackring_resource_free(struct resource *resource)
{
    vector_free(&resource->labels);
    vector_free(&resource->types);
}
