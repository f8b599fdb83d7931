/* One HTML file: the page in flamegraph.html, its script, and the profile as JSON. */
#include "libring/report/format.h"
#include "libring/report/json.h"

#include "flamegraph.html.h"
#include "flamegraph.js.h"

#include <inttypes.h>

/* Without a '<', nothing can end the script element or start a comment in it. */
static bool print_text(const char *text, FILE *out)
{
    char *safe = stackring_text_copy(text, TEXT_TERMINAL);
    char *json = safe ? stackring_json_text(json_object_new_string(safe)) : NULL;
    bool is_made = json;

    for (const char *at = json; at && *at; at++)
        *at == '<' ? fputs("\\u003c", out) : fputc(*at, out);
    free(json);
    free(safe);
    return is_made;
}

static bool print_warnings(const struct stackring_report *report)
{
    const char *warning, *separator = "";
    bool printed = true;

    fputs(",\n\"warnings\":[", report->out);
    report_for_each_warning (warning, report) {
        fputs(separator, report->out);
        printed &= print_text(warning, report->out);
        separator = ",";
    }
    fputc(']', report->out);
    return printed;
}

static bool print_tables(const struct profile *profile, FILE *out)
{
    bool printed = true;

    fputs(",\n\"strings\":[\"\"", out);
    for (uint32_t id = 1; id < profile->strings.entries.count; id++) {
        fputc(',', out);
        printed &= print_text(profile_text(profile, id), out);
    }
    fprintf(out, "],\n\"added\":{\"%d\":\"truncated\",\"%d\":\"state\"},\n\"events\":[",
            -FRAME_MARKER, -FRAME_STATE);
    vector_for_each (event, &profile->events)
        fprintf(out, "%s[%u,\"%s\"]", event == profile->events.items ? "" : ",", event->name,
                stackring_unit_name(event->unit) ?: "count");
    fputs("],\n\"frames\":[", out);
    for (size_t id = 0; id < profile->frames.entries.count; id++) {
        const struct named_frame *frame = interned_bytes(&profile->frames, id);

        /* The second number is a string, or a key of "added", for which no language can pass. */
        fprintf(out, "%s%u,%d", id ? "," : "", frame->name,
                frame->added_kind ? -(int)frame->added_kind : (int)frame->language);
    }
    fputs("],\n\"contexts\":[", out);
    for (size_t id = 0; id < profile->contexts.entries.count; id++) {
        const struct profile_context *context = interned_bytes(&profile->contexts, id);

        fprintf(out, "%s[%u,%u,%u]", id ? "," : "", context->event, context->pid, context->thread);
    }
    return printed;
}

/* How many frames two stacks share, from the root. */
static size_t shared_depth(const uint32_t *a, size_t a_depth, const uint32_t *b, size_t b_depth)
{
    size_t shared = 0;

    while (shared < a_depth && shared < b_depth &&
           a[a_depth - 1 - shared] == b[b_depth - 1 - shared])
        shared++;
    return shared;
}

static int compare_rows(const void *left, const void *right, void *profile)
{
    size_t a_depth, b_depth;
    const uint32_t *a =
        profile_stack(profile, profile_row(profile, *(const uint32_t *)left)->stack, &a_depth);
    const uint32_t *b =
        profile_stack(profile, profile_row(profile, *(const uint32_t *)right)->stack, &b_depth);
    size_t shared = shared_depth(a, a_depth, b, b_depth);

    if (shared == a_depth || shared == b_depth)
        return COMPARE(a_depth, b_depth);
    return COMPARE(a[a_depth - 1 - shared], b[b_depth - 1 - shared]);
}

/*
 * Each row: its context, count and weight, the frames that it shares with the row before, how many
 * more it has, and those, from the root. Sorted, the rows spell out each node of the tree once.
 */
static bool print_rows(struct profile *profile, FILE *out)
{
    uint32_t *order = stackring_profile_rank(profile->counts.items, profile->counts.count);
    const uint32_t *previous = NULL;
    size_t previous_depth = 0;

    if (!order)
        return false;
    qsort_r(order, profile->counts.count, sizeof *order, compare_rows, profile);
    fputs("],\n\"rows\":[", out);
    for (size_t i = 0; i < profile->counts.count; i++) {
        const struct profile_row *row = profile_row(profile, order[i]);
        size_t depth;
        const uint32_t *frames = profile_stack(profile, row->stack, &depth);
        size_t shared = shared_depth(frames, depth, previous, previous_depth);

        fprintf(out, "%s%u,%" PRIu64 ",%" PRIu64 ",%zu,%zu", i ? ",\n" : "", row->context,
                profile->counts.items[order[i]], profile->weights.items[order[i]], shared,
                depth - shared);
        for (size_t level = depth - shared; level--;)
            fprintf(out, ",%u", frames[level]);
        previous = frames;
        previous_depth = depth;
    }
    free(order);
    return true;
}

static bool finish(struct stackring_report *report)
{
    struct report_totals totals = stackring_report_totals(report);
    FILE *out = report->out;

    fputs(flamegraph_html, out);
    fprintf(out,
            "<script id=\"profile\" type=\"application/json\">\n"
            "{\"taken\":%" PRIu64 ",\"lost\":%" PRIu64 ",\"title\":",
            totals.taken, totals.lost);

    bool printed = print_text(report->options.title ?: "Flame graph", out) &&
                   print_warnings(report) && print_tables(&report->profile, out) &&
                   print_rows(&report->profile, out);

    fprintf(out, "]}\n</script>\n<script>\n%s</script>\n", flamegraph_js);
    return printed;
}

const struct report_format stackring_format_flamegraph = {
    "flamegraph", stackring_report_aggregate, finish, PROFILE_THREADS, .compares = true};
