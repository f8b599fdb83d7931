/* stackring diff */
#include "cli/analysis.h"
#include "cli/formats.h"

#include <stdlib.h>

static const char help[] =
    "Usage: stackring diff BEFORE AFTER [OPTION]...\n"
    "Says what grew and what shrank between two captures or rotated sets, beyond sampling noise.\n"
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
    if (argc - optind != 2)
        usage_error("diff takes two captures, BEFORE and AFTER; see 'stackring diff --help'");

    bool done = captures_list(&analysis->baseline, argv + optind, 1) &&
                captures_list(&analysis->captures, argv + optind + 1, 1) &&
                analysis_run(analysis, &own);

    analysis_close(analysis);
    return !done ? EXIT_FAILURE : diff.has_regressed ? EXIT_REGRESSION : EXIT_SUCCESS;
}
