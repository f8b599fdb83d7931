/* stackring report */
#include "cli/naming.h"
#include "cli/output.h"
#include "cli/status.h"

#include <stackring/report.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage: stackring report [FILE] [OPTION]...\n"
    "Turns a capture into a profile. FILE is " DEFAULT_CAPTURE " by default; - is standard input.\n"
    "\n"
    "      --format FORMAT  top          the hottest functions and stacks (the default)\n"
    "                       flamegraph   one HTML file, to zoom and search in\n"
    "                       folded       one line for each distinct stack\n"
    "                       jsonl        one JSON object for each sample\n"
    "                       perf-script  the text of 'perf script'\n"
    "                       pprof        for 'go tool pprof' and profile stores\n"
    "                       otlp         the OpenTelemetry profiles signal\n"
    "                       stats        samples taken, delivered and lost, and how walks ended\n"
    "  -o, --output OUT        write to OUT, not to standard output\n"
    "  -n, --limit N           functions that top shows (20)\n"
    "      --in-use            only the allocations that were not freed\n"
    "      --title TEXT        of a flame graph\n"
    "      --stack-memory BYTES  for the stacks that are added up (1G)\n"
    "  -q, --quiet             do not list the modules that could not be named\n"
    "\n"
    "Filters:\n"
    "  -p, --pid PID           this process; may be repeated\n"
    "      --service NAME      services of this name, which may have * and ?\n"
    "      --container ID      the container whose id starts so\n"
    "      --cgroup PATH       this cgroup and all below it, such as /system.slice\n"
    "      --label KEY=VALUE   samples, targets or processes with this label; may be repeated\n"
    "      --tag N             the targets that an agent has given this tag; may be repeated\n"
    "      --thread NAME       threads of this name, which may have * and ?\n"
    "  -e, --event EVENT       this event\n"
    "      --from SECONDS      from this long after the capture's start\n"
    "      --until SECONDS     and before this\n"
    "\n" NAMING_HELP "      --no-inline         functions only: no files, lines or inlined calls\n"
    "      --mangled           leave C++ and Rust names mangled\n"
    "Files are also fetched from the debuginfod servers in DEBUGINFOD_URLS, if that is set.\n"
    "\n"
    "Examples:\n"
    "  stackring report\n"
    "  stackring report build.capture --format flamegraph -o build.html\n"
    "  stackring report --thread 'worker*' --from 2 --until 5 --format pprof -o cpu.pb.gz\n"
    "  stackring report --format jsonl | jq -r .end | sort | uniq -c\n";

struct request {
    const char *input, *output;
    struct stackring_reader *reader;
    struct stackring_report_options report;
    struct naming naming;
    uint32_t pids[256];
    uint64_t tags[256];
    const char *labels[STACKRING_MAX_LABELS];
    bool is_quiet;
};

enum {
    FORMAT = FIRST_OWN_OPTION,
    IN_USE,
    TITLE,
    STACK_MEMORY,
    SERVICE,
    CONTAINER,
    CGROUP,
    LABEL,
    TAG,
    THREAD,
    FROM,
    UNTIL,
    NO_INLINE,
    MANGLED,
};

static const struct option options[] = {
    {"format", required_argument, NULL, FORMAT},
    {"output", required_argument, NULL, 'o'},
    {"limit", required_argument, NULL, 'n'},
    {"in-use", no_argument, NULL, IN_USE},
    {"title", required_argument, NULL, TITLE},
    {"stack-memory", required_argument, NULL, STACK_MEMORY},
    {"quiet", no_argument, NULL, 'q'},
    {"pid", required_argument, NULL, 'p'},
    {"service", required_argument, NULL, SERVICE},
    {"container", required_argument, NULL, CONTAINER},
    {"cgroup", required_argument, NULL, CGROUP},
    {"label", required_argument, NULL, LABEL},
    {"tag", required_argument, NULL, TAG},
    {"thread", required_argument, NULL, THREAD},
    {"event", required_argument, NULL, 'e'},
    {"from", required_argument, NULL, FROM},
    {"until", required_argument, NULL, UNTIL},
    {"no-inline", no_argument, NULL, NO_INLINE},
    {"mangled", no_argument, NULL, MANGLED},
    NAMING_OPTIONS,
    {"help", no_argument, NULL, 'h'},
    {0},
};

