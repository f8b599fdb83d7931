/* The reader's calls that give samples with their final weights, by way of its joiner. */
#include "base/minmax.h"
#include "libring/stream/reader.h"

int stackring_reader_read_joined(struct stackring_reader *reader,
                                 const struct stackring_record **records, size_t capacity,
                                 struct stackring_error *error)
{
    struct joiner *joiner = &reader->joiner;

    joiner->is_joining = true;
    while (!joiner_has_more(joiner)) {
        stackring_joiner_clear(joiner);

        int count = stackring_reader_read_batch(reader, records, capacity, error);
        bool is_over = count < 0 && count != -EINTR && count != -EAGAIN && count != -ENOMEM;

        /* Most batches have nothing to join, and stay as they are. */
        if (!reader_has_halves(reader) || (count <= 0 && !is_over))
            return count;
        /* The error is met again when these have been given. */
        if (!stackring_joiner_note(joiner, records, count) ||
            (is_over && !stackring_joiner_end(joiner)))
            return fail_no_memory(error);
    }

    size_t count = MIN(capacity, joiner->ready.count - joiner->given);

    memcpy(records, joiner->ready.items + joiner->given, count * sizeof *records);
    joiner->given += count;
    return (int)count;
}

int stackring_reader_split_waits(struct stackring_reader *reader,
                                 const struct stackring_record *const **records,
                                 struct stackring_error *error)
{
    struct joiner *joiner = &reader->joiner;

    *records = NULL;
    if (!joiner->is_joining)
        return 0;
    if (!stackring_joiner_split(joiner, reader))
        return fail_no_memory(error);
    *records = joiner->parts.items;
    return (int)joiner->parts.count;
}
