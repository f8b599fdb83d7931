#include "cli/analysis.h"

#include "cli/formats.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/streams.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define CANNOT_WRITE "cannot write the report: %s; make room or write elsewhere"

static const char shared_help[] =
    "  -o, --output OUT        write to OUT, not to standard output\n"
    "      --stack-memory BYTES  for the stacks that are added up (1G)\n"
    "  -q, --quiet             do not list the modules that could not be named\n"
    "\n" FILTER_HELP "\n" NAMING_HELP
    "      --no-inline         functions only: no files, lines or inlined calls\n"
    "      --mangled           leave C++ and Rust names mangled\n"
    "Files are also fetched from the debuginfod servers in DEBUGINFOD_URLS, if that is set.\n";

enum {
    STACK_MEMORY = FIRST_PLAN_OPTION,
    NO_INLINE,
    MANGLED,
};

static const struct option shared_options[] = {
    {"output", required_argument, NULL, 'o'},
    {"stack-memory", required_argument, NULL, STACK_MEMORY},
    {"quiet", no_argument, NULL, 'q'},
    {"no-inline", no_argument, NULL, NO_INLINE},
    {"mangled", no_argument, NULL, MANGLED},
    NAMING_OPTIONS,
    {"help", no_argument, NULL, 'h'},
    {0},
};

/* False if the option is the subcommand's own. */
static bool take_option(struct analysis *analysis, int option)
{
    if (option == 'o')
        analysis->output = optarg;
    else if (option == STACK_MEMORY)
        analysis->options.max_memory = size_argument("--stack-memory", 64 << 10, 1ULL << 40);
    else if (option == 'q')
        analysis->is_quiet = true;
    else if (option == NO_INLINE)
        analysis->naming.options.flags |= STACKRING_SYMBOLIZER_NO_LINES;
    else if (option == MANGLED)
        analysis->naming.options.flags |= STACKRING_SYMBOLIZER_MANGLED;
    else
        return filters_take_option(&analysis->filters, &analysis->options, option) ||
               naming_take_option(&analysis->naming, option);
    return true;
}

static struct option *append(struct option *end, const struct option *options)
{
    while (options->name)
        *end++ = *options++;
    return end;
}

void analysis_parse(struct analysis *analysis, const struct analysis_extension *own, int argc,
                    char **argv)
{
    struct option options[64] = {0};
    char letters[32], help[8192];

    append(append(append(options, own->options), shared_options), filter_options);
    snprintf(letters, sizeof letters, ":ho:q" FILTER_LETTERS "%s", own->letters ?: "");
    snprintf(help, sizeof help, "%s%s\nExamples:\n%s", own->help, shared_help, own->examples);
    *analysis = (struct analysis){.options.size = sizeof analysis->options, .output = "-"};
    for (int option; (option = next_option(argc, argv, letters, options, help)) != -1;)
        if (!take_option(analysis, option))
            own->take_option(own->context, option);
    if (!analysis->options.format && !own->prints_report_itself)
        analysis->options.format = format_of_file(analysis->output);
}

static bool is_format(const struct analysis *analysis, const char *name)
{
    return strcmp(analysis->options.format ?: "top", name) == 0;
}

static void close_capture(struct stackring_reader *reader, struct stackring_symbolizer *symbolizer)
{
    stackring_symbolizer_close(symbolizer);
    stackring_reader_close(reader);
}

static bool open_input(struct analysis *analysis, const struct capture_file *file)
{
    analysis->symbolizer = NULL;
    return open_capture(file->path, &analysis->reader) &&
           naming_open(&analysis->naming, analysis->reader, &analysis->symbolizer);
}

