#include "libring/report/firefox/threads.h"

#include "libring/report/json.h"
#include "libring/report/times.h"

#include <inttypes.h>

enum {
    INTERVAL_MARKER = 1
};

/* The observations of one event in one thread, in the order of time. */
struct thread {
    const struct stackring_report *report;
    const struct observation *observations;
    size_t count;
    uint64_t origin_ns;
    const struct profile_context *context; /* of its latest sample, which has its latest name */
    const struct profile_event *event;
    bool is_first; /* of its tid */
};

void stackring_firefox_print_time(int64_t ns, FILE *out)
{
    uint64_t size = ns < 0 ? -(uint64_t)ns : (uint64_t)ns, fraction = size % 1000000;
    int digits = 6;

    fprintf(out, "%s%" PRIu64, ns < 0 ? "-" : "", size / 1000000);
    for (; fraction && fraction % 10 == 0; digits--)
        fraction /= 10;
    if (fraction)
        fprintf(out, ".%0*" PRIu64, digits, fraction);
}

static int compare_threads(const struct profile_context *a, const struct profile_context *b)
{
    return COMPARE(a->pid, b->pid) ?: COMPARE(a->tid, b->tid) ?: COMPARE(a->event, b->event);
}

static int compare_observations(const void *left, const void *right, void *context)
{
    const struct stackring_report *report = context;
    const struct observation *a = left, *b = right;

    return compare_threads(profile_context(&report->profile, a->row),
                           profile_context(&report->profile, b->row))
               ?: COMPARE(observation_start(report, a), observation_start(report, b));
}

static void print_moment(const struct thread *thread, size_t index, uint64_t later_ns)
{
    uint64_t start_ns = observation_start(thread->report, &thread->observations[index]);

    stackring_firefox_print_time((int64_t)(start_ns + later_ns - thread->origin_ns),
                                 thread->report->out);
}

static void print_samples(const struct thread *thread, const struct firefox_tables *tables)
{
    const struct observation *samples = thread->observations;
    bool is_counted = firefox_counts_samples(tables->profile, thread->event);
    bool is_time = !is_counted && thread->event->unit == STACKRING_UNIT_NANOSECONDS;
    bool is_size = !is_counted && thread->event->unit == STACKRING_UNIT_BYTES;
    FILE *out = thread->report->out;

    fprintf(out, ",\n\"samples\":{\"length\":%zu,\"weightType\":\"%s\"", thread->count,
            is_time   ? "tracing-ms"
            : is_size ? "bytes"
                      : "samples");
    print_column(out, "stack", thread->count,
                 fprintf(out, "%" PRId32, tables->row_stacks.items[samples[i].row]));
    print_column(out, "time", thread->count, print_moment(thread, i, 0));
    if (is_time)
        print_column(out, "weight", thread->count,
                     stackring_firefox_print_time((int64_t)MIN(samples[i].weight, INT64_MAX), out));
    else
        print_column(out, "weight", thread->count,
                     fprintf(out, "%" PRIu64, is_counted ? samples[i].samples : samples[i].weight));
    fputc('}', out);
}

/*
 * A sample is an instant there, so each wait is a marker too, which shows how long it lasted. One
 * that others have joined has no length of its own.
 */
static bool print_waits(const struct thread *thread, struct firefox_tables *tables)
{
    const struct observation *all = thread->observations;
    int32_t name =
        stackring_firefox_string(tables, profile_text(tables->profile, thread->event->name));
    size_t *waits = calloc(thread->count, sizeof *waits), count = 0;
    FILE *out = thread->report->out;

    if (!waits)
        return false;
    for (size_t i = 0; i < thread->count; i++)
        if (observation_is_wait(&all[i]) && all[i].samples == 1)
            waits[count++] = i;
    fprintf(out, ",\n\"markers\":{\"length\":%zu", count);
    print_column(out, "name", count, fprintf(out, "%" PRId32, name));
    print_column(out, "startTime", count, print_moment(thread, waits[i], 0));
    print_column(out, "endTime", count, print_moment(thread, waits[i], all[waits[i]].weight));
    print_column(out, "phase", count, fprintf(out, "%d", INTERVAL_MARKER));
    print_column(out, "category", count, fprintf(out, "%d", OTHER_CATEGORY));
    print_column(out, "data", count, fputs("null", out));
    fputc('}', out);
    free(waits);
    return true;
}

