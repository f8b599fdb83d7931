/* The C library's entry in the conformance suite. README.md has the contract. */
#include <stackring/client.h>

#include <errno.h>
#include <fcntl.h>
#include <json-c/json.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct stackring_reader *reader;

static void put(json_object *object, const char *key, json_object *value)
{
    json_object_object_add(object, key, value);
}

static json_object *text(const char *value)
{
    return value ? json_object_new_string(value) : NULL;
}

static json_object *text_of(const void *record, uint16_t type)
{
    return text(stackring_record_text(record, type));
}

static json_object *number(uint64_t value)
{
    return json_object_new_uint64(value);
}

static json_object *word_of(const void *record, uint16_t type)
{
    size_t size;
    const uint64_t *word = stackring_record_attribute(record, type, &size);

    return size >= sizeof *word ? number(*word) : NULL;
}

static json_object *hex_of(const void *record, uint16_t type, size_t wanted)
{
    size_t size;
    const uint8_t *bytes = stackring_record_attribute(record, type, &size);
    char digits[33];

    for (size_t i = 0; i < wanted && size >= wanted; i++)
        sprintf(digits + 2 * i, "%02x", bytes[i]);
    return size >= wanted ? text(digits) : NULL;
}

static json_object *describe_frames(const struct stackring_stack *stack)
{
    json_object *frames = json_object_new_array();

    for (size_t i = 0; i < stack->depth; i++) {
        const struct stackring_location *location = stack->locations[i];
        json_object *frame = json_object_new_object();

        put(frame, "kind", text(location->language));
        put(frame, "module", text(location->module));
        put(frame, "offset", number(location->frame.address));
        put(frame, "exact", json_object_new_boolean(location->frame.exact));
        put(frame, "guessed", json_object_new_boolean(location->frame.guessed));
        put(frame, "function", text(location->function));
        if (!location->function && location->function_address)
            put(frame, "function_address", number(location->function_address));
        put(frame, "file", text(location->file));
        put(frame, "line", location->line ? number(location->line) : NULL);
        put(frame, "inlined", json_object_new_boolean(location->inlined));
        json_object_array_add(frames, frame);
    }
    return frames;
}

static json_object *describe_labels(const struct stackring_sample *sample)
{
    struct stackring_labels labels = stackring_sample_labels(sample);
    json_object *all = json_object_new_object();

    for (const char *key, *value; stackring_labels_next(&labels, &key, &value);)
        put(all, key, text(value));
    return all;
}

static json_object *describe_sample(const struct stackring_stack *stack)
{
    const struct stackring_sample *sample = stack->sample;
    const struct stackring_event *event = stackring_reader_event(reader, sample->event);
    const struct stackring_process *process = stackring_reader_process(reader, sample->process);
    const struct stackring_target *target = stackring_reader_target(reader, sample->target);
    const void *cgroup = stackring_reader_cgroup(reader, sample->cgroup);
    json_object *all = json_object_new_object();

    put(all, "time_ns", number(sample->time_ns));
    put(all, "event", text_of(event, STACKRING_ATTRIBUTE_NAME));
    put(all, "unit", text(event ? stackring_unit_name(event->unit) : NULL));
    put(all, "weight", number(sample->weight));
    put(all, "end", text(stackring_end_name(sample->end) ?: "unknown"));
    put(all, "flags", number(sample->flags));
    put(all, "pid", process ? number(process->pid) : NULL);
    put(all, "tid", number(sample->tid));
    put(all, "cpu", number(sample->cpu));
    put(all, "comm", text(stackring_reader_thread_name(reader, sample)));
    put(all, "program",
        text_of(process ? stackring_reader_module(reader, process->main_module) : NULL,
                STACKRING_ATTRIBUTE_PATH));
    put(all, "cgroup", text_of(cgroup, STACKRING_ATTRIBUTE_PATH));
    put(all, "container_id", text_of(cgroup, STACKRING_ATTRIBUTE_CONTAINER_ID));
    put(all, "tag", target ? number(target->tag) : NULL);
    put(all, "address", word_of(sample, STACKRING_ATTRIBUTE_ADDRESS));
    put(all, "cookie", word_of(sample, STACKRING_ATTRIBUTE_COOKIE));
    put(all, "trace_id", hex_of(sample, STACKRING_ATTRIBUTE_TRACE_ID, 16));
    put(all, "span_id", hex_of(sample, STACKRING_ATTRIBUTE_SPAN_ID, 8));
    put(all, "labels", describe_labels(sample));
    put(all, "frames", describe_frames(stack));
    return all;
}

