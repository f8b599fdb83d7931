/* cpu: the programs that every sampler has, on each CPU's clock. */
#include "libring/base/file.h"
#include "sampler/sampler.h"

enum {
    DEFAULT_FREQUENCY = 99,
    MAX_FREQUENCY = 100000
};

int stackring_clock_period(uint32_t frequency, uint64_t *period, struct stackring_error *error)
{
    long allowed =
        stackring_read_number("/proc/sys/kernel/perf_event_max_sample_rate", MAX_FREQUENCY);

    frequency = frequency ?: DEFAULT_FREQUENCY;
    if (frequency > MAX_FREQUENCY)
        return fail(error, ERANGE, "%u Hz is more than the CPU clock can do; use at most %d",
                    frequency, MAX_FREQUENCY);
    if (frequency > allowed)
        return fail(error, ERANGE,
                    "%u Hz is above the kernel's limit of %ld; lower it, "
                    "or run 'sysctl kernel.perf_event_max_sample_rate=%u'",
                    frequency, allowed, frequency);
    *period = 1000000000 / frequency;
    return 0;
}

static int attach(struct stackring_sampler *sampler, struct event *event,
                  struct stackring_error *error)
{
    event->walker.settings->period = event->period;
    return stackring_cpus_set_period(sampler, event->period, error);
}

static void stop(struct stackring_sampler *sampler, struct event *event)
{
    stackring_cpus_set_period(sampler, 0, NULL);
}

const struct event_kind stackring_event_cpu = {"cpu", .unit = STACKRING_UNIT_NANOSECONDS,
                                               .attach = attach, .after_detaching = stop};
