/* Turns a thread context that the kernel has left unread into a sample's attributes. */
#include "base/cursor.h"
#include "base/minmax.h"
#include "sampler/identity/identity.h"

/* A record, and as many of its entries as the kernel would attach. */
struct copied_record {
    struct sr_thread_record head;
    uint8_t entries[SR_BLOCK - sizeof(struct sr_thread_record)];
};

struct labels {
    char text[8 * SR_ATTRIBUTE_WORDS + SR_CONTEXT_LABEL_BYTES];
    size_t size;
    size_t count, start; /* of the context's own */
};

/* One that does not fit is left out. */
static void add_label(struct labels *labels, const char *key, const char *value, size_t length)
{
    size_t size = strlen(key) + 1 + (length = strnlen(value, length)) + 1;

    if (!*key || labels->count == SR_CONTEXT_LABELS ||
        size > labels->start + SR_CONTEXT_LABEL_BYTES - labels->size)
        return;
    memcpy(stpcpy(labels->text + labels->size, key) + 1, value, length);
    labels->size += size;
    labels->count++;
}

const struct stackring_attribute *stackring_labels_among(const uint64_t *words, size_t count)
{
    for (size_t at = 0; at < count;) {
        const struct stackring_attribute *head = (const void *)&words[at];

        if (head->type == STACKRING_ATTRIBUTE_LABELS)
            return head;
        at += 1 + howmany(head->size, 8);
    }
    return NULL;
}

/* The attribute that is made here takes the place of the event's, so it starts with those. */
static void add_events_labels(struct labels *labels, const struct sr_deferred *record)
{
    const struct stackring_attribute *head =
        stackring_labels_among(record->attributes, record->attribute_words);

    if (!record->has_labels || !head)
        return;

    struct stackring_labels own = {(const char *)(head + 1), (const char *)(head + 1) + head->size};

    /* They take none of the context's room. */
    for (const char *key, *value; stackring_labels_next(&own, &key, &value);) {
        add_label(labels, key, value, strlen(value));
        labels->start = labels->size;
        labels->count = 0;
    }
}

/* Of several entries for a key, the last counts. */
static void add_entries(struct labels *labels, const word_vector *keys, struct cursor entries)
{
    const uint8_t *last[SR_CONTEXT_KEYS] = {0};

    for (int pass = 0; pass < 2; pass++) {
        struct cursor cursor = entries;

        for (const uint8_t *entry;
             (entry = cursor_take(&cursor, 2)) && cursor_take(&cursor, entry[1]);) {
            size_t first_word = (size_t)entry[0] * SR_KEY_WORDS;

            if (pass == 0)
                last[entry[0]] = entry;
            else if (last[entry[0]] == entry && first_word < keys->count)
                add_label(labels, (const char *)(keys->items + first_word), (const char *)entry + 2,
                          entry[1]);
        }
    }
}

/* `value` is padded with zeros to a word. */
static bool append(word_vector *words, uint16_t type, const void *value, size_t size)
{
    return !size || (vector_push(words, type | (uint64_t)size << 32) &&
                     vector_append(words, value, howmany(size, 8)));
}

static bool translate(const struct process *process, const struct sr_deferred *record,
                      const struct copied_record *copy, word_vector *words)
{
    static const uint8_t none[sizeof copy->head.trace_id];
    const struct sr_thread_record *head = &copy->head;
    struct labels labels = {0};

    if (head->valid != 1)
        return true;
    add_events_labels(&labels, record);
    add_entries(&labels, &process->context.keys,
                cursor_over(copy->entries, MIN(head->size, sizeof copy->entries)));
    return (memcmp(head->trace_id, none, sizeof none) == 0 ||
            (append(words, STACKRING_ATTRIBUTE_TRACE_ID, head->trace_id, sizeof head->trace_id) &&
             append(words, STACKRING_ATTRIBUTE_SPAN_ID, head->span_id, sizeof head->span_id))) &&
           append(words, STACKRING_ATTRIBUTE_LABELS, labels.text, labels.size);
}

bool stackring_thread_context_take(const struct process *process, const struct sr_deferred *record,
                                   const struct sr_attachment *attachment, word_vector *words)
{
    union sr_tls_place wanted = process->context.place, found = {.word = attachment->at};

    if (!wanted.word || found.offset != wanted.offset || found.entry != wanted.entry)
        return true;

    struct copied_record copy = {0};

    memcpy(&copy, attachment->bytes, MIN(attachment->size, sizeof copy));
    return translate(process, record, &copy, words);
}

static uint64_t read_word(void *memory, uint64_t address)
{
    return memory_number(memory, address, sizeof(uint64_t));
}

bool stackring_thread_context_fetch(const struct process *process, const struct sr_deferred *record,
                                    struct memory *memory, word_vector *words)
{
    union sr_tls_place place = process->context.place;
    uint64_t variable =
        place.word ? sr_tls_address(place, record->start.thread_pointer, read_word, memory) : 0;
    uint64_t address = variable ? read_word(memory, variable) : 0;
    struct copied_record copy;

    if (!address || !memory_read(memory, address, &copy.head, sizeof copy.head))
        return true;
    memory_read(memory, address + sizeof copy.head, copy.entries,
                MIN(copy.head.size, sizeof copy.entries));
    return translate(process, record, &copy, words);
}
