#include "libring/stream/record.h"

#include "base/cursor.h"

#include <stackring/protocol.h>

static const uint8_t head_sizes[] = {
    [STACKRING_RECORD_HEADER] = sizeof(struct stackring_header),
    [STACKRING_RECORD_EVENT] = sizeof(struct stackring_event),
    [STACKRING_RECORD_TARGET] = sizeof(struct stackring_target),
    [STACKRING_RECORD_PROCESS] = sizeof(struct stackring_process),
    [STACKRING_RECORD_CGROUP] = sizeof(struct stackring_cgroup),
    [STACKRING_RECORD_MODULE] = sizeof(struct stackring_module),
    [STACKRING_RECORD_SYMBOL] = sizeof(struct stackring_symbol),
    [STACKRING_RECORD_WARNING] = sizeof(struct stackring_warning),
    [STACKRING_RECORD_SAMPLE] = sizeof(struct stackring_sample),
    [STACKRING_RECORD_COMPLETION] = sizeof(struct stackring_completion),
    [STACKRING_RECORD_COUNTS] = sizeof(struct stackring_counts),
    [STACKRING_RECORD_WATERMARK] = sizeof(struct stackring_watermark),
    [STACKRING_RECORD_RETIREMENT] = sizeof(struct stackring_retirement),
    [STACKRING_RECORD_FINISH] = sizeof(struct stackring_finish),
    [STACKRING_RECORD_STRING] = sizeof(struct stackring_string),
    [STACKRING_RECORD_SOURCE] = sizeof(struct stackring_source),
    [STACKRING_RECORD_RELEASE] = sizeof(struct stackring_release),
    [STACKRING_RECORD_LINE_TABLE] = sizeof(struct stackring_line_table),
    [STACKRING_RECORD_EXIT] = sizeof(struct stackring_exit),
    [STACKRING_RECORD_FUNCTION_RANGE] = sizeof(struct stackring_function_range),
};

/* 0 for a type that is not known. */
static size_t least_head_size(uint16_t type)
{
    if (type < ARRAY_SIZE(head_sizes))
        return head_sizes[type];
    if (type == STACKRING_MESSAGE_REQUEST)
        return sizeof(struct stackring_request);
    return type == STACKRING_MESSAGE_REPLY ? sizeof(struct stackring_reply) : 0;
}

static size_t padded(size_t size)
{
    return (size + STACKRING_ALIGNMENT - 1) & -(size_t)STACKRING_ALIGNMENT;
}

static size_t attributes_offset(const struct stackring_record *record)
{
    size_t words = record->type == STACKRING_RECORD_SAMPLE
                       ? ((const struct stackring_sample *)record)->frame_words
                       : 0;

    return record->head_size + words * sizeof(uint64_t);
}

static const struct stackring_attribute *attribute_at(const struct stackring_record *record,
                                                      size_t offset)
{
    return (const void *)((const uint8_t *)record + offset);
}

static size_t attribute_span(const struct stackring_attribute *attribute)
{
    return sizeof *attribute + padded(attribute->size);
}

const char *stackring_record_fault(const struct stackring_record *record)
{
    size_t size = record_size(record);

    if (record->length == 0 || size % STACKRING_ALIGNMENT || size > STACKRING_MAX_RECORD)
        return "its length is impossible";
    if (!least_head_size(record->type))
        return NULL;
    if (record->head_size < least_head_size(record->type) || record->head_size > size ||
        record->head_size % STACKRING_ALIGNMENT)
        return "its head has an impossible size";

    size_t at = attributes_offset(record);

    while (at < size)
        at += attribute_span(attribute_at(record, at));
    return at == size ? NULL : "its frames or attributes run past its end";
}

uint32_t stackring_record_checksum(const struct stackring_record *record)
{
    const uint8_t *payload = (const uint8_t *)record + STACKRING_FRAMING_SIZE;
    uint32_t sum = STACKRING_CHECK_SEED + record->length, word;

    for (size_t at = 0; at + sizeof word <= record->length; at += sizeof word) {
        memcpy(&word, payload + at, sizeof word);
        sum += word;
    }
    return sum;
}

