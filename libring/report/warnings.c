/* The warnings that bear on the time that a report covers. */
#include "libring/report/format.h"
#include "libring/stream/definitions.h"

#include <inttypes.h>

const char *stackring_report_warning(const struct stackring_report *report,
                                     struct warning_cursor *cursor)
{
    const struct warnings *warnings = &stackring_reader_definitions(report->reader)->warnings;
    uint64_t left_out = warnings->left_out - report->warnings_left_out;

    while (cursor->next < warnings->kept.count) {
        const struct kept_warning *kept = &warnings->kept.items[cursor->next++];
        const char *text =
            stackring_record_text(&kept->record->record, STACKRING_ATTRIBUTE_MESSAGE);

        if (text && kept->lapsed_ns >= report->start_ns)
            return text;
    }
    if (left_out && !cursor->has_counted_rest) {
        cursor->has_counted_rest = true;
        snprintf(cursor->last, sizeof cursor->last, "%" PRIu64 " more warnings are not shown",
                 left_out);
        return cursor->last;
    }
    if (report->profile.overflowed && !cursor->has_told_of_cap) {
        cursor->has_told_of_cap = true;
        snprintf(cursor->last, sizeof cursor->last,
                 "the stacks of %" PRIu64 " samples did not fit the report's memory, and are shown "
                 "as [over the memory cap]; raise the cap, or filter the samples",
                 report->profile.overflowed);
        return cursor->last;
    }
    if (report->profile.untimed && !cursor->has_told_of_times) {
        cursor->has_told_of_times = true;
        snprintf(cursor->last, sizeof cursor->last,
                 "the times of %" PRIu64 " samples did not fit the report's memory, so their "
                 "weights are added to earlier ones'; raise the cap, or filter the samples",
                 report->profile.untimed);
        return cursor->last;
    }
    if (!warnings->is_cut || cursor->has_told_of_cut)
        return NULL;
    cursor->has_told_of_cut = true;
    return "the stream is cut short or damaged, so this profile lacks whatever came after that";
}
