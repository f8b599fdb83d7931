/* Takes a report from one stream to the next, and adds each to what the report covers. */
#include "base/minmax.h"
#include "libring/report/format.h"
#include "libring/stream/definitions.h"
#include "libring/stream/join.h"

static struct report_totals totals_of(const struct stackring_reader *reader)
{
    const struct definitions *definitions = stackring_reader_definitions(reader);
    struct stackring_totals now = {.size = sizeof now};

    stackring_reader_totals(reader, &now);

    struct report_totals totals = {now.taken, now.delivered, now.lost, now.late, now.throttled};

    /* In a stream that has not finished the counts lag, so `taken` is derived. */
    if (!stackring_reader_finished(reader))
        totals.taken = totals.delivered + totals.lost;
    map_for_each (entry, &definitions->by_type[STACKRING_RECORD_COUNTS]) {
        size_t size;
        const uint64_t *losses = stackring_record_attribute(definition_record(entry->value),
                                                            STACKRING_ATTRIBUTE_LOSSES, &size);

        for (size_t cause = 0; cause < MIN(size / sizeof *losses, MAX_REPORTED_CAUSES); cause++)
            totals.losses[cause] += losses[cause];
    }
    return totals;
}

static void add_totals(struct report_totals *sum, const struct report_totals *before,
                       struct report_totals now)
{
    sum->taken += now.taken - before->taken;
    sum->delivered += now.delivered - before->delivered;
    sum->lost += now.lost - before->lost;
    sum->late += now.late - before->late;
    sum->throttled += now.throttled - before->throttled;
    for (size_t cause = 0; cause < MAX_REPORTED_CAUSES; cause++)
        sum->losses[cause] += now.losses[cause] - before->losses[cause];
}

void stackring_coverage_begin(struct stackring_report *report,
                              const struct stackring_reader *reader)
{
    report->reader = reader;
    report->stream = (struct report_stream){
        .before = totals_of(reader),
        .warnings_left_out = stackring_reader_definitions(reader)->warnings.left_out,
        .start_ns = stackring_reader_watermark(reader),
    };
}

static bool is_same_boot(const struct stackring_report *report)
{
    const char *first =
        stackring_record_text((const void *)report->coverage.header, STACKRING_ATTRIBUTE_BOOT_ID);
    const char *own = stackring_record_text((const void *)stackring_reader_header(report->reader),
                                            STACKRING_ATTRIBUTE_BOOT_ID);

    return strcmp(first ?: "", own ?: "") == 0;
}

void stackring_coverage_end_run(struct stackring_report *report)
{
    if (!report->coverage.has_exit)
        return;
    report->coverage.has_exit = false;
    report->coverage.runs++;
    stackring_profile_end_run(&report->profile);
}

static void align(struct stackring_report *report)
{
    const struct stackring_header *own = stackring_reader_header(report->reader);
    const struct stackring_header *first = report->coverage.header ?: own;

    if (!own || report->stream.has_header)
        return;
    if (own->time_ns != report->coverage.last_watermark_ns)
        stackring_coverage_end_run(report);
    report->stream.has_header = true;
    report->stream.origin_ns = first->time_ns;
    /* Only the wall's clock is common to two boots. */
    if (!is_same_boot(report))
        report->stream.shift_ns = (own->wall_ns - own->time_ns) - (first->wall_ns - first->time_ns);
    report->stream.is_too_late =
        own->time_ns + report->stream.shift_ns >= stackring_report_until(report);
}

void stackring_coverage_note(struct stackring_report *report,
                             const struct stackring_record *const *records, size_t count)
{
    align(report);
    for (size_t i = 0; i < count; i++)
        report->coverage.has_exit |= records[i]->type == STACKRING_RECORD_EXIT;
}

/* The part of the stream's time that the report is about. */
static struct report_period period_of_stream(const struct stackring_report *report)
{
    const struct report_stream *stream = &report->stream;
    const struct stackring_header *header = stackring_reader_header(report->reader);
    uint64_t start = MAX(stream->start_ns, header ? header->time_ns : 0) + stream->shift_ns;
    uint64_t end =
        MAX(stream->end_ns, stackring_reader_watermark(report->reader)) + stream->shift_ns;

    start = MAX(start, stackring_report_from(report));
    end = MIN(end, stackring_report_until(report));
    return (struct report_period){
        start, stackring_reader_wall_time(report->reader, start - stream->shift_ns),
        less_or_zero(end, start)};
}

static void extend(struct report_period *period, struct report_period added)
{
    uint64_t end = MAX(period->start_ns + period->duration_ns, added.start_ns + added.duration_ns);

    if (added.start_ns < period->start_ns)
        *period = added;
    period->duration_ns = end - period->start_ns;
}

bool stackring_coverage_end(struct stackring_report *report)
{
    struct report_coverage *coverage = &report->coverage;

    if (!report->reader)
        return true;
    align(report);

    const struct stackring_header *header = stackring_reader_header(report->reader);
    struct report_period period = period_of_stream(report);
    bool fits = stackring_warnings_keep(report);

    if (!coverage->period.duration_ns)
        coverage->period = period;
    else if (period.duration_ns)
        extend(&coverage->period, period);
    add_totals(&coverage->totals, &report->stream.before, totals_of(report->reader));
    coverage->is_unfinished |= !stackring_reader_finished(report->reader);
    coverage->length_ns =
        MAX(coverage->length_ns,
            less_or_zero(stackring_reader_watermark(report->reader) + report->stream.shift_ns,
                         report->stream.origin_ns));
    coverage->last_watermark_ns = stackring_reader_watermark(report->reader);
    if (header && !coverage->header) {
        coverage->header = record_copy(&header->record);
        fits = fits && coverage->header;
    }
    report->reader = NULL;
    return fits;
}

void stackring_report_stream_totals(const struct stackring_report *report,
                                    struct stackring_totals *totals)
{
    struct report_totals sum = report->baseline.totals;

    add_totals(&sum, &(struct report_totals){0}, report->coverage.totals);
    stackring_options_write(totals,
                            &(struct stackring_totals){sizeof *totals, sum.taken, sum.lost,
                                                       sum.throttled, sum.delivered,
                                                       .late = sum.late},
                            sizeof *totals);
}
