/* One HTML file: the page in page.html, the profile as JSON, and the scripts that show it. */
#include "libring/report/json.h"
#include "libring/report/page/samples.h"
#include "libring/report/times.h"
#include "libring/stream/join.h"

#include "boxes.js.h"
#include "compare.js.h"
#include "data.js.h"
#include "graph.js.h"
#include "heading.js.h"
#include "main.js.h"
#include "page.html.h"
#include "select.js.h"
#include "svg.js.h"
#include "timeline.js.h"
#include "tracks.js.h"
#include "tree.js.h"
#include "words.js.h"

#include <inttypes.h>

/* Each uses only those before it. */
static const char *const scripts[] = {data_js,   words_js,    tree_js,    select_js,
                                      boxes_js,  compare_js,  graph_js,   svg_js,
                                      tracks_js, timeline_js, heading_js, main_js};

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static bool print_warnings(const struct stackring_report *report)
{
    const char *warning, *separator = "";
    bool printed = true;

    fputs(",\n\"warnings\":[", report->out);
    report_for_each_warning (warning, report) {
        fputs(separator, report->out);
        printed &= stackring_json_print_text(warning, report->out);
        separator = ",";
    }
    fputc(']', report->out);
    return printed;
}

/* Its start counts nanoseconds from its header, and its date milliseconds from the epoch. */
static bool print_side(const struct report_coverage *side, FILE *out)
{
    const char *host = stackring_record_text((const void *)side->header, STACKRING_ATTRIBUTE_HOST);

    fprintf(out,
            "{\"taken\":%" PRIu64 ",\"lost\":%" PRIu64 ",\"start\":%" PRIu64 ",\"wall\":%" PRIu64
            ",\"duration\":%" PRIu64 ",\"name\":",
            side->totals.taken, side->totals.lost,
            less_or_zero(side->period.start_ns, coverage_origin(side)),
            side->period.wall_ns / 1000000, side->period.duration_ns);

    bool printed = stackring_json_print_text(side->name ?: "", out);

    fputs(",\"host\":", out);
    printed &= stackring_json_print_text(host ?: "", out);
    fputc('}', out);
    return printed;
}

static bool print_heading(const struct stackring_report *report, const struct report_coverage *side)
{
    FILE *out = report->out;

    fprintf(out, "{\"isInUse\":%s,\"isAbsolute\":%s,\"title\":", truth(reports_in_use(report)),
            truth(report->options.flags & STACKRING_REPORT_ABSOLUTE));

    bool printed = stackring_json_print_text(report->options.title ?: "Flame graph", out);

    fputs(",\n\"sides\":[", out);
    printed &= print_side(side, out);
    if (report->has_baseline) {
        fputc(',', out);
        printed &= print_side(&report->baseline, out);
    }
    fputc(']', out);
    return printed;
}

static bool print_tables(const struct profile *profile, FILE *out)
{
    bool printed = true;

    fputs(",\n\"strings\":[\"\"", out);
    for (uint32_t id = 1; id < profile->strings.entries.count; id++) {
        fputc(',', out);
        printed &= stackring_json_print_text(profile_text(profile, id), out);
    }
    fprintf(out, "],\n\"added\":{\"%d\":\"truncated\",\"%d\":\"state\"},\n\"events\":[",
            -FRAME_MARKER, -FRAME_STATE);
    vector_for_each (event, &profile->events)
        fprintf(out, "%s[%u,\"%s\",%" PRIu64 ",%s]", event == profile->events.items ? "" : ",",
                event->name, stackring_unit_name(event->unit) ?: "count", event->period,
                truth(event->is_uneven));
    fputs("],\n\"frames\":[", out);
    for (size_t id = 0; id < profile->frames.entries.count; id++) {
        const struct named_frame *frame = interned_bytes(&profile->frames, id);

        /* The second number is a string, or a key of "added", for which no language can pass. */
        fprintf(out, "%s%u,%d,%u,%u", id ? "," : "", frame->name,
                frame->added_kind ? -(int)frame->added_kind : (int)frame->language, frame->file,
                frame->module);
    }
    fputs("],\n\"contexts\":[", out);
    for (size_t id = 0; id < profile->contexts.entries.count; id++) {
        const struct profile_context *context = interned_bytes(&profile->contexts, id);
        const struct profile_process *process =
            context->process ? interned_bytes(&profile->processes, context->process - 1) : NULL;

        fprintf(out, "%s[%u,%d,%u,%u,%u,%u]", id ? "," : "", context->event,
                context->is_baseline != 0, context->pid, process ? process->name : 0, context->tid,
                context->thread);
    }
    fputc(']', out);
    return printed;
}

static bool finish(struct stackring_report *report)
{
    const struct report_coverage *side = report_coverage(report);
    FILE *out = report->out;

    fputs(page_html, out);
    fputs("<script id=\"profile\" type=\"application/json\">\n", out);

    bool printed = print_heading(report, side) && print_warnings(report) &&
                   print_tables(&report->profile, out) &&
                   stackring_page_print_samples(report, coverage_origin(side));

    fputs("}\n</script>\n<script>\n", out);
    for (size_t i = 0; i < ARRAY_SIZE(scripts); i++)
        fputs(scripts[i], out);
    fputs("</script>\n", out);
    return printed;
}

const struct report_format stackring_format_flamegraph = {
    "flamegraph",    stackring_report_aggregate, finish,
    PROFILE_THREADS, .has_times = true,          .compares = true};
