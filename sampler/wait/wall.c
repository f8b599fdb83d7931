/* wall: see bpf/events/wall.h. */
#include "sampler/wait/waits.h"

#include <bpf/bpf.h>

/*
 * Two clocks share the ticks in the golden ratio. A program can then fall into step with only one,
 * and one that runs at the rate that was asked for does with neither.
 */
static const double clock_shares[] = {0.6180339887, 0.3819660113};

static int choose_rate(const struct event_kind *kind, const struct stackring_event_options *options,
                       struct setting *setting, struct stackring_error *error)
{
    int result = stackring_event_choose_period(kind, options, setting, error);

    setting->wait_period = setting->period;
    return result ?: stackring_clock_period(options->frequency, &setting->period, error);
}

/* A tick can interrupt the sample of a resumption or an exit, so the samples may overlap. */
static int plan(struct event *event, struct walker_plan *plan, struct stackring_error *error)
{
    *plan =
        (struct walker_plan){BPF_PROG_TYPE_RAW_TRACEPOINT,
                             {PROGRAM(sr_on_switch), PROGRAM(sr_on_resume), PROGRAM(sr_on_death)},
                             .probe = SR_PROBE_TRACEPOINT,
                             .counts_running = true,
                             .has_threads = true,
                             .has_waits = true,
                             .companions = {PROGRAM(sr_on_describe), PROGRAM(sr_on_birth)}};
    return stackring_waits_open(event, error);
}

static const struct walker_plan tick_plan = {.type = BPF_PROG_TYPE_PERF_EVENT,
                                             {PROGRAM(sr_on_wall_tick)}};

static int start_clocks(struct events *events, struct event *event, struct stackring_error *error)
{
    uint64_t period = stackring_event_least_period(event);
    int result = 0;

    store_release(&event->walker.settings->counter_period, period);
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(clock_shares); i++)
        result = stackring_clock_start(
            events, counter_key(event->id, i),
            stackring_clock_plan(&event->ticks, PROGRAM(sr_on_wall_tick),
                                 (uint64_t)((double)period / clock_shares[i])),
            error);
    return result;
}

/* The sampler's own hook on sched_wakeup_new runs first, so a child is a target by then. */
static int follow_lives(struct event *event, struct stackring_error *error)
{
    return stackring_event_attach_tracepoint(event, PROGRAM(sr_on_birth), "sched_wakeup_new", error)
               ?: stackring_event_attach_tracepoint(event, PROGRAM(sr_on_death),
                                                    "sched_process_exit", error);
}

static int attach(struct events *events, struct event *event, struct stackring_error *error)
{
    bool is_new = !event->links.count;
    int result =
        stackring_switches_attach(events, event, error) ?: start_clocks(events, event, error);

    if (result < 0 || !is_new)
        return result;
    result = follow_lives(event, error);
    /* The time of every thread, running or waiting, counts from this one instant. */
    stackring_waits_retarget(events, event);
    for (size_t slot = 0; slot < walker_slots(&event->walker); slot++)
        walker_status(&event->walker, slot)->seen_ns = event->waits->retargeted_ns;
    return result;
}

/* Sends what no tick has drawn of a thread's time on a CPU, which the kernel no longer counts. */
static void send_rest(struct events *events, struct event *event, const struct listed_wait *listed,
                      uint64_t end_ns)
{
    const struct sr_wait *wait = &listed->wait;
    bool is_running = !wait->since_ns && wait->counted_ns && wait->counted_ns < end_ns;
    uint64_t weight = wait->unsampled_ns + (is_running ? end_ns - wait->counted_ns : 0);

    /* An entry can outlast its target if the thread wakes just as that is removed. */
    if (weight && map_get(&events->targets->by_id, wait->target) &&
        !stackring_thread_sample_between_ticks(events, event, listed, weight)) {
        event->finished[0].taken++;
        event->finished[0].lost[STACKRING_LOSS_BACKLOG]++;
    }
}

/* For the threads that are not among those targets'. */
static void send_rests(struct events *events, struct event *event, struct target_choice staying,
                       uint64_t end_ns)
{
    wait_vector threads = stackring_waits_list(events, event);

    stackring_sideband_sync(events->processes);
    vector_for_each (listed, &threads) {
        if (target_is_chosen(map_get(&events->targets->by_id, listed->wait.target), staying))
            continue;
        send_rest(events, event, listed, end_ns);
        /* A wait keeps its entry until it has been completed. */
        if (!listed->wait.since_ns)
            bpf_map_delete_elem(WALKER_MAP(&event->walker, sr_threads), &listed->key);
    }
    vector_free(&threads);
}

static void after_narrowing(struct events *events, struct event *event)
{
    send_rests(events, event, event_targets(event), stackring_programs_now(events->programs));
    stackring_waits_complete_left(events, event);
}

static void after_detaching(struct events *events, struct event *event)
{
    for (size_t i = 0; i < ARRAY_SIZE(clock_shares); i++)
        stackring_cpus_stop_counter(events->cpus, counter_key(event->id, i));
    /* It has no end if it has never started, or if the sampler is being closed. */
    if (event->waits->end_ns)
        send_rests(events, event, (struct target_choice){0}, event->waits->end_ns);
    stackring_waits_complete_all(events, event);
}

const struct event_kind stackring_event_wall = {
    "wall",
    .unit = STACKRING_UNIT_NANOSECONDS,
    .period = DEFAULT_WAIT_PERIOD_NS,
    .least_period = 1,
    .choose_rate = choose_rate,
    .plan = plan,
    .attach = attach,
    .follows_targets = true,
    .second_plan = &stackring_resumption_plan,
    .tick_plan = &tick_plan,
    .free = stackring_waits_close,
    .tend = stackring_waits_tend,
    .before_narrowing = stackring_waits_adopt_all,
    .after_narrowing = after_narrowing,
    .before_detaching = stackring_waits_adopt_all,
    .after_detaching = after_detaching,
};
