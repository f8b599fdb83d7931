#include "sampler/kernel/chunks.h"

#include "base/barrier.h"
#include "base/minmax.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHUNK_SIZE (SR_CHUNK_WORDS * sizeof(uint64_t))

int stackring_chunks_open(struct chunks *chunks, int array, size_t word_count)
{
    word_count = roundup(word_count, SR_CHUNK_WORDS);

    void *words = mmap(NULL, 8 * word_count, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (words == MAP_FAILED)
        return -errno;
    *chunks = (struct chunks){words, word_count, array, PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

void stackring_chunks_close(struct chunks *chunks)
{
    if (chunks->words)
        munmap(chunks->words, 8 * chunks->word_count);
}

static int add_chunk(struct chunks *chunks)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
    int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "sr_chunk", 4, CHUNK_SIZE, 1, &options);

    if (fd < 0)
        return fd;

    int result = mmap(chunks->words + (size_t)chunks->count * SR_CHUNK_WORDS, CHUNK_SIZE,
                      PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED
                     ? -errno
                     : bpf_map_update_elem(chunks->array, &chunks->count, &fd, BPF_ANY);

    close(fd);
    store_release(&chunks->count, chunks->count + (result == 0));
    return result;
}

static bool reaches(const struct chunks *chunks, union sr_span span)
{
    return (size_t)load_acquire(&chunks->count) * SR_CHUNK_WORDS >= (size_t)span.first + span.count;
}

int stackring_chunks_write(struct chunks *chunks, union sr_span span, const uint64_t *words)
{
    int result = 0;

    while (result == 0 && !reaches(chunks, span)) {
        pthread_mutex_lock(&chunks->lock);
        result = reaches(chunks, span) ? 0 : add_chunk(chunks);
        pthread_mutex_unlock(&chunks->lock);
    }
    if (result == 0)
        memcpy(chunks->words + span.first, words, span.count * sizeof *words);
    return result;
}