static bool print_thread(const struct thread *thread, struct firefox_tables *tables)
{
    const struct profile *profile = tables->profile;
    const struct profile_context *context = thread->context;
    uint32_t process = profile_process(profile, thread->observations[thread->count - 1].row).name;
    const char *own_name = context->thread ? profile_text(profile, context->thread) : "[unknown]";
    FILE *out = thread->report->out;
    char *name = NULL;

    if (profile->events.count > 1 &&
        asprintf(&name, "%s [%s]", own_name, profile_text(profile, thread->event->name)) < 0)
        return false;
    fprintf(out,
            "{\"processType\":\"default\",\"processStartupTime\":0,\"processShutdownTime\":null,"
            "\"registerTime\":0,\"unregisterTime\":null,\"pausedRanges\":[],\"isMainThread\":%s,"
            "\"pid\":\"%u\",\"tid\":",
            thread->is_first && context->tid == context->pid ? "true" : "false", context->pid);
    /* The profiler wants each tid once, and takes a string for one. */
    if (thread->is_first)
        fprintf(out, "%u,\"name\":", context->tid);
    else
        fprintf(out, "\"%u.%u\",\"name\":", context->tid, context->event);

    bool printed = stackring_json_print_text(name ?: own_name, out);

    free(name);
    fputs(",\"processName\":", out);
    printed &=
        stackring_json_print_text(process ? profile_text(profile, process) : "[unknown]", out);
    print_samples(thread, tables);
    printed &= print_waits(thread, tables);
    fputc('}', out);
    return printed;
}

/* Memory in use has no times, so each of its rows becomes one sample at the report's start. */
static bool observe_rows(struct profile *profile, uint64_t time_ns)
{
    for (uint32_t row = 0; row < profile->counts.count; row++)
        if (profile->counts.items[row] &&
            !vector_push(&profile->observations,
                         (struct observation){
                             .time_ns = time_ns,
                             .since_ns = NOT_A_WAIT,
                             .weight = profile->weights.items[row],
                             .row = row,
                             .samples = (uint32_t)MIN(profile->counts.items[row], UINT32_MAX)}))
            return false;
    return true;
}

bool stackring_firefox_print_threads(struct stackring_report *report, struct firefox_tables *tables,
                                     uint64_t origin_ns, int32_t *heaviest)
{
    struct profile *profile = &report->profile;
    bool printed =
        profile->has_times || observe_rows(profile, stackring_report_period(report).start_ns);
    struct observation *all = profile->observations.items;
    const struct profile_context *previous = NULL;
    size_t total = profile->observations.count;
    uint64_t most = 0;

    if (total)
        qsort_r(all, total, sizeof *all, compare_observations, report);
    *heaviest = NO_INDEX;
    fputs("\"threads\":[", report->out);
    for (size_t first = 0, index = 0; printed && first < total; index++) {
        struct thread thread = {report, all + first, 0, origin_ns};
        uint64_t weight = 0;

        do {
            thread.context = profile_context(profile, all[first].row);
            thread.count++;
            weight += all[first++].weight;
        } while (first < total &&
                 compare_threads(thread.context, profile_context(profile, all[first].row)) == 0);
        thread.event = &profile->events.items[thread.context->event];
        thread.is_first = !previous || previous->pid != thread.context->pid ||
                          previous->tid != thread.context->tid;
        if (thread.context->event == 0 && weight >= most) {
            most = weight;
            *heaviest = (int32_t)index;
        }
        fputs(index ? ",\n" : "", report->out);
        printed = print_thread(&thread, tables);
        previous = thread.context;
    }
    fputc(']', report->out);
    return printed;
}
