/* Explains a report whose filters have selected nothing, by listing what its streams do have. */
#include "libring/report/format.h"
#include "libring/report/labels.h"
#include "libring/report/unnamed.h"

#include <inttypes.h>
#include <stdarg.h>

enum {
    MAX_LISTED = 12
};

static void keep(struct interner *values, const char *text, size_t length)
{
    /* One more shows that there are more. A value that there is no memory for is left out. */
    if (values->entries.count <= MAX_LISTED)
        stackring_intern(values, text, length);
}

__attribute__((format(printf, 2, 3))) static void keep_printed(struct interner *values,
                                                               const char *format, ...)
{
    va_list arguments;
    char text[80];

    if (values->entries.count > MAX_LISTED)
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    keep(values, text, strlen(text));
}

static void keep_labels(struct interner *values, const struct stackring_reader *reader,
                        const struct stackring_sample *sample)
{
    struct stackring_labels own =
        stackring_process_labels(stackring_reader_process(reader, sample->process));
    struct label_list list;

    stackring_labels_list(reader, sample, &list);
    for (size_t i = 0; i < list.count; i++)
        keep_printed(values, "%s=%s", list.items[i].key, list.items[i].value);
    for (const char *key, *value; stackring_labels_next(&own, &key, &value);)
        keep_printed(values, "%s=%s", key, value);
}

static void keep_value(struct interner *values, enum filter filter,
                       const struct stackring_reader *reader, const struct stackring_sample *sample)
{
    const struct stackring_process *process = stackring_reader_process(reader, sample->process);
    const struct stackring_target *target = stackring_reader_target(reader, sample->target);
    const void *cgroup = stackring_reader_cgroup(reader, sample->cgroup);
    const void *event = stackring_reader_event(reader, sample->event);
    const char *text = NULL;

    if (filter == FILTER_PID && process)
        keep_printed(values, "%" PRIu32 " (%s)", process->pid,
                     stackring_record_text(&process->record, STACKRING_ATTRIBUTE_NAME) ?: "");
    else if (filter == FILTER_TAG && target)
        keep_printed(values, "%" PRIu64, target->tag);
    else if (filter == FILTER_LABEL)
        keep_labels(values, reader, sample);
    else if (filter == FILTER_CONTAINER)
        text = stackring_record_text(cgroup, STACKRING_ATTRIBUTE_CONTAINER_ID);
    else if (filter == FILTER_CGROUP)
        text = stackring_record_text(cgroup, STACKRING_ATTRIBUTE_PATH);
    else if (filter == FILTER_SERVICE)
        text = stackring_reader_service(reader, sample);
    else if (filter == FILTER_THREAD)
        text = stackring_reader_thread_name(reader, sample);
    else if (filter == FILTER_EVENT || filter == FILTER_IN_USE)
        text = stackring_record_text(event, STACKRING_ATTRIBUTE_NAME);
    if (text)
        keep(values, text, strnlen(text, filter == FILTER_CONTAINER ? 12 : 80));
}

void stackring_nothing_note(struct stackring_report *report, const struct stackring_sample *sample,
                            unsigned failed)
{
    struct rejections *rejections = &report->rejections;

    rejections->passed |= ~failed;
    rejections->count++;
    for (enum filter filter = 0; filter < FILTER_COUNT; filter++)
        if (!(rejections->passed & 1U << filter))
            keep_value(&rejections->values[filter], filter, report->reader, sample);
}

static const char *list(const struct interner *values, char *buffer, size_t size)
{
    snprintf(buffer, size, "%s", values->entries.count ? "" : "none");
    for (size_t i = 0; i < values->entries.count; i++)
        snprintf(buffer + strlen(buffer), size - strlen(buffer), "%s%s", i ? ", " : "",
                 i < MAX_LISTED ? (const char *)interned_bytes(values, i) : "and more");
    return buffer;
}

bool stackring_nothing_explain(struct stackring_report *report)
{
    static const char *const nouns[FILTER_COUNT][2] = {
        [FILTER_PID] = {"is of such a process", "processes"},
        [FILTER_CONTAINER] = {"is of that container", "containers"},
        [FILTER_TAG] = {"has such a tag", "tags"},
        [FILTER_LABEL] = {"has those labels", "labels"},
        [FILTER_CGROUP] = {"is in that cgroup", "cgroups"},
        [FILTER_SERVICE] = {"is of that service", "services"},
        [FILTER_THREAD] = {"is of such a thread", "threads"},
        [FILTER_EVENT] = {"is of that event", "events"},
        [FILTER_IN_USE] = {"is of memory that is followed, as with -e alloc", "events"},
    };
    const struct rejections *rejections = &report->rejections;
    const struct stack_filter *stacks = &report->stack_filter;
    bool fits = true, is_explained = false;
    char values[(MAX_LISTED + 1) * 84];

    if (!rejections->count || report->profile.counts.count || report->coverage.samples)
        return true;
    for (enum filter filter = 0; filter < FILTER_COUNT; filter++) {
        if ((rejections->passed & 1U << filter) || filter == FILTER_CARRIED)
            continue;
        is_explained = true;
        if (filter == FILTER_TIME)
            fits &= stackring_report_warn(
                report, "no sample is in that time; the capture lasts %.3f seconds",
                (double)report->coverage.length_ns / 1e9);
        else
            fits &= stackring_report_warn(report, "no sample %s; the capture's %s: %s",
                                          nouns[filter][0], nouns[filter][1],
                                          list(&rejections->values[filter], values, sizeof values));
    }
    if (is_explained || !(rejections->passed & 1U << FILTER_CARRIED))
        return fits;
    if (!rejections->functions.entries.count)
        return stackring_report_warn(report,
                                     "each filter passes some samples, but none passes them all");
    return stackring_report_warn(report, "%s; some of the capture's functions: %s",
                                 stacks->has_found_focus
                                     ? "each stack has a function that is ignored"
                                     : "no stack has a function like that",
                                 list(&rejections->functions, values, sizeof values));
}

void stackring_nothing_note_stack(struct stackring_report *report,
                                  const struct stackring_stack *stack)
{
    char buffer[UNNAMED_SIZE];

    report->rejections.passed = ~0U;
    report->rejections.count++;
    for (size_t i = 0; i < stack->depth; i++) {
        if (stack->locations[i]->frame.kind != STACKRING_FRAME_KERNEL || i + 1 == stack->depth) {
            const char *name = location_name(stack->locations[i], buffer);

            keep(&report->rejections.functions, name, strnlen(name, 80));
            return;
        }
    }
}

void stackring_nothing_free(struct rejections *rejections)
{
    for (enum filter filter = 0; filter < FILTER_COUNT; filter++)
        stackring_interner_free(&rejections->values[filter]);
    stackring_interner_free(&rejections->functions);
}
