/* offcpu and lock. */
#include "sampler/sampler.h"

#include <bpf/bpf.h>

static int plan_offcpu(struct event *event, struct walker_plan *plan, struct stackring_error *error)
{
    /* Interrupts are off while the scheduler switches. */
    *plan = (struct walker_plan){plan->event,
                                 BPF_PROG_TYPE_RAW_TRACEPOINT,
                                 {"sr_on_switch"},
                                 .probe = SR_PROBE_TRACEPOINT,
                                 .never_overlaps = true,
                                 .has_threads = true};
    return 0;
}

static int attach_offcpu(struct stackring_sampler *sampler, struct event *event,
                         struct stackring_error *error)
{
    return stackring_event_attach_tracepoint(event, "sr_on_switch", "sched_switch", error);
}

/* Forgets every thread. Those that are still asleep get the time so far. */
static void forget_threads(struct stackring_sampler *sampler, struct event *event)
{
    struct stackring_completion head = {.event = event->id,
                                        .time_ns = stackring_programs_now(&sampler->programs)};
    int map = event->walker.threads;
    struct sr_thread thread;

    for (uint64_t tid = 0, next, more = bpf_map_get_next_key(map, NULL, &tid) == 0; more;
         tid = next) {
        more = bpf_map_get_next_key(map, &tid, &next) == 0;
        if (bpf_map_lookup_elem(map, &tid, &thread) == 0 && bpf_map_delete_elem(map, &tid) == 0 &&
            thread.pair_key && thread.since_ns < head.time_ns) {
            head.weight = sr_sleep_weight(&thread, head.time_ns);
            head.pair_key = thread.pair_key;
            stackring_encode_head(&sampler->output.encoder, STACKRING_RECORD_COMPLETION, &head,
                                  sizeof head);
            stackring_output_send(sampler);
        }
    }
}

const struct event_kind stackring_event_offcpu = {
    "offcpu",      .unit = STACKRING_UNIT_NANOSECONDS, 250000, 1, plan_offcpu, attach_offcpu,
    forget_threads};

static int plan_lock(struct event *event, struct walker_plan *plan, struct stackring_error *error)
{
    *plan = (struct walker_plan){plan->event,
                                 BPF_PROG_TYPE_RAW_TRACEPOINT,
                                 {"sr_on_wait", "sr_on_waited"},
                                 .has_threads = true};
    return 0;
}

static int attach_lock(struct stackring_sampler *sampler, struct event *event,
                       struct stackring_error *error)
{
    return stackring_event_attach_tracepoint(event, "sr_on_waited", "sys_exit", error)
               ?: stackring_event_attach_tracepoint(event, "sr_on_wait", "sys_enter", error);
}

const struct event_kind stackring_event_lock = {
    "lock", .unit = STACKRING_UNIT_NANOSECONDS, 50000, 1, plan_lock, attach_lock, forget_threads};
