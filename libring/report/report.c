#include "base/file.h"
#include "base/minmax.h"
#include "base/signals.h"
#include "libring/report/format.h"
#include "libring/stream/definitions.h"
#include "libring/stream/record.h"
#include "libring/stream/waiting.h"

enum {
    MAX_CACHED = 64 << 20, /* bytes; a long stream retires its locations */
    MAX_EVENTS = 1024,     /* each is a column of every row in some formats */
    NEWEST_FLAG = STACKRING_REPORT_COMPARISON,
};

static const struct report_format *const formats[] = {
    &stackring_format_top,   &stackring_format_folded,      &stackring_format_flamegraph,
    &stackring_format_jsonl, &stackring_format_perf_script, &stackring_format_pprof,
    &stackring_format_otlp,  &stackring_format_stats,       &stackring_format_firefox,
};

const char *stackring_report_format(unsigned index)
{
    return index < ARRAY_SIZE(formats) ? formats[index]->name : NULL;
}

static int find_format(const char *name, const struct report_format **format,
                       struct stackring_error *error)
{
    char known[128] = "";

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        *format = formats[i];
        if (!name || strcmp(name, formats[i]->name) == 0)
            return 0;
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s", i ? ", " : "",
                 formats[i]->name);
    }
    return fail(error, EINVAL, "there is no format '%.64s'; use one of %s", name, known);
}

static int check_pairs(const char *const *pairs, size_t count, const char *what,
                       struct stackring_error *error)
{
    for (size_t i = 0; i < count; i++)
        if (!strchr(pairs[i], '=') || *pairs[i] == '=')
            return fail(error, EINVAL, "'%.64s' is no %s; write KEY=VALUE", pairs[i], what);
    return 0;
}

static int take_options(struct stackring_report *report,
                        const struct stackring_report_options *given, struct stackring_error *error)
{
    struct stackring_report_options *options = &report->options;
    int result = stackring_options_read(options, sizeof *options, given, error)
                     ?: find_format(options->format, &report->format, error);

    if (result < 0)
        return result;
    if (options->flags >= 2 * NEWEST_FLAG)
        return fail(error, EINVAL, "a flag is newer than this library; upgrade stackring");
    if (reports_in_use(report) && report->format->add != stackring_report_aggregate)
        return fail(error, EINVAL,
                    "%s cannot show memory in use; use a format that adds samples up",
                    report->format->name);
    if ((options->callers_of || options->callees_of) && report->format != &stackring_format_top)
        return fail(error, EINVAL,
                    "%s cannot list callers or callees; use top, or focus on the function",
                    report->format->name);
    if ((options->flags & STACKRING_REPORT_ABSOLUTE) && (options->flags & STACKRING_REPORT_SHARES))
        return fail(error, EINVAL, "a comparison goes by weight or by share; choose one");
    if ((options->flags & STACKRING_REPORT_COMPARISON) &&
        (!report->format->compares || options->split_by))
        return fail(error, EINVAL,
                    "%s cannot show a comparison; use top, flamegraph or folded, not split",
                    report->format->name);
    options->from_ns = MIN(options->from_ns, INT64_MAX - 1);
    options->until_ns = MIN(options->until_ns, INT64_MAX);
    if (options->until_ns && options->until_ns <= options->from_ns)
        return fail(error, EINVAL, "the time range is empty; make it end after it starts");
    if (options->split_by && report->format->add != stackring_report_aggregate)
        return fail(error, EINVAL, "%s cannot be split; use a format that adds samples up",
                    report->format->name);
    if (options->max_request_size &&
        (report->format != &stackring_format_otlp || options->split_by || report->out))
        return fail(
            error, EINVAL,
            "only otlp without a file or split_by has requests; leave max_request_size out");
    options->max_memory = options->max_memory ?: 1 << 30;
    return check_pairs(options->attributes, options->attribute_count, "attribute", error)
               ?: check_pairs(options->labels, options->label_count, "label", error);
}

/* `symbolizer` may be NULL. */
static int begin_stream(struct stackring_report *report, const struct stackring_reader *reader,
                        struct stackring_symbolizer *symbolizer, struct stackring_error *error)
{
    stackring_symbolizer_close(report->own_symbolizer);
    report->own_symbolizer = NULL;

    int result =
        symbolizer ? 0 : stackring_symbolizer_open(reader, NULL, &report->own_symbolizer, error);

    report->options.symbolizer = symbolizer ?: report->own_symbolizer;
    if (result == 0)
        stackring_coverage_begin(report, reader);
    return result;
}

