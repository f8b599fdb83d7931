/* One JSON object that accounts for every sample. */
#include "libring/report/format.h"
#include "libring/report/json.h"

static json_object *describe_ends(const struct stackring_report *report)
{
    json_object *ends = json_object_new_object();
    uint64_t unknown = 0;

    for (unsigned end = 0; end < ARRAY_SIZE(report->coverage.ends); end++) {
        if (stackring_end_name(end))
            json_add_number(&ends, stackring_end_name(end), report->coverage.ends[end]);
        else
            unknown += report->coverage.ends[end];
    }
    if (unknown)
        json_add_number(&ends, end_name(UINT8_MAX), unknown);
    return ends;
}

static json_object *describe_losses(const struct report_totals *totals)
{
    json_object *losses = json_object_new_object();

    for (unsigned cause = 0; stackring_loss_name(cause); cause++)
        json_add_number(&losses, stackring_loss_name(cause), totals->losses[cause]);
    return losses;
}

static json_object *describe_warnings(const struct stackring_report *report)
{
    json_object *warnings = json_object_new_array();
    const char *warning;

    report_for_each_warning (warning, report)
        stackring_json_append_text(&warnings, warning);
    return warnings;
}

static bool finish(struct stackring_report *report)
{
    struct report_totals totals = stackring_report_totals(report);
    json_object *stats = json_object_new_object();

    json_add_number(&stats, "taken", totals.taken);
    json_add_number(&stats, "delivered", totals.delivered);
    json_add_number(&stats, "lost", totals.lost);
    json_add_number(&stats, "selected", report->coverage.samples);
    stackring_json_add(&stats, "ends", describe_ends(report));
    stackring_json_add(&stats, "losses", describe_losses(&totals));
    json_add_number(&stats, "late", totals.late);
    json_add_number(&stats, "throttled", totals.throttled);
    stackring_json_add(&stats, "warnings", describe_warnings(report));
    json_add_bool(&stats, "finished", !report->coverage.is_unfinished);

    char *text = stackring_json_text(stats);
    bool is_made = text;

    if (is_made)
        fprintf(report->out, "%s\n", text);
    free(text);
    return is_made;
}

const struct report_format stackring_format_stats = {"stats", NULL, finish};
