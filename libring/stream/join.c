#include "libring/stream/join.h"
#include "base/minmax.h"

enum {
    MAX_WAITING = 256 << 20 /* bytes; past it, an open sample goes on as it is */
};

uint64_t stackring_sample_elapsed(const struct stackring_reader *reader,
                                  const struct stackring_sample *sample)
{
    const struct stackring_event *event = stackring_reader_event(reader, sample->event);

    return event && event->unit == STACKRING_UNIT_NANOSECONDS
               ? less_or_zero(stackring_reader_watermark(reader), sample_since(sample))
               : 0;
}

static const struct stackring_sample *as_sample(const struct stackring_record *half)
{
    return half->type == STACKRING_RECORD_SAMPLE ? (const void *)half : NULL;
}

static void count_out(struct joiner *joiner, uint64_t process)
{
    uintptr_t left = map_get_number(&joiner->by_process, process) - 1;

    if (left)
        stackring_map_put_number(&joiner->by_process, process, left);
    else
        stackring_map_remove(&joiner->by_process, process);
    joiner->open--;
}

static bool count_in(struct joiner *joiner, uint64_t process)
{
    bool fits = stackring_map_put_number(&joiner->by_process, process,
                                         map_get_number(&joiner->by_process, process) + 1);

    joiner->open += fits;
    return fits;
}

static bool hold(struct joiner *joiner, uint64_t pair, const struct stackring_record *record)
{
    const struct stackring_sample *sample = as_sample(record);

    if (sample && !count_in(joiner, sample->process))
        return false;

    struct stackring_record *copy = record_copy(record);

    if (copy && map_put(&joiner->waiting, pair, copy)) {
        joiner->bytes += record_size(record);
        return true;
    }
    if (sample)
        count_out(joiner, sample->process);
    free(copy);
    return false;
}

static struct stackring_record *let_go(struct joiner *joiner, uint64_t pair)
{
    struct stackring_record *record = stackring_map_remove(&joiner->waiting, pair);

    joiner->bytes -= record_size(record);
    if (as_sample(record))
        count_out(joiner, as_sample(record)->process);
    return record;
}

static bool pass(struct joiner *joiner, const struct stackring_record *record)
{
    return !joiner->is_joining || vector_push(&joiner->ready, record);
}

/* A copy that the joiner owns, of a wait without its first `skipped` nanoseconds; or NULL. */
static struct stackring_sample *rest_of(struct joiner *joiner,
                                        const struct stackring_sample *sample, uint64_t skipped)
{
    if (skipped)
        sample = stackring_encode_amended(&joiner->encoder, sample, STACKRING_ATTRIBUTE_SINCE,
                                          sample_since(sample) + skipped);

    struct stackring_sample *copy = sample ? record_copy(&sample->record) : NULL;

    if (copy && vector_push(&joiner->owned, &copy->record))
        return copy;
    free(copy);
    return NULL;
}

static void close_sample(struct stackring_sample *sample, uint64_t weight)
{
    sample->weight = weight;
    sample->flags &= (uint8_t)~STACKRING_SAMPLE_OPEN;
}

/* `completion` may be NULL. */
static bool give(struct joiner *joiner, uint64_t pair, const struct stackring_sample *sample,
                 const struct stackring_completion *completion)
{
    if (!joiner->is_joining)
        return true;

    uint64_t split = (uintptr_t)stackring_map_remove(&joiner->split, pair);
    struct stackring_sample *rest = rest_of(joiner, sample, split);

    if (rest && completion)
        close_sample(rest, less_or_zero(completion->weight, split));
    return rest && pass(joiner, &rest->record);
}

static bool give_waiting(struct joiner *joiner, uint64_t pair,
                         const struct stackring_completion *completion)
{
    struct stackring_record *half = let_go(joiner, pair);
    bool given =
        half->type != STACKRING_RECORD_SAMPLE || give(joiner, pair, (const void *)half, completion);

    free(half);
    return given;
}

