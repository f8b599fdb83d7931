/*
 * Reads assemblies from files, which it lays out as a process would have them.
 *
 * assemblies print flat|sections FILE...
 *     Prints what AssemblyOracle.cs prints.
 * assemblies ask FILE [OWNER PATH LIMIT]...
 *     Prints, for each owner, how many points it got and how many files it asked for. Past LIMIT
 *     files all reads fail, as they do when a sample has read too much. With the PATH "exits",
 *     the owner is forgotten.
 * assemblies mutate FILE ROUNDS
 *     Damages the assembly or its PDB, and prints how many rounds still gave points.
 */
#include "base/minmax.h"
#include "runtimes/dotnet/metadata.h"
#include "runtimes/dotnet/pdb.h"

#include <err.h>
#include <stdio.h>
#include <sys/stat.h>

#define BASE 0x7f0000000000

struct fake_process {
    struct memory memory;
    byte_vector image;
    size_t files_asked, most_files;
    bool damages_files;
    struct pdb_cache *cache;
};

/* Extreme values find more than random ones do. */
static void damage(byte_vector *bytes)
{
    for (long left = 1 + lrand48() % 8; left; left--) {
        size_t at = lrand48() % bytes->count;
        uint8_t values[] = {0, 0xff, 0x80, bytes->items[at] + 1, bytes->items[at] - 1, lrand48()};

        bytes->items[at] = values[lrand48() % sizeof values];
    }
    if (lrand48() % 16 == 0)
        bytes->count = lrand48() % bytes->count;
}

static bool load(const char *path, size_t most, byte_vector *bytes)
{
    FILE *file = fopen(path, "r");
    struct stat status;
    bool is_read = file && fstat(fileno(file), &status) == 0 && (size_t)status.st_size <= most &&
                   vector_reserve(bytes, status.st_size) &&
                   (bytes->count = fread(bytes->items, 1, status.st_size, file));

    if (file)
        fclose(file);
    return is_read;
}

static bool read_file(struct memory *memory, const char *path, size_t most, byte_vector *bytes)
{
    struct fake_process *process = (struct fake_process *)memory;

    if (++process->files_asked > process->most_files || !load(path, most, bytes))
        return false;
    if (process->damages_files)
        damage(bytes);
    return true;
}

/* Like a process's, a read stops at the end of a page. */
static size_t read_image(struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    struct fake_process *process = (struct fake_process *)memory;
    uint64_t offset = address - BASE;

    if (offset >= process->image.count || process->files_asked > process->most_files)
        return 0;
    size = MIN(size, MIN(process->image.count - offset, 4096 - offset % 4096));
    memcpy(buffer, process->image.items + offset, size);
    return size;
}

static size_t number_at(const byte_vector *file, size_t offset, size_t size)
{
    size_t number = 0;

    memcpy(&number, file->items + offset, size);
    return number;
}

/* The runtime maps whole pages, so more of the file than its headers shows in the first. */
static byte_vector lay_out(const char *path, bool is_flat)
{
    byte_vector file = {0};

    if (!load(path, SIZE_MAX, &file))
        err(1, "%s", path);
    if (is_flat)
        return file;

    size_t header = number_at(&file, 0x3c, 4), size = number_at(&file, header + 80, 4);
    size_t section = header + 24 + number_at(&file, header + 20, 2);
    byte_vector image = {calloc(size, 1), size, size};

    memcpy(image.items, file.items, MIN(file.count, 4096));
    for (size_t left = number_at(&file, header + 6, 2); left; left--, section += 40)
        memcpy(image.items + number_at(&file, section + 12, 4),
               file.items + number_at(&file, section + 20, 4),
               MIN(number_at(&file, section + 8, 4), number_at(&file, section + 16, 4)));
    vector_free(&file);
    return image;
}

/* Goes through the methods up to the first that has no name, and counts their points. */
static size_t visit(struct fake_process *process, uint64_t owner, const char *path, FILE *out)
{
    char name[SR_MAX_NAME];
    struct image image;
    size_t count = 0;

    if (!stackring_dotnet_open_image(&process->memory, BASE, &image))
        return 0;
    for (uint32_t row = 1; stackring_dotnet_method_name(image.memory, image.metadata, row, name);
         row++) {
        struct description description = {0};
        sequence_point_vector points = {0};

        if (stackring_dotnet_sequence_points(&process->cache, owner, &image, path, row,
                                             &description, &points) != (points.count > 0))
            errx(1, "the result and the points of %s disagree", name);
        if (out) {
            fprintf(out, "%s\n", name);
            vector_for_each (point, &points)
                fprintf(out, "  %u %s:%u\n", point->il_offset,
                        description_text(&description, point->file), point->line);
        }
        count += points.count;
        vector_free(&points);
        stackring_description_free(&description);
    }
    return count;
}

static size_t mutate(struct fake_process *process, const char *path, long rounds)
{
    size_t with_points = 0;

    for (long round = 0; round < rounds; round++) {
        srand48(round);
        vector_free(&process->image);
        process->image = lay_out(path, round % 4 != 0);
        process->damages_files = round % 3 == 0;
        if (!process->damages_files)
            damage(&process->image);
        with_points += visit(process, round, path, NULL) > 0;
    }
    return with_points;
}

int main(int argc, char **argv)
{
    struct fake_process process = {{read_image, NULL, read_file}, .most_files = SIZE_MAX};

    if (argc < 4)
        errx(2, "see the usage in assemblies.c");
    if (strcmp(argv[1], "print") == 0) {
        for (int i = 3; i < argc; i++) {
            vector_free(&process.image);
            process.image = lay_out(argv[i], strcmp(argv[2], "flat") == 0);
            visit(&process, i, argv[i], stdout);
        }
    } else if (strcmp(argv[1], "ask") == 0) {
        process.image = lay_out(argv[2], true);
        for (int i = 3; i + 2 < argc; i += 3) {
            if (strcmp(argv[i + 1], "exits") == 0) {
                stackring_dotnet_pdb_cache_forget(process.cache, strtoul(argv[i], NULL, 10));
                continue;
            }
            process.files_asked = 0;
            process.most_files = strtoul(argv[i + 2], NULL, 10);

            size_t count = visit(&process, strtoul(argv[i], NULL, 10), argv[i + 1], NULL);

            printf("%zu %zu\n", count, process.files_asked);
        }
    } else {
        printf("%zu\n", mutate(&process, argv[2], strtol(argv[3], NULL, 10)));
    }
    vector_free(&process.image);
    stackring_dotnet_pdb_cache_free(process.cache);
    return 0;
}