const void *stackring_record_attribute(const struct stackring_record *record, uint16_t type,
                                       size_t *size)
{
    size_t end = record && least_head_size(record->type) ? record_size(record) : 0;

    for (size_t at = end ? attributes_offset(record) : 0; at < end;) {
        const struct stackring_attribute *attribute = attribute_at(record, at);

        if (attribute->type == type) {
            if (size)
                *size = attribute->size;
            return attribute + 1;
        }
        at += attribute_span(attribute);
    }
    if (size)
        *size = 0;
    return NULL;
}

const char *stackring_record_text(const struct stackring_record *record, uint16_t type)
{
    size_t size;
    const char *text = stackring_record_attribute(record, type, &size);

    return size && text[size - 1] == '\0' ? text : NULL;
}

struct stackring_labels stackring_record_labels(const struct stackring_record *record)
{
    size_t size;
    const char *text = stackring_record_attribute(record, STACKRING_ATTRIBUTE_LABELS, &size);

    text = text ?: "";
    return (struct stackring_labels){text, text + size};
}

struct stackring_labels stackring_sample_labels(const struct stackring_sample *sample)
{
    return stackring_record_labels(&sample->record);
}

struct stackring_labels stackring_target_labels(const struct stackring_target *target)
{
    return stackring_record_labels((const void *)target);
}

struct stackring_labels stackring_process_labels(const struct stackring_process *process)
{
    return stackring_record_labels((const void *)process);
}

bool stackring_labels_next(struct stackring_labels *labels, const char **key, const char **value)
{
    struct cursor cursor = cursor_over(labels->next, (size_t)(labels->end - labels->next));

    *key = cursor_string(&cursor);
    *value = cursor_string(&cursor);
    if (cursor.failed || !**key)
        return false;
    labels->next += cursor.at;
    return true;
}

void stackring_encode_head(struct encoder *encoder, uint16_t type, const void *head, size_t size)
{
    encoder->bytes.count = 0;
    encoder->out_of_memory = false;
    stackring_encode_bytes(encoder, head, size);
    if (!encoder->out_of_memory)
        *(struct stackring_record *)encoder->bytes.items =
            (struct stackring_record){.type = type, .head_size = (uint16_t)size};
}

void stackring_encode_bytes(struct encoder *encoder, const void *bytes, size_t size)
{
    static const uint8_t zeros[STACKRING_ALIGNMENT];

    encoder->out_of_memory |= !vector_append(&encoder->bytes, bytes, size) ||
                              !vector_append(&encoder->bytes, zeros, padded(size) - size);
}

void stackring_encode_attribute(struct encoder *encoder, uint16_t type, const void *value,
                                size_t size)
{
    struct stackring_attribute attribute = {.type = type, .size = (uint32_t)size};

    if (size == 0)
        return;
    stackring_encode_bytes(encoder, &attribute, sizeof attribute);
    stackring_encode_bytes(encoder, value, size);
}

void stackring_encode_text(struct encoder *encoder, uint16_t type, const char *text)
{
    if (text && *text)
        stackring_encode_attribute(encoder, type, text, strlen(text) + 1);
}

struct stackring_record *stackring_encoded(struct encoder *encoder)
{
    struct stackring_record *record = (void *)encoder->bytes.items;

    if (encoder->out_of_memory)
        return NULL;
    record->length = (uint32_t)encoder->bytes.count - STACKRING_FRAMING_SIZE;
    return record;
}

struct stackring_sample *stackring_encode_amended(struct encoder *encoder,
                                                  const struct stackring_sample *sample,
                                                  uint16_t type, uint64_t word)
{
    const struct stackring_record *record = &sample->record;
    const size_t added = sizeof(struct stackring_attribute) + sizeof word;

    encoder->bytes.count = 0;
    encoder->out_of_memory = false;
    stackring_encode_bytes(encoder, record, attributes_offset(record));
    for (size_t at = attributes_offset(record); at < record_size(record);) {
        const struct stackring_attribute *attribute = attribute_at(record, at);

        if (attribute->type != type)
            stackring_encode_bytes(encoder, attribute, attribute_span(attribute));
        at += attribute_span(attribute);
    }
    if (encoder->bytes.count + added <= STACKRING_MAX_RECORD)
        stackring_encode_attribute(encoder, type, &word, sizeof word);
    return (void *)stackring_encoded(encoder);
}
