/* Turns events on and off, and passes on to their kinds what happens in the sampler. */
#include "base/minmax.h"
#include "sampler/event/event.h"

#include <bpf/libbpf.h>

struct event *stackring_event_find(const struct events *events, unsigned id)
{
    vector_for_each (event, &events->all)
        if (id - (*event)->id < event_id_count(*event))
            return *event;
    return NULL;
}

static bool define_id(struct events *events, const struct event *event, uint16_t id,
                      const char *name)
{
    struct stackring_event head = {
        .id = id, .unit = event->kind->unit, .period = event->defined_period};

    stackring_encode_head(&events->output->encoder, STACKRING_RECORD_EVENT, &head, sizeof head);
    stackring_encode_text(&events->output->encoder, STACKRING_ATTRIBUTE_NAME, name);
    return stackring_output_send(events->output);
}

static bool define(struct events *events, struct event *event)
{
    const char *second_name = event->kind->second_name;
    uint64_t period = event->is_on ? event->period : 0;

    if (period == event->defined_period)
        return true;
    event->defined_period = period;
    /* The shim's path is only how it is done. */
    return define_id(events, event, event->id,
                     event->kind == &stackring_event_alloc ? event->kind->name : event->name) &&
           (!second_name || define_id(events, event, event->id + 1, second_name));
}

/* Samples start only once the event's definition is in the ring. */
static void start_if_defined(struct events *events, struct event *event)
{
    if (!event->is_on || event->has_started || !output_is_idle(events->output))
        return;
    event->has_started = true;
    pthread_mutex_lock(&events->common->host_lock);
    store_release(&event->walker.settings->is_on, !event->is_withdrawn);
    pthread_mutex_unlock(&events->common->host_lock);
}

void stackring_events_publish(struct events *events)
{
    vector_for_each (event, &events->all)
        start_if_defined(events, *event);
}

int stackring_event_fail_to_attach(int code, const char *what, struct stackring_error *error)
{
    return fail(error, code, "cannot attach to %s: %m; %s", what,
                code == EPERM || code == EACCES ? "run as root"
                : code == EMFILE                ? "raise ulimit -n"
                                                : "check its name, and that this kernel has it");
}

int stackring_event_keep(struct event *event, struct bpf_link *link, const char *what,
                         struct stackring_error *error)
{
    if (!link)
        return stackring_event_fail_to_attach(errno, what, error);
    if (vector_push(&event->links, link))
        return 0;
    bpf_link__destroy(link);
    return fail_no_memory(error);
}

int stackring_event_attach_tracepoint(struct event *event, program_id program, const char *name,
                                      struct stackring_error *error)
{
    char what[128];

    snprintf(what, sizeof what, "the tracepoint %s", name);
    return stackring_event_keep(
        event, bpf_program__attach_raw_tracepoint(walker_program(&event->walker, program), name),
        what, error);
}

static void set_on(struct events *events, struct event *event, bool is_on)
{
    bool has_waits = false;

    UNDER_HOST_LOCK(events->common, event->is_on = is_on);
    vector_for_each (other, &events->all)
        has_waits |= (*other)->is_on && (*other)->waits;
    events->processes->keeps_former_cgroups = has_waits;
}

static void prepare_to_turn_off(struct events *events, struct event *event)
{
    if (event->has_started && event->kind->before_detaching && !events->common->is_closing)
        event->kind->before_detaching(events, event);
    event->has_started = false;
}

static void detach(struct events *events, struct event *event)
{
    prepare_to_turn_off(events, event);
    set_on(events, event, false);
    __atomic_store_n(&event->walker.settings->is_on, false, __ATOMIC_SEQ_CST);
    stackring_event_count_misses(event);
    event->link_misses = 0;
    stackring_event_detach_soon(events, event);
    if (event->kind->after_detaching)
        event->kind->after_detaching(events, event);
    stackring_event_clear_settings(events, event);
}

void stackring_event_turn_off(struct events *events, struct event *event)
{
    detach(events, event);
    define(events, event);
}

int stackring_event_turn_on(struct events *events, struct event *event,
                            struct stackring_error *error)
{
    bool was_on = event->is_on;
    int result =
        was_on && !event->kind->follows_targets ? 0 : event->kind->attach(events, event, error);

