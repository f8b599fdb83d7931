#include "cli/record_report.h"

#include "cli/output.h"
#include "cli/session.h"
#include "cli/streams.h"

#include <stackring/report.h>

#include <errno.h>
#include <string.h>

struct reporting {
    struct plan *plan;
    struct stackring_report_options options;
    struct output output;
    struct sink sink;
    FILE *out;
    struct stackring_report *report;
};

static bool open_output(void *context)
{
    struct reporting *reporting = context;

    return output_open(&reporting->output, reporting->output.path, 0600);
}

static bool begin(void *context, const struct session_streams *streams, int *fd)
{
    struct reporting *reporting = context;
    struct stackring_error error;

    reporting->options.symbolizer = streams->symbolizer;
    reporting->sink.fd = reporting->output.fd;
    reporting->out = streams_open(&reporting->sink);
    if (!reporting->out)
        return say_no_memory();
    return output_commit(&reporting->output) &&
           succeeded(stackring_report_open(streams->reader, reporting->out, &reporting->options,
                                           &reporting->report, &error),
                     &error);
}

static bool take(void *context, const struct stackring_record *const *records, size_t count)
{
    struct reporting *reporting = context;
    struct stackring_error error;

    return succeeded(stackring_report_add(reporting->report, records, count, &error), &error);
}

static bool end(void *context, char *where, size_t size)
{
    struct reporting *reporting = context;
    struct stackring_error error;

    snprintf(where, size, "in %s", reporting->output.path);
    naming_keep_failures(&reporting->plan->naming, reporting->options.symbolizer);
    naming_list_failures(&reporting->plan->naming);
    return succeeded(stackring_report_finish(reporting->report, &error), &error);
}

static void close_report(void *context)
{
    struct reporting *reporting = context;

    stackring_report_close(reporting->report);
    if (reporting->out)
        fclose(reporting->out);
    output_close(&reporting->output);
    naming_free(&reporting->plan->naming);
}

int record_report(struct plan *plan, const char *path, const char *format)
{
    struct reporting reporting = {
        plan,
        {sizeof reporting.options, format,
         .title = plan->command ? plan->command[0] : basename(path),
         .max_memory = plan->output_memory},
        {path, -1},
    };
    struct consumer consumer = {&reporting,           .open = open_output, .begin = begin,
                                .take = take,         .end = end,          .close = close_report,
                                .wants_weights = true};

    return session_run(plan, &consumer);
}