static void take_option(struct request *request, int option)
{
    struct stackring_report_options *report = &request->report;

    switch (option) {
    case FORMAT:
        report->format = optarg;
        break;
    case 'o':
        request->output = optarg;
        break;
    case 'n':
        report->limit = (uint32_t)number_argument("--limit", 1, INT32_MAX);
        break;
    case IN_USE:
        report->flags |= STACKRING_REPORT_IN_USE;
        break;
    case TITLE:
        report->title = optarg;
        break;
    case 'q':
        request->is_quiet = true;
        break;
    case 'p':
        request->pids[next_place(&report->pid_count, COUNT(request->pids), "pids")] =
            (uint32_t)number_argument("--pid", 0, INT32_MAX);
        break;
    case TAG:
        request->tags[next_place(&report->tag_count, COUNT(request->tags), "tags")] =
            number_argument("--tag", 0, UINT64_MAX);
        break;
    case LABEL:
        request->labels[next_place(&report->label_count, COUNT(request->labels), "labels")] =
            label_argument();
        break;
    case CGROUP:
        report->cgroup = optarg;
        break;
    case STACK_MEMORY:
        report->max_memory = size_argument("--stack-memory", 64 << 10, 1ULL << 40);
        break;
    case SERVICE:
        report->service = optarg;
        break;
    case CONTAINER:
        report->container = optarg;
        break;
    case THREAD:
        report->thread = optarg;
        break;
    case 'e':
        report->event = optarg;
        break;
    case FROM:
        report->from_ns = nanoseconds_argument("--from", true);
        break;
    case UNTIL:
        report->until_ns = nanoseconds_argument("--until", false);
        break;
    case NO_INLINE:
        request->naming.options.flags |= STACKRING_SYMBOLIZER_NO_LINES;
        break;
    case MANGLED:
        request->naming.options.flags |= STACKRING_SYMBOLIZER_MANGLED;
        break;
    default:
        naming_take_option(&request->naming, option);
    }
}

static void parse(int argc, char **argv, struct request *request)
{
    *request = (struct request){.output = "-",
                                .report = {.size = sizeof request->report,
                                           .pids = request->pids,
                                           .tags = request->tags,
                                           .labels = request->labels}};
    for (int option; (option = next_option(argc, argv, ":ho:n:qp:e:", options, help)) != -1;)
        take_option(request, option);
    if (argc - optind > 1)
        usage_error("report takes one capture; see 'stackring report --help'");
    request->input = optind < argc ? argv[optind] : DEFAULT_CAPTURE;
    if (!request->report.title && strcmp(request->input, "-") != 0)
        request->report.title = basename(request->input);
}

/* Whatever can be refused is, before an older output is lost. */
static bool check(const struct request *request, const struct output *output)
{
    const struct stackring_reader *reader = request->reader;
    const char *format = request->report.format ?: "";
    struct stackring_report *trial;
    struct stackring_error error;

    if (output_is(output, stackring_reader_fd(reader))) {
        say("the report would overwrite its capture; give another output");
        return false;
    }
    if (isatty(output->fd) && (strcmp(format, "pprof") == 0 || strcmp(format, "otlp") == 0)) {
        say("%s is binary, and the output is a terminal; give a file with -o", format);
        return false;
    }

    int result = stackring_report_open(reader, NULL, &request->report, &trial, &error);

    stackring_report_close(trial);
    return succeeded(result, &error);
}

/* Whether the user is about to read the warnings and losses in the report itself. */
static bool is_summarized(const struct request *request)
{
    const char *format = request->report.format ?: "top";

    return strcmp(request->output, "-") == 0 &&
           (strcmp(format, "top") == 0 || strcmp(format, "stats") == 0);
}

static int write_report(void *context, int fd)
{
    struct request *request = context;
    struct stackring_error error;
    int result = stackring_report_capture(request->reader, fd, &request->report, &error);

    if (!request->is_quiet)
        naming_list_failures(request->report.symbolizer);
    if (!is_summarized(request))
        status_list_gaps(request->reader);
    succeeded(result, &error);
    return result;
}

int run_report(int argc, char **argv)
{
    struct output output = {.fd = -1};
    struct request request;

    parse(argc, argv, &request);

    bool done = open_capture(request.input, &request.reader) &&
                naming_open(&request.naming, request.reader, &request.report.symbolizer) &&
                output_open(&output, request.output, 0666) && check(&request, &output) &&
                output_convert(&output, write_report, &request);

    stackring_symbolizer_close(request.report.symbolizer);
    stackring_reader_close(request.reader);
    output_close(&output);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
