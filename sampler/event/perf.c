/* perf:NAME, but for perf's clocks: see bpf/events/counter.h. */
#include "base/minmax.h"
#include "sampler/checks/checks.h"
#include "sampler/event/event.h"
#include "sampler/perf/names.h"

enum {
    CHECK_NS = 1000000000
};

static struct generic_event generic_of(const struct event *event)
{
    struct generic_event generic;

    stackring_generic_event_find(event->argument, &generic);
    return generic;
}

static int choose_rate(const struct event_kind *kind, const struct stackring_event_options *options,
                       struct setting *setting, struct stackring_error *error)
{
    setting->frequency = options->period ? 0 : options->frequency ?: DEFAULT_FREQUENCY;
    return stackring_event_choose_period(kind, options, setting, error);
}

static int plan(struct event *event, struct walker_plan *plan, struct stackring_error *error)
{
    *plan = (struct walker_plan){BPF_PROG_TYPE_PERF_EVENT,
                                 {PROGRAM(sr_on_overflow)},
                                 .never_overlaps = true,
                                 .may_be_in_nmi = true};
    return 0;
}

/* One hardware counter serves all settings: at the least fixed period, or the highest frequency. */
static void meet_setting(struct counter_plan *plan, const struct setting *setting)
{
    if (setting->period && !setting->frequency)
        plan->period = MIN(plan->period ?: UINT64_MAX, setting->period);
    plan->frequency = plan->period ? 0 : MAX(plan->frequency, setting->frequency);
}

static int explain(const struct event *event, bool is_hardware, int code,
                   struct stackring_error *error)
{
    if (code == EBUSY)
        return fail(error, code,
                    "no hardware counter is free for %s; sample fewer hardware events at once, or "
                    "stop what else holds them, such as perf or kernel.nmi_watchdog",
                    event->name);
    if (code != ENOENT && code != ENODEV && code != EOPNOTSUPP && code != EINVAL)
        return stackring_diagnose("open a perf event", code, "", error);
    if (!is_hardware)
        return fail(error, EOPNOTSUPP, "this kernel has no %s; use a later one", event->name);
    return fail(error, EOPNOTSUPP,
                "this machine has no hardware counter that can sample %s%s, and a virtual machine "
                "often has none at all; use cpu, or an event that 'perf list' shows here",
                event->name, code == EINVAL ? " at this rate" : "");
}

static int attach(struct events *events, struct event *event, struct stackring_error *error)
{
    struct generic_event generic = generic_of(event);
    bool is_hardware = generic.type != PERF_TYPE_SOFTWARE;
    struct counter_plan plan = {
        .type = generic.type,
        .config = generic.config,
        .period = !is_hardware,
        .program = bpf_program__fd(walker_program(&event->walker, PROGRAM(sr_on_overflow))),
        .statuses = walker_status(&event->walker, 0),
        .settings = event->walker.settings,
    };

    meet_setting(&plan, &event->general);
    map_for_each (entry, &event->own)
        meet_setting(&plan, entry->value);
    /* The kernel's limit on frequencies is the clock's too. It does not hold for software events.
     */
    if (plan.frequency && stackring_clock_period(plan.frequency, &(uint64_t){0}, error) < 0)
        return -ERANGE;

    int result = stackring_cpus_start_counter(events->cpus, event->id, plan);

    return result < 0 ? explain(event, is_hardware, -result, error) : 0;
}

static void check(struct events *events, struct event *event)
{
    struct perf_counter *counter = map_get(&events->cpus->counters, event->id);

    if (counter && !stackring_counter_check(counter) && event_may_warn(event, WARNED_OF_COUNTER))
        stackring_output_warn(events->output, STACKRING_WARNING_HITS_MISSED, 0,
                              "the hardware counter of %s has stopped at times, so its total is "
                              "too low; stop what else uses the counters",
                              event->name);
}

static void tend(struct events *events, struct event *event)
{
    if (events->timeline->synced_ns < event->check_ns)
        return;
    event->check_ns = events->timeline->synced_ns + CHECK_NS;
    check(events, event);
}

static void stop(struct events *events, struct event *event)
{
    stackring_cpus_stop_counter(events->cpus, event->id);
}

const struct event_kind stackring_event_perf = {
    "perf",
    "perf:NAME",
    .unit = STACKRING_UNIT_COUNT,
    .period = 1,
    .least_period = 1,
    .choose_rate = choose_rate,
    .plan = plan,
    .attach = attach,
    .follows_targets = true,
    .tend = tend,
    .before_detaching = check,
    .after_detaching = stop,
};
