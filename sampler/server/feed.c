#include "sampler/server/feed.h"

#include "base/file.h"
#include "base/minmax.h"
#include "libring/stream/join.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum {
    MAX_QUEUED = 16 << 20,
    MAX_LOST_PAIRS = 1 << 16,
    MAX_HEADROOM = 256 << 10, /* that samples may not use */
    LAST_WORDS = 36 << 10,    /* nor any other record, but those that end the stream */
    LEAST_JOURNAL = 16 << 20,
};

static bool is_away(const struct feed *feed)
{
    return !feed->ring.mapping;
}

static uint64_t room(struct feed *feed, uint64_t kept_back)
{
    uint64_t claimed = load_acquire(feed->ring.consumer);

    if (claimed - feed->consumed <= feed->ring.position - feed->consumed)
        feed->consumed = claimed;

    uint64_t free_bytes = feed->ring.size - (feed->ring.position - feed->consumed);

    return free_bytes > kept_back ? free_bytes - kept_back : 0;
}

static bool copy_in(struct feed *feed, const struct stackring_record *record)
{
    struct ring *ring = &feed->ring;

    if (record_size(record) > room(feed, feed->is_over ? 0 : LAST_WORDS))
        return false;
    memcpy((uint8_t *)ring->data + (ring->position & (ring->size - 1)), record,
           record_size(record));
    ring->position += record_size(record);
    return true;
}

/* `consumed` has been read first, so a commit that this does not see lies at or after that. */
static bool tend_journal(struct feed *feed)
{
    if (!feed->journal)
        return true;
    if (is_away(feed))
        return stackring_journal_trim(feed->journal, UINT64_MAX);

    uint64_t committed = load_acquire(ring_committed(&feed->ring));

    return stackring_journal_commit(feed->journal, MIN(committed, feed->ring.position)) &&
           stackring_journal_trim(feed->journal, feed->consumed);
}

/* The memory goes, even if the client has kept a descriptor. */
static void drop_ring(struct feed *feed)
{
    if (is_away(feed))
        return;
    feed->is_over |= !tend_journal(feed);
    /* A reader that is cut off may be in the middle of a batch, so its records have to stay. */
    if (!feed->journal)
        fallocate(feed->memory_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2L * getpagesize(),
                  (off_t)feed->ring.size);
    stackring_ring_unmap(&feed->ring);
    close_fd(&feed->memory_fd);
    vector_free(&feed->queue);
    feed->sent = 0;
}

static bool put(void *context, const struct stackring_record *record)
{
    struct feed *feed = context;

    if (feed->journal && !stackring_journal_add(feed->journal, record))
        return false;
    if (is_away(feed) || (!feed->queue.count && copy_in(feed, record)) ||
        (feed->queue.count < feed->most_queued &&
         vector_append(&feed->queue, record, record_size(record))))
        return true;
    if (!feed->journal)
        return false;
    /* The client is far behind. It sees the server go, and can resume. */
    drop_ring(feed);
    shutdown(feed->wake_fd, SHUT_RDWR);
    return true;
}

static void drain(struct feed *feed)
{
    if (is_away(feed))
        return;
    while (feed->sent < feed->queue.count &&
           copy_in(feed, (void *)(feed->queue.items + feed->sent)))
        feed->sent += record_size((void *)(feed->queue.items + feed->sent));
    if (2 * feed->sent >= feed->queue.count) {
        vector_remove(&feed->queue, 0, feed->sent);
        feed->sent = 0;
    }
}

