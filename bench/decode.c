/*
 * Usage: decode bare|reader RING_FILE DATA_SIZE ROUNDS. See decode.py.
 * Prints nanoseconds a sample, the sum of what it visited, and the allocations that it made.
 */
#include <stackring/reader.h>

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static uint64_t allocations;

/* glibc lets a program stand in for its allocator. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

static __attribute__((noinline)) uint64_t sum_words(const uint64_t *words, size_t count)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += words[i];
    return sum;
}

static __attribute__((noinline)) uint64_t visit_frames(struct stackring_reader *reader)
{
    const struct stackring_record *batch[256];
    struct stackring_frame frame;
    uint64_t sum = 0;

    for (int count; (count = stackring_reader_read_joined(reader, batch, 256, NULL)) > 0;) {
        for (int i = 0; i < count; i++) {
            if (batch[i]->type != STACKRING_RECORD_SAMPLE)
                continue;

            struct stackring_frames frames = stackring_sample_frames((const void *)batch[i]);

            while (stackring_frames_next(&frames, &frame))
                sum += frame.address;
        }
    }
    return sum;
}

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;

    struct stackring_ring ring = {sizeof ring, open(argv[2], O_RDWR | O_CLOEXEC),
                                  (uint32_t)getpagesize(), strtoull(argv[3], NULL, 10)};
    const uint64_t *data =
        mmap(NULL, ring.data_size, PROT_READ, MAP_SHARED, ring.fd, 2L * ring.page_size);
    uint64_t rounds = strtoull(argv[4], NULL, 10), sum = 0;
    struct stackring_reader *reader;
    double start = 0;

    if (data == MAP_FAILED || stackring_reader_open_ring(&ring, &reader, NULL) < 0)
        return 1;
    for (uint64_t round = 0; round <= rounds; round++) {
        uint64_t producer = (round + 1) * ring.data_size;

        if (round == 1) {
            start = now_ns();
            sum = allocations = 0;
        }
        if (pwrite(ring.fd, &producer, sizeof producer, ring.page_size) < 0)
            return 1;
        sum += strcmp(argv[1], "bare") == 0 ? sum_words(data, ring.data_size / 8)
                                            : visit_frames(reader);
    }

    uint64_t samples = rounds * (ring.data_size / (sizeof(struct stackring_sample) + 50 * 8));
    printf("%.2f %" PRIu64 " %" PRIu64 "\n", (now_ns() - start) / (double)samples, sum,
           allocations);
}