int stackring_report_open(const struct stackring_reader *reader, FILE *out,
                          const struct stackring_report_options *options,
                          struct stackring_report **opened, struct stackring_error *error)
{
    struct stackring_report *report = calloc(1, sizeof *report);

    *opened = NULL;
    if (!report)
        return fail_no_memory(error);
    report->out = out;

    int result = take_options(report, options, error)
                     ?: begin_stream(report, reader, report->options.symbolizer, error);

    if (result == 0 && ((!out && !stackring_spool_open(report)) ||
                        !stackring_stack_filter_open(&report->stack_filter, &report->options)))
        result = fail_no_memory(error);
    if (result < 0) {
        stackring_report_close(report);
        return result;
    }
    report->coverage.name = report->options.title;
    report->profile.detail = report->format->detail;
    report->profile.has_times = report->format->has_times && !reports_in_use(report);
    report->profile.has_addresses = report->options.flags & STACKRING_REPORT_INSTRUCTIONS;
    report->profile.has_origins = report->options.flags & STACKRING_REPORT_COMPARISON;
    report->profile.has_lines = report->options.flags & STACKRING_REPORT_LINES;
    *opened = report;
    return 0;
}

static int check_output(FILE *out, struct stackring_error *error)
{
    if (ferror(out))
        return fail(error, errno ? errno : EIO,
                    "cannot write the report: %m; make room or write elsewhere");
    return 0;
}

const char *stackring_report_cached(struct stackring_report *report,
                                    const struct stackring_location *location,
                                    char *(*describe)(const struct stackring_location *location))
{
    char *text = map_get(&report->cache, location->id);

    if (text)
        return text;
    text = describe(location);
    if (!text || !map_put(&report->cache, location->id, text)) {
        free(text);
        return NULL;
    }
    report->cached_bytes += strlen(text) + 64;
    return text;
}

static void free_reweighed(struct stackring_report *report)
{
    vector_for_each (copy, &report->reweighed)
        free(*copy);
    report->reweighed.count = 0;
}

/* The sample, or a copy that has that weight. NULL when out of memory. */
static const struct stackring_record *
with_weight(struct stackring_report *report, const struct stackring_sample *sample, uint64_t weight)
{
    if (weight == sample->weight)
        return &sample->record;

    struct stackring_sample *copy = record_copy(&sample->record);

    if (!copy || !vector_push(&report->reweighed, copy)) {
        free(copy);
        return NULL;
    }
    copy->weight = weight;
    return &copy->record;
}

static void count_sample(struct stackring_report *report, const struct stackring_sample *sample)
{
    report->coverage.samples++;
    report->coverage.ends[sample->end]++;
    report->stream.end_ns = MAX(report->stream.end_ns, sample->time_ns);
}

