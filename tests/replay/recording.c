/* A recording's memory, and its file: the thread, two counts, the mappings and the chunks. */
#include "tests/replay/recording.h"
#include "base/minmax.h"

#include <err.h>
#include <unistd.h>

static struct recorded_chunk *add_chunk(struct recording *recording, struct recorded_chunk chunk)
{
    if (!vector_push(&recording->chunks, chunk) ||
        !stackring_map_put_number(&recording->indexes, chunk.address, recording->chunks.count))
        err(EXIT_FAILURE, "cannot add to the recording");
    return vector_last(&recording->chunks);
}

static const struct recorded_chunk *chunk_at(struct recording *recording, uint64_t address)
{
    uint64_t index = address ? map_get_number(&recording->indexes, address) : 0;
    struct recorded_chunk chunk = {address};

    if (index)
        return &recording->chunks.items[index - 1];
    return recording->live >= 0 && pread(recording->live, chunk.words, RECORDED_CHUNK,
                                         (off_t)address) == RECORDED_CHUNK
               ? add_chunk(recording, chunk)
               : NULL;
}

static size_t read_recorded(struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    size_t offset = address % RECORDED_CHUNK;
    const struct recorded_chunk *chunk = chunk_at((struct recording *)memory, address - offset);

    if (!chunk)
        return 0;
    size = MIN(size, RECORDED_CHUNK - offset);
    memcpy(buffer, (const uint8_t *)chunk->words + offset, size);
    return size;
}

struct recording *recording_new(int live)
{
    struct recording *recording = malloc(sizeof *recording);

    if (!recording)
        err(EXIT_FAILURE, "cannot make a recording");
    *recording = (struct recording){{read_recorded}, live};
    return recording;
}

static void read_whole(FILE *file, void *bytes, size_t size)
{
    if (!file || fread(bytes, size, 1, file) != 1)
        errx(EXIT_FAILURE, "the recording is missing, or cut short");
}

struct recording *recording_load(const char *path)
{
    struct recording *recording = recording_new(-1);
    FILE *file = fopen(path, "re");
    struct recorded_mapping mapping;
    struct recorded_chunk chunk;
    uint64_t counts[2];

    read_whole(file, &recording->thread, sizeof recording->thread);
    read_whole(file, counts, sizeof counts);
    for (uint64_t i = 0; i < counts[0]; i++) {
        read_whole(file, &mapping, sizeof mapping);
        if (!vector_push(&recording->mappings, mapping))
            err(EXIT_FAILURE, "%s", path);
    }
    for (uint64_t i = 0; i < counts[1]; i++) {
        read_whole(file, &chunk, sizeof chunk);
        add_chunk(recording, chunk);
    }
    fclose(file);
    return recording;
}

void recording_save(const struct recording *recording, const char *path)
{
    const uint64_t counts[] = {recording->mappings.count, recording->chunks.count};
    FILE *file = fopen(path, "we");

    if (!file)
        err(EXIT_FAILURE, "%s", path);
    fwrite(&recording->thread, sizeof recording->thread, 1, file);
    fwrite(counts, sizeof counts, 1, file);
    vector_for_each (mapping, &recording->mappings)
        fwrite(mapping, sizeof *mapping, 1, file);
    vector_for_each (chunk, &recording->chunks)
        fwrite(chunk, sizeof *chunk, 1, file);
    if (fclose(file) != 0)
        err(EXIT_FAILURE, "%s", path);
}

void recording_free(struct recording *recording)
{
    vector_free(&recording->mappings);
    vector_free(&recording->chunks);
    stackring_map_free(&recording->indexes, NULL);
    free(recording);
}
