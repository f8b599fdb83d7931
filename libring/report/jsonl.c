/* One JSON object for each sample, written as it is read. */
#include "libring/report/format.h"
#include "libring/report/json.h"
#include "libring/report/labels.h"

static json_object *describe_location(const struct stackring_location *location)
{
    json_object *frame = json_object_new_object();

    stackring_json_add_text(&frame, "kind", stackring_frame_kind_name(location->frame.kind));
    stackring_json_add_text(&frame, "module", location->module);
    if (location->frame.module || location->frame.address)
        json_add_number(&frame, "offset", location->frame.address);
    else
        stackring_json_add_null(&frame, "offset");
    stackring_json_add_text(&frame, "function", location->function);
    stackring_json_add_text(&frame, "file", location->file);
    if (location->line)
        json_add_number(&frame, "line", location->line);
    else
        stackring_json_add_null(&frame, "line");
    json_add_bool(&frame, "inlined", location->inlined);
    json_add_bool(&frame, "guessed", location->frame.guessed);
    json_add_bool(&frame, "exact", location->frame.exact);
    return frame;
}

/* A frame is serialized once. What the cache holds prints as that text. */
static json_object *cached_frame(struct stackring_report *report,
                                 const struct stackring_location *location)
{
    json_object *cached = map_get(&report->cache, location->id);

    if (cached)
        return cached;

    json_object *frame = describe_location(location);
    const char *text =
        frame ? json_object_to_json_string_ext(frame, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;

    cached = text ? json_object_new_double_s(0, text) : NULL;
    json_object_put(frame);
    if (cached && !map_put(&report->cache, location->id, cached)) {
        json_object_put(cached);
        return NULL;
    }
    return cached;
}

static json_object *describe_frames(struct stackring_report *report,
                                    const struct stackring_stack *stack)
{
    json_object *frames = json_object_new_array();

    for (size_t i = 0; frames && i < stack->depth; i++) {
        json_object *frame = cached_frame(report, stack->locations[i]);

        if (!frame || json_object_array_add(frames, frame) != 0) {
            json_object_put(frames);
            return NULL;
        }
        json_object_get(frame);
    }
    return frames;
}

static json_object *describe_labels(const struct stackring_reader *reader,
                                    const struct stackring_sample *sample)
{
    json_object *labels = json_object_new_object();
    struct label_list list;
    char key[256];

    stackring_labels_list(reader, sample, &list);
    for (size_t i = 0; i < list.count; i++)
        stackring_json_add_text(
            &labels, stackring_text_escape(list.items[i].key, TEXT_UTF8, key, sizeof key),
            list.items[i].value);
    return labels;
}

static bool add(struct stackring_report *report, const struct stackring_stack *stack)
{
    const struct stackring_reader *reader = report->reader;
    const struct stackring_sample *sample = stack->sample;
    const struct stackring_process *process = stackring_reader_process(reader, sample->process);
    const void *cgroup = stackring_reader_cgroup(reader, sample->cgroup);
    const void *event = stackring_reader_event(reader, sample->event);
    json_object *line = json_object_new_object();

    if (process)
        json_add_number(&line, "pid", process->pid);
    else
        stackring_json_add_null(&line, "pid");
    json_add_number(&line, "tid", sample->tid);
    stackring_json_add_text(&line, "comm", stackring_reader_thread_name(reader, sample));
    stackring_json_add_text(&line, "event", stackring_record_text(event, STACKRING_ATTRIBUTE_NAME));
    json_add_number(&line, "time_ns", sample->time_ns);
    json_add_number(&line, "weight", sample->weight);
    stackring_json_add_text(&line, "end", end_name(sample->end));
    json_add_number(&line, "cpu", sample->cpu);
    json_add_bool(&line, "late", sample->flags & STACKRING_SAMPLE_LATE);
    json_add_bool(&line, "user_context", !(sample->flags & STACKRING_SAMPLE_NO_USER_CONTEXT));
    stackring_json_add_text(&line, "cgroup",
                            stackring_record_text(cgroup, STACKRING_ATTRIBUTE_PATH));
    stackring_json_add_text(&line, "container_id",
                            stackring_record_text(cgroup, STACKRING_ATTRIBUTE_CONTAINER_ID));
    stackring_json_add(&line, "labels", describe_labels(reader, sample));
    stackring_json_add(&line, "frames", describe_frames(report, stack));
    return stackring_json_print(line, report->out);
}

static void release_cached(void *value)
{
    json_object_put(value);
}

const struct report_format stackring_format_jsonl = {"jsonl", add,
                                                     .release_cached = release_cached};
