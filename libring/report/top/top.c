/* The hottest functions and stacks of each event, or the callers or callees of one function. */
#include "libring/report/top/top.h"

#include "base/minmax.h"
#include "libring/report/rank/rank.h"

#include <inttypes.h>

enum {
    LEAF_FRAMES = 8, /* a deeper stack shows these, */
    ROOT_FRAMES = 4, /* and these */
    TREE_DEPTH = 4,
};

static void print_summary(const struct report_coverage *coverage, const char *side, FILE *out)
{
    /* Rounded down, so that 100.0 means all. */
    double complete =
        (double)(uint64_t)(10 * percent(coverage->ends[STACKRING_END_COMPLETE], coverage->samples));

    if (side) {
        fputs(side, out);
        stackring_top_print_text(coverage->name ?: "", out);
        fputs(coverage->name ? ", " : "", out);
        if (coverage->runs > 1)
            fprintf(out, "%u runs, ", coverage->runs);
    }
    fprintf(out, "%" PRIu64 " samples, %.1f%% complete, %" PRIu64 " lost\n", coverage->samples,
            complete / 10, coverage->totals.lost);
    for (unsigned end = STACKRING_END_COMPLETE + 1; end < ARRAY_SIZE(coverage->ends); end++)
        if (coverage->ends[end])
            fprintf(out, "  %" PRIu64 " ended in %s\n", coverage->ends[end], end_name(end));
    for (unsigned cause = 0; stackring_loss_name(cause); cause++)
        if (coverage->totals.losses[cause])
            fprintf(out, "  %" PRIu64 " lost as %s\n", coverage->totals.losses[cause],
                    stackring_loss_name(cause));
}

static void print_heading(const struct stackring_ranking *ranking, FILE *out)
{
    fputc('\n', out);
    stackring_top_print_text(ranking->event, out);
    if (ranking->unit == STACKRING_UNIT_NANOSECONDS)
        fprintf(out, ": %.3f seconds\n", (double)ranking->weight / 1e9);
    else
        fprintf(out, ": %" PRIu64 "%s\n", ranking->weight,
                ranking->unit == STACKRING_UNIT_BYTES ? " bytes" : "");
}

static void print_functions(const struct stackring_report *report,
                            const struct stackring_ranking *ranking)
{
    const struct stackring_rank *rank;

    fprintf(report->out, "\n   self   total  %s%s\n", ranking->blames_callers ? "calling " : "",
            report->profile.has_lines ? "line" : "function");
    for (size_t i = 0;
         i < top_limit(report) && (rank = stackring_ranking_row(ranking, i)) && rank->self; i++) {
        fprintf(report->out, "%6.1f%% %6.1f%%  ", percent(rank->self, ranking->weight),
                percent(rank->total, ranking->weight));
        stackring_top_print_rank(rank, report->out);
    }
}

/* A stack as it is shown: from the call that a wait or an allocation has made. */
struct shown_stacks {
    struct interner stacks; /* arrays of frames */
    word_vector weights;
};

static bool show_stack(struct shown_stacks *shown, const struct profile *profile, size_t row)
{
    struct blamed_stack stack = stackring_blame(profile, row);
    VECTOR(uint32_t) frames = {0};
    bool fits = (stack.call == stack.level || vector_push(&frames, stack.frames[stack.call])) &&
                vector_append(&frames, stack.frames + stack.level, stack.depth - stack.level) &&
                vector_reserve(&shown->weights, 1);
    int id =
        fits ? stackring_intern(&shown->stacks, frames.items, frames.count * sizeof *frames.items)
             : -1;

    vector_free(&frames);
    if (id < 0)
        return false;
    if ((size_t)id == shown->weights.count)
        shown->weights.items[shown->weights.count++] = 0;
    shown->weights.items[id] += profile->weights.items[row];
    return true;
}

static void print_stack(const struct profile *profile, const uint32_t *frames, size_t depth,
                        FILE *out)
{
    for (size_t level = 0; level < depth; level++) {
        if (level == LEAF_FRAMES && depth > LEAF_FRAMES + ROOT_FRAMES + 1) {
            fprintf(out, "%11s(%zu more frames)\n", "", depth - LEAF_FRAMES - ROOT_FRAMES);
            level = depth - ROOT_FRAMES;
        }

        const struct source_frame *frame = source_frame(profile, frames[level]);

        fprintf(out, "%*s", level ? 11 : 0, "");
        stackring_top_print_rank(
            &(struct stackring_rank){profile_text(profile, frame->name),
                                     .file =
                                         frame->file ? profile_text(profile, frame->file) : NULL,
                                     .line = frame->line},
            out);
    }
}

