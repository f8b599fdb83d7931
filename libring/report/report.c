#include "libring/report/format.h"

static const struct report_format *const formats[] = {
    &stackring_format_top,
    &stackring_format_folded,
    &stackring_format_jsonl,
    &stackring_format_stats,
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

int stackring_report_open(const struct stackring_reader *reader, FILE *out,
                          const struct stackring_report_options *options,
                          struct stackring_report **opened, struct stackring_error *error)
{
    struct stackring_report *report = calloc(1, sizeof *report);

    *opened = NULL;
    if (!report)
        return fail_no_memory(error);
    report->reader = reader;
    report->out = out;

    int result = stackring_options_read(&report->options, sizeof report->options, options, error);

    if (result == 0)
        result = find_format(report->options.format, &report->format, error);
    if (result == 0)
        result =
            stackring_symbolizer_open(reader, report->options.symbols, &report->symbolizer, error);
    if (result < 0)
        free(report);
    else
        *opened = report;
    return result;
}

static int check_output(FILE *out, struct stackring_error *error)
{
    if (ferror(out))
        return fail(error, errno ? errno : EIO,
                    "cannot write the report: %m; make room or write elsewhere");
    return 0;
}

int stackring_report_add(struct stackring_report *report,
                         const struct stackring_record *const *records, size_t count,
                         struct stackring_error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (records[i]->type != STACKRING_RECORD_SAMPLE)
            continue;

        struct stack stack = {.sample = (const void *)records[i]};

        report->ends[stack.sample->end]++;
        if (!report->format->add)
            continue;

        int depth = stackring_symbolize(report->symbolizer, stack.sample, &stack.locations, error);

        if (depth < 0)
            return depth;
        stack.depth = (size_t)depth;
        if (!report->format->add(report, &stack))
            return fail_no_memory(error);
    }
    return check_output(report->out, error);
}

int stackring_report_finish(struct stackring_report *report, struct stackring_error *error)
{
    if (report->format->finish && !report->format->finish(report))
        return fail_no_memory(error);
    fflush(report->out);
    return check_output(report->out, error);
}

void stackring_report_close(struct stackring_report *report)
{
    if (!report)
        return;
    stackring_symbolizer_close(report->symbolizer);
    stackring_profile_free(&report->profile);
    stackring_map_free(&report->cache, report->format->release_cached);
    free(report);
}

bool stackring_report_aggregate(struct stackring_report *report, const struct stack *stack)
{
    const char *reason = stack->sample->end == STACKRING_END_COMPLETE
                             ? NULL
                             : stackring_report_end_name(stack->sample->end);

    return stackring_profile_add(&report->profile, stack->locations, stack->depth, reason);
}

const char *stackring_report_end_name(unsigned end)
{
    const char *name = stackring_end_name(end);

    return name ? name : "unknown";
}

struct stackring_totals stackring_report_totals(const struct stackring_report *report)
{
    struct stackring_totals totals = {.size = sizeof totals};

    stackring_reader_totals(report->reader, &totals);
    if (!stackring_reader_finished(report->reader))
        totals.taken = totals.delivered + totals.lost;
    return totals;
}