    if (result < 0 && was_on)
        return result;
    set_on(events, event, result == 0);
    if (result == 0 && !define(events, event))
        result = fail_no_memory(error);
    if (result < 0) {
        stackring_event_turn_off(events, event);
        return result;
    }
    stackring_event_follow_processes(events, event);
    event->walker.settings->rate.period = event->period;
    start_if_defined(events, event);
    if (event->kind->tend)
        wake_sampler(events->common);
    return 0;
}

bool stackring_events_are_closing(const struct events *events)
{
    vector_for_each (event, &events->all)
        if ((*event)->is_on && (*event)->closings)
            return true;
    return false;
}

void stackring_events_retarget(struct events *events)
{
    struct stackring_error error;

    vector_for_each (event, &events->all) {
        if (!(*event)->is_on || !(*event)->kind->follows_targets)
            continue;
        if ((*event)->kind->attach(events, *event, &error) < 0)
            stackring_output_warn(events->output, STACKRING_WARNING_EVENT_UNAVAILABLE, 0, "%s",
                                  error.message);
        stackring_event_follow_processes(events, *event);
        if ((*event)->kind->tend)
            wake_sampler(events->common);
    }
}

void stackring_events_tend(struct events *events)
{
    events->next_ns = 0;
    vector_for_each (event, &events->all)
        if ((*event)->has_started && (*event)->kind->tend)
            (*event)->kind->tend(events, *event);
    if (events->expiry_ns)
        stackring_events_tend_within(
            events, events->expiry_ns - MIN(events->expiry_ns, events->timeline->synced_ns));
}

void stackring_events_tend_within(struct events *events, uint64_t delay_ns)
{
    events->next_ns = MIN(events->next_ns ?: UINT64_MAX, MAX(delay_ns, 1));
}

static void on_newcomer(struct events *events, const struct sr_newcomer *notice)
{
    struct event *event = stackring_event_find(events, notice->event);

    if (event && event->is_on && event->kind->on_newcomer)
        event->kind->on_newcomer(events, event, notice);
}

/* It joins the queue for the public ring, up to a limit. */
static void on_second_half(struct events *events, const struct sr_second_half *half)
{
    const size_t most_queued = events->common->shares.parked / 2;
    struct event *event = stackring_event_find(events, half->event);

    if (!event)
        return;
    stackring_encode_head(&events->output->encoder, half->record.type, &half->record,
                          half->record.head_size);
    if (events->output->queue.count > most_queued || !stackring_output_send(events->output))
        __atomic_fetch_add(&event->walker.settings->dropped_halves, 1, __ATOMIC_RELAXED);
}

void stackring_events_on_notice(struct events *events, const void *notice)
{
    uint32_t type = *(const uint32_t *)notice;

    if (type == SR_PRIVATE_THREAD_EXIT)
        stackring_placements_on_thread_exit(events, notice);
    else if (type == SR_PRIVATE_NEWCOMER)
        on_newcomer(events, notice);
    else if (type == SR_PRIVATE_SECOND_HALF)
        on_second_half(events, notice);
    else if (type == SR_PRIVATE_TARGET_EXIT)
        stackring_target_note_exit(events->targets,
                                   ((const struct sr_target_exit *)notice)->target);
}

void stackring_events_on_process_end(struct events *events, const struct process *process)
{
    vector_for_each (event, &events->all)
        if ((*event)->is_on && (*event)->kind->on_process_end)
            (*event)->kind->on_process_end(events, *event, process);
}

void stackring_events_stop(struct events *events)
{
    vector_for_each (event, &events->all)
        prepare_to_turn_off(events, *event);
    /* All at once, since completing an event's waits takes a while. */
    vector_for_each (event, &events->all)
        store_release(&(*event)->walker.settings->is_on, false);
    vector_for_each (event, &events->all)
        if ((*event)->is_on)
            detach(events, *event);
}

void stackring_events_free(struct events *events)
{
    vector_for_each (event, &events->all)
        stackring_event_destroy(events, *event);
    if (events->opening.event)
        stackring_event_destroy(events, events->opening.event);
    vector_for_each (past, &events->past)
        free(past->name);
    vector_free(&events->all);
    vector_free(&events->past);
    vector_free(&events->kernel_functions.by_name);
}

uint64_t stackring_events_oldest_walk_ns(const struct events *events)
{
    uint64_t oldest = UINT64_MAX;

    vector_for_each (event, &events->all) {
        for (size_t slot = 0; slot < walker_slots(&(*event)->walker); slot++) {
            uint64_t since = load_acquire(&walker_status(&(*event)->walker, slot)->walking_since);

            if (since)
                oldest = MIN(oldest, since);
        }
    }
    return oldest;
}
