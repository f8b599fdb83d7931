/* stackring annotate */
#include "cli/annotate/annotate.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static const char help[] =
    "Usage: stackring annotate [FILE]... FUNCTION [OPTION]...\n"
    "Shows a function's source lines with their weights, and the calls that are inlined in them.\n"
    "FUNCTION is its name, with or without its namespace and parameters, or a pattern.\n"
    "\n"
    "  -i, --instructions      show its machine code, through objdump\n"
    "      --source DIR        look here too for source files; may be repeated\n";

static const char examples[] =
    "  stackring annotate parse_request\n"
    "  stackring annotate after.capture Parser::next --source ~/src/app\n"
    "  stackring annotate after.capture cc1plus+0x7a1b40 --instructions\n";

enum {
    SOURCE = FIRST_OWN_OPTION
};

static void take_option(void *context, int option)
{
    struct annotation *annotation = context;

    if (option == 'i')
        annotation->shows_instructions = true;
    else
        annotation->folders[next_place(&annotation->folder_count, COUNT(annotation->folders),
                                       "folders of source files")] = optarg;
}

static void print_heading(FILE *out, const struct stackring_ranking *ranking, bool is_first)
{
    char whole[32];

    fputs(is_first ? "" : "\n", out);
    print_safely(out, ranking->function);
    fprintf(out, ": %.1f%% of ", 100.0 * (double)ranking->function_total / (double)ranking->weight);
    print_safely(out, ranking->event);
    fprintf(out, ", with all that it calls. Shares are of the whole %s.\n",
            stackring_weight_text(ranking->weight, ranking->unit, whole, sizeof whole));
}

static int conclude(void *context, FILE *out)
{
    struct annotation *annotation = context;
    struct stackring_ranking_options options = {
        sizeof options,
        annotation->shows_instructions ? STACKRING_RANK_INSTRUCTIONS : STACKRING_RANK_SOURCE,
        .function = annotation->function};
    const struct stackring_ranking *ranking;
    struct stackring_error error;
    size_t shown = 0;
    int result;

    annotation->out = out;
    for (; (result =
                stackring_report_rank(annotation->analysis.report, &options, &ranking, &error)) > 0;
         options.event++) {
        if (!ranking->function_total)
            continue;
        print_heading(out, ranking, !shown++);
        if (!annotation->shows_instructions)
            print_source(annotation, ranking);
        else if (!print_instructions(annotation, ranking))
            return -EIO;
    }
    if (succeeded(result, &error) && !shown) {
        say("no sample that passes the filters has '%s' on its stack", annotation->function);
        return -ENOENT;
    }
    return result;
}

int run_annotate(int argc, char **argv)
{
    struct annotation annotation = {0};
    struct analysis *analysis = &annotation.analysis;
    struct analysis_extension own = {
        help,
        examples,
        "i",
        {
            {"instructions", no_argument, NULL, 'i'},
            {"source", required_argument, NULL, SOURCE},
        },
        take_option,
        conclude,
        &annotation,
        .prints_report_itself = true,
    };

    analysis_parse(analysis, &own, argc, argv);
    if (optind == argc || !*argv[argc - 1] ||
        (optind + 1 == argc && access(argv[optind], F_OK) == 0 &&
         access(DEFAULT_CAPTURE, F_OK) != 0))
        usage_error("annotate needs a function; 'stackring report' lists them");
    annotation.function = argv[--argc];
    analysis->options.flags |=
        annotation.shows_instructions ? STACKRING_REPORT_INSTRUCTIONS : STACKRING_REPORT_LINES;

    bool done = captures_list(&analysis->captures, argv + optind, (size_t)(argc - optind)) &&
                analysis_run(analysis, &own);

    source_files_free(&annotation);
    analysis_close(analysis);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
