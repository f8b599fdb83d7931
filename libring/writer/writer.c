/* A relay into a file. */
#include "base/minmax.h"
#include "libring/stream/waiting.h"
#include "libring/writer/relay.h"
#include "libring/writer/sink.h"

#include <unistd.h>

struct stackring_writer {
    struct sink sink;
    struct relay relay;
    struct stackring_symbolizer *own_symbolizer;
    uint64_t size;
};

static bool queue(void *context, const struct stackring_record *record)
{
    struct stackring_writer *writer = context;
    byte_vector *queued = &writer->sink.queued;
    size_t at = queued->count;

    if (!vector_append(queued, record, record_size(record)))
        return false;
    ((struct stackring_record *)(queued->items + at))->check = stackring_record_checksum(record);
    writer->size += record_size(record);
    return true;
}

static void destroy(struct stackring_writer *writer)
{
    stackring_sink_close(&writer->sink);
    stackring_relay_free(&writer->relay);
    stackring_symbolizer_close(writer->own_symbolizer);
    free(writer);
}

static int start(struct stackring_writer *writer, int fd, const struct stackring_reader *reader,
                 const struct stackring_writer_options *given, struct stackring_error *error)
{
    struct stackring_symbolizer_options offline = {sizeof offline, STACKRING_SYMBOLIZER_OFFLINE};
    struct stackring_writer_options options;
    int result = stackring_options_read(&options, sizeof options, given, error);

    writer->sink.fd = -1;
    if (result == 0 && options.names > STACKRING_NAMES_NONE)
        result = fail(error, EINVAL, "`names` is newer than this library; upgrade stackring");
    /* As much again may be on its way to the disk. */
    if (result == 0)
        result = stackring_sink_open(&writer->sink, fd,
                                     MIN(options.max_memory ?: 128 << 20, 1U << 31) / 2, error);
    if (result == 0 && !options.symbolizer)
        result = stackring_symbolizer_open(reader, &offline, &writer->own_symbolizer, error);
    if (result < 0)
        return result;
    writer->size = strlen(STACKRING_CAPTURE_MAGIC);
    if (!vector_append(&writer->sink.queued, STACKRING_CAPTURE_MAGIC, writer->size) ||
        !stackring_relay_begin(&writer->relay, options.symbolizer ?: writer->own_symbolizer,
                               options.names, (struct outlet){queue, writer}) ||
        !stackring_relay_carry_held(&writer->relay))
        return fail_no_memory(error);
    return 0;
}

int stackring_writer_open(int fd, const struct stackring_reader *reader,
                          const struct stackring_writer_options *options,
                          struct stackring_writer **opened, struct stackring_error *error)
{
    struct stackring_writer *writer = calloc(1, sizeof *writer);

    *opened = NULL;
    if (!writer)
        return fail_no_memory(error);

    int result = start(writer, fd, reader, options, error);

    if (result < 0)
        destroy(writer);
    else
        *opened = writer;
    return result;
}

int stackring_writer_write(struct stackring_writer *writer,
                           const struct stackring_record *const *records, size_t count,
                           struct stackring_error *error)
{
    enum sink_urgency urgency = SINK_WHEN_LARGE;

    stackring_finder_begin(writer->relay.namer.finder);
    for (size_t i = 0; i < count; i++) {
        if (!stackring_relay_pass(&writer->relay, records[i]))
            return fail_no_memory(error);
        if (records[i]->type == STACKRING_RECORD_WATERMARK ||
            records[i]->type == STACKRING_RECORD_HEADER)
            urgency = SINK_SOON;
    }
    return stackring_sink_pump(&writer->sink, urgency, error);
}

uint64_t stackring_writer_size(const struct stackring_writer *writer)
{
    return writer->size;
}

int stackring_writer_finish(struct stackring_writer *writer, struct stackring_error *error)
{
    struct relay *relay = &writer->relay;

    return relay->is_finished ||
                   (stackring_relay_complete_waits(relay) && stackring_relay_finish(relay))
               ? 0
               : fail_no_memory(error);
}

int stackring_writer_close(struct stackring_writer *writer, struct stackring_error *error)
{
    if (!writer)
        return 0;

    int result =
        writer->sink.owner == getpid() ? stackring_sink_pump(&writer->sink, SINK_WAIT, error) : 0;

    destroy(writer);
    return result;
}

int stackring_symbolize_capture(struct stackring_reader *reader,
                                struct stackring_symbolizer *symbolizer, int fd,
                                struct stackring_error *error)
{
    struct stackring_writer_options options = {sizeof options, STACKRING_NAMES_ALL, symbolizer};
    const struct stackring_record *batch[256];
    struct stackring_symbolizer *own = NULL;
    struct stackring_writer *writer = NULL;
    int result = symbolizer ? 0 : stackring_symbolizer_open(reader, NULL, &own, error);

    options.symbolizer = symbolizer ?: own;
    if (result == 0)
        result = stackring_writer_open(fd, reader, &options, &writer, error);
    while (result == 0 && (result = READ_WAITING(stackring_reader_read, reader, batch, error)) > 0)
        result = stackring_writer_write(writer, batch, (size_t)result, error);
    result = stackring_writer_close(writer, error) ?: result;
    stackring_symbolizer_close(own);
    return result;
}
