#include "libring/writer/relay.h"

#include "base/minmax.h"
#include "libring/stream/reader.h"

enum {
    MAX_CAUSES = 16
};

struct losses {
    uint64_t total, throttled, by_cause[MAX_CAUSES];
    size_t causes;
};

/* One event's samples in the outgoing stream. */
struct tally {
    uint64_t written;
    struct losses before; /* the incoming stream's, when this one began */
    struct losses own;
    uint64_t sent; /* the sum of the counts, as last sent */
};

static bool put(struct relay *relay, const struct stackring_record *record)
{
    return record && relay->namer.outlet.put(relay->namer.outlet.context, record);
}

static struct tally *tally_of(struct relay *relay, uint16_t event)
{
    return stackring_map_get_or_add(&relay->tallies, event, sizeof(struct tally));
}

static struct losses losses_in(const struct stackring_counts *counts)
{
    struct losses losses = {0};
    size_t size;
    const void *by_cause =
        stackring_record_attribute((const void *)counts, STACKRING_ATTRIBUTE_LOSSES, &size);

    if (counts)
        losses = (struct losses){counts->lost, counts->throttled};
    losses.causes = MIN(size / sizeof(uint64_t), MAX_CAUSES);
    if (losses.causes)
        memcpy(losses.by_cause, by_cause, losses.causes * sizeof(uint64_t));
    return losses;
}

/* The outgoing stream begins at the latest watermark. */
static bool put_header(struct relay *relay)
{
    const struct stackring_header *header = stackring_reader_header(relay->reader);

    if (!header)
        return true;
    relay->encoder.bytes.count = 0;
    if (!vector_append(&relay->encoder.bytes, header, record_size(&header->record)))
        return false;

    struct stackring_header *copy = (void *)relay->encoder.bytes.items;

    copy->time_ns = stackring_reader_watermark(relay->reader);
    copy->wall_ns = stackring_reader_wall_time(relay->reader, copy->time_ns);
    return put(relay, &copy->record);
}

static bool put_definitions(struct relay *relay, const struct definitions *definitions)
{
    static const uint16_t order[] = {STACKRING_RECORD_EVENT, STACKRING_RECORD_TARGET,
                                     STACKRING_RECORD_MODULE, STACKRING_RECORD_CGROUP,
                                     STACKRING_RECORD_PROCESS};

    for (size_t i = 0; i < ARRAY_SIZE(order); i++)
        map_for_each (entry, &definitions->by_type[order[i]])
            if (!(definitions->retiring.type == order[i] &&
                  definitions->retiring.id == entry->key) &&
                !put(relay, definition_record(entry->value)))
                return false;
    return true;
}

/* What they warn of still holds, but the sampler will not say so again. */
static bool put_warnings(struct relay *relay, const struct definitions *definitions)
{
    vector_for_each (kept, &definitions->warnings.kept)
        if (kept->lapsed_ns == UINT64_MAX &&
            !warning_is_about(kept->record, &definitions->retiring) &&
            !put(relay, &kept->record->record))
            return false;
    return true;
}

static bool warn_of_left_out(struct relay *relay, const char *message)
{
    struct stackring_warning head = {.code = STACKRING_WARNING_OUT_OF_MEMORY};

    stackring_encode_head(&relay->encoder, STACKRING_RECORD_WARNING, &head, sizeof head);
    stackring_encode_text(&relay->encoder, STACKRING_ATTRIBUTE_MESSAGE, message);
    return put(relay, stackring_encoded(&relay->encoder));
}

/* `copy` is in the encoder, or is NULL if memory ran out. */
static bool carry(struct relay *relay, struct stackring_sample *copy)
{
    if (!copy)
        return false;
    copy->flags |= STACKRING_SAMPLE_CARRIED;
    copy->time_ns = MAX(copy->time_ns, stackring_reader_watermark(relay->reader));
    return relay_name(relay, copy) && stackring_relay_deliver(relay, copy);
}

static bool carry_wait(struct relay *relay, uint64_t pair, const struct stackring_sample *sample)
{
    uint64_t elapsed = stackring_sample_elapsed(relay->reader, sample);

    return (!elapsed || stackring_map_put_number(&relay->earlier, pair, elapsed)) &&
           carry(relay, stackring_encode_amended(&relay->encoder, sample, STACKRING_ATTRIBUTE_SINCE,
                                                 sample_since(sample) + elapsed));
}

/* A completion among them has come ahead of its sample, which this stream will have. */
static bool carry_waits(struct relay *relay)
{
    map_for_each (entry, &relay->reader->joiner.waiting) {
        const struct stackring_record *half = entry->value;

        if (!(half->type == STACKRING_RECORD_SAMPLE ? carry_wait(relay, entry->key, entry->value)
                                                    : put(relay, half)))
            return false;
    }
    return !relay->reader->has_lost_waits ||
           warn_of_left_out(relay, "memory ran out, so some waits from before this stream's start "
                                   "are missing from it; free some");
}

