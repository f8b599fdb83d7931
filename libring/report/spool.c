/* The output of a report that has no file. It waits in memory until the caller takes it. */
#include "libring/report/format.h"

struct spool {
    byte_vector bytes;
};

static ssize_t collect(void *context, const char *bytes, size_t size)
{
    struct spool *spool = context;

    errno = ENOMEM;
    return vector_append(&spool->bytes, bytes, size) ? (ssize_t)size : 0;
}

bool stackring_spool_open(struct stackring_report *report)
{
    report->spool = calloc(1, sizeof *report->spool);
    if (report->spool)
        report->out = fopencookie(report->spool, "w", (cookie_io_functions_t){.write = collect});
    return report->out;
}

void stackring_spool_close(struct stackring_report *report)
{
    if (!report->spool)
        return;
    if (report->out)
        fclose(report->out);
    vector_free(&report->spool->bytes);
    free(report->spool);
}

const void *stackring_report_output(struct stackring_report *report, size_t *size)
{
    *size = 0;
    if (!report->spool)
        return NULL;
    fflush(report->out);
    *size = report->spool->bytes.count;
    report->spool->bytes.count = 0;
    return report->spool->bytes.items;
}
