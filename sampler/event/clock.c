/* cpu and perf:cpu-clock: a sample at each tick of each CPU's clock. */
#include "base/file.h"
#include "sampler/checks/checks.h"
#include "sampler/event/event.h"

enum {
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

struct counter_plan stackring_clock_plan(const struct walker *walker, program_id program,
                                         uint64_t period_ns)
{
    return (struct counter_plan){.type = PERF_TYPE_SOFTWARE,
                                 .config = PERF_COUNT_SW_CPU_CLOCK,
                                 .period = period_ns,
                                 .program = bpf_program__fd(walker_program(walker, program)),
                                 .excludes_idle = true};
}

int stackring_clock_start(struct events *events, uint32_t key, struct counter_plan plan,
                          struct stackring_error *error)
{
    int result = stackring_cpus_start_counter(events->cpus, key, plan);

    return result < 0 ? stackring_diagnose("start the CPU clock", -result, "", error) : 0;
}

static int attach(struct events *events, struct event *event, struct stackring_error *error)
{
    const struct walker *walker = &event->walker;
    struct counter_plan plan = stackring_clock_plan(
        walker, walker->has_tail_calls ? PROGRAM(sr_on_cpu_clock) : PROGRAM(sr_on_lone_tick),
        stackring_event_least_period(event));

    plan.excludes_idle = !stackring_targets_have_idle(events->targets, event_targets(event));
    plan.timer_program = walker_program(walker, PROGRAM(sr_on_timer));
    plan.statuses = walker_status(walker, 0);
    plan.settings = walker->settings;
    return stackring_clock_start(events, event->id, plan, error);
}

static void stop(struct events *events, struct event *event)
{
    stackring_cpus_stop_counter(events->cpus, event->id);
}

/* A kind that has a least period takes one from the options, in place of the frequency. */
static int choose_rate(const struct event_kind *kind, const struct stackring_event_options *options,
                       struct setting *setting, struct stackring_error *error)
{
    return kind->least_period && options->period
               ? stackring_event_choose_period(kind, options, setting, error)
               : stackring_clock_period(options->frequency, &setting->period, error);
}

const struct event_kind stackring_event_cpu = {"cpu",
                                               .unit = STACKRING_UNIT_NANOSECONDS,
                                               .choose_rate = choose_rate,
                                               .plan = plan,
                                               .attach = attach,
                                               .after_detaching = stop,
                                               .follows_targets = true};

const struct event_kind stackring_event_perf_clock = {"perf",
                                                      .unit = STACKRING_UNIT_NANOSECONDS,
                                                      .least_period = 1000000000 / MAX_FREQUENCY,
                                                      .choose_rate = choose_rate,
                                                      .plan = plan,
                                                      .attach = attach,
                                                      .after_detaching = stop,
                                                      .follows_targets = true};
