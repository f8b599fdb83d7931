/* One JSON object for each sample, written as it is read. */
#include "libring/report/format.h"
#include "libring/report/json.h"
#include "libring/report/labels.h"

enum {
    MAX_KEY = 256
};

static char *describe_location(const struct stackring_location *location)
{
    json_object *frame = json_object_new_object();

    stackring_json_add_text(&frame, "kind", location->language);
    stackring_json_add_text(&frame, "module", location->module);
    stackring_json_add_text(&frame, "build_id", location->build_id);
    stackring_json_add_text(&frame, "file_hash", location->file_hash);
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
    json_add_bool(&frame, "approximate", location->approximate);
    json_add_bool(&frame, "exact", location->frame.exact);
    if (location->function_address)
        json_add_number(&frame, "function_address", location->function_address);
    else
        stackring_json_add_null(&frame, "function_address");
    return stackring_json_text(frame);
}

static json_object *describe_labels(const struct stackring_reader *reader,
                                    const struct stackring_sample *sample,
                                    char keys[MAX_LABELS][MAX_KEY])
{
    json_object *labels = json_object_new_object();
    struct label_list list;

    stackring_labels_list(reader, sample, &list);
    for (size_t i = 0; i < list.count; i++)
        stackring_json_add_text(
            &labels, stackring_text_escape(list.items[i].key, TEXT_UTF8, keys[i], MAX_KEY),
            list.items[i].value);
    return labels;
}

static json_object *describe_resource(const struct stackring_process *process,
                                      char keys[MAX_PROCESS_LABELS][MAX_KEY])
{
    json_object *resource = json_object_new_object();
    struct stackring_labels labels = stackring_process_labels(process);
    const char *key, *value;

    for (size_t i = 0; i < MAX_PROCESS_LABELS && stackring_labels_next(&labels, &key, &value); i++)
        stackring_json_add_text(&resource, stackring_text_escape(key, TEXT_UTF8, keys[i], MAX_KEY),
                                value);
    return resource;
}

static bool add(struct stackring_report *report, const struct stackring_stack *stack)
{
    const struct stackring_reader *reader = report->reader;
    const struct stackring_sample *sample = stack->sample;
    const struct stackring_process *process = stackring_reader_process(reader, sample->process);
    const void *cgroup = stackring_reader_cgroup(reader, sample->cgroup);
    const void *event = stackring_reader_event(reader, sample->event);
    json_object *line = json_object_new_object();
    char keys[MAX_LABELS][MAX_KEY], resource_keys[MAX_PROCESS_LABELS][MAX_KEY];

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
    stackring_json_add_text(&line, "pod_uid",
                            stackring_record_text(cgroup, STACKRING_ATTRIBUTE_POD_UID));
    stackring_json_add_text(&line, "service", stackring_reader_service(reader, sample));
    stackring_json_add(&line, "resource", describe_resource(process, resource_keys));
    stackring_json_add(&line, "labels", describe_labels(reader, sample, keys));

    char *head = stackring_json_text(line);
    bool is_made = head;

    /* Each frame is serialized once. No line is begun that could not be finished. */
    for (size_t i = 0; is_made && i < stack->depth; i++)
        is_made = stackring_report_cached(report, stack->locations[i], describe_location);
    if (is_made) {
        fprintf(report->out, "%.*s,\"frames\":[", (int)strlen(head) - 1, head);
        for (size_t i = 0; i < stack->depth; i++) {
            fputs(i ? "," : "", report->out);
            fputs(stackring_report_cached(report, stack->locations[i], describe_location),
                  report->out);
        }
        fputs("]}\n", report->out);
    }
    free(head);
    return is_made;
}

const struct report_format stackring_format_jsonl = {"jsonl", add};
