/* cpu: a sample at each tick of each CPU's clock. */
#include "base/file.h"
#include "sampler/event/event.h"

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

static int plan(struct event *event, struct walker_plan *plan, struct stackring_error *error)
{
    *plan = (struct walker_plan){BPF_PROG_TYPE_PERF_EVENT,
                                 {PROGRAM(sr_on_cpu_clock)},
                                 .never_overlaps = true,
                                 .follows_clock = true,
                                 .lone_program = PROGRAM(sr_on_lone_tick),
                                 .companions = {PROGRAM(sr_on_timer)}};
    return 0;
}

static int attach(struct events *events, struct event *event, struct stackring_error *error)
{
    program_id program =
        event->walker.has_tail_calls ? PROGRAM(sr_on_cpu_clock) : PROGRAM(sr_on_lone_tick);
    struct clock clock = {stackring_event_least_period(event),
                          bpf_program__fd(walker_program(&event->walker, program)),
                          walker_program(&event->walker, PROGRAM(sr_on_timer)),
                          walker_status(&event->walker, 0),
                          event->walker.settings,
                          stackring_targets_have_idle(events->targets, event_targets(event))};

    return stackring_cpus_set_clock(events->cpus, clock, error);
}

static void stop(struct events *events, struct event *event)
{
    stackring_cpus_set_clock(events->cpus, (struct clock){0}, NULL);
}

const struct event_kind stackring_event_cpu = {"cpu",
                                               .unit = STACKRING_UNIT_NANOSECONDS,
                                               .plan = plan,
                                               .attach = attach,
                                               .after_detaching = stop,
                                               .follows_targets = true};
