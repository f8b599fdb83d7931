#include "sampler/server/journal.h"

#include "libring/stream/reader.h"

struct journal *stackring_journal_open(size_t most)
{
    struct journal *journal = calloc(1, sizeof *journal);

    if (journal && (journal->past = stackring_reader_open_bare())) {
        journal->most = most;
        return journal;
    }
    free(journal);
    return NULL;
}

void stackring_journal_close(struct journal *journal)
{
    if (!journal)
        return;
    stackring_reader_close(journal->past);
    vector_free(&journal->records);
    stackring_map_free(&journal->lost, NULL);
    free(journal);
}

bool stackring_journal_add(struct journal *journal, const struct stackring_record *record)
{
    if (2 * journal->head >= journal->records.count) {
        vector_remove(&journal->records, 0, journal->head);
        journal->head = 0;
    }
    return vector_append(&journal->records, record, record_size(record));
}

/* The oldest record, if it ends by that position; else NULL. */
static const struct stackring_record *oldest(const struct journal *journal, uint64_t position)
{
    if (journal->head == journal->records.count)
        return NULL;

    const struct stackring_record *record = (const void *)(journal->records.items + journal->head);

    return journal->position + record_size(record) <= position ? record : NULL;
}

static bool advance(struct journal *journal, const struct stackring_record *record)
{
    journal->head += record_size(record);
    journal->position += record_size(record);
    return stackring_reader_show(journal->past, record);
}

bool stackring_journal_commit(struct journal *journal, uint64_t position)
{
    if (position >= journal->position)
        stackring_map_free(&journal->lost, NULL);
    for (const struct stackring_record *record; (record = oldest(journal, position));)
        if (!advance(journal, record))
            return false;
    return true;
}

static bool note_loss(struct journal *journal, uint16_t event, uint64_t count)
{
    return !count || stackring_map_put_number(&journal->lost, event,
                                              map_get_number(&journal->lost, event) + count);
}

static bool forget(struct journal *journal, const struct stackring_record *record)
{
    const struct stackring_counts *counts = (const void *)record;

    if (record->type == STACKRING_RECORD_SAMPLE)
        return note_loss(journal, ((const struct stackring_sample *)record)->event, 1);
    if (record->type != STACKRING_RECORD_COUNTS)
        return true;

    const struct stackring_counts *before = (const void *)definition_record(
        definitions_find(&journal->past->definitions, STACKRING_RECORD_COUNTS, counts->event));

    return note_loss(journal, counts->event, counts->lost - (before ? before->lost : 0));
}

bool stackring_journal_trim(struct journal *journal, uint64_t unread)
{
    for (const struct stackring_record *record;
         journal->records.count - journal->head > journal->most &&
         (record = oldest(journal, unread));)
        if (!forget(journal, record) || !advance(journal, record))
            return false;
    return true;
}

static bool replay(struct journal *journal, struct relay *again)
{
    again->is_verbatim = false;
    map_for_each (entry, &journal->lost)
        if (!stackring_relay_lose(again, (uint16_t)entry->key, entry->number,
                                  STACKRING_LOSS_RING_FULL))
            return false;
    for (const struct stackring_record *record; (record = oldest(journal, UINT64_MAX));) {
        if (!advance(journal, record))
            return false;
        stackring_finder_begin(again->namer.finder);
        if (!stackring_relay_pass(again, record))
            return false;
    }
    return true;
}

/* The records have all the names that they are to have, so this symbolizer opens no file. */
bool stackring_journal_replay(struct journal *journal, struct outlet outlet, struct relay *relay)
{
    struct stackring_symbolizer *symbolizer;
    struct relay again = {0};
    bool is_whole = stackring_symbolizer_open(journal->past, NULL, &symbolizer, NULL) == 0 &&
                    stackring_relay_begin(&again, symbolizer, STACKRING_NAMES_NONE, outlet) &&
                    replay(journal, &again) && stackring_relay_take_over(relay, &again);

    stackring_relay_free(&again);
    stackring_symbolizer_close(symbolizer);
    return is_whole;
}
