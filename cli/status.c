#include "cli/status.h"

#include "cli/cli.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_WARNINGS = 10
};

/* Rounded down, so that 100.0 means all. */
static double percent(uint64_t part, uint64_t whole)
{
    uint64_t tenths = whole ? part * 1000 / whole : 1000;

    return (double)tenths / 10;
}

static struct stackring_totals totals_of(const struct stackring_reader *reader)
{
    struct stackring_totals totals = {.size = sizeof totals};

    stackring_reader_totals(reader, &totals);
    return totals;
}

static void say_warning(const struct stackring_record *warning)
{
    const char *message = stackring_record_text(warning, STACKRING_ATTRIBUTE_MESSAGE);

    if (message)
        say("warning: %s", message);
}

void status_clear(const struct status *status)
{
    if (status->is_live)
        fputs("\r\033[K", stderr);
}

void status_note(struct status *status, const struct stackring_reader *reader,
                 const struct stackring_record *const *records, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (records[i]->type == STACKRING_RECORD_SAMPLE) {
            status->ends[((const struct stackring_sample *)records[i])->end]++;
        } else if (records[i]->type == STACKRING_RECORD_WARNING &&
                   ++status->warnings <= MAX_WARNINGS) {
            status_clear(status);
            say_warning(records[i]);
        } else if (records[i]->type == STACKRING_RECORD_WATERMARK && status->is_live) {
            struct stackring_totals totals = totals_of(reader);

            fprintf(stderr, "\r%" PRIu64 " samples, %.1f%% complete, %" PRIu64 " lost\033[K\r",
                    totals.delivered, percent(totals.complete, totals.delivered), totals.lost);
        }
    }
}

void status_summarize(const struct status *status, const struct stackring_reader *reader,
                      const char *where, struct busy_family busy)
{
    struct stackring_totals totals = totals_of(reader);

    status_clear(status);
    if (status->warnings > MAX_WARNINGS)
        say("%u more warnings were not shown", status->warnings - MAX_WARNINGS);
    if (totals.taken == 0 && busy.pid)
        say("0 samples %s", where);
    else if (totals.taken == 0)
        say("0 samples %s: the target did too little; record for longer, or raise -F for cpu",
            where);
    else
        say("%" PRIu64 " samples %s: %.1f%% complete, %" PRIu64 " lost, "
            "%.1f%% of walks finished in the kernel",
            totals.delivered, where, percent(totals.complete, totals.delivered), totals.lost,
            percent(totals.delivered - totals.late, totals.delivered));
    if (busy.pid)
        say("the children of process %d were busy for %.1f s of CPU, and were not sampled; add "
            "--descendants",
            busy.pid, busy.seconds);
    for (unsigned end = STACKRING_END_COMPLETE + 1; stackring_end_name(end); end++)
        if (status->ends[end])
            say("%" PRIu64 " ended in %s", status->ends[end], stackring_end_name(end));
    if (totals.throttled)
        say("the kernel paused sampling %" PRIu64 " times; lower -F", totals.throttled);
}
