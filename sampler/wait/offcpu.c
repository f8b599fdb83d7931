/* offcpu: see bpf/events/offcpu.h. */
#include "base/text.h"
#include "libring/symbolize/kernel.h"
#include "sampler/wait/waits.h"

#include <bpf/libbpf.h>

/*
 * Interrupts are off while the scheduler switches, and no other switch can come before it resumes.
 */
static int plan(struct event *event, struct walker_plan *plan, struct stackring_error *error)
{
    *plan = (struct walker_plan){BPF_PROG_TYPE_RAW_TRACEPOINT,
                                 {PROGRAM(sr_on_switch), PROGRAM(sr_on_resume)},
                                 .probe = SR_PROBE_TRACEPOINT,
                                 .never_overlaps = true,
                                 .has_threads = true,
                                 .has_waits = true,
                                 .companions = {PROGRAM(sr_on_describe)}};
    return stackring_waits_open(event, error);
}

const struct walker_plan stackring_resumption_plan = {.type = BPF_PROG_TYPE_KPROBE,
                                                      {PROGRAM(sr_on_resume)}};

/* The tracepoint came with Linux 6.15. With neither hook, every switch is sampled as it begins. */
static bool attach_to_resumption(struct events *events, struct event *event)
{
    if (stackring_event_attach_tracepoint(event, PROGRAM(sr_on_resume), "sched_exit_tp", NULL) == 0)
        return true;
    if (!stackring_has_kprobes())
        return false;
    /* The compiler adds a suffix such as ".isra.0" to the name. */
    kallsyms_for_each (symbol)
        if (starts_with(symbol.name, "finish_task_switch") && !strstr(symbol.name, ".cold"))
            return stackring_event_want_second(events, event, true) &&
                   stackring_event_keep(event,
                                        bpf_program__attach_kprobe(
                                            walker_program(&event->second, PROGRAM(sr_on_resume)),
                                            false, symbol.name),
                                        symbol.name, NULL) == 0;
    return false;
}

int stackring_switches_attach(struct events *events, struct event *event,
                              struct stackring_error *error)
{
    int result = 0;

    if (!event->links.count) {
        event->walker.settings->can_resume = attach_to_resumption(events, event);
        result =
            stackring_event_attach_tracepoint(event, PROGRAM(sr_on_switch), "sched_switch", error);
    }
    stackring_waits_retarget(events, event);
    return result;
}

const struct event_kind stackring_event_offcpu = {
    "offcpu",
    .unit = STACKRING_UNIT_NANOSECONDS,
    .period = DEFAULT_WAIT_PERIOD_NS,
    .least_period = 1,
    .plan = plan,
    .attach = stackring_switches_attach,
    .follows_targets = true,
    .second_plan = &stackring_resumption_plan,
    .free = stackring_waits_close,
    .tend = stackring_waits_tend,
    .before_narrowing = stackring_waits_adopt_all,
    .after_narrowing = stackring_waits_complete_left,
    .before_detaching = stackring_waits_adopt_all,
    .after_detaching = stackring_waits_complete_all,
};