static bool take_sample(struct joiner *joiner, const struct stackring_sample *sample)
{
    uint64_t pair;

    if (!(sample->flags & STACKRING_SAMPLE_OPEN) || !stackring_sample_pair(sample, &pair))
        return pass(joiner, &sample->record);

    const struct stackring_record *other = map_get(&joiner->waiting, pair);

    if (!other && joiner->bytes < MAX_WAITING)
        return hold(joiner, pair, &sample->record);
    if (!other || other->type == STACKRING_RECORD_SAMPLE)
        return pass(joiner, &sample->record);

    bool given = give(joiner, pair, sample, (const void *)other);

    free(let_go(joiner, pair));
    return given;
}

static bool take_completion(struct joiner *joiner, const struct stackring_completion *completion)
{
    uint64_t pair = pair_of(completion->event, completion->pair_key);
    const struct stackring_record *other = map_get(&joiner->waiting, pair);

    if (other && other->type == STACKRING_RECORD_SAMPLE)
        return give_waiting(joiner, pair, completion);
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

/* Spares the look at every half for the records that come most often. */
static bool may_make_due(const struct joiner *joiner, const struct stackring_record *record)
{
    const struct stackring_retirement *retirement = (const void *)record;

    if (record->type == STACKRING_RECORD_WATERMARK)
        return joiner->waiting.count > joiner->open;
    return record->type != STACKRING_RECORD_RETIREMENT ||
           retirement->type != STACKRING_RECORD_PROCESS ||
           map_get_number(&joiner->by_process, retirement->id);
}

static bool release_due(struct joiner *joiner, const struct stackring_record *record)
{
    struct map_entry *entry;

    /* A removal may move a later entry into the same place. */
    for (size_t at = 0; joiner->waiting.count && (entry = map_next(&joiner->waiting, at));) {
        at = (size_t)(entry - joiner->waiting.entries);
        if (!is_due(entry->value, record))
            at++;
        else if (!give_waiting(joiner, entry->key, NULL))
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
        return (!may_make_due(joiner, record) || release_due(joiner, record)) &&
               pass(joiner, record);
    default:
        return pass(joiner, record);
    }
}

bool stackring_joiner_note(struct joiner *joiner, const struct stackring_record **records,
                           int count)
{
    bool taken = true;

    for (int i = 0; i < count; i++)
        taken &= take(joiner, records[i]);
    return taken;
}

void stackring_joiner_clear(struct joiner *joiner)
{
    vector_for_each (copy, &joiner->owned)
        free(*copy);
    joiner->owned.count = joiner->ready.count = joiner->parts.count = joiner->given = 0;
}

bool stackring_joiner_end(struct joiner *joiner)
{
    return release_due(joiner, NULL);
}

bool stackring_joiner_split(struct joiner *joiner, const struct stackring_reader *reader)
{
    joiner->parts.count = 0;
    map_for_each (entry, &joiner->waiting) {
        const struct stackring_sample *sample = entry->value;
        uint64_t split = map_get_number(&joiner->split, entry->key);
        uint64_t elapsed = sample->record.type == STACKRING_RECORD_SAMPLE
                               ? stackring_sample_elapsed(reader, sample)
                               : 0;

        if (elapsed <= split)
            continue;

        struct stackring_sample *part = rest_of(joiner, sample, split);

        if (!part || !vector_push(&joiner->parts, &part->record) ||
            !stackring_map_put_number(&joiner->split, entry->key, elapsed))
            return false;
        close_sample(part, elapsed - split);
    }
    return true;
}

void stackring_joiner_free(struct joiner *joiner)
{
    stackring_joiner_clear(joiner);
    stackring_map_free(&joiner->waiting, free);
    stackring_map_free(&joiner->by_process, NULL);
    stackring_map_free(&joiner->split, NULL);
    vector_free(&joiner->ready);
    vector_free(&joiner->owned);
    vector_free(&joiner->parts);
    vector_free(&joiner->encoder.bytes);
}
