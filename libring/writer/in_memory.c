/* The public relay, whose outgoing stream is in memory. */
#include "base/clock.h"
#include "libring/stream/reader.h"
#include "libring/writer/relay.h"
#include "libring/writer/sums.h"

enum {
    BATCH_SIZE = 256,
    TURN_NS = 20000000,
    TURN_BYTES = 64 << 10,
};

struct stackring_relay {
    struct relay relay;
    struct stackring_reader *reader;
    byte_vector records;
    size_t given; /* bytes of those */
    struct sums sums;
    size_t warnings_seen; /* in the reader's list */
};

static bool put(void *context, const struct stackring_record *record)
{
    return vector_append(&((struct stackring_relay *)context)->records, record,
                         record_size(record));
}

int stackring_relay_open(struct stackring_reader *reader, struct stackring_symbolizer *symbolizer,
                         uint32_t names, struct stackring_relay **opened,
                         struct stackring_error *error)
{
    *opened = NULL;
    if (names > STACKRING_NAMES_NONE)
        return fail(error, EINVAL, "`names` is newer than this library; upgrade stackring");

    struct stackring_relay *relay = calloc(1, sizeof *relay);

    if (!relay || !stackring_relay_begin_joined(&relay->relay, symbolizer, names,
                                                (struct outlet){put, relay})) {
        stackring_relay_close(relay);
        return fail_no_memory(error);
    }
    relay->reader = reader;
    relay->warnings_seen = reader->definitions.warnings.kept.count;
    *opened = relay;
    return 0;
}

void stackring_relay_close(struct stackring_relay *relay)
{
    if (!relay)
        return;
    stackring_relay_free(&relay->relay);
    stackring_sums_free(&relay->sums);
    vector_free(&relay->records);
    free(relay);
}

static bool pass(struct stackring_relay *relay, const struct stackring_relay_turn *turn,
                 const struct stackring_record *record)
{
    bool is_sample = record->type == STACKRING_RECORD_SAMPLE;
    int is_wanted = !turn->take || (!is_sample && record->type != STACKRING_RECORD_COMPLETION);

    if (!is_sample)
        stackring_sums_note(&relay->sums, record);
    else if (is_wanted && (turn->flags & STACKRING_RELAY_SUMS))
        is_wanted = stackring_sums_add(&relay->sums, (const void *)record);
    return is_wanted == 0 || (is_wanted > 0 && stackring_relay_pass(&relay->relay, record));
}

/* The reader and the symbolizer have warnings of their own, which are in no batch. */
static bool pass_own_warnings(struct stackring_relay *relay)
{
    for (const struct stackring_warning *warning;
         (warning = stackring_reader_warning(relay->reader, relay->warnings_seen));
         relay->warnings_seen++)
        if ((warning->code == STACKRING_WARNING_DEFINITIONS_DROPPED ||
             warning->code == STACKRING_WARNING_FILE_FORBIDDEN) &&
            !put(relay, &warning->record))
            return false;
    return true;
}

static int pass_batch(struct stackring_relay *relay, const struct stackring_relay_turn *turn,
                      const struct stackring_record *const *records, size_t count,
                      struct stackring_error *error)
{
    int result = turn->take ? turn->take(turn->context, records, count, error) : 0;

    stackring_finder_begin(relay->relay.namer.finder);
    for (size_t i = 0; i < count; i++) {
        /* Nothing follows the finish record. */
        if ((records[i]->type == STACKRING_RECORD_FINISH && !pass_own_warnings(relay)) ||
            !pass(relay, turn, records[i]))
            return fail_no_memory(error);
    }
    return pass_own_warnings(relay) ? result : fail_no_memory(error);
}

static int read_batches(struct stackring_relay *relay, const struct stackring_relay_turn *turn,
                        struct stackring_error *error)
{
    const struct stackring_record *batch[BATCH_SIZE];
    uint64_t end_ns = read_clock_ns(CLOCK_MONOTONIC) + TURN_NS;

    for (bool has_read = false;; has_read = true) {
        int count = (turn->flags & STACKRING_RELAY_UNJOINED
                         ? stackring_reader_read
                         : stackring_reader_read_joined)(relay->reader, batch, BATCH_SIZE, error);

        /* The next call meets the same error. */
        if (count <= 0)
            return has_read || count == -EAGAIN || count == -EINTR ? has_read : count;

        int result = pass_batch(relay, turn, batch, (size_t)count, error);

        if (result < 0)
            return result;
        /* It stops only where the reader can commit. */
        if ((relay->records.count >= TURN_BYTES || read_clock_ns(CLOCK_MONOTONIC) >= end_ns) &&
            !joiner_has_more(&relay->reader->joiner))
            return true;
    }
}

static int split_waits(struct stackring_relay *relay, const struct stackring_relay_turn *turn,
                       struct stackring_error *error)
{
    const struct stackring_record *const *parts;
    int count = stackring_reader_split_waits(relay->reader, &parts, error);

    return count <= 0 ? count : pass_batch(relay, turn, parts, (size_t)count, error) ?: 1;
}

int stackring_relay_read(struct stackring_relay *relay, struct stackring_relay_turn *given,
                         struct stackring_error *error)
{
    const uint64_t known =
        STACKRING_RELAY_UNJOINED | STACKRING_RELAY_SUMS | STACKRING_RELAY_SPLIT_WAITS;
    struct stackring_relay_turn turn;
    int result = stackring_options_read(&turn, sizeof turn, given, error);

    if (result == 0 && (!given || (turn.flags & ~known)))
        result = fail(error, EINVAL, "there is no turn, or its flags are newer than this library");
    if (result < 0)
        return result;
    if (!turn.records_size)
        vector_remove(&relay->records, 0, relay->given);
    result = turn.flags & STACKRING_RELAY_SPLIT_WAITS ? split_waits(relay, &turn, error)
                                                      : read_batches(relay, &turn, error);
    turn.records = relay->records.items;
    turn.records_size = relay->given = relay->records.count;
    stackring_options_write(given, &turn, sizeof turn);
    return result;
}

size_t stackring_relay_sums(struct stackring_relay *relay, const struct stackring_sum **sums)
{
    size_t count = relay->sums.all.count;

    *sums = relay->sums.all.items;
    stackring_sums_clear(&relay->sums);
    return count;
}
