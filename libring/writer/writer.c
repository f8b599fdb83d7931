/* Copies a stream into a capture, and adds the names that might not be found later. */
#include "libring/symbolize/modules.h"
#include "libring/writer/sink.h"

#include <stackring/writer.h>

struct stackring_writer {
    struct sink sink;
    struct module_cache modules;
    struct encoder encoder;
};

static bool queue(struct stackring_writer *writer, const struct stackring_record *record)
{
    byte_vector *queued = &writer->sink.queued;
    size_t at = queued->count;

    if (!record || !vector_append(queued, record, record_size(record)))
        return false;
    ((struct stackring_record *)(queued->items + at))->check = stackring_record_checksum(record);
    return true;
}

static bool queue_live_definitions(struct stackring_writer *writer,
                                   const struct definitions *definitions)
{
    static const uint16_t order[] = {STACKRING_RECORD_HEADER, STACKRING_RECORD_EVENT,
                                     STACKRING_RECORD_TARGET, STACKRING_RECORD_MODULE,
                                     STACKRING_RECORD_CGROUP, STACKRING_RECORD_PROCESS};
    bool queued = true;

    for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
        map_for_each (entry, &definitions->by_type[order[i]]) {
            const struct definition *definition = entry->value;

            queued = queued && queue(writer, definition_record(definition));
            vector_for_each (symbol, &definition->symbols)
                queued = queued && queue(writer, &symbol->record->record);
        }
    }
    return queued;
}

static void destroy(struct stackring_writer *writer)
{
    stackring_sink_close(&writer->sink);
    stackring_module_cache_free(&writer->modules);
    vector_free(&writer->encoder.bytes);
    free(writer);
}

int stackring_writer_open(int fd, const struct stackring_reader *reader,
                          const struct stackring_writer_options *options,
                          struct stackring_writer **opened, struct stackring_error *error)
{
    struct stackring_writer_options own;
    int result = stackring_options_read(&own, sizeof own, options, error);

    *opened = NULL;
    if (result < 0)
        return result;

    struct stackring_writer *writer = calloc(1, sizeof *writer);

    if (!writer)
        return fail_no_memory(error);
    writer->modules = (struct module_cache){
        .reader = reader, .open_module = own.open_module, .context = own.context};
    result = stackring_sink_open(&writer->sink, fd, error);
    if (result == 0 && !(vector_append(&writer->sink.queued, STACKRING_CAPTURE_MAGIC,
                                       strlen(STACKRING_CAPTURE_MAGIC)) &&
                         queue_live_definitions(writer, stackring_reader_definitions(reader))))
        result = fail_no_memory(error);
    if (result < 0)
        destroy(writer);
    else
        *opened = writer;
    return result;
}

static bool keep_name(struct stackring_writer *writer, const struct stackring_frame *frame)
{
    uint64_t address = stackring_frame_lookup_address(frame);
    struct cached_module *module = stackring_module_cache_get(&writer->modules, frame->module);

    if (!module)
        return false;
    if (!module->definition || map_get_number(&module->addresses, address))
        return true;
    if (!stackring_map_put_number(&module->addresses, address, 1))
        return false;
    if (stackring_definitions_symbol(module->definition, address))
        return true;

    struct symbol *symbol = stackring_module_symbol(&writer->modules, module, address);

    if (!symbol || symbol->kept)
        return true;

    struct stackring_symbol head = {
        .module = frame->module, .address = symbol->address, .size = symbol->size};

    symbol->kept = true;
    stackring_encode_head(&writer->encoder, STACKRING_RECORD_SYMBOL, &head, sizeof head);
    stackring_encode_text(&writer->encoder, STACKRING_ATTRIBUTE_NAME,
                          symbol_name(&module->symbols, symbol));
    return queue(writer, stackring_encoded(&writer->encoder));
}

static bool keep_names(struct stackring_writer *writer, const struct stackring_sample *sample)
{
    struct stackring_frames frames = stackring_sample_frames(sample);
    struct stackring_frame frame;

    while (stackring_frames_next(&frames, &frame))
        if (!keep_name(writer, &frame))
            return false;
    return true;
}

int stackring_writer_write(struct stackring_writer *writer,
                           const struct stackring_record *const *records, size_t count,
                           struct stackring_error *error)
{
    enum sink_urgency urgency = SINK_WHEN_LARGE;

    for (size_t i = 0; i < count; i++) {
        const struct stackring_record *record = records[i];

        if ((record->type == STACKRING_RECORD_SAMPLE &&
             !keep_names(writer, (const void *)record)) ||
            !queue(writer, record))
            return fail_no_memory(error);
        if (record->type == STACKRING_RECORD_WATERMARK || record->type == STACKRING_RECORD_HEADER)
            urgency = SINK_SOON;
    }
    return stackring_sink_pump(&writer->sink, urgency, error);
}

int stackring_writer_close(struct stackring_writer *writer, struct stackring_error *error)
{
    if (!writer)
        return 0;

    int result = stackring_sink_pump(&writer->sink, SINK_WAIT, error);

    destroy(writer);
    return result;
}
