#include "libring/stream/reader.h"

#include <sys/param.h>

enum {
    MAX_WAITING = 256 << 20 /* bytes; past it, an open sample goes on as it is */
};

bool stackring_sample_pair(const struct stackring_sample *sample, uint64_t *pair)
{
    size_t size;
    const uint64_t *key =
        stackring_record_attribute(&sample->record, STACKRING_ATTRIBUTE_PAIR_KEY, &size);

    if (size >= sizeof *key)
        *pair = pair_of(sample->event, *key);
    return size >= sizeof *key;
}

static struct stackring_record *copy_of(const struct stackring_record *record)
{
    void *copy = malloc(record_size(record));

    return copy ? memcpy(copy, record, record_size(record)) : NULL;
}

static bool hold(struct joiner *joiner, uint64_t pair, const struct stackring_record *record)
{
    struct stackring_record *copy = copy_of(record);

    if (copy && map_put(&joiner->waiting, pair, copy)) {
        joiner->bytes += record_size(record);
        return true;
    }
    free(copy);
    return false;
}

static struct stackring_record *let_go(struct joiner *joiner, uint64_t pair)
{
    struct stackring_record *record = stackring_map_remove(&joiner->waiting, pair);

    joiner->bytes -= record_size(record);
    return record;
}

/* Takes over `copy`, which is NULL if memory ran out. `completion` may be NULL. */
static bool give(struct joiner *joiner, struct stackring_record *copy,
                 const struct stackring_completion *completion)
{
    struct stackring_sample *sample = (void *)copy;

    if (!copy || !vector_push(&joiner->owned, copy)) {
        free(copy);
        return false;
    }
    if (completion) {
        sample->weight = completion->weight;
        sample->flags &= (uint8_t)~STACKRING_SAMPLE_OPEN;
    }
    return vector_push(&joiner->ready, copy);
}

static bool take_sample(struct joiner *joiner, const struct stackring_sample *sample)
{
    uint64_t pair;

    if (!(sample->flags & STACKRING_SAMPLE_OPEN) || !stackring_sample_pair(sample, &pair))
        return vector_push(&joiner->ready, &sample->record);

    const struct stackring_record *other = map_get(&joiner->waiting, pair);

    if (!other && joiner->bytes < MAX_WAITING)
        return hold(joiner, pair, &sample->record);
    if (!other || other->type == STACKRING_RECORD_SAMPLE)
        return vector_push(&joiner->ready, &sample->record);

    bool given = give(joiner, copy_of(&sample->record), (const void *)other);

    free(let_go(joiner, pair));
    return given;
}

static bool take_completion(struct joiner *joiner, const struct stackring_completion *completion)
{
    uint64_t pair = pair_of(completion->event, completion->pair_key);
    const struct stackring_record *other = map_get(&joiner->waiting, pair);

    if (other && other->type == STACKRING_RECORD_SAMPLE)
        return give(joiner, let_go(joiner, pair), completion);
    return other || joiner->bytes >= MAX_WAITING || hold(joiner, pair, &completion->record);
}

static bool uses_module(const struct stackring_sample *sample, uint64_t id)
{
    struct stackring_frames frames = stackring_sample_frames(sample);
    struct stackring_frame frame;

    while (stackring_frames_next(&frames, &frame))
        if (frame.module == id)
            return true;
    return false;
}

/* Whether a half can wait no longer, given a record or, for NULL, the end of the input. */
static bool is_due(struct stackring_record *half, const struct stackring_record *record)
{
    const struct stackring_retirement *retirement = (const void *)record;
    struct stackring_sample *sample = (void *)half;

    if (!record || record->type == STACKRING_RECORD_FINISH)
        return true;
    if (half->type == STACKRING_RECORD_COMPLETION)
        return record->type == STACKRING_RECORD_WATERMARK &&
               ((const struct stackring_completion *)half)->time_ns <
                   ((const struct stackring_watermark *)record)->time_ns;
    if (record->type != STACKRING_RECORD_RETIREMENT)
        return false;
    if (retirement->type == STACKRING_RECORD_TARGET && retirement->id == sample->target)
        sample->target = 0;
    return (retirement->type == STACKRING_RECORD_PROCESS && retirement->id == sample->process) ||
           (retirement->type == STACKRING_RECORD_CGROUP && retirement->id == sample->cgroup) ||
           (retirement->type == STACKRING_RECORD_MODULE && uses_module(sample, retirement->id));
}

static bool release_due(struct joiner *joiner, const struct stackring_record *record)
{
    struct map_entry *entry;

    /* A removal may move a later entry into the same place. */
    for (size_t at = 0; joiner->waiting.count && (entry = map_next(&joiner->waiting, at));) {
        at = (size_t)(entry - joiner->waiting.entries);
        if (!is_due(entry->value, record)) {
            at++;
            continue;
        }

        struct stackring_record *half = let_go(joiner, entry->key);

        if (half->type == STACKRING_RECORD_COMPLETION)
            free(half);
        else if (!give(joiner, half, NULL))
            return false;
    }
    return true;
}

static bool take(struct joiner *joiner, const struct stackring_record *record)
{
    switch (record->type) {
    case STACKRING_RECORD_SAMPLE:
        return take_sample(joiner, (const void *)record);
    case STACKRING_RECORD_COMPLETION:
        return take_completion(joiner, (const void *)record);
    case STACKRING_RECORD_WATERMARK:
    case STACKRING_RECORD_RETIREMENT:
    case STACKRING_RECORD_FINISH:
        return release_due(joiner, record) && vector_push(&joiner->ready, record);
    default:
        return vector_push(&joiner->ready, record);
    }
}

static void clear(struct joiner *joiner)
{
    vector_for_each (copy, &joiner->owned)
        free(*copy);
    joiner->owned.count = joiner->ready.count = joiner->given = 0;
}

/* Most batches have nothing to join, and stay as they are. */
static bool is_plain(const struct joiner *joiner, const struct stackring_record **records,
                     int count)
{
    bool plain = joiner->waiting.count == 0;

    for (int i = 0; plain && i < count; i++)
        plain =
            records[i]->type == STACKRING_RECORD_SAMPLE
                ? !(((const struct stackring_sample *)records[i])->flags & STACKRING_SAMPLE_OPEN)
                : records[i]->type != STACKRING_RECORD_COMPLETION;
    return plain;
}

int stackring_reader_read_joined(struct stackring_reader *reader,
                                 const struct stackring_record **records, size_t capacity,
                                 struct stackring_error *error)
{
    struct joiner *joiner = &reader->joiner;

    while (!joiner_has_more(joiner)) {
        clear(joiner);

        int count = stackring_reader_read(reader, records, capacity, error);
        bool is_over = count < 0 && count != -EINTR && count != -EAGAIN && count != -ENOMEM;
        bool taken = true;

        if (is_plain(joiner, records, count) || (count <= 0 && !is_over))
            return count;
        for (int i = 0; taken && i < count; i++)
            taken = take(joiner, records[i]);
        /* The error is met again when these have been given. */
        if (!taken || (is_over && !release_due(joiner, NULL)))
            return fail_no_memory(error);
    }

    size_t count = MIN(capacity, joiner->ready.count - joiner->given);

    memcpy(records, joiner->ready.items + joiner->given, count * sizeof *records);
    joiner->given += count;
    return (int)count;
}

void stackring_joiner_free(struct joiner *joiner)
{
    clear(joiner);
    stackring_map_free(&joiner->waiting, free);
    vector_free(&joiner->ready);
    vector_free(&joiner->owned);
}