static void note(json_object *result, const struct stackring_record *record)
{
    const struct stackring_watermark *watermark = (const void *)record;
    const struct stackring_release *release = (const void *)record;

    if (record->type == STACKRING_RECORD_HEADER)
        put(result, "host", text_of(record, STACKRING_ATTRIBUTE_HOST));
    if (record->type == STACKRING_RECORD_WARNING)
        json_object_array_add(json_object_object_get(result, "warnings"),
                              text_of(record, STACKRING_ATTRIBUTE_MESSAGE));
    if (record->type == STACKRING_RECORD_WATERMARK)
        json_object_array_add(json_object_object_get(result, "watermarks"),
                              number(watermark->time_ns));
    if (record->type == STACKRING_RECORD_RELEASE)
        json_object_array_add(json_object_object_get(result, "releases"),
                              number(release->pair_key));
}

static int next_batch(const struct stackring_record **batch, bool waits,
                      struct stackring_error *error)
{
    struct pollfd wait = {stackring_reader_fd(reader), POLLIN};
    int count;

    while ((count = stackring_reader_read_joined(reader, batch, 64, error)) == 0 && waits &&
           !stackring_reader_finished(reader))
        poll(&wait, 1, -1);
    return count;
}

static int read_all(json_object *result, bool waits, struct stackring_error *error)
{
    struct stackring_symbolizer *symbolizer;
    const struct stackring_record *batch[64];
    const struct stackring_stack *stacks;
    int count = stackring_symbolizer_open(reader, NULL, &symbolizer, error);

    while (count >= 0 && (count = next_batch(batch, waits, error)) > 0) {
        for (int i = 0; i < count; i++)
            note(result, batch[i]);
        count = stackring_symbolize(symbolizer, batch, (size_t)count, &stacks, error);
        for (int i = 0; i < count; i++)
            json_object_array_add(json_object_object_get(result, "samples"),
                                  describe_sample(&stacks[i]));
    }
    stackring_symbolizer_close(symbolizer);
    return count;
}

static const char *error_name(int code)
{
    if (code == -EBADMSG)
        return "damaged";
    if (code == -ENODATA)
        return "cut_short";
    return code == -EPROTONOSUPPORT ? "version" : "other";
}

static int open_reader(const char *carrier, const char *path, uint64_t ring_size,
                       struct stackring_error *error)
{
    struct stackring_ring ring = {sizeof ring, -1, (uint32_t)getpagesize(), 1 << 16};
    struct stackring_client *client;

    if (strcmp(carrier, "capture") == 0)
        return stackring_reader_open_path(path, &reader, error);
    if (strcmp(carrier, "ring") == 0) {
        ring.fd = open(path, O_RDWR | O_CLOEXEC);
        return stackring_reader_open_ring(&ring, &reader, error);
    }

    int code = stackring_client_open(path, &client, error)
                   ?: stackring_client_attach(client, ring_size, &reader, error);

    stackring_client_close(client);
    if (code == 0)
        fputs("attached\n", stderr);
    return code;
}

int main(int argc, char **argv)
{
    json_object *result = json_tokener_parse("{\"host\":null,\"samples\":[],\"warnings\":[],"
                                             "\"watermarks\":[],\"releases\":[]}");
    struct stackring_totals totals = {.size = sizeof totals};
    struct stackring_error error = {0};

    if (argc < 3)
        return 2;

    int code = open_reader(argv[1], argv[2], argc > 3 ? strtoull(argv[3], NULL, 10) : 0, &error);

    if (code == 0) {
        code = read_all(result, strcmp(argv[1], "socket") == 0, &error);
        stackring_reader_totals(reader, &totals);
    }
    put(result, "taken", number(totals.taken));
    put(result, "lost", number(totals.lost));
    put(result, "finished", json_object_new_boolean(reader && stackring_reader_finished(reader)));
    put(result, "error", text(code ? error_name(code) : NULL));
    put(result, "message", text(error.message));
    puts(json_object_to_json_string(result));
    json_object_put(result);
    stackring_reader_close(reader);
}
