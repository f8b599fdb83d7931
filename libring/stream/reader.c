/* Hands out batches of checked records from either carrier, and tracks what they define. */
#include "libring/stream/reader.h"

#include "base/file.h"
#include "base/minmax.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/socket.h>

/* Takes `fd`, which is negative if the call that should have made it failed. */
static int create(int fd, struct stackring_reader **reader, struct stackring_error *error)
{
    *reader = NULL;
    if (fd < 0)
        return fail(error, errno, "cannot keep a descriptor for the reader: %m");
    *reader = calloc(1, sizeof **reader);
    if (!*reader) {
        close(fd);
        return fail_no_memory(error);
    }
    (*reader)->fd = fd;
    (*reader)->owner = getpid();
    return 0;
}

static int close_if_failed(struct stackring_reader **reader, int result)
{
    if (result < 0) {
        stackring_reader_close(*reader);
        *reader = NULL;
    }
    return result;
}

static int open_ring(const struct stackring_ring *ring, int fd, struct stackring_reader **reader,
                     struct stackring_error *error)
{
    int result = create(fcntl(fd, F_DUPFD_CLOEXEC, 0), reader, error);

    if (*reader) {
        (*reader)->is_served = fd != ring->fd;
        result = stackring_ring_map(&(*reader)->ring, ring, false, error);
    }
    return close_if_failed(reader, result);
}

int stackring_reader_open_ring(const struct stackring_ring *ring, struct stackring_reader **reader,
                               struct stackring_error *error)
{
    struct stackring_ring own;

    *reader = NULL;
    return stackring_options_read(&own, sizeof own, ring, error)
               ?: open_ring(&own, own.fd, reader, error);
}

int stackring_reader_open_served(const struct stackring_ring *ring, int wake_fd,
                                 struct stackring_reader **reader, struct stackring_error *error)
{
    return open_ring(ring, wake_fd, reader, error);
}

static int open_capture(int fd, const char *name, struct stackring_reader **reader,
                        struct stackring_error *error)
{
    int result = create(fd, reader, error);

    if (result == 0)
        result = stackring_capture_open(&(*reader)->capture, fd, name, error);
    return close_if_failed(reader, result);
}

int stackring_reader_open_path(const char *path, struct stackring_reader **reader,
                               struct stackring_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    *reader = NULL;
    if (fd < 0)
        return fail(error, errno, "cannot open %s: %m; check the path and its permissions", path);
    return open_capture(fd, path, reader, error);
}

int stackring_reader_open_fd(int fd, struct stackring_reader **reader,
                             struct stackring_error *error)
{
    return open_capture(fcntl(fd, F_DUPFD_CLOEXEC, 0), "the input", reader, error);
}

void stackring_reader_close(struct stackring_reader *reader)
{
    if (!reader)
        return;
    /* After fork(), the other process may be the one that reads on. */
    if (reader->ring.mapping && reader->owner == getpid() &&
        load_acquire(reader->ring.consumer) == reader->ring.released)
        ring_release(&reader->ring);
    stackring_ring_unmap(&reader->ring);
    free(reader->capture.buffer);
    stackring_definitions_free(&reader->definitions);
    stackring_joiner_free(&reader->joiner);
    stackring_held_free(&reader->held);
    close_fd(&reader->fd);
    free(reader);
}

static int damaged(const struct stackring_reader *reader, const char *fault,
                   struct stackring_error *error)
{
    bool is_ring = reader->ring.mapping;

    return fail(error, EBADMSG,
                "the record at offset %" PRIu64 " of the %s is damaged (%s); "
                "all before it was read, and nothing after it can be",
                is_ring ? reader->ring.position : reader->capture.offset,
                is_ring ? "ring" : "capture", fault);
}

