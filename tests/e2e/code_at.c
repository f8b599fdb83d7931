/*
 * Prints what the symbolizer gives for addresses of a capture's first module: three lines for each.
 * Usage: code_at CAPTURE FOLDER SIZE ADDRESS...
 */
#include <stackring/symbolizer.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static struct stackring_error error;

static bool works(int result)
{
    if (result < 0)
        printf("error %d: %s", -result, error.message);
    return result >= 0;
}

static void describe(struct stackring_symbolizer *symbolizer, uint64_t address, size_t size)
{
    const struct stackring_location *const *locations;
    uint8_t *code = malloc(size);
    uint64_t start, end;
    int count = stackring_symbolizer_code(symbolizer, 1, address, code, size, &error);

    if (works(count))
        for (int i = 0; i < count; i++)
            printf("%02x", code[i]);
    putchar('\n');
    free(code);
    if (works(stackring_symbolizer_bounds(symbolizer, 1, address, &start, &end, &error)))
        printf("%" PRIu64 " %" PRIu64, start, end);
    putchar('\n');
    count = stackring_symbolizer_locate(symbolizer, 1, address, &locations, &error);
    if (works(count))
        for (int i = 0; i < count; i++)
            printf("%s:%" PRIu32 " ", locations[i]->function ?: "??", locations[i]->line);
    putchar('\n');
}

int main(int argc, char **argv)
{
    struct stackring_symbolizer_options options = {
        sizeof options, .folders = (const char **)&argv[2], .folder_count = 1};
    const struct stackring_shortfall *failure;
    const struct stackring_record *batch[256];
    const struct stackring_stack *stacks;
    struct stackring_symbolizer *symbolizer;
    struct stackring_reader *reader;

    if (argc < 4 || !works(stackring_reader_open_path(argv[1], &reader, &error)) ||
        !works(stackring_symbolizer_open(reader, &options, &symbolizer, &error)))
        return EXIT_FAILURE;
    for (int count; (count = stackring_reader_read(reader, batch, 256, &error)) > 0;)
        if (!works(stackring_symbolize(symbolizer, batch, (size_t)count, &stacks, &error)))
            return EXIT_FAILURE;
    for (int i = 4; i < argc; i++)
        describe(symbolizer, strtoull(argv[i], NULL, 0), strtoul(argv[3], NULL, 0));
    for (size_t i = 0; (failure = stackring_symbolizer_shortfall(symbolizer, i)); i++)
        if (failure->unnamed)
            fprintf(stderr, "%s has unnamed addresses\n", failure->module);
    stackring_symbolizer_close(symbolizer);
    stackring_reader_close(reader);
    return EXIT_SUCCESS;
}