bool stackring_relay_carry_held(struct relay *relay)
{
    const struct definitions *definitions = stackring_reader_definitions(relay->reader);

    map_for_each (entry, &relay->reader->held.halves) {
        const struct stackring_record *half = held_record(entry->value);

        if (stackring_held_matters(entry->value, definitions) &&
            !(half->type == STACKRING_RECORD_SAMPLE
                  ? carry(relay, stackring_held_carry(entry->value, definitions, &relay->encoder))
                  : put(relay, half)))
            return false;
    }
    return !relay->reader->held.has_left_out ||
           warn_of_left_out(relay,
                            "too many blocks are in use to list them all, so some from before "
                            "this capture's start are missing; raise the period of alloc");
}

bool stackring_relay_begin_joined(struct relay *relay, struct stackring_symbolizer *symbolizer,
                                  enum stackring_names names, struct outlet outlet)
{
    struct finder *finder = stackring_symbolizer_finder(symbolizer);
    const struct definitions *definitions = stackring_reader_definitions(finder->reader);
    struct stackring_totals totals = {.size = sizeof totals};

    stackring_reader_totals(finder->reader, &totals);
    *relay = (struct relay){
        finder->reader, {finder, names, outlet}, .is_verbatim = !totals.delivered && !totals.taken};
    map_for_each (entry, &definitions->by_type[STACKRING_RECORD_COUNTS]) {
        struct tally *tally = tally_of(relay, (uint16_t)entry->key);

        if (!tally)
            return false;
        tally->before = losses_in((const void *)definition_record(entry->value));
    }
    stackring_finder_begin(finder);
    return put_header(relay) && put_definitions(relay, definitions) &&
           put_warnings(relay, definitions);
}

bool stackring_relay_begin(struct relay *relay, struct stackring_symbolizer *symbolizer,
                           enum stackring_names names, struct outlet outlet)
{
    return stackring_relay_begin_joined(relay, symbolizer, names, outlet) && carry_waits(relay);
}

static const struct stackring_counts *latest_counts(const struct relay *relay, uint16_t event)
{
    return (const void *)definition_record(definitions_find(
        stackring_reader_definitions(relay->reader), STACKRING_RECORD_COUNTS, event));
}

/* What the outgoing stream has lost of an event: on the way to the relay, and in it. */
static struct losses losses_so_far(const struct relay *relay, uint16_t event,
                                   const struct tally *tally)
{
    struct losses losses = losses_in(latest_counts(relay, event));

    losses.total += tally->own.total - tally->before.total;
    losses.throttled += tally->own.throttled - tally->before.throttled;
    losses.causes = MAX(MAX(losses.causes, tally->own.causes), STACKRING_LOSS_TOO_LARGE + 1);
    for (size_t cause = 0; cause < losses.causes; cause++)
        losses.by_cause[cause] += tally->own.by_cause[cause] - tally->before.by_cause[cause];
    return losses;
}

/* Samples that are on their way are left out: they may come after this stream has ended. */
static bool put_counts(struct relay *relay, uint16_t event, struct tally *tally)
{
    const struct stackring_counts *latest = latest_counts(relay, event);
    struct losses losses = losses_so_far(relay, event, tally);
    struct stackring_counts head = {
        .event = event,
        .time_ns = latest ? latest->time_ns : stackring_reader_watermark(relay->reader),
        .taken = tally->written + losses.total,
        .written = tally->written,
        .lost = losses.total,
        .throttled = losses.throttled,
    };

    if (head.taken + head.throttled == tally->sent)
        return true;
    tally->sent = head.taken + head.throttled;
    stackring_encode_head(&relay->encoder, STACKRING_RECORD_COUNTS, &head, sizeof head);
    stackring_encode_attribute(&relay->encoder, STACKRING_ATTRIBUTE_LOSSES, losses.by_cause,
                               losses.causes * sizeof(uint64_t));
    return put(relay, stackring_encoded(&relay->encoder));
}

bool stackring_relay_count(struct relay *relay)
{
    const struct definitions *definitions = stackring_reader_definitions(relay->reader);

    map_for_each (entry, &definitions->by_type[STACKRING_RECORD_COUNTS])
        if (!tally_of(relay, (uint16_t)entry->key))
            return false;
    map_for_each (entry, &relay->tallies)
        if (!put_counts(relay, (uint16_t)entry->key, entry->value))
            return false;
    return true;
}

bool stackring_relay_deliver(struct relay *relay, const struct stackring_sample *sample)
{
    struct tally *tally = tally_of(relay, sample->event);

    if (!tally || !put(relay, &sample->record))
        return false;
    tally->written++;
    return true;
}

bool stackring_relay_lose(struct relay *relay, uint16_t event, uint64_t count,
                          enum stackring_loss cause)
{
    struct tally *tally = tally_of(relay, event);

    if (!tally)
        return false;
    relay->is_verbatim = false;
    tally->own.total += count;
    tally->own.by_cause[cause] += count;
    return true;
}

