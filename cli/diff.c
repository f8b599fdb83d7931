/* stackring diff */
#include "cli/analysis.h"
#include "cli/formats.h"

#include <stackring/ranking.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: stackring diff BEFORE AFTER [OPTION]...\n"
    "Says what grew and what shrank, beyond noise. Each side is a capture, a rotated set, or a\n"
    "folder with several runs, which shows how much they vary on this machine.\n"
    "\n"
    "      --format FORMAT  top          a table of the functions that changed (the default)\n"
    "                       flamegraph   one HTML file, red where it grew (OUT.html)\n"
    "                       folded       each distinct stack, with both of its values\n"
    "      --by MEASURE        weight, or share of each side's total. The default is weight if "
    "both\n"
    "                          ran a command to its end, and so did the same work.\n"
    "      --fail-above PERCENT  exit with 3 if anything grew by more of the total than this\n"
    "  -n, --limit N           functions that the table shows (20)\n"
    "      --title TEXT        of a flame graph\n";

static const char examples[] = "  stackring diff before.capture after.capture\n"
                               "  stackring diff before.capture after.capture -o diff.html\n"
                               "  stackring diff main.capture branch.capture --fail-above 5\n";

enum {
    FORMAT = FIRST_OWN_OPTION,
    BY,
    FAIL_ABOVE,
    TITLE,
};

enum {
    EXIT_REGRESSION = 3
};

struct diff {
    struct analysis analysis;
    double most_growth; /* in percent; negative for no limit */
    bool has_regressed;
};

static void take_option(void *context, int option)
{
    static const char *const measures[] = {"share", "weight", "absolute"};
    struct diff *diff = context;
    struct stackring_report_options *options = &diff->analysis.options;

    if (option == FORMAT)
        options->format = format_argument();
    else if (option == BY)
        options->flags |= choice_argument("--by", measures, COUNT(measures))
                              ? STACKRING_REPORT_ABSOLUTE
                              : STACKRING_REPORT_SHARES;
    else if (option == FAIL_ABOVE)
        diff->most_growth = percent_argument("--fail-above");
    else if (option == TITLE)
        options->title = optarg;
    else
        options->limit = (uint32_t)number_argument("--limit", 1, INT32_MAX);
}

static bool exceeds(const struct diff *diff, struct stackring_change change)
{
    return change.growth > change.noise && 100 * change.growth > diff->most_growth;
}

/* Says what has grown most: a function by its own weight, else a caller, else the total. */
static void judge_event(struct diff *diff, const struct stackring_ranking *ranking)
{
    const struct stackring_rank *rank, *own = NULL, *caller = NULL;

    for (size_t i = 0; (rank = stackring_ranking_row(ranking, i)); i++) {
        if (exceeds(diff, rank->self_change) &&
            (!own || rank->self_change.growth > own->self_change.growth))
            own = rank;
        if (exceeds(diff, rank->total_change) && (!caller || rank->total < caller->total))
            caller = rank;
    }

    const struct stackring_rank *worst = own ?: caller;
    struct stackring_change change = ranking->change;

    if (worst)
        change = own ? own->self_change : caller->total_change;
    if (!exceeds(diff, change))
        return;
    diff->has_regressed = true;
    say("%s: %.200s has grown by %.1f%% of the total, which is above %g%%", ranking->event,
        worst ? worst->function : "the profile", 100 * change.growth, diff->most_growth);
}

static int conclude(void *context, FILE *out)
{
    struct diff *diff = context;
    struct stackring_ranking_options options = {sizeof options, STACKRING_RANK_FUNCTIONS};
    const struct stackring_ranking *ranking;
    struct stackring_error error;
    bool has_common_event = false;
    int result;

    fflush(out);
    for (; (result = stackring_report_rank(diff->analysis.report, &options, &ranking, &error)) > 0;
         options.event++) {
        if (ranking->has_overflowed) {
            say("some stacks did not fit, so there is no verdict; raise --stack-memory");
            return -E2BIG;
        }
        has_common_event |= ranking->samples && ranking->baseline_samples;
        judge_event(diff, ranking);
    }
    /* A recording that has gone wrong must not pass for a fast program. */
    if (succeeded(result, &error) && !has_common_event) {
        say("the captures have no event's samples in common, so nothing was compared; record both "
            "alike");
        return -EINVAL;
    }
    return result;
}

/* Only the table's report can be ranked, so the verdict on another format takes a second reading.
 */
static bool compare(struct diff *diff, struct analysis_extension own)
{
    struct analysis *analysis = &diff->analysis;

    if (diff->most_growth >= 0 && strcmp(analysis->options.format ?: "top", "top") != 0) {
        if (!analysis->baseline.files[0].wall_ns || !analysis->captures.files[0].wall_ns) {
            say("--fail-above reads the captures twice for %s; give them as files",
                analysis->options.format);
            return false;
        }
        if (!analysis_run(analysis, &own))
            return false;
        own.prints_report_itself = strcmp(analysis->output, "-") == 0;
        analysis->options.format = "top";
        analysis->output = "-";
        analysis->is_quiet = true;
    }
    own.conclude = diff->most_growth >= 0 ? conclude : NULL;
    return analysis_run(analysis, &own);
}

int run_diff(int argc, char **argv)
{
    struct diff diff = {.most_growth = -1};
    struct analysis *analysis = &diff.analysis;
    struct analysis_extension own = {
        help,
        examples,
        "n:",
        {
            {"format", required_argument, NULL, FORMAT},
            {"by", required_argument, NULL, BY},
            {"fail-above", required_argument, NULL, FAIL_ABOVE},
            {"limit", required_argument, NULL, 'n'},
            {"title", required_argument, NULL, TITLE},
        },
        take_option,
        .context = &diff,
    };

    analysis_parse(analysis, &own, argc, argv);
    analysis->options.flags |= STACKRING_REPORT_COMPARISON;
    if (argc - optind != 2)
        usage_error("diff takes two captures, BEFORE and AFTER; see 'stackring diff --help'");

    bool done = captures_list(&analysis->baseline, argv + optind, 1) &&
                captures_list(&analysis->captures, argv + optind + 1, 1) && compare(&diff, own);

    analysis_close(analysis);
    return !done ? EXIT_FAILURE : diff.has_regressed ? EXIT_REGRESSION : EXIT_SUCCESS;
}
