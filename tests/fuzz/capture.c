/*
 * A capture, through each report and through the writer. Text must be safe for a terminal, and a
 * copy must read back. Input: flags, and the capture, whose checksums are mended.
 */
#include "base/text.h"
#include "libring/stream/record.h"
#include "tests/comparing.h"
#include "tests/fuzz/fuzz.h"

#include <stackring/report.h>
#include <stackring/writer.h>

#include <errno.h>

static void mend_checksums(struct part capture)
{
    for (size_t at = 8; at + STACKRING_FRAMING_SIZE <= capture.size && at % 8 == 0;) {
        struct stackring_record *record = (void *)(capture.bytes + at);

        at += record_size(record);
        if (at <= capture.size)
            record->check = stackring_record_checksum(record);
    }
}

/* So no path in the input leads to a file. */
static int open_no_root(void *context, uint64_t process)
{
    return -ENOENT;
}

static void check_text(int fd)
{
    static char text[1 << 16];
    ssize_t size = pread(fd, text, sizeof text - 1, 0);

    text[size] = '\0';
    REQUIRE(strlen(text) == (size_t)size);
    /* The last line may be cut. */
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && rest;) {
        char *safe = stackring_text_copy(line + (*line == '\t'), TEXT_TERMINAL);

        REQUIRE(strcmp(safe, line + (*line == '\t')) == 0);
        free(safe);
    }
}

static uint64_t samples_of(const struct stackring_reader *reader)
{
    struct stackring_totals totals = {sizeof totals};

    stackring_reader_totals(reader, &totals);
    return totals.delivered;
}

static void check_copy(int fd, uint64_t samples)
{
    const struct stackring_record *batch[64];
    struct stackring_reader *reader;
    int count;

    lseek(fd, 0, SEEK_SET);
    REQUIRE(stackring_reader_open_fd(fd, &reader, NULL) == 0);
    while ((count = stackring_reader_read(reader, batch, ARRAY_SIZE(batch), NULL)) > 0)
        continue;
    REQUIRE((count == 0 || count == -ENODATA) && samples_of(reader) == samples);
    stackring_reader_close(reader);
}

static void compare_with_itself(struct part capture, struct stackring_reader *reader,
                                struct stackring_report_options options,
                                const struct stackring_symbolizer_options *naming, int out)
{
    struct stackring_reader *readers[] = {reader, NULL};
    struct stackring_symbolizer *symbolizers[] = {options.symbolizer, NULL};
    int again = file_of(capture.bytes, capture.size);
    FILE *file = fdopen(dup(out), "w");

    REQUIRE(stackring_reader_open_fd(again, &readers[1], NULL) == 0 &&
            stackring_symbolizer_open(readers[1], naming, &symbolizers[1], NULL) == 0);
    if (strcmp(options.format, "top") == 0)
        options.format = NULL;
    REQUIRE(compare_and_rank(readers, symbolizers, options, file, NULL) != -ENOMEM);
    stackring_symbolizer_close(symbolizers[1]);
    stackring_reader_close(readers[1]);
    fclose(file);
    close(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    uint8_t flags = cursor_byte(&input);
    struct part capture = take_rest(&input, SIZE_MAX);
    struct stackring_symbolizer_options naming = {sizeof naming, STACKRING_SYMBOLIZER_OFFLINE,
                                                  .open_root = open_no_root};
    struct stackring_report_options options = {sizeof options, stackring_report_format(flags % 16),
                                               .flags = flags & 16 ? STACKRING_REPORT_IN_USE : 0,
                                               .thread = flags & 32 ? "a*" : NULL};
    struct stackring_reader *reader;

    if (flags < 128)
        mend_checksums(capture);

    int in = file_of(capture.bytes, capture.size), out = file_of("", 0);

    if (stackring_reader_open_fd(in, &reader, NULL) == 0) {
        REQUIRE(stackring_symbolizer_open(reader, &naming, &options.symbolizer, NULL) == 0);
        if (options.format && (flags & 64))
            compare_with_itself(capture, reader, options, &naming, out);
        else
            REQUIRE((options.format ? stackring_report_capture(reader, out, &options, NULL)
                                    : stackring_symbolize_capture(reader, options.symbolizer, out,
                                                                  NULL)) != -ENOMEM);
        if (!options.format)
            check_copy(out, samples_of(reader));
        else if (!strstr("pprof otlp flamegraph", options.format))
            check_text(out);
        stackring_symbolizer_close(options.symbolizer);
        stackring_reader_close(reader);
    }
    close(in);
    close(out);
    free(capture.bytes);
    return 0;
}
