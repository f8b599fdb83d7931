/* Turns events on and off. */
#include "libring/base/file.h"
#include "sampler/sampler.h"

enum {
    DEFAULT_FREQUENCY = 99,
    MAX_FREQUENCY = 100000,
    NANOSECONDS = 1000000000
};

static bool define_cpu_event(struct stackring_sampler *sampler)
{
    struct stackring_event head = {
        .id = SR_EVENT_CPU, .unit = STACKRING_UNIT_NANOSECONDS, .period = sampler->cpus.period_ns};

    stackring_encode_head(&sampler->output.encoder, STACKRING_RECORD_EVENT, &head, sizeof head);
    stackring_encode_text(&sampler->output.encoder, STACKRING_ATTRIBUTE_NAME, "cpu");
    return stackring_output_send(sampler);
}

static int check_frequency(uint32_t frequency, struct stackring_error *error)
{
    long allowed =
        stackring_read_number("/proc/sys/kernel/perf_event_max_sample_rate", MAX_FREQUENCY);

    if (frequency > MAX_FREQUENCY)
        return fail(error, ERANGE, "%u Hz is more than the CPU clock can do; use at most %d",
                    frequency, MAX_FREQUENCY);
    if (frequency > allowed)
        return fail(error, ERANGE,
                    "%u Hz is above the kernel's limit of %ld; lower it, "
                    "or run 'sysctl kernel.perf_event_max_sample_rate=%u'",
                    frequency, allowed, frequency);
    return 0;
}

int stackring_event_enable(struct stackring_sampler *sampler,
                                   const struct stackring_event_options *given,
                                   struct stackring_error *error)
{
    struct stackring_event_options options;
    int result = stackring_options_read(&options, sizeof options, given, error);
    uint32_t frequency = options.frequency ? options.frequency : DEFAULT_FREQUENCY;

    if (result < 0)
        return result;
    if (options.name && strcmp(options.name, "cpu") != 0)
        return fail(error, EINVAL, "there is no event '%.64s'; use cpu", options.name);
    if (sampler->progress.is_stopped)
        return fail(error, ESHUTDOWN, "this sampler has been stopped; open another");
    result = check_frequency(frequency, error);
    if (result == 0)
        result = stackring_cpus_set_period(sampler, NANOSECONDS / frequency, error);
    if (result < 0)
        return result;
    /* The first samples are late ones, so the definition still comes before them. */
    if (define_cpu_event(sampler))
        return SR_EVENT_CPU;
    stackring_cpus_set_period(sampler, 0, NULL);
    return fail_no_memory(error);
}

int stackring_event_disable(struct stackring_sampler *sampler, int id,
                                    struct stackring_error *error)
{
    if (id != SR_EVENT_CPU || !sampler->cpus.period_ns)
        return fail(error, ENOENT, "event %d is not on; give an id from enabling one", id);
    stackring_cpus_set_period(sampler, 0, NULL);
    return define_cpu_event(sampler) ? 0 : fail_no_memory(error);
}

void stackring_events_stop(struct stackring_sampler *sampler)
{
    stackring_cpus_set_period(sampler, 0, NULL);
}