/* Checks the next record and takes note of what it says. -EAGAIN: it has to start a batch. */
static int admit(struct stackring_reader *reader, const struct stackring_record *record,
                 bool is_first, struct stackring_error *error)
{
    const char *fault = stackring_record_fault(record);

    if (fault)
        return damaged(reader, fault, error);
    if (record->type == STACKRING_RECORD_SAMPLE) {
        const struct stackring_sample *sample = (const void *)record;

        reader->delivered++;
        reader->complete += sample->end == STACKRING_END_COMPLETE;
        reader->deferred += (sample->flags & STACKRING_SAMPLE_LATE) != 0;
        reader->batch_has_halves |= (sample->flags & STACKRING_SAMPLE_OPEN) != 0;
        if (sample->flags & STACKRING_SAMPLE_HELD)
            stackring_held_note(&reader->held, &reader->definitions, record);
        return 0;
    }
    reader->batch_has_halves |= record->type == STACKRING_RECORD_COMPLETION;
    if (record->type == STACKRING_RECORD_RELEASE)
        stackring_held_note(&reader->held, &reader->definitions, record);
    if (record->type == STACKRING_RECORD_HEADER) {
        unsigned version = ((const struct stackring_header *)record)->version;

        if (version != STACKRING_FORMAT_VERSION)
            return fail(error, EPROTONOSUPPORT,
                        "the stream has format version %u, and this reader knows %d; "
                        "upgrade stackring",
                        version, STACKRING_FORMAT_VERSION);
    }
    if (!is_first && stackring_definitions_would_replace(&reader->definitions, record))
        return -EAGAIN;
    reader->finished = record->type == STACKRING_RECORD_FINISH;
    return stackring_definitions_add(&reader->definitions, record) ? 0 : fail_no_memory(error);
}

/* The usual case, in a loop of its own: whole samples in a ring, without attributes. */
static int take_plain_samples(struct stackring_reader *reader, uint64_t end,
                              const struct stackring_record **records, int capacity)
{
    const size_t ahead = 2048, line = 64;
    struct ring *ring = &reader->ring;
    uint64_t position = ring->position, complete = 0, deferred = 0;
    int count = 0;

    for (; count < capacity && end - position >= sizeof(struct stackring_sample) &&
           end - position <= ring->size;
         count++) {
        const struct stackring_sample *sample =
            (const void *)(ring->data + (position & (ring->size - 1)));
        uint64_t size = (uint64_t)load_acquire(&sample->record.length) + STACKRING_FRAMING_SIZE;

        /* A length with a flag in it is too long. The rest of a busy record may not be read. */
        if (size > STACKRING_MAX_RECORD || size > end - position || size < sizeof *sample ||
            size != sizeof *sample + sample->frame_words * sizeof(uint64_t) ||
            sample->record.type != STACKRING_RECORD_SAMPLE ||
            sample->record.head_size != sizeof *sample)
            break;
        /* Each length leads to the next, so the processor cannot get ahead by itself. */
        for (size_t at = 0; at < size && at < ahead; at += line)
            __builtin_prefetch((const uint8_t *)sample + ahead + at);
        complete += sample->end == STACKRING_END_COMPLETE;
        deferred += (sample->flags & STACKRING_SAMPLE_LATE) != 0;
        records[count] = &sample->record;
        position += size;
    }
    ring->position = position;
    reader->delivered += (uint64_t)count;
    reader->complete += complete;
    reader->deferred += deferred;
    return count;
}

/* Takes what is at hand. An error after the first record is met again by the next call. */
static int take_batch(struct stackring_reader *reader, const struct stackring_record **records,
                      int capacity, struct stackring_error *error)
{
    bool is_ring = reader->ring.mapping;
    uint64_t end = is_ring ? ring_end(&reader->ring) : 0;
    int count = 0;

    while (count < capacity && !reader->finished && !reader->definitions.retiring.record.type) {
        const struct stackring_record *record = NULL;

        if (is_ring && (count += take_plain_samples(reader, end, records + count,
                                                    capacity - count)) == capacity)
            break;

        int result = is_ring ? ring_peek(&reader->ring, end, &record)
                             : stackring_capture_peek(&reader->capture, &record);

        if (result == 0)
            break;
        result = result < 0 ? damaged(reader, "its length or checksum is wrong", error)
                            : admit(reader, record, count == 0, error);
        if (result < 0)
            return count ? count : result;
        if (is_ring)
            ring_advance(&reader->ring, record);
        else
            stackring_capture_advance(&reader->capture, record);
        records[count++] = record;
    }
    return count;
}

/* Takes only the wake-ups that came before the ring was last seen empty, so none is missed. */
static int take_wake_ups(struct stackring_reader *reader, const struct stackring_record **records,
                         int capacity, struct stackring_error *error)
{
    char bytes[512];
    ssize_t size;
    int count;

    /* To the end, for a host that is told only of what is new. */
    do {
        size = recv(reader->fd, bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT);
        count = take_batch(reader, records, capacity, error);
    } while (count == 0 && size > 0 && recv(reader->fd, bytes, (size_t)size, MSG_DONTWAIT) > 0);
    if (count == 0 && size == 0)
        return fail(error, ENODATA,
                    "the server has gone without ending the stream, and all of it was read; "
                    "start the server and attach again");
    return count;
}

