/* cpu: the programs that every sampler has, on each CPU's clock. */
#include "libring/base/file.h"
#include "sampler/sampler.h"

#include <inttypes.h>

enum {
    MAX_FREQUENCY = 100000
};

static int attach(struct stackring_sampler *sampler, struct event *event, struct stackring_error *error)
{
    long allowed = stackring_read_number("/proc/sys/kernel/perf_event_max_sample_rate", MAX_FREQUENCY);

    if (event->period < 1000000000 / MAX_FREQUENCY)
        return fail(error, ERANGE, "that is more than the CPU clock can do; use at most %d Hz",
                    MAX_FREQUENCY);
    if (event->period < 1000000000 / (uint64_t)(allowed > 0 ? allowed : 1))
        return fail(error, ERANGE,
                    "%" PRIu64 " Hz is above the kernel's limit of %ld; lower it, "
                    "or raise kernel.perf_event_max_sample_rate with sysctl",
                    1000000000 / event->period, allowed);
    event->walker.settings->period = event->period;
    return stackring_cpus_set_period(sampler, event->period, error);
}

static void stop(struct stackring_sampler *sampler, struct event *event)
{
    stackring_cpus_set_period(sampler, 0, NULL);
}

const struct event_kind stackring_event_cpu = {"cpu", .unit = STACKRING_UNIT_NANOSECONDS,
                                               .attach = attach, .after_detaching = stop};
