/*
 * A producer and the reader on two threads, under ThreadSanitizer where no other sanitizer is on.
 * That goes by addresses, so the producer writes through the reader's own mapping.
 */
#include "libring/stream/reader.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PRODUCERS = 3,
    SAMPLES = 20000, /* from each */
    LONGEST = 40,
};

static struct stackring_reader *reader;
static pthread_mutex_t reserving = PTHREAD_MUTEX_INITIALIZER;

/* As the kernel does: a record is reserved under a lock and marked busy, and filled in without. */
static struct stackring_sample *reserve(uint32_t length)
{
    const struct ring *ring = &reader->ring;
    struct stackring_sample *sample = NULL;

    pthread_mutex_lock(&reserving);

    uint64_t position = load_acquire(ring->producer);

    if (position + ring_span(length) - load_acquire(ring->consumer) <= ring->size) {
        sample = (void *)(ring->data + position % ring->size);
        __atomic_store_n(&sample->record.length, length | STACKRING_LENGTH_BUSY, __ATOMIC_RELAXED);
        store_release((uint64_t *)ring->producer, position + ring_span(length));
    }
    pthread_mutex_unlock(&reserving);
    return sample;
}

/* Every seventh record is discarded. Those of odd length have an attribute too. */
static void *produce(void *id)
{
    for (uint64_t number = 0, turn = 0; number < SAMPLES; turn++) {
        uint16_t words = number % LONGEST;
        uint32_t length = sizeof(struct stackring_sample) + 8 * (words + words % 2) - 8;
        struct stackring_sample *sample;

        while (!(sample = reserve(length)))
            sched_yield();

        uint64_t *frames = (uint64_t *)(sample + 1);

        sample->record.type = STACKRING_RECORD_SAMPLE;
        sample->record.head_size = sizeof *sample;
        sample->end = sample->flags = 0;
        sample->tid = (uint32_t)(uintptr_t)id;
        sample->weight = number;
        sample->frame_words = words;
        for (int i = 0; i < words + words % 2; i++)
            frames[i] = i < words ? number + i : 0;
        store_release(&sample->record.length, length | (turn % 7 ? 0 : STACKRING_LENGTH_DISCARD));
        number += turn % 7 != 0;
    }
    return NULL;
}

/* A ring of one page of that size, whose positions start just short of 2^32. */
static struct stackring_ring make_ring(uint32_t page_size)
{
    struct stackring_ring ring = {sizeof ring, memfd_create("ring", 0), page_size, page_size};
    const uint64_t start = (1ULL << 32) - 64;

    REQUIRE(ftruncate(ring.fd, 3L * page_size) == 0);
    REQUIRE(pwrite(ring.fd, &start, 8, 0) == 8 && pwrite(ring.fd, &start, 8, page_size) == 8);
    return ring;
}

static uint32_t page_size;

/* In place of the C library's. Any multiple of the true size maps as it would on such a machine. */
int stand_in_page_size(void) __asm__("__wrap_getpagesize");
int stand_in_page_size(void)
{
    return (int)page_size;
}

static void pass_samples(uint32_t size)
{
    struct stackring_ring ring = make_ring(page_size = size);
    const struct stackring_record *batch[16];
    uint64_t next[PRODUCERS] = {0};
    pthread_t threads[PRODUCERS];

    ck_assert_int_eq(stackring_reader_open_ring(&ring, &reader, NULL), 0);
    REQUIRE(mprotect(reader->ring.mapping, reader->ring.mapping_size, PROT_READ | PROT_WRITE) == 0);
    for (uintptr_t id = 0; id < PRODUCERS; id++)
        REQUIRE(pthread_create(&threads[id], NULL, produce, (void *)id) == 0);
    for (int left = PRODUCERS * SAMPLES, count; left; left -= count) {
        REQUIRE((count = stackring_reader_read(reader, batch, ARRAY_SIZE(batch), NULL)) >= 0);
        if (count == 0)
            sched_yield();
        for (int i = 0; i < count; i++) {
            const struct stackring_sample *sample = (const void *)batch[i];
            struct stackring_frames frames = stackring_sample_frames(sample);
            struct stackring_frame frame;
            uint64_t number = next[sample->tid]++, depth = 0;

            while (stackring_frames_next(&frames, &frame))
                REQUIRE(frame.address == number + depth++);
            REQUIRE(sample->weight == number && depth == number % LONGEST);
        }
    }
    for (size_t id = 0; id < PRODUCERS; id++)
        pthread_join(threads[id], NULL);
    stackring_reader_close(reader);
    close(ring.fd);
}

START_TEST(each_sample_arrives_once_whole_and_in_order_whatever_the_page_size)
{
    for (uint32_t size = (uint32_t)sysconf(_SC_PAGESIZE); size <= 64 << 10; size *= 4)
        pass_samples(size);
}

START_TEST(a_ring_with_another_machines_pages_is_refused)
{
    struct stackring_ring ring = make_ring(4096);

    page_size = 64 << 10;
    ck_assert_int_eq(stackring_reader_open_ring(&ring, &reader, NULL), -EINVAL);
    close(ring.fd);
}

UNIT_TESTS(each_sample_arrives_once_whole_and_in_order_whatever_the_page_size,
           a_ring_with_another_machines_pages_is_refused)