/* Moves the report on to another capture, or to the first that is compared with the baseline. */
static int switch_input(struct analysis *analysis, const struct capture_file *file)
{
    struct stackring_reader *reader = analysis->reader;
    struct stackring_symbolizer *symbolizer = analysis->symbolizer;
    struct stackring_error error;
    int result = -EIO;

    analysis->reader = NULL;
    if (open_input(analysis, file)) {
        result = (file == analysis->captures.files ? stackring_report_compare
                                                   : stackring_report_continue)(
            analysis->report, analysis->reader, analysis->symbolizer, &error);
        succeeded(result, &error);
    }
    close_capture(reader, symbolizer);
    return result;
}

static void show_progress(const struct analysis *analysis, const struct capture_file *file)
{
    uint64_t size = analysis->baseline.size + analysis->captures.size;
    off_t offset = lseek(stackring_reader_fd(analysis->reader), 0, SEEK_CUR);
    uint64_t samples = stackring_report_samples(analysis->report);

    if (size && offset >= 0)
        progress_show("reading %s: %.0f%%, %" PRIu64 " samples", basename(file->path),
                      100.0 * (double)(analysis->size_read + (uint64_t)offset) / (double)size,
                      samples);
    else
        progress_show("reading: %" PRIu64 " samples", samples);
}

static int read_input(struct analysis *analysis, const struct capture_file *file, FILE *out,
                      struct stackring_error *error)
{
    /* These write as they go, so a status line would be mixed with them. */
    bool prints_samples = strcmp(analysis->output, "-") == 0 &&
                          (is_format(analysis, "jsonl") || is_format(analysis, "perf-script"));
    bool shows_progress = isatty(STDERR_FILENO) && !prints_samples;
    const struct stackring_record *batch[BATCH_SIZE];
    int count;

    while ((count = stackring_reader_read_joined(analysis->reader, batch, BATCH_SIZE, error))) {
        if (count == -EAGAIN) {
            stackring_reader_wait(analysis->reader, -1);
            continue;
        }

        int result =
            count < 0 ? count : stackring_report_add(analysis->report, batch, (size_t)count, error);

        if (result < 0)
            return result;
        /* The input may be a pipe from a recording that is still running. */
        if (batch[count - 1]->type == STACKRING_RECORD_WATERMARK && fflush(out) != 0) {
            result = -errno;
            snprintf(error->message, sizeof error->message, CANNOT_WRITE, strerror(-result));
            return result;
        }
        if (shows_progress)
            show_progress(analysis, file);
    }
    return 0;
}

/* The captures in the order in which they are read; NULL past the last. */
static const struct capture_file *input_at(const struct analysis *analysis, size_t index)
{
    if (index < analysis->baseline.count)
        return &analysis->baseline.files[index];
    index -= analysis->baseline.count;
    return index < analysis->captures.count ? &analysis->captures.files[index] : NULL;
}

/* A capture that is cut short or damaged counts as far as it goes, and its error is returned. */
static int read_inputs(struct analysis *analysis, FILE *out)
{
    const struct capture_file *file;
    int worst = 0;

    for (size_t i = 0; output_is_whole(worst) && (file = input_at(analysis, i)); i++) {
        struct stackring_error error;
        int result = i ? switch_input(analysis, file) : 0;

        if (result < 0)
            return result;
        result = read_input(analysis, file, out, &error);
        analysis->size_read += file->size;
        naming_keep_failures(&analysis->naming, analysis->symbolizer);
        /* A symbolizer says how many it has named only if it has a failure. */
        analysis->naming.samples =
            MAX(analysis->naming.samples, stackring_report_samples(analysis->report));
        if (result < 0 && result != -EPIPE)
            say("%s%s%s", input_at(analysis, 1) ? file->path : "",
                input_at(analysis, 1) ? ": " : "", error.message);
        worst = result ?: worst;
    }
    return worst;
}

