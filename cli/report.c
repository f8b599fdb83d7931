/* stackring report */
#include "cli/cli.h"
#include "cli/output.h"

#include <stackring/report.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage: stackring report [FILE] [OPTION]...\n"
    "Turns a capture into a profile. FILE is " DEFAULT_CAPTURE " by default; - is standard input.\n"
    "\n"
    "      --format FORMAT  top     the hottest functions and stacks (the default)\n"
    "                       folded  one line for each distinct stack, for flame graph tools\n"
    "                       jsonl   one JSON object for each sample\n"
    "                       stats   samples taken, delivered and lost, and how walks ended\n"
    "  -o, --output OUT     write to OUT, not to standard output\n"
    "  -n, --limit N        functions that top shows (20)\n"
    "      --mangled        leave C++ and Rust names mangled\n"
    "\n"
    "Examples:\n"
    "  stackring report\n"
    "  stackring report build.capture --format folded -o build.folded\n"
    "  stackring report --format jsonl | jq -r .end | sort | uniq -c\n";

struct request {
    const char *input, *output;
    struct stackring_report_options report;
    struct stackring_symbolizer_options symbols;
};

static void parse(int argc, char **argv, struct request *request)
{
    enum {
        FORMAT = 256,
        MANGLED
    };
    static const struct option options[] = {
        {"format", required_argument, NULL, FORMAT},
        {"output", required_argument, NULL, 'o'},
        {"limit", required_argument, NULL, 'n'},
        {"mangled", no_argument, NULL, MANGLED},
        {"help", no_argument, NULL, 'h'},
        {0},
    };

    *request = (struct request){
        .output = "-",
        .report = {.size = sizeof request->report, .symbols = &request->symbols},
        .symbols = {.size = sizeof request->symbols},
    };
    for (int option; (option = next_option(argc, argv, ":ho:n:", options, help)) != -1;) {
        if (option == FORMAT)
            request->report.format = optarg;
        else if (option == 'o')
            request->output = optarg;
        else if (option == 'n')
            request->report.limit = (uint32_t)number_argument("--limit", 1, INT32_MAX);
        else
            request->symbols.mangled = true;
    }
    if (argc - optind > 1)
        usage_error("report takes one capture; see 'stackring report --help'");
    request->input = optind < argc ? argv[optind] : DEFAULT_CAPTURE;
}

/* A capture that is cut short or damaged is reported as far as it goes, and then fails. */
static bool convert(struct stackring_reader *reader, struct stackring_report *report)
{
    const struct stackring_record *batch[BATCH_SIZE];
    struct stackring_error read_error, error;
    int count;

    while ((count = stackring_reader_read(reader, batch, BATCH_SIZE, &read_error)) > 0)
        if (!succeeded(stackring_report_add(report, batch, (size_t)count, &error), &error))
            return false;
    return succeeded(stackring_report_finish(report, &error), &error) &&
           succeeded(count, &read_error);
}

int run_report(int argc, char **argv)
{
    struct stackring_reader *reader = NULL;
    struct stackring_report *report = NULL;
    struct stackring_error error;
    struct output output = {.fd = -1};
    struct request request;
    FILE *out = NULL;
    bool done = false;

    parse(argc, argv, &request);
    if (!succeeded(strcmp(request.input, "-") == 0
                       ? stackring_reader_open_fd(STDIN_FILENO, &reader, &error)
                       : stackring_reader_open_path(request.input, &reader, &error),
                   &error) ||
        !output_open(&output, request.output, 0666))
        goto out;
    if (output_is(&output, stackring_reader_fd(reader))) {
        say("the report would overwrite its capture; give another output");
        goto out;
    }
    out = fdopen(dup(output.fd), "w");
    if (!out)
        say("cannot write to %s: %m", request.output);
    done =
        out &&
        succeeded(stackring_report_open(reader, out, &request.report, &report, &error), &error) &&
        output_commit(&output) && convert(reader, report);
out:
    stackring_report_close(report);
    stackring_reader_close(reader);
    if (out)
        fclose(out);
    output_close(&output);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
