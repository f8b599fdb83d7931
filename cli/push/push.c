/* stackring push */
#include "cli/push/exporter.h"
#include "cli/session.h"

#include <stackring/report.h>

#include <inttypes.h>
#include <stdlib.h>

static const char help[] =
    "Usage: stackring push --otlp URL [OPTION]... (-p PID | --cgroup PATH | -a | -- COMMAND...)\n"
    "Samples call stacks, and exports a profile at each interval over OTLP/HTTP.\n"
    "\n"
    "      --otlp URL          the collector; without a path, /v1development/profiles is added\n"
    "      --interval SECONDS  between profiles (10)\n"
    "      --queue-size BYTES  profiles that may wait; past it the oldest are dropped (32M)\n"
    "      --request-size BYTES  the most in one request, before it is compressed (4M)\n"
    "      --no-inline         functions only: no files, lines or inlined calls\n"
    "It also reads OTEL_SERVICE_NAME, OTEL_RESOURCE_ATTRIBUTES, and OTEL_EXPORTER_OTLP_ followed "
    "by\n"
    "ENDPOINT, HEADERS, TIMEOUT, COMPRESSION, CERTIFICATE, CLIENT_CERTIFICATE or CLIENT_KEY.\n";

static const char examples[] =
    "  sudo stackring push --otlp http://localhost:4318 -a -F 19\n"
    "  sudo OTEL_SERVICE_NAME=api stackring push --otlp https://otel.example:4318 -p 4242\n";

struct pushing {
    const char *url;
    uint64_t interval_ns, queue_size, request_size;
    bool has_no_lines;
    struct settings settings;
    struct exporter exporter;
    struct export_counts counts;
    struct stackring_reader *reader;
    struct stackring_report_options options;

    /* The profile of this interval. */
    struct stackring_report *report;
    uint64_t due_ns;
};

enum {
    OTLP = FIRST_OWN_OPTION,
    INTERVAL,
    QUEUE_SIZE,
    REQUEST_SIZE,
    NO_INLINE
};

static void take_option(void *context, int option)
{
    struct pushing *pushing = context;

    if (option == OTLP)
        pushing->url = optarg;
    else if (option == INTERVAL)
        pushing->interval_ns = nanoseconds_argument("--interval", false);
    else if (option == QUEUE_SIZE)
        pushing->queue_size = size_argument("--queue-size", 1024, 1ULL << 40);
    else if (option == REQUEST_SIZE)
        pushing->request_size = size_argument("--request-size", 4096, 1 << 30);
    else
        pushing->has_no_lines = true;
}

static bool start_profile(struct pushing *pushing)
{
    struct stackring_error error;

    return succeeded(
        stackring_report_open(pushing->reader, NULL, &pushing->options, &pushing->report, &error),
        &error);
}

static void close_profile(struct pushing *pushing)
{
    stackring_report_close(pushing->report);
    pushing->report = NULL;
}

static bool send_profile(struct pushing *pushing)
{
    uint64_t dropped = pushing->counts.dropped;
    struct stackring_error error;

    if (!succeeded(stackring_report_finish(pushing->report, &error), &error))
        return false;
    pushing->counts = exporter_add(&pushing->exporter, pushing->report, pushing->request_size);
    close_profile(pushing);
    if (pushing->counts.dropped != dropped)
        say("warning: %" PRIu64 " samples have been dropped so far", pushing->counts.dropped);
    return true;
}

static bool begin(void *context, const struct session_streams *streams, int *fd)
{
    struct pushing *pushing = context;

    pushing->reader = streams->reader;
    pushing->options = (struct stackring_report_options){
        .size = sizeof pushing->options,
        .format = "otlp",
        .flags = pushing->settings.gzip ? STACKRING_REPORT_GZIP : 0,
        .symbolizer = streams->symbolizer,
        .attributes = (const char *const *)pushing->settings.attributes,
        .attribute_count = pushing->settings.attribute_count,
        .max_request_size = pushing->request_size,
    };
    return exporter_start(&pushing->exporter, &pushing->settings, pushing->queue_size) &&
           start_profile(pushing);
}

static bool add_unfinished_waits(struct pushing *pushing)
{
    const struct stackring_record *const *parts;
    struct stackring_error error;
    int count = stackring_reader_split_waits(pushing->reader, &parts, &error);

    return succeeded(count, &error) &&
           succeeded(stackring_report_add(pushing->report, parts, (size_t)count, &error), &error);
}

static bool take(void *context, const struct stackring_record *const *records, size_t count)
{
    struct pushing *pushing = context;
    uint64_t now = stackring_reader_watermark(pushing->reader);
    struct stackring_error error;

    if (!succeeded(stackring_report_add(pushing->report, records, count, &error), &error))
        return false;
    if (!interval_has_ended(&pushing->due_ns, pushing->interval_ns, now))
        return true;
    return add_unfinished_waits(pushing) && send_profile(pushing) && start_profile(pushing);
}

static bool end(void *context, char *where, size_t size)
{
    const long longest_ms = 10000;
    struct pushing *pushing = context;
    long timeout_ms = pushing->settings.timeout_ms;

    if (!send_profile(pushing))
        return false;
    pushing->counts = exporter_finish(
        &pushing->exporter, timeout_ms && timeout_ms < longest_ms ? timeout_ms : longest_ms);
    if (pushing->counts.doubtful)
        say("warning: the collector did not say which profiles it rejected, so %" PRIu64
            " to %" PRIu64 " samples were dropped",
            pushing->counts.dropped - pushing->counts.doubtful, pushing->counts.dropped);
    snprintf(where, size, "(%" PRIu64 " exported, %" PRIu64 " dropped)", pushing->counts.exported,
             pushing->counts.dropped);
    return true;
}

static void close_pushing(void *context)
{
    struct pushing *pushing = context;

    exporter_finish(&pushing->exporter, 0);
    close_profile(pushing);
    settings_free(&pushing->settings);
}

int run_push(int argc, char **argv)
{
    /* That is the least that receivers take by default, as gRPC does. */
    struct pushing pushing = {.interval_ns = 10000000000, .request_size = 4 << 20};
    struct plan_extension own = {
        help,
        examples,
        .options =
            {
                {"otlp", required_argument, NULL, OTLP},
                {"interval", required_argument, NULL, INTERVAL},
                {"queue-size", required_argument, NULL, QUEUE_SIZE},
                {"request-size", required_argument, NULL, REQUEST_SIZE},
                {"no-inline", no_argument, NULL, NO_INLINE},
            },
        take_option,
        &pushing,
        .frequency = 99,
    };
    struct consumer consumer = {&pushing,   .begin = begin,         .take = take,
                                .end = end, .close = close_pushing, .wants_weights = true};
    struct plan plan;

    plan_parse(&plan, &own, argc, argv);
    /* Intervals end at watermarks. */
    plan_keep_watermarks_punctual(&plan);
    pushing.queue_size = pushing.queue_size ?: plan.output_memory ?: 32 << 20;
    if (!libcurl_load())
        return EXIT_FAILURE;
    settings_read(&pushing.settings, pushing.url);
    if (pushing.has_no_lines)
        plan.naming.options.flags |= STACKRING_SYMBOLIZER_NO_LINES;

    int status = session_run(&plan, &consumer);

    /* A command's own status stands. Otherwise, to have delivered nothing at all is a failure. */
    return !plan.command && pushing.counts.dropped && !pushing.counts.exported ? EXIT_FAILURE
                                                                               : status;
}
