#include "libring/report/labels.h"

#include "base/text.h"
#include "libring/stream/service.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void add(struct label_list *list, const char *key, const char *value)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].key, key) == 0)
            return;
    if (list->count < MAX_LABELS)
        list->items[list->count++] = (struct label){key, value};
}

static const void *attribute(const struct stackring_sample *sample, uint16_t type, size_t wanted)
{
    size_t size;
    const void *value = stackring_record_attribute(&sample->record, type, &size);

    return size >= wanted ? value : NULL;
}

bool stackring_sample_is_of(const struct stackring_reader *reader,
                            const struct stackring_sample *sample, const char *event)
{
    const void *own = stackring_reader_event(reader, sample->event);

    return strcmp(stackring_record_text(own, STACKRING_ATTRIBUTE_NAME) ?: "", event) == 0;
}

static const char *state_of_wait(const struct stackring_sample *sample)
{
    return sample->flags & STACKRING_SAMPLE_PREEMPTED ? "preempted" : "blocked";
}

void stackring_labels_list(const struct stackring_reader *reader,
                           const struct stackring_sample *sample, struct label_list *list)
{
    const void *trace = attribute(sample, STACKRING_ATTRIBUTE_TRACE_ID, 16);
    const void *span = attribute(sample, STACKRING_ATTRIBUTE_SPAN_ID, 8);
    const uint64_t *lock = attribute(sample, STACKRING_ATTRIBUTE_ADDRESS, 8);
    const uint64_t *cookie = attribute(sample, STACKRING_ATTRIBUTE_COOKIE, 8);
    struct stackring_labels own = stackring_sample_labels(sample);
    struct stackring_labels targets =
        stackring_target_labels(stackring_reader_target(reader, sample->target));

    list->count = 0;
    list->reader = reader;
    list->sample = sample;
    for (const char *key, *value;
         list->count < STACKRING_MAX_LABELS && stackring_labels_next(&targets, &key, &value);)
        add(list, key, value);
    list->of_target = list->count;
    if (stackring_sample_is_of(reader, sample, "unclassified"))
        add(list, "state", "unclassified");
    if (stackring_sample_is_of(reader, sample, "offcpu"))
        add(list, "state", state_of_wait(sample));
    if (stackring_sample_is_of(reader, sample, "wall"))
        add(list, "state",
            attribute(sample, STACKRING_ATTRIBUTE_SINCE, 8) ? state_of_wait(sample) : "running");
    if (trace)
        add(list, "trace_id", stackring_text_hex(trace, 16, list->trace_id));
    if (span)
        add(list, "span_id", stackring_text_hex(span, 8, list->span_id));
    if (lock && snprintf(list->lock, sizeof list->lock, "0x%" PRIx64, *lock))
        add(list, "lock", list->lock);
    if (cookie && snprintf(list->cookie, sizeof list->cookie, "%" PRIu64, *cookie))
        add(list, "cookie", list->cookie);
    for (const char *key, *value; stackring_labels_next(&own, &key, &value);)
        add(list, key, value);
}

static bool is_key(const char *own, const char *key, size_t length)
{
    return strncmp(own, key, length) == 0 && !own[length];
}

const char *stackring_labels_find(const struct label_list *list, const char *key, size_t length)
{
    struct stackring_labels processes =
        stackring_process_labels(stackring_reader_process(list->reader, list->sample->process));

    for (size_t i = 0; i < list->count; i++)
        if (is_key(list->items[i].key, key, length))
            return list->items[i].value;
    for (const char *own, *value; stackring_labels_next(&processes, &own, &value);)
        if (is_key(own, key, length))
            return value;
    return is_key(SERVICE_KEY, key, length) ? stackring_reader_service(list->reader, list->sample)
                                            : NULL;
}

const char *stackring_labels_frame(const struct stackring_target *target,
                                   char buffer[LABEL_FRAME_SIZE])
{
    struct stackring_labels labels = stackring_target_labels(target);
    size_t length = 0;

    for (const char *key, *value;
         stackring_labels_next(&labels, &key, &value) && length < LABEL_FRAME_SIZE - 2;)
        length += (size_t)snprintf(buffer + length, LABEL_FRAME_SIZE - 1 - length, "%c%s=%s",
                                   length ? ',' : '[', key, value);
    if (!length)
        return NULL;
    memcpy(buffer + strlen(buffer), "]", 2);
    return buffer;
}

bool stackring_sample_is_wait(const struct stackring_reader *reader,
                              const struct stackring_sample *sample)
{
    return stackring_record_attribute(&sample->record, STACKRING_ATTRIBUTE_SINCE, NULL) ||
           stackring_sample_is_of(reader, sample, "offcpu");
}
