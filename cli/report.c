/* stackring report */
#include "cli/analysis.h"
#include "cli/formats.h"

#include <stdlib.h>

static const char help[] =
    "Usage: stackring report [FILE]... [OPTION]...\n"
    "Turns captures into one profile. FILE is " DEFAULT_CAPTURE " by default, and may name a\n"
    "rotated set; - is standard input.\n"
    "\n"
    "      --format FORMAT  top          the hottest functions and stacks (the default)\n"
    "                       flamegraph   one HTML file, to zoom and search in (OUT.html)\n"
    "                       folded       one line for each distinct stack (OUT.folded)\n"
    "                       jsonl        one JSON object for each sample (OUT.jsonl)\n"
    "                       perf-script  the text of 'perf script'\n"
    "                       pprof        for 'go tool pprof' and profile stores (OUT.pb.gz)\n"
    "                       otlp         the OpenTelemetry profiles signal (OUT.otlp)\n"
    "                       firefox      for the Firefox Profiler (OUT.json)\n"
    "                       stats        samples taken, delivered and lost, and how walks ended\n"
    "      --lines             source lines, not functions: for top, flamegraph and folded\n"
    "      --callers FUNCTION  what calls it, in top\n"
    "      --callees FUNCTION  what it calls, in top\n"
    "  -n, --limit N           functions that top shows (20)\n"
    "      --title TEXT        of a flame graph\n";

static const char examples[] =
    "  stackring report\n"
    "  stackring report --lines --focus parse_request\n"
    "  stackring report --callers memcpy\n"
    "  stackring report build.capture -o build.html\n"
    "  stackring report --thread 'worker*' --from 2 --until 5 -o cpu.pb.gz\n"
    "  stackring report --format jsonl | jq -r .end | sort | uniq -c\n";

enum {
    FORMAT = FIRST_OWN_OPTION,
    LINES,
    CALLERS,
    CALLEES,
    TITLE,
};

static void take_option(void *context, int option)
{
    struct stackring_report_options *options = context;

    if (option == FORMAT)
        options->format = format_argument();
    else if (option == LINES)
        options->flags |= STACKRING_REPORT_LINES;
    else if (option == CALLERS)
        options->callers_of = optarg;
    else if (option == CALLEES)
        options->callees_of = optarg;
    else if (option == TITLE)
        options->title = optarg;
    else
        options->limit = (uint32_t)number_argument("--limit", 1, INT32_MAX);
}

int run_report(int argc, char **argv)
{
    struct analysis analysis;
    struct analysis_extension own = {
        help,
        examples,
        "n:",
        {
            {"format", required_argument, NULL, FORMAT},
            {"lines", no_argument, NULL, LINES},
            {"callers", required_argument, NULL, CALLERS},
            {"callees", required_argument, NULL, CALLEES},
            {"limit", required_argument, NULL, 'n'},
            {"title", required_argument, NULL, TITLE},
        },
        take_option,
        .context = &analysis.options,
    };

    analysis_parse(&analysis, &own, argc, argv);

    bool done = captures_list(&analysis.captures, argv + optind, (size_t)(argc - optind)) &&
                analysis_run(&analysis, &own);

    analysis_close(&analysis);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