static int read_batch(struct stackring_reader *reader, const struct stackring_record **records,
                      int limit, struct stackring_error *error)
{
    if (joiner_has_more(&reader->joiner))
        return fail(error, EBUSY, "joined records are waiting; read this reader in only one way");
    stackring_definitions_retire(&reader->definitions);
    reader->batch_has_halves = false;
    if (reader->ring.mapping) {
        ring_release(&reader->ring);

        int count = take_batch(reader, records, limit, error);

        if (count == 0 && limit && reader->is_served && !reader->finished)
            count = take_wake_ups(reader, records, limit, error);
        /* Discarded records were all there was. Left unreleased, they would keep poll() awake. */
        if (count == 0)
            ring_release(&reader->ring);
        return count;
    }
    for (;;) {
        int result = take_batch(reader, records, limit, error);

        if (result || reader->finished || limit == 0)
            return result;
        result = stackring_capture_fill(&reader->capture, reader->fd, error);
        if (result < 0)
            return result;
    }
}

int stackring_reader_read_batch(struct stackring_reader *reader,
                                const struct stackring_record **records, size_t capacity,
                                struct stackring_error *error)
{
    int count = read_batch(reader, records, (int)MIN(capacity, INT_MAX), error);

    reader->definitions.warnings.is_cut = count == -ENODATA || count == -EBADMSG;
    return count;
}

int stackring_reader_read(struct stackring_reader *reader, const struct stackring_record **records,
                          size_t capacity, struct stackring_error *error)
{
    int count = stackring_reader_read_batch(reader, records, capacity, error);

    /* The batch is whole all the same. Only a later capture may lack a wait. */
    if (count > 0 && reader_has_halves(reader)) {
        reader->joiner.is_joining = false;
        reader->has_lost_waits |= !stackring_joiner_note(&reader->joiner, records, count);
    }
    return count;
}

struct stackring_reader *stackring_reader_open_bare(void)
{
    struct stackring_reader *reader = calloc(1, sizeof *reader);

    if (reader)
        reader->fd = -1;
    return reader;
}

bool stackring_reader_show(struct stackring_reader *reader, const struct stackring_record *record)
{
    stackring_definitions_retire(&reader->definitions);
    return admit(reader, record, true, NULL) == 0 &&
           stackring_joiner_note(&reader->joiner, &record, 1);
}

bool stackring_reader_has_more(const struct stackring_reader *reader)
{
    return joiner_has_more(&reader->joiner);
}

int stackring_reader_commit(struct stackring_reader *reader, struct stackring_error *error)
{
    if (!reader->is_resumable)
        return fail(error, EINVAL, "this reader's ring has no name; get one by resuming a ring");
    if (joiner_has_more(&reader->joiner))
        return fail(error, EAGAIN, "joined records are waiting; read them, and then commit");
    store_release(ring_committed(&reader->ring), reader->ring.position);
    return 0;
}

void stackring_reader_set_max_memory(struct stackring_reader *reader, uint64_t bytes)
{
    reader->definitions.max_memory = bytes;
}

bool stackring_reader_wait(const struct stackring_reader *reader, int timeout_ms)
{
    struct pollfd wait = {reader->fd, POLLIN};

    /* The socket of a served ring says only that it has grown. */
    return joiner_has_more(&reader->joiner) || reader->finished ||
           (reader->is_served && reader->ring.position != ring_end(&reader->ring)) ||
           poll(&wait, 1, timeout_ms) > 0;
}

int stackring_reader_fd(const struct stackring_reader *reader)
{
    return reader->fd;
}

bool stackring_reader_finished(const struct stackring_reader *reader)
{
    return reader->finished && !joiner_has_more(&reader->joiner);
}

const struct definitions *stackring_reader_definitions(const struct stackring_reader *reader)
{
    return &reader->definitions;
}

void stackring_reader_totals(const struct stackring_reader *reader, struct stackring_totals *totals)
{
    struct stackring_totals own = {.delivered = reader->delivered,
                                   .complete = reader->complete,
                                   .late = reader->deferred,
                                   .open = reader->joiner.open,
                                   .dropped = reader->definitions.dropped};

    map_for_each (entry, &reader->definitions.by_type[STACKRING_RECORD_COUNTS]) {
        const struct stackring_counts *counts = (const void *)definition_record(entry->value);

        own.taken += counts->taken;
        own.lost += counts->lost;
        own.throttled += counts->throttled;
    }
    /* Samples are read before the counts that include them. */
    own.taken = MAX(own.taken, own.delivered + own.lost);
    stackring_options_write(totals, &own, sizeof own);
}