/* Lists the samples that pass the filters, each with the weight that it has in this report. */
static bool select_samples(struct stackring_report *report,
                           const struct stackring_record *const *records, size_t count)
{
    free_reweighed(report);
    report->selected.count = 0;
    if (!vector_reserve(&report->selected, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct stackring_sample *sample = (const void *)records[i];
        uint64_t weight;

        if (records[i]->type != STACKRING_RECORD_SAMPLE)
            continue;

        unsigned failed = stackring_report_filter(report, sample, &weight);

        if (failed && !report->coverage.samples)
            stackring_nothing_note(report, sample, failed);
        if (failed)
            continue;

        const struct stackring_record *selected = with_weight(report, sample, weight);

        if (!selected)
            return false;
        report->selected.items[report->selected.count++] = selected;
    }
    return true;
}

static int add_stack(struct stackring_report *whole, struct stackring_stack stack,
                     struct stackring_error *error)
{
    if (!stackring_stack_filter_passes(&whole->stack_filter, &stack)) {
        stackring_nothing_note_stack(whole, &stack);
        return 0;
    }
    count_sample(whole, stack.sample);
    if (!whole->format->add)
        return 0;

    struct stackring_report *report = stackring_report_part_for(whole, stack.sample);

    if (!report)
        return fail_no_memory(error);
    if (report != whole)
        count_sample(report, stack.sample);
    if (report->cached_bytes > MAX_CACHED) {
        stackring_map_free(&report->cache, free);
        report->cached_bytes = 0;
    }
    if ((report->format != &stackring_format_jsonl &&
         !stackring_mark_approximate(&report->marked, &stack)) ||
        !report->format->add(report, &stack))
        return fail_no_memory(error);
    if (report->profile.events.count > MAX_EVENTS)
        return fail(error, E2BIG, "the stream has more than %d events; choose some with --event",
                    MAX_EVENTS);
    return 0;
}

static bool note_releases(struct stackring_report *report,
                          const struct stackring_record *const *records, size_t count)
{
    bool fits = true;

    for (size_t i = 0; i < count; i++) {
        fits = fits && stackring_in_use_note(report, records[i]);
        vector_for_each (part, &report->parts)
            fits = fits && stackring_in_use_note(part->report, records[i]);
    }
    return fits;
}

static int add_batch(struct stackring_report *report, const struct stackring_record *const *records,
                     size_t count, struct stackring_error *error)
{
    const struct stackring_stack *stacks;

    if (!report->reader)
        return fail(error, EINVAL, "the report has ended; open another");
    stackring_coverage_note(report, records, count);
    if (!select_samples(report, records, count))
        return fail_no_memory(error);
    if (!report->format->add && !report->stack_filter.patterns.count) {
        vector_for_each (record, &report->selected)
            count_sample(report, (const void *)*record);
        return 0;
    }

    int named = stackring_symbolize(report->options.symbolizer, report->selected.items,
                                    report->selected.count, &stacks, error);
    int result = MIN(named, 0);

    for (int i = 0; result == 0 && i < named; i++)
        result = add_stack(report, stacks[i], error);
    if (result == 0 && reports_in_use(report) && !note_releases(report, records, count))
        result = fail_no_memory(error);
    return result ?: check_output(report->out, error);
}

int stackring_report_add(struct stackring_report *report,
                         const struct stackring_record *const *records, size_t count,
                         struct stackring_error *error)
{
    return WITHOUT_WRITE_SIGNALS(add_batch(report, records, count, error));
}

uint64_t stackring_report_samples(const struct stackring_report *report)
{
    return report->coverage.samples + report->baseline.samples;
}

uint64_t stackring_report_profile_samples(const struct stackring_report *report, size_t index)
{
    return index < report->profile_samples.count ? report->profile_samples.items[index] : 0;
}

/* A stream's ids mean nothing in the next. False when out of memory. */
static bool end_stream(struct stackring_report *report)
{
    bool fits = stackring_coverage_end(report) && stackring_in_use_end_stream(report);

    stackring_profile_forget_stream(&report->profile);
    stackring_map_free(&report->stack_filter.matches, NULL);
    stackring_map_free(&report->cache, free);
    report->cached_bytes = 0;
    vector_for_each (part, &report->parts)
        fits = fits && end_stream(part->report);
    return fits;
}

int stackring_report_continue(struct stackring_report *report,
                              const struct stackring_reader *reader,
                              struct stackring_symbolizer *symbolizer,
                              struct stackring_error *error)
{
    return end_stream(report) ? begin_stream(report, reader, symbolizer, error)
                              : fail_no_memory(error);
}

int stackring_report_compare(struct stackring_report *report, const struct stackring_reader *reader,
                             struct stackring_symbolizer *symbolizer, struct stackring_error *error)
{
    if (!report->profile.has_origins || report->has_baseline)
        return fail(error, EINVAL,
                    "the report cannot take a baseline; open it as a comparison, and give it one");
    stackring_coverage_end_run(report);
    if (!end_stream(report) || !stackring_profile_make_baseline(&report->profile))
        return fail_no_memory(error);
    stackring_in_use_free(&report->in_use);
    report->has_baseline = true;
    report->baseline = report->coverage;
    report->baseline.name = report->options.baseline_title;
    report->coverage = (struct report_coverage){report->options.title};
    return begin_stream(report, reader, symbolizer, error);
}

static int finish(struct stackring_report *report, struct stackring_error *error)
{
    if (!stackring_coverage_end(report) || !stackring_nothing_explain(report) ||
        (report->profile.has_origins && !stackring_builds_match(report)))
        return fail_no_memory(error);

    int result = report->format->check ? report->format->check(report, error) : 0;

    if (result < 0)
        return result;
    stackring_coverage_end_run(report);
    if (report->baseline.runs && report->baseline.runs == report->coverage.runs &&
        !(report->options.flags & STACKRING_REPORT_SHARES))
        report->options.flags |= STACKRING_REPORT_ABSOLUTE;
    vector_for_each (part, &report->parts) {
        if (!stackring_warnings_conclude(part->report) || !report->format->finish(part->report) ||
            fflush(part->report->out) != 0 || ferror(part->report->out))
            return fail_no_memory(error);
        stackring_report_part_describe(report, part);
    }
    if (!stackring_warnings_conclude(report) ||
        (!report->options.split_by && report->format->finish && !report->format->finish(report)))
        return fail_no_memory(error);
    fflush(report->out);
    return check_output(report->out, error);
}

int stackring_report_finish(struct stackring_report *report, struct stackring_error *error)
{
    return WITHOUT_WRITE_SIGNALS(finish(report, error));
}

void stackring_report_close(struct stackring_report *report)
{
    if (!report)
        return;
    vector_for_each (part, &report->parts)
        stackring_report_close(part->report);
    vector_free(&report->parts);
    vector_for_each (request, &report->requests)
        vector_free(&request->bytes);
    vector_free(&report->requests);
    stackring_interner_free(&report->part_values);
    stackring_spool_close(report);
    stackring_symbolizer_close(report->own_symbolizer);
    stackring_profile_free(&report->profile);
    stackring_map_free(&report->cache, free);
    stackring_in_use_free(&report->in_use);
    stackring_stack_filter_close(&report->stack_filter);
    stackring_nothing_free(&report->rejections);
    vector_free(&report->ranking.ranks);
    stackring_interner_free(&report->warnings);
    free(report->coverage.header);
    free(report->baseline.header);
    vector_free(&report->marked.markers);
    vector_free(&report->marked.locations);
    vector_free(&report->profile_samples);
    vector_free(&report->selected);
    free_reweighed(report);
    vector_free(&report->reweighed);
    free(report);
}

bool stackring_report_aggregate(struct stackring_report *report,
                                const struct stackring_stack *stack)
{
    struct stackring_report *whole = report->whole ?: report;
    size_t before = stackring_profile_bytes(&report->profile);
    /* A baseline leaves half for the other side. */
    uint64_t most =
        whole->options.max_memory / (whole->profile.has_origins && !whole->has_baseline ? 2 : 1);
    enum profile_room room = whole->bytes > most       ? ROOM_FOR_NOTHING
                             : whole->bytes > most / 4 ? ROOM_FOR_STACKS
                                                       : ROOM_FOR_ALL;

    report->profile.shift_ns = whole->stream.shift_ns;

    bool is_added = stackring_profile_add(&report->profile, whole->reader, stack, room);

    whole->bytes += stackring_profile_bytes(&report->profile) - before;
    return is_added && (!reports_in_use(report) || stackring_in_use_hold(report, stack->sample));
}

static int report_all(struct stackring_reader *reader, struct stackring_report *report,
                      struct stackring_error *error)
{
    const struct stackring_record *batch[256];
    int count;

    while ((count = READ_WAITING(stackring_reader_read_joined, reader, batch, error)) > 0) {
        int result = add_batch(report, batch, (size_t)count, error);

        if (result < 0)
            return result;
        /* The input may be a pipe from a recording that is still running. */
        if (batch[count - 1]->type == STACKRING_RECORD_WATERMARK)
            fflush(report->out);
    }
    return finish(report, error) ?: count;
}

/* stdio's own would drop what a descriptor that does not block has no room for. */
static ssize_t write_waiting(void *fd, const char *bytes, size_t size)
{
    size_t written = 0;

    while (written < size) {
        ssize_t result = write(*(int *)fd, bytes + written, size - written);

        if (result > 0)
            written += (size_t)result;
        else if (errno == EAGAIN)
            stackring_wait_for(*(int *)fd, POLLOUT);
        else if (errno != EINTR)
            break;
    }
    return (ssize_t)written;
}

int stackring_report_capture(struct stackring_reader *reader, int fd,
                             const struct stackring_report_options *options,
                             struct stackring_error *error)
{
    struct stackring_report *report;
    char buffer[32 << 10];
    FILE *out = fopencookie(&fd, "w", (cookie_io_functions_t){.write = write_waiting});

    if (!out)
        return fail_no_memory(error);

    sigset_t mask = stackring_write_signals_hold();

    setvbuf(out, buffer, _IOFBF, sizeof buffer);

    int result = stackring_report_open(reader, out, options, &report, error);

    if (result == 0 && report->options.split_by)
        result = fail(error, EINVAL, "one file cannot take several profiles; leave split_by out");
    result = result ?: report_all(reader, report, error);

    stackring_report_close(report);
    fclose(out);
    stackring_write_signals_drop(&mask);
    return result;
}