void stackring_relay_take_back(struct relay *relay, const struct stackring_sample *sample)
{
    struct tally *tally = map_get(&relay->tallies, sample->event);

    if (tally && stackring_relay_lose(relay, sample->event, 1, STACKRING_LOSS_RING_FULL))
        tally->written--;
}

static void swap_maps(struct map *a, struct map *b)
{
    struct map old = *a;

    *a = *b;
    *b = old;
}

bool stackring_relay_take_over(struct relay *relay, struct relay *other)
{
    swap_maps(&relay->namer.modules, &other->namer.modules);
    swap_maps(&relay->namer.processes, &other->namer.processes);
    map_for_each (entry, &other->earlier)
        if (!stackring_map_put_number(&relay->earlier, entry->key,
                                      map_get_number(&relay->earlier, entry->key) + entry->number))
            return false;
    if (!stackring_relay_count(other))
        return false;
    map_for_each (entry, &other->tallies) {
        const struct tally *so_far = entry->value;
        uint16_t event = (uint16_t)entry->key;
        struct tally *tally = tally_of(relay, event);

        if (!tally)
            return false;
        *tally = (struct tally){so_far->written, losses_in(latest_counts(relay, event)),
                                losses_so_far(other, event, so_far), so_far->sent};
    }
    return true;
}

static bool put_completion(struct relay *relay, struct stackring_completion head)
{
    uint64_t pair = pair_of(head.event, head.pair_key);

    head.weight = less_or_zero(head.weight, (uintptr_t)stackring_map_remove(&relay->earlier, pair));
    stackring_encode_head(&relay->encoder, STACKRING_RECORD_COMPLETION, &head, sizeof head);
    return put(relay, stackring_encoded(&relay->encoder));
}

bool stackring_relay_complete_waits(struct relay *relay)
{
    map_for_each (entry, &relay->reader->joiner.waiting) {
        const struct stackring_sample *sample = entry->value;

        if (sample->record.type == STACKRING_RECORD_SAMPLE &&
            !put_completion(relay,
                            (struct stackring_completion){
                                .event = sample->event,
                                .time_ns = stackring_reader_watermark(relay->reader),
                                .weight = stackring_sample_elapsed(relay->reader, sample),
                                .pair_key = sample_word(sample, STACKRING_ATTRIBUTE_PAIR_KEY, 0)}))
            return false;
    }
    return true;
}

bool stackring_relay_pass(struct relay *relay, const struct stackring_record *record)
{
    const struct stackring_retirement *retirement = (const void *)record;
    const struct stackring_symbol *symbol = (const void *)record;
    const struct stackring_function_range *function = (const void *)record;

    if (relay->is_finished)
        return true;
    switch (record->type) {
    case STACKRING_RECORD_SAMPLE:
        return relay_name(relay, (const void *)record) &&
               stackring_relay_deliver(relay, (const void *)record);
    case STACKRING_RECORD_SYMBOL:
        stackring_namer_note_range(&relay->namer, symbol->module,
                                   (struct range){symbol->address, symbol->size});
        return true;
    case STACKRING_RECORD_FUNCTION_RANGE:
        stackring_namer_note_range(&relay->namer, function->module,
                                   (struct range){function->address, function->size});
        return true;
    case STACKRING_RECORD_STRING:
    case STACKRING_RECORD_SOURCE:
    case STACKRING_RECORD_LINE_TABLE:
        return true; /* the namer sends what is needed of these and the two above */
    case STACKRING_RECORD_COMPLETION:
        return relay->earlier.count
                   ? put_completion(relay, *(const struct stackring_completion *)record)
                   : put(relay, record);
    case STACKRING_RECORD_COUNTS:
        return !relay->is_verbatim || put(relay, record);
    case STACKRING_RECORD_RETIREMENT:
        stackring_namer_retire(&relay->namer, retirement->type, retirement->id);
        return put(relay, record);
    case STACKRING_RECORD_FINISH:
        relay->is_finished = true;
        /* fall through */
    case STACKRING_RECORD_WATERMARK:
        return (relay->is_verbatim || stackring_relay_count(relay)) && put(relay, record);
    default:
        return put(relay, record);
    }
}

bool stackring_relay_finish(struct relay *relay)
{
    struct stackring_finish head = {.time_ns = stackring_reader_watermark(relay->reader)};

    if (relay->is_finished)
        return true;
    relay->is_finished = true;
    /* The last counts are sent even if they are not new: the others may have been left queued. */
    map_for_each (entry, &relay->tallies)
        ((struct tally *)entry->value)->sent = 0;
    if (!stackring_relay_count(relay))
        return false;
    stackring_encode_head(&relay->encoder, STACKRING_RECORD_FINISH, &head, sizeof head);
    return put(relay, stackring_encoded(&relay->encoder));
}

void stackring_relay_free(struct relay *relay)
{
    stackring_namer_forget(&relay->namer);
    stackring_map_free(&relay->tallies, free);
    stackring_map_free(&relay->earlier, NULL);
    vector_free(&relay->encoder.bytes);
}
