/* The warnings that bear on the time that a report covers. */
#include "libring/report/format.h"
#include "libring/stream/definitions.h"

#include <inttypes.h>
#include <stdarg.h>

enum {
    MAX_WARNINGS = 1024 /* from all of a report's streams; each has a limit of its own */
};

bool stackring_report_warn(struct stackring_report *report, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);

    int length = vasprintf(&text, format, arguments);

    va_end(arguments);
    if (length < 0)
        return false;

    bool fits = stackring_intern(&report->warnings, text, (size_t)length) >= 0;

    free(text);
    return fits;
}

bool stackring_warnings_keep(struct stackring_report *report)
{
    const struct warnings *warnings = &stackring_reader_definitions(report->reader)->warnings;
    bool fits = true;

    report->warnings_left_out += warnings->left_out - report->stream.warnings_left_out;
    report->is_cut |= warnings->is_cut;
    vector_for_each (kept, &warnings->kept) {
        const char *text =
            stackring_record_text(&kept->record->record, STACKRING_ATTRIBUTE_MESSAGE);

        if (!text || kept->lapsed_ns < report->stream.start_ns)
            continue;
        if (report->warnings.entries.count < MAX_WARNINGS)
            fits &= stackring_report_warn(report, "%s", text);
        else
            report->warnings_left_out++;
    }
    return fits;
}

bool stackring_warnings_conclude(struct stackring_report *report)
{
    const struct stackring_report *whole = report->whole ?: report;
    bool fits = true;

    for (size_t i = 0; report->whole && i < whole->warnings.entries.count; i++)
        fits &= stackring_report_warn(report, "%s", stackring_report_warning(whole, i));
    if (whole->warnings_left_out)
        fits &= stackring_report_warn(report, "%" PRIu64 " more warnings are not shown",
                                      whole->warnings_left_out);
    if (report->profile.overflowed)
        fits &= stackring_report_warn(report,
                                      "the stacks of %" PRIu64
                                      " samples did not fit the report's memory, and are shown as "
                                      "[over the memory cap]; raise the cap, or filter the samples",
                                      report->profile.overflowed);
    if (report->profile.untimed)
        fits &= stackring_report_warn(
            report,
            "the times of %" PRIu64 " samples did not fit the report's memory, so their weights "
            "are added to earlier ones'; raise the cap, or filter the samples",
            report->profile.untimed);
    if (whole->is_cut)
        fits &= stackring_report_warn(report, "the stream is cut short or damaged, so this profile "
                                              "lacks whatever came after that");
    return fits;
}

const char *stackring_report_warning(const struct stackring_report *report, size_t index)
{
    return index < report->warnings.entries.count ? interned_bytes(&report->warnings, index) : NULL;
}
