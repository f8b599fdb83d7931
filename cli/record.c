/* stackring record */
#include "cli/formats.h"
#include "cli/output.h"
#include "cli/record_report.h"
#include "cli/session.h"

#include <stackring/writer.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static const char help[] =
    "Usage: stackring record [OPTION]... (-p PID | --cgroup PATH | -a | -- COMMAND...)\n"
    "Samples call stacks into a capture, until the target exits or a signal stops it.\n"
    "\n"
    "  -o, --output FILE       the capture (" DEFAULT_CAPTURE "); - is standard output\n"
    "                          A name such as x.html or x.pb.gz gets that report in its place\n"
    "      --rotate-time TIME  start another capture this often: FILE.000001 and so on\n"
    "      --rotate-size BYTES  or when one has reached this size\n"
    "      --keep-lines        keep all lines and inlined calls in it, as symbolize would\n";

static const char examples[] =
    "  sudo stackring record -- make -j8\n"
    "  sudo stackring record -p $(pgrep -o nginx) --descendants --duration 10 -o nginx.capture\n"
    "  sudo stackring record --cgroup /sys/fs/cgroup/system.slice -F 99 --rotate-time 60\n";

struct recording {
    const char *name;
    uint64_t rotate_ns, rotate_size;
    struct stackring_writer_options options;
    const struct stackring_reader *reader;
    struct stackring_writer *writer;
    struct output output;
    unsigned number, files; /* of the current one; so far */
    uint64_t due_ns, delivered;
    uint64_t opening_size; /* of what the current one has taken over from the last */
    char path[PATH_MAX + 16];
};

enum {
    ROTATE_TIME = FIRST_OWN_OPTION,
    ROTATE_SIZE,
    KEEP_LINES
};

static void take_option(void *context, int option)
{
    struct recording *recording = context;

    if (option == 'o')
        recording->name = optarg;
    else if (option == ROTATE_TIME)
        recording->rotate_ns = nanoseconds_argument("--rotate-time", false);
    else if (option == ROTATE_SIZE)
        recording->rotate_size = size_argument("--rotate-size", 4096, UINT64_MAX);
    else
        recording->options.names = STACKRING_NAMES_ALL;
}

static bool rotates(const struct recording *recording)
{
    return recording->rotate_ns || recording->rotate_size;
}

/* Rotation goes on after the captures that an earlier run has left. */
static bool open_output(void *context)
{
    struct recording *recording = context;

    do
        snprintf(recording->path, sizeof recording->path, "%s.%06u", recording->name,
                 ++recording->number);
    while (rotates(recording) && access(recording->path, F_OK) == 0);
    if (!output_open(&recording->output, rotates(recording) ? recording->path : recording->name,
                     0600))
        return false;
    if (isatty(recording->output.fd))
        say("a capture is binary, and %s is a terminal; give a file with -o", recording->name);
    return !isatty(recording->output.fd);
}

static bool start_capture(struct recording *recording)
{
    struct stackring_error error;

    if (!output_commit(&recording->output) ||
        !succeeded(stackring_writer_open(recording->output.fd, recording->reader,
                                         &recording->options, &recording->writer, &error),
                   &error))
        return false;
    recording->files++;
    recording->opening_size = stackring_writer_size(recording->writer);
    return true;
}

static bool end_capture(struct recording *recording)
{
    struct stackring_error error;
    bool is_finished = succeeded(stackring_writer_finish(recording->writer, &error), &error);
    int result = stackring_writer_close(recording->writer, &error);

    recording->writer = NULL;
    output_close(&recording->output);
    return succeeded(result, &error) && is_finished;
}

static bool begin(void *context, const struct session_streams *streams, int *fd)
{
    struct recording *recording = context;

    recording->reader = streams->reader;
    recording->options.symbolizer = streams->symbolizer;
    return start_capture(recording);
}

/* A capture gets at least one sample, however large its definitions or quiet its target. */
static bool is_time_to_rotate(struct recording *recording)
{
    struct stackring_totals totals = {.size = sizeof totals};
    uint64_t now = stackring_reader_watermark(recording->reader), every = recording->rotate_ns;
    bool is_due = every && interval_has_ended(&recording->due_ns, every, now);

    /* The blocks in use can fill a capture by themselves, and each would then end at once. */
    bool is_full =
        recording->rotate_size && stackring_writer_size(recording->writer) >=
                                      MAX(recording->rotate_size, 2 * recording->opening_size);

    stackring_reader_totals(recording->reader, &totals);

    bool has_new = totals.delivered != recording->delivered;

    if (!((is_due && (has_new || totals.open)) || (is_full && has_new)) ||
        stackring_reader_finished(recording->reader))
        return false;
    recording->delivered = totals.delivered;
    return true;
}

static bool take(void *context, const struct stackring_record *const *records, size_t count)
{
    struct recording *recording = context;
    struct stackring_error error;

    return succeeded(stackring_writer_write(recording->writer, records, count, &error), &error) &&
           (!is_time_to_rotate(recording) ||
            (end_capture(recording) && open_output(recording) && start_capture(recording)));
}

static bool end(void *context, char *where, size_t size)
{
    struct recording *recording = context;

    if (recording->files > 1)
        snprintf(where, size, "in %u captures, up to %s", recording->files, recording->path);
    else
        snprintf(where, size, "in %s", recording->output.path);
    return end_capture(recording);
}

static void close_recording(void *context)
{
    struct recording *recording = context;

    stackring_writer_close(recording->writer, NULL);
    output_close(&recording->output);
}

int run_record(int argc, char **argv)
{
    struct recording recording = {
        .name = DEFAULT_CAPTURE, .options.size = sizeof recording.options, .output.fd = -1};
    struct plan_extension own = {
        help,
        examples,
        "o:",
        {
            {"output", required_argument, NULL, 'o'},
            {"rotate-time", required_argument, NULL, ROTATE_TIME},
            {"rotate-size", required_argument, NULL, ROTATE_SIZE},
            {"keep-lines", no_argument, NULL, KEEP_LINES},
        },
        take_option,
        &recording,
        .frequency = 999,
    };
    struct plan plan;

    plan_parse(&plan, &own, argc, argv);
    recording.options.max_memory = plan.output_memory;
    /* Rotation goes by the watermarks. */
    if (recording.rotate_ns)
        plan_keep_watermarks_punctual(&plan);

    const char *format = rotates(&recording) ? NULL : format_of_file(recording.name);

    /* A capture may well have been called x.json, and holds more than any report of it. */
    if (format && strcmp(format, "firefox") != 0)
        return record_report(&plan, recording.name, format);

    bool is_piped = strcmp(recording.name, "-") == 0;
    struct consumer consumer = {&recording,
                                {[STDOUT_FILENO] = is_piped ? STDERR_FILENO : 0},
                                open_output,
                                begin,
                                .take = take,
                                .end = end,
                                .close = close_recording};

    if (is_piped && rotates(&recording))
        usage_error("standard output cannot be rotated; give a file with -o");
    return session_run(&plan, &consumer);
}
