/*
 * The kernel does not run a probe's program inside itself: for a hit in an interrupt on top of it,
 * or in another task while it is preempted. It only counts these misses, for targets and others
 * alike.
 */
#include "sampler/event/event.h"

#include <bpf/bpf.h>

/* From 6.1 for a tracepoint, and from 6.7 for a kprobe. Before 6.1, a tracepoint's program nests.
 */
static uint64_t misses_of_program(const struct bpf_program *program)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof info;

    bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size);
    return info.recursion_misses;
}

/* From 6.7: the hits that came while the handler of any kprobe was running. */
static uint64_t misses_of_link(const struct bpf_link *link)
{
    const uint32_t kprobe = 3; /* BPF_PERF_EVENT_KPROBE */
    /* struct bpf_link_info, with its member perf_event.kprobe. */
    struct {
        uint32_t type, id, program, padding, event_type, unused;
        uint64_t name;
        uint32_t name_size, offset;
        uint64_t address, missed;
    } info = {0};
    uint32_t size = sizeof info;

    return bpf_obj_get_info_by_fd(bpf_link__fd(link), &info, &size) == 0 &&
                   info.type == BPF_LINK_TYPE_PERF_EVENT && info.event_type == kprobe
               ? info.missed
               : 0;
}

static void add_new(struct event *event, uint64_t *known, uint64_t total)
{
    if (total <= *known)
        return;
    event->finished[0].taken += total - *known;
    event->finished[0].lost[STACKRING_LOSS_NESTED] += total - *known;
    *known = total;
}

void stackring_event_count_misses(struct event *event)
{
    struct bpf_program *program;
    uint64_t of_programs = 0, of_links = 0;

    if (!event->links.count)
        return;
    bpf_object__for_each_program (program, event->walker.native.bpf)
        if (bpf_program__autoload(program) && bpf_program__type(program) == event->walker.type)
            of_programs += misses_of_program(program);
    vector_for_each (link, &event->links)
        of_links += misses_of_link(*link);
    add_new(event, &event->program_misses, of_programs);
    add_new(event, &event->link_misses, of_links);
}

/* Such an event is attached to all of them, and only its program tells them apart. */
static bool sees_every_system_call(const struct event *event)
{
    return event->kind == &stackring_event_lock ||
           event->walker.config.probe == SR_PROBE_SYSTEM_CALL;
}

void stackring_event_warn_of_misses(struct events *events, struct event *event,
                                    const struct sr_counts *counts)
{
    bool is_throttled = stackring_cpus_throttled(events->cpus, event->id) != 0;

    if (load_acquire(&event->walker.settings->dropped_halves) &&
        event_may_warn(event, WARNED_OF_HALVES))
        stackring_output_warn(
            events->output, STACKRING_WARNING_HITS_MISSED, 0,
            "%.256s had no room to record the ends of some waits or blocks, so their "
            "weights, or the memory in use, are wrong; read the ring sooner",
            event->name);
    if ((!is_throttled && counts->lost[STACKRING_LOSS_NESTED] <= event->inherited_misses) ||
        !event_may_warn(event, WARNED_OF_MISSES))
        return;
    if (is_throttled)
        stackring_output_warn(events->output, STACKRING_WARNING_HITS_MISSED, 0,
                              "the kernel has paused the %s at times, so %.64s has too few "
                              "samples; lower the rate, or raise kernel.perf_event_max_sample_rate",
                              event->kind->unit == STACKRING_UNIT_NANOSECONDS ? "clock" : "counter",
                              event->name);
    else
        stackring_output_warn(
            events->output, STACKRING_WARNING_HITS_MISSED, 0,
            "%.256s was hit while that CPU was in the middle of a sample; such hits "
            "are counted as lost (nested), and may include some of non-targets%s",
            event->name, sees_every_system_call(event) ? ", and of other system calls" : "");
}
