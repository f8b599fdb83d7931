/* Feeds a report with one interval of a live stream. */
#include "base/clock.h"
#include "base/minmax.h"
#include "libring/report/format.h"
#include "libring/stream/join.h"

#include <limits.h>

static uint64_t now_ms(void)
{
    return read_clock_ns(CLOCK_MONOTONIC) / 1000000;
}

static int add_waits(struct stackring_report *report, struct stackring_reader *reader,
                     struct stackring_error *error)
{
    const struct stackring_record *const *parts;
    int count = stackring_reader_split_waits(reader, &parts, error);

    return count <= 0 ? count : stackring_report_add(report, parts, (size_t)count, error);
}

int stackring_report_read(struct stackring_report *report, struct stackring_reader *reader,
                          uint32_t duration_ms, struct stackring_error *error)
{
    const struct stackring_record *batch[256];
    uint64_t end = now_ms() + duration_ms;

    if (reader != report->reader)
        return fail(error, EINVAL, "that is not the reader that the report was opened on");
    do {
        int result = stackring_reader_read_joined(reader, batch, ARRAY_SIZE(batch), error);

        if (result > 0)
            result = stackring_report_add(report, batch, (size_t)result, error);
        else if (stackring_reader_finished(reader))
            return 0;
        else if (result == 0 || result == -EAGAIN)
            stackring_reader_wait(reader, (int)MIN(less_or_zero(end, now_ms()), INT_MAX));
        if (result < 0 && result != -EAGAIN && result != -EINTR)
            return result;
    } while (now_ms() < end || stackring_reader_has_more(reader));
    return report->format->add == stackring_report_aggregate ? add_waits(report, reader, error) : 0;
}