static bool print_stacks(const struct stackring_report *report, uint32_t event, uint64_t total)
{
    const struct profile *profile = &report->profile;
    struct shown_stacks shown = {0};
    bool fits = true;

    for (size_t row = 0; fits && row < profile->counts.count; row++)
        if (profile_context(profile, row)->event == event && profile->weights.items[row])
            fits = show_stack(&shown, profile, row);

    uint32_t *order =
        fits ? stackring_profile_rank(shown.weights.items, shown.weights.count) : NULL;

    fits = order;
    fputs("\n  share  stack, leaf first\n", report->out);
    for (size_t i = 0; fits && i < MIN(shown.weights.count, (top_limit(report) + 3) / 4); i++) {
        fprintf(report->out, "%6.1f%%  ", percent(shown.weights.items[order[i]], total));
        print_stack(profile, interned_bytes(&shown.stacks, order[i]),
                    interned_size(&shown.stacks, order[i]) / sizeof(uint32_t), report->out);
    }
    free(order);
    stackring_interner_free(&shown.stacks);
    vector_free(&shown.weights);
    return fits;
}

/* The nearest callers or callees are all shown, up to the limit; further ones if they matter. */
static void print_tree(const struct stackring_report *report,
                       const struct stackring_ranking *ranking, const char *heading)
{
    const struct stackring_rank *rank;
    size_t nearest = 0;

    fprintf(report->out, "\n   self   total  %s\n%6.1f%% %6.1f%%  ", heading,
            percent(ranking->function_self, ranking->weight),
            percent(ranking->function_total, ranking->weight));
    stackring_top_print_rank(&(struct stackring_rank){ranking->function}, report->out);
    for (size_t i = 0; (rank = stackring_ranking_row(ranking, i)); i++) {
        if ((nearest += !rank->depth) > top_limit(report))
            break;
        if (rank->depth && rank->total < ranking->function_total / top_limit(report))
            continue;
        fprintf(report->out, "%6.1f%% %6.1f%%  %*s", percent(rank->self, ranking->weight),
                percent(rank->total, ranking->weight), 2 * (int)(rank->depth + 1), "");
        stackring_top_print_rank(rank, report->out);
    }
}

/* NULL when out of memory: the function has been checked. */
static const struct stackring_ranking *rank(struct stackring_report *report, uint32_t event,
                                            uint32_t by, const char *function)
{
    struct stackring_ranking_options options = {sizeof options, by, event, function, TREE_DEPTH};
    const struct stackring_ranking *ranking;

    stackring_report_rank(report, &options, &ranking, NULL);
    return ranking;
}

static bool print_event(struct stackring_report *report, uint32_t event)
{
    const char *callers_of = report->options.callers_of, *callees_of = report->options.callees_of;
    const struct stackring_ranking *ranking =
        rank(report, event,
             report->profile.has_lines ? STACKRING_RANK_LINES : STACKRING_RANK_FUNCTIONS, NULL);

    if (!ranking)
        return false;
    if (report->has_baseline)
        return stackring_top_print_comparison(report, ranking);
    print_heading(ranking, report->out);
    if (!callers_of && !callees_of) {
        print_functions(report, ranking);
        return print_stacks(report, event, ranking->weight);
    }
    if (callers_of && (ranking = rank(report, event, STACKRING_RANK_CALLERS, callers_of)))
        print_tree(report, ranking, "function, and its callers");
    if (ranking && callees_of &&
        (ranking = rank(report, event, STACKRING_RANK_CALLEES, callees_of)))
        print_tree(report, ranking, "function, and what it calls");
    return ranking;
}

/* Nothing is printed about a function that cannot be found. */
static int check(const struct stackring_report *report, struct stackring_error *error)
{
    const char *functions[] = {report->options.callers_of, report->options.callees_of}, *name;
    int result = 0;

    for (size_t i = 0; i < ARRAY_SIZE(functions) && report->profile.counts.count; i++)
        if (functions[i] && result == 0)
            result = stackring_rank_find(&report->profile, functions[i], NULL, &name, error);
    return result;
}

static bool finish(struct stackring_report *report)
{
    const char *warning;
    char safe[1024];
    bool fits = true;

    if (report->has_baseline)
        print_summary(&report->baseline, "before: ", report->out);

    struct report_coverage coverage = report->coverage;

    coverage.totals = stackring_report_totals(report);
    print_summary(&coverage, report->has_baseline ? "after:  " : NULL, report->out);
    report_for_each_warning (warning, report)
        fprintf(report->out, "  warning: %s\n", stackring_escape(warning, safe, sizeof safe));
    for (uint32_t event = 0; fits && event < report->profile.events.count; event++)
        fits = print_event(report, event);
    return fits;
}

const struct report_format stackring_format_top = {
    "top", stackring_report_aggregate, finish, PROFILE_SOURCES, .compares = true, .check = check};
