/* What the ids and addresses in a reader's records stand for. */
#include "libring/stream/definitions.h"

static const void *find(const struct stackring_reader *reader, uint16_t type, uint64_t id)
{
    return definition_record(definitions_find(stackring_reader_definitions(reader), type, id));
}

const struct stackring_header *stackring_reader_header(const struct stackring_reader *reader)
{
    return find(reader, STACKRING_RECORD_HEADER, 0);
}

const struct stackring_event *stackring_reader_event(const struct stackring_reader *reader,
                                                     uint16_t id)
{
    return find(reader, STACKRING_RECORD_EVENT, id);
}

const struct stackring_target *stackring_reader_target(const struct stackring_reader *reader,
                                                       uint32_t id)
{
    return find(reader, STACKRING_RECORD_TARGET, id);
}

const struct stackring_process *stackring_reader_process(const struct stackring_reader *reader,
                                                         uint64_t key)
{
    return find(reader, STACKRING_RECORD_PROCESS, key);
}

const struct stackring_cgroup *stackring_reader_cgroup(const struct stackring_reader *reader,
                                                       uint32_t id)
{
    return find(reader, STACKRING_RECORD_CGROUP, id);
}

const struct stackring_module *stackring_reader_module(const struct stackring_reader *reader,
                                                       uint16_t id)
{
    return find(reader, STACKRING_RECORD_MODULE, id);
}

static const struct kept_names *names_of(const struct stackring_reader *reader, uint16_t module,
                                         uint64_t process)
{
    return stackring_definitions_names(stackring_reader_definitions(reader), module, process);
}

const struct stackring_symbol *stackring_reader_symbol(const struct stackring_reader *reader,
                                                       const struct stackring_sample *sample,
                                                       const struct stackring_frame *frame)
{
    if (!frame->module && frame->kind != STACKRING_FRAME_JIT)
        return NULL;
    return stackring_kept_symbol(names_of(reader, frame->module, sample->process),
                                 stackring_frame_lookup_address(frame));
}

const struct stackring_function_range *
stackring_reader_function_range(const struct stackring_reader *reader,
                                const struct stackring_frame *frame)
{
    return stackring_kept_function_range(names_of(reader, frame->module, 0),
                                         stackring_frame_lookup_address(frame));
}

const struct stackring_source *stackring_reader_source(const struct stackring_reader *reader,
                                                       const struct stackring_frame *frame)
{
    return stackring_definitions_source(stackring_reader_definitions(reader), frame->module,
                                        stackring_frame_lookup_address(frame));
}

const char *stackring_reader_language(const struct stackring_reader *reader,
                                      const struct stackring_frame *frame)
{
    const void *module = stackring_reader_module(reader, frame->module);
    const char *language = stackring_record_text(module, STACKRING_ATTRIBUTE_LANGUAGE);

    return language && *language ? language : stackring_frame_kind_name(frame->kind);
}

const struct stackring_string *stackring_reader_string(const struct stackring_reader *reader,
                                                       uint16_t module, uint32_t id)
{
    const struct kept_names *names = names_of(reader, module, 0);

    return names && id ? map_get(&names->strings, id) : NULL;
}

const char *stackring_reader_thread_name(const struct stackring_reader *reader,
                                         const struct stackring_sample *sample)
{
    const void *process = stackring_reader_process(reader, sample->process);

    return stackring_record_text(&sample->record, STACKRING_ATTRIBUTE_NAME)
               ?: stackring_record_text(process, STACKRING_ATTRIBUTE_NAME) ?: "";
}

const struct stackring_warning *stackring_reader_warning(const struct stackring_reader *reader,
                                                         size_t index)
{
    const struct warnings *warnings = &stackring_reader_definitions(reader)->warnings;

    return index < warnings->kept.count ? warnings->kept.items[index].record : NULL;
}

uint64_t stackring_reader_watermark(const struct stackring_reader *reader)
{
    return stackring_definitions_watermark(stackring_reader_definitions(reader));
}

uint64_t stackring_reader_wall_time(const struct stackring_reader *reader, uint64_t time_ns)
{
    const struct stackring_watermark *watermark = find(reader, STACKRING_RECORD_WATERMARK, 0);
    const struct stackring_header *header = stackring_reader_header(reader);

    if (watermark)
        return time_ns - watermark->time_ns + watermark->wall_ns;
    return header ? time_ns - header->time_ns + header->wall_ns : time_ns;
}