/* An eventfd would not do: the client could make a write to it block. */
static void publish(struct feed *feed)
{
    if (is_away(feed))
        return;
    store_release((uint64_t *)feed->ring.producer, feed->ring.position);
    if (feed->woken != feed->ring.position)
        send(feed->wake_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    feed->woken = feed->ring.position;
}

static int make_ring(struct feed *feed, uint64_t size, int client_fds[2],
                     struct stackring_error *error)
{
    struct stackring_ring ring = {.fd = memfd_create("stackring", MFD_CLOEXEC | MFD_ALLOW_SEALING),
                                  .page_size = (uint32_t)getpagesize(),
                                  .data_size = size};
    int wake[2];

    feed->memory_fd = ring.fd;
    feed->consumed = feed->woken = 0;
    if (ring.fd < 0 || ftruncate(ring.fd, (off_t)(2ULL * ring.page_size + size)) != 0 ||
        fcntl(ring.fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, wake) != 0)
        return fail(error, errno, "the server cannot make a ring: %m; raise its limits");
    feed->wake_fd = wake[0];
    client_fds[0] = ring.fd;
    client_fds[1] = wake[1];
    return stackring_ring_map(&feed->ring, &ring, true, error);
}

static struct journal *open_journal(uint64_t ring_size)
{
    return stackring_journal_open(MAX(2 * ring_size, LEAST_JOURNAL));
}

int stackring_feed_open(struct feed *feed, uint64_t size, struct stackring_symbolizer *symbolizer,
                        enum stackring_names names, int client_fds[2],
                        struct stackring_error *error)
{
    feed->wake_fd = -1;
    feed->most_queued = MAX_QUEUED + (feed->name[0] ? 2 * MAX(size, LEAST_JOURNAL) : 0);

    int result = make_ring(feed, size, client_fds, error);

    if (result < 0)
        return result;
    if ((feed->name[0] && !(feed->journal = open_journal(size))) ||
        !stackring_relay_begin(&feed->relay, symbolizer, names, (struct outlet){put, feed}))
        return fail_no_memory(error);
    feed->relay.is_verbatim = false;
    publish(feed);
    return 0;
}

void stackring_feed_leave(struct feed *feed)
{
    drop_ring(feed);
    close_fd(&feed->memory_fd);
    /* A child of the host may hold a copy. */
    if (feed->wake_fd >= 0)
        shutdown(feed->wake_fd, SHUT_RDWR);
    close_fd(&feed->wake_fd);
}

int stackring_feed_resume(struct feed *feed, uint64_t size, int client_fds[2],
                          struct stackring_error *error)
{
    struct journal *old = feed->journal, *fresh = open_journal(size);
    int result = fresh && stackring_relay_count(&feed->relay)
                     ? make_ring(feed, size, client_fds, error)
                     : fail_no_memory(error);

    if (result < 0) {
        stackring_journal_close(fresh);
        return result;
    }
    feed->journal = fresh;
    feed->most_queued = SIZE_MAX;
    if (!stackring_journal_replay(old, (struct outlet){put, feed}, &feed->relay)) {
        feed->is_over = true;
        result = fail_no_memory(error);
    }
    feed->most_queued = MAX_QUEUED + 2 * MAX(feed->queue.count, fresh->most);
    stackring_journal_close(old);
    publish(feed);
    return result;
}

/* While a resumed client catches up, new samples join the queue, as far as the journal keeps them.
 */
static bool has_room_for(struct feed *feed, const struct stackring_record *record)
{
    if (is_away(feed) ||
        (feed->journal && feed->queue.count - feed->sent < feed->journal->most / 2))
        return true;
    return !feed->queue.count &&
           record_size(record) <= room(feed, MIN(feed->ring.size / 4, MAX_HEADROOM));
}

/* This only saves room: a second half without its sample does no harm. */
static void note_lost_pair(struct feed *feed, const struct stackring_sample *sample)
{
    uint64_t pair;

    if (feed->lost_pairs.count == MAX_LOST_PAIRS)
        stackring_map_free(&feed->lost_pairs, NULL);
    if (stackring_sample_pair(sample, &pair))
        stackring_map_put_number(&feed->lost_pairs, pair, true);
}

/* Without it a sample's weight would be wrong, so it waits in the queue if it has to. */
static bool pass_second_half(struct feed *feed, const struct stackring_record *record,
                             uint16_t event, uint64_t key)
{
    return stackring_map_remove(&feed->lost_pairs, pair_of(event, key)) ||
           stackring_relay_pass(&feed->relay, record);
}

static bool pass_sample(struct feed *feed, const struct stackring_sample *sample)
{
    uint64_t most = feed->ring.size - MIN(feed->ring.size / 4, MAX_HEADROOM);
    /* Names are looked up only for a sample that will probably follow them. */
    bool may_fit = record_size(&sample->record) <= most && has_room_for(feed, &sample->record);
    bool is_named = !may_fit || relay_name(&feed->relay, sample);

    if (may_fit && is_named && has_room_for(feed, &sample->record))
        return stackring_relay_deliver(&feed->relay, sample);
    feed->lost++;
    note_lost_pair(feed, sample);
    return stackring_relay_lose(&feed->relay, sample->event, 1,
                                record_size(&sample->record) > most ? STACKRING_LOSS_TOO_LARGE
                                                                    : STACKRING_LOSS_RING_FULL) &&
           is_named;
}

static bool pass(struct feed *feed, const struct stackring_record *record)
{
    const struct stackring_completion *completion = (const void *)record;
    const struct stackring_release *release = (const void *)record;

    switch (record->type) {
    case STACKRING_RECORD_SAMPLE:
        return pass_sample(feed, (const void *)record);
    case STACKRING_RECORD_FINISH:
        stackring_feed_end(feed, NULL);
        return true;
    case STACKRING_RECORD_WATERMARK:
        /* A stalled client can do without these. */
        return !has_room_for(feed, record) || stackring_relay_pass(&feed->relay, record);
    case STACKRING_RECORD_COMPLETION:
        return pass_second_half(feed, record, completion->event, completion->pair_key);
    case STACKRING_RECORD_RELEASE:
        return pass_second_half(feed, record, release->event, release->pair_key);
    default:
        return stackring_relay_pass(&feed->relay, record);
    }
}

void stackring_feed_write(struct feed *feed, const struct stackring_record *const *records,
                          size_t count)
{
    drain(feed);
    if (!feed->is_over && !tend_journal(feed))
        stackring_feed_end(feed, "the server has run out of memory, and has ended this stream");
    for (size_t i = 0; i < count && !feed->is_over; i++)
        if (!pass(feed, records[i]))
            stackring_feed_end(feed,
                               "this reader fell too far behind, and the server has ended its "
                               "stream; attach again, and read sooner or ask for a larger ring");
    publish(feed);
}

void stackring_feed_end(struct feed *feed, const char *warning)
{
    struct stackring_warning head = {.code = STACKRING_WARNING_DETACHED};
    struct encoder encoder = {0};

    if (feed->is_over)
        return;
    /* No sample in the ring needs what is still queued, but the counts have to tell of those in it.
     */
    drain(feed);
    for (size_t at = feed->sent; at < feed->queue.count;) {
        const struct stackring_sample *sample = (const void *)(feed->queue.items + at);

        if (sample->record.type == STACKRING_RECORD_SAMPLE)
            stackring_relay_take_back(&feed->relay, sample);
        at += record_size(&sample->record);
    }
    feed->queue.count = feed->sent = 0;
    feed->is_over = true;
    stackring_encode_head(&encoder, STACKRING_RECORD_WARNING, &head, sizeof head);
    stackring_encode_text(&encoder, STACKRING_ATTRIBUTE_MESSAGE, warning);
    if (warning && stackring_encoded(&encoder))
        put(feed, stackring_encoded(&encoder));
    vector_free(&encoder.bytes);
    stackring_relay_finish(&feed->relay);
    vector_free(&feed->queue);
    publish(feed);
}

void stackring_feed_close(struct feed *feed)
{
    stackring_journal_close(feed->journal);
    stackring_ring_unmap(&feed->ring);
    stackring_relay_free(&feed->relay);
    stackring_map_free(&feed->lost_pairs, NULL);
    vector_free(&feed->queue);
    close_fd(&feed->memory_fd);
    close_fd(&feed->wake_fd);
}
