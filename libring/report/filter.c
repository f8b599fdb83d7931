/* Which samples, and which stretch of time, a report is about. */
#include "libring/report/format.h"
#include "libring/report/labels.h"
#include "libring/stream/join.h"

#include <fnmatch.h>
#include <sys/param.h>

static bool has_pid(const struct stackring_report_options *options,
                    const struct stackring_process *process)
{
    for (size_t i = 0; process && i < options->pid_count; i++)
        if (options->pids[i] == process->pid)
            return true;
    return false;
}

static bool is_in_container(const void *cgroup, const char *start)
{
    const char *id = stackring_record_text(cgroup, STACKRING_ATTRIBUTE_CONTAINER_ID);

    return id && strncasecmp(id, start, strlen(start)) == 0;
}

/* A name such as "worker[1]" finds itself, although it is another thing as a pattern. */
static bool is_thread(const char *name, const char *pattern)
{
    return strcmp(name, pattern) == 0 || fnmatch(pattern, name, 0) == 0;
}

/* People know a systemd service by its unit's name too. */
static bool is_service(const char *name, const char *pattern)
{
    size_t length = strlen(name);

    return fnmatch(pattern, name, FNM_CASEFOLD) == 0 ||
           (strncasecmp(pattern, name, length) == 0 &&
            (!pattern[length] || strcasecmp(pattern + length, ".service") == 0));
}

/* "uprobe" finds every "uprobe:PATH:SYMBOL". */
static bool is_event(const void *event, const char *name)
{
    const char *own = stackring_record_text(event, STACKRING_ATTRIBUTE_NAME) ?: "";

    return strncmp(own, name, strlen(name)) == 0 && strchr(":", own[strlen(name)]);
}

static bool has_tag(const struct stackring_report_options *options,
                    const struct stackring_target *target)
{
    for (size_t i = 0; target && i < options->tag_count; i++)
        if (options->tags[i] == target->tag)
            return true;
    return false;
}

static bool has_labels(const struct stackring_report *report, const struct stackring_sample *sample)
{
    struct label_list list;

    stackring_labels_list(report->reader, sample, &list);
    for (size_t i = 0; i < report->options.label_count; i++) {
        const char *pair = report->options.labels[i], *wanted = strchr(pair, '=');
        const char *value = stackring_labels_find(&list, pair, (size_t)(wanted - pair));

        if (!value || strcmp(value, wanted + 1) != 0)
            return false;
    }
    return true;
}

/* The directory may be given as a target's is, and with or without slashes at its ends. */
static bool is_in_cgroup(const void *cgroup, const char *directory)
{
    static const char *const mounts[] = {"/sys/fs/cgroup/unified", "/sys/fs/cgroup"};
    const char *path = stackring_record_text(cgroup, STACKRING_ATTRIBUTE_PATH);

    for (size_t i = 0; i < ARRAY_SIZE(mounts); i++)
        if (starts_with(directory, mounts[i]) && strchr("/", directory[strlen(mounts[i])]))
            directory += strlen(mounts[i]);
    while (path && *(directory += strspn(directory, "/"))) {
        size_t length = strcspn(directory, "/");

        path += strspn(path, "/");
        if (strcspn(path, "/") != length || strncmp(path, directory, length) != 0)
            return false;
        path += length;
        directory += length;
    }
    return path;
}

/* A carried block was allocated before the stream began, so it only counts as memory in use. */
static bool suits_report(const struct stackring_report *report,
                         const struct stackring_sample *sample)
{
    bool is_held = sample->flags & STACKRING_SAMPLE_HELD;

    return reports_in_use(report) ? is_held && !report->stream.is_too_late
                                  : !(is_held && (sample->flags & STACKRING_SAMPLE_CARRIED));
}

static bool passes_filters(const struct stackring_report *report,
                           const struct stackring_sample *sample)
{
    const struct stackring_report_options *options = &report->options;
    const struct stackring_reader *reader = report->reader;

    return (!options->pid_count ||
            has_pid(options, stackring_reader_process(reader, sample->process))) &&
           (!options->container ||
            is_in_container(stackring_reader_cgroup(reader, sample->cgroup), options->container)) &&
           (!options->tag_count ||
            has_tag(options, stackring_reader_target(reader, sample->target))) &&
           (!options->label_count || has_labels(report, sample)) &&
           (!options->cgroup ||
            is_in_cgroup(stackring_reader_cgroup(reader, sample->cgroup), options->cgroup)) &&
           (!options->service ||
            is_service(stackring_reader_service(reader, sample), options->service)) &&
           (!options->thread ||
            is_thread(stackring_reader_thread_name(reader, sample), options->thread)) &&
           (!options->event ||
            is_event(stackring_reader_event(reader, sample->event), options->event));
}

/* Whether the sample's weight is a stretch of time with a known start. */
static bool is_wait(const struct stackring_reader *reader, const struct stackring_sample *sample)
{
    return stackring_record_attribute(&sample->record, STACKRING_ATTRIBUTE_SINCE, NULL) ||
           stackring_sample_is_of(reader, sample, "offcpu");
}

uint64_t stackring_report_from(const struct stackring_report *report)
{
    return report->options.from_ns ? report->stream.origin_ns + report->options.from_ns : 0;
}

uint64_t stackring_report_until(const struct stackring_report *report)
{
    return report->options.until_ns ? report->stream.origin_ns + report->options.until_ns
                                    : UINT64_MAX;
}

/* A wait keeps the part of its weight that is in the report's stretch of time. */
static bool is_in_time(const struct stackring_report *report, const struct stackring_sample *sample,
                       uint64_t *weight)
{
    if (!report->options.from_ns && !report->options.until_ns)
        return true;

    uint64_t from = stackring_report_from(report), until = stackring_report_until(report);
    uint64_t time = sample->time_ns + report->stream.shift_ns;
    uint64_t since = sample_since(sample) + report->stream.shift_ns;

    if (!*weight || !is_wait(report->reader, sample))
        return time >= from && time < until;
    *weight = less_or_zero(MIN(*weight, less_or_zero(until, since)), less_or_zero(from, since));
    return *weight;
}

bool stackring_report_selects(const struct stackring_report *report,
                              const struct stackring_sample *sample, uint64_t *weight)
{
    *weight = sample->weight;
    if (reports_in_use(report))
        *weight = sample_word(sample, STACKRING_ATTRIBUTE_IN_USE, *weight);
    /* The capture ends in the middle of this wait, or one of its modules does. */
    if (sample->flags & STACKRING_SAMPLE_OPEN)
        *weight = MAX(*weight, stackring_sample_elapsed(report->reader, sample));
    return suits_report(report, sample) && is_in_time(report, sample, weight) &&
           passes_filters(report, sample);
}
