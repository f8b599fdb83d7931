/* Which samples, and which stretch of time, a report is about. */
#include "base/minmax.h"
#include "libring/report/format.h"
#include "libring/report/labels.h"
#include "libring/stream/join.h"

#include <ctype.h>
#include <fnmatch.h>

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
    return strcasecmp(name, pattern) == 0 || fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

/* People know a systemd service by its unit's name too. */
static bool is_service(const char *name, const char *pattern)
{
    size_t length = strlen(name);

    return fnmatch(pattern, name, FNM_CASEFOLD) == 0 ||
           (strncasecmp(pattern, name, length) == 0 &&
            (!pattern[length] || strcasecmp(pattern + length, ".service") == 0));
}

/*
 * In either case, and with or without "-" and "_", but for a probe's path and symbol. "uprobe"
 * finds every "uprobe:PATH:SYMBOL".
 */
static bool is_named(const char *own, const char *name, size_t length)
{
    const char *exact = starts_with(own, "perf:") ? NULL : strchr(own, ':');

    for (const char *end = name + length;; own++, name++) {
        own += strspn(own, "-_");
        while (name < end && strchr("-_ ", *name))
            name++;
        if (name == end || own == exact)
            return length && strncmp(own, name, (size_t)(end - name)) == 0 &&
                   strchr(":", own[end - name]);
        if (tolower((unsigned char)*own) != tolower((unsigned char)*name))
            return false;
    }
}

/* A name may have commas of its own, so each run of the list's parts is tried. */
static bool is_event(const void *event, const char *names)
{
    const char *own = stackring_record_text(event, STACKRING_ATTRIBUTE_NAME) ?: "";
    const char *bare = starts_with(own, "perf:") ? own + strlen("perf:") : own;

    for (const char *name = names; name; name = strchr(name, ',') ? strchr(name, ',') + 1 : NULL) {
        size_t length = 0;

        do {
            length += strcspn(name + length, ",");
            if (is_named(own, name, length) || is_named(bare, name, length))
                return true;
        } while (name[length++] && strchr(own, ','));
    }
    return false;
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

    if (!*weight || !stackring_sample_is_wait(report->reader, sample))
        return time >= from && time < until;
    *weight = less_or_zero(MIN(*weight, less_or_zero(until, since)), less_or_zero(from, since));
    return *weight;
}

static bool passes(const struct stackring_report *report, const struct stackring_sample *sample,
                   enum filter filter, uint64_t *weight)
{
    const struct stackring_report_options *options = &report->options;
    const struct stackring_reader *reader = report->reader;
    bool is_held = sample->flags & STACKRING_SAMPLE_HELD;

    switch (filter) {
    case FILTER_CARRIED:
        /* Such a block was allocated before the stream began. */
        return !is_held || !(sample->flags & STACKRING_SAMPLE_CARRIED) ||
               (reports_in_use(report) && !report->stream.is_too_late);
    case FILTER_IN_USE:
        return is_held || !reports_in_use(report);
    case FILTER_TIME:
        return is_in_time(report, sample, weight);
    case FILTER_EVENT:
        return !options->event ||
               is_event(stackring_reader_event(reader, sample->event), options->event);
    case FILTER_PID:
        return !options->pid_count ||
               has_pid(options, stackring_reader_process(reader, sample->process));
    case FILTER_CONTAINER:
        return !options->container ||
               is_in_container(stackring_reader_cgroup(reader, sample->cgroup), options->container);
    case FILTER_TAG:
        return !options->tag_count ||
               has_tag(options, stackring_reader_target(reader, sample->target));
    case FILTER_LABEL:
        return !options->label_count || has_labels(report, sample);
    case FILTER_CGROUP:
        return !options->cgroup ||
               is_in_cgroup(stackring_reader_cgroup(reader, sample->cgroup), options->cgroup);
    case FILTER_SERVICE:
        return !options->service ||
               is_service(stackring_reader_service(reader, sample), options->service);
    default:
        return !options->thread ||
               is_thread(stackring_reader_thread_name(reader, sample), options->thread);
    }
}

unsigned stackring_report_filter(const struct stackring_report *report,
                                 const struct stackring_sample *sample, uint64_t *weight)
{
    unsigned failed = 0;

    *weight = sample->weight;
    if (reports_in_use(report))
        *weight = sample_word(sample, STACKRING_ATTRIBUTE_IN_USE, *weight);
    /* The capture ends in the middle of this wait, or one of its modules does. */
    if (sample->flags & STACKRING_SAMPLE_OPEN)
        *weight = MAX(*weight, stackring_sample_elapsed(report->reader, sample));
    for (enum filter filter = 0; filter < FILTER_COUNT && !(failed && report->coverage.samples);
         filter++)
        failed |= (unsigned)!passes(report, sample, filter, weight) << filter;
    return failed;
}