/* For a format that does not show them, or does not go to the user's eyes. */
static void list_gaps(const struct analysis *analysis, bool is_cut)
{
    struct stackring_totals totals = {.size = sizeof totals};

    stackring_report_stream_totals(analysis->report, &totals);
    /* The last warning of a capture that is cut short would repeat its error. */
    for (size_t i = 0; stackring_report_warning(analysis->report, i + is_cut); i++)
        say("warning: %s", stackring_report_warning(analysis->report, i));
    if (totals.lost)
        say("warning: %" PRIu64 " of %" PRIu64
            " samples were lost; --format stats gives the causes",
            totals.lost, totals.taken);
}

struct job {
    struct analysis *analysis;
    const struct analysis_extension *own;
    struct sink sink;
};

static int finish(const struct job *job, FILE *out, bool is_cut)
{
    struct analysis *analysis = job->analysis;
    bool is_summarized = strcmp(analysis->output, "-") == 0 && !job->own->prints_report_itself &&
                         (is_format(analysis, "top") || is_format(analysis, "stats"));
    struct stackring_error error;

    progress_clear();

    int result = stackring_report_finish(analysis->report, &error);
    int conclusion = 0;

    if (result < 0 && result != -EPIPE) {
        say("%s", error.message);
        return result;
    }
    if (job->own->conclude)
        conclusion = job->own->conclude(job->own->context, out);
    fflush(out);
    if (result == 0 && (result = -job->sink.error) && result != -EPIPE)
        say(CANNOT_WRITE, strerror(-result));
    if (result != -EPIPE && !analysis->is_quiet)
        naming_list_failures(&analysis->naming);
    if (result != -EPIPE && !is_summarized)
        list_gaps(analysis, is_cut);
    return conclusion ?: result;
}

static int write_report(void *context, int fd)
{
    struct job *job = context;
    struct analysis *analysis = job->analysis;
    FILE *out = streams_open(&job->sink);
    struct stackring_error error;

    job->sink = (struct sink){fd};
    if (!out)
        return say_no_memory(), -ENOMEM;

    int result =
        stackring_report_open(analysis->reader, job->own->prints_report_itself ? NULL : out,
                              &analysis->options, &analysis->report, &error);

    if (succeeded(result, &error))
        result = read_inputs(analysis, out);
    if (output_is_whole(result))
        result = finish(job, out, result < 0) ?: result;
    progress_clear();
    fclose(out);
    /* A reader such as head has seen enough. */
    return result == -EPIPE ? 0 : result;
}

/* Whatever can be refused is, before an older output is lost. */
static bool check(const struct analysis *analysis, const struct output *output)
{
    struct stackring_report *trial;
    struct stackring_error error;

    if (captures_include(&analysis->captures, output->fd) ||
        captures_include(&analysis->baseline, output->fd)) {
        say("the report would overwrite its capture; give another output");
        return false;
    }
    if (isatty(output->fd) && (is_format(analysis, "pprof") || is_format(analysis, "otlp"))) {
        say("%s is binary, and the output is a terminal; give a file with -o",
            analysis->options.format);
        return false;
    }

    int result = stackring_report_open(analysis->reader, NULL, &analysis->options, &trial, &error);

    stackring_report_close(trial);
    return succeeded(result, &error);
}

bool analysis_run(struct analysis *analysis, const struct analysis_extension *own)
{
    struct output output = {.fd = -1};
    struct job job = {analysis, own};

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    analysis->options.title = analysis->options.title ?: analysis->captures.title;
    analysis->options.baseline_title = analysis->baseline.title;

    bool done = open_input(analysis, input_at(analysis, 0));

    analysis->options.symbolizer = analysis->symbolizer;
    done = done && output_open(&output, analysis->output, 0666) && check(analysis, &output) &&
           output_convert(&output, write_report, &job);
    output_close(&output);
    stackring_report_close(analysis->report);
    close_capture(analysis->reader, analysis->symbolizer);
    analysis->report = NULL;
    analysis->reader = NULL;
    analysis->size_read = 0;
    return done;
}

void analysis_close(struct analysis *analysis)
{
    captures_free(&analysis->baseline);
    captures_free(&analysis->captures);
    naming_free(&analysis->naming);
}
