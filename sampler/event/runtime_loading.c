/*
 * Adds a runtime's walker to events that are loaded already, once a target has that runtime. Until
 * then the kernel's tail call fails, and it defers the samples that reach the runtime's code.
 *
 * The sampler names those only if they have their witness. The verifier takes longer for a whole
 * walker than a runtime does to start, so the program that only takes the witness comes first.
 */
#include "sampler/event/event.h"
#include "sampler/kernel/libbpf_log.h"

struct runtime_job {
    struct job job;
    struct event *event;
    struct walker *walker; /* one of the event's */
    uint32_t number;
    bool is_at_witness;
    struct runtime_programs loaded;
};

void stackring_event_warn_of_runtime(struct events *events, struct event *event,
                                     const struct walker *walker, uint32_t number)
{
    const struct runtime_programs *programs = walker_runtime(walker, number);

    if (!programs || !programs->failure.message[0] ||
        (event->failed_runtimes & runtime_bit(number)))
        return;
    event->failed_runtimes |= runtime_bit(number);
    stackring_output_warn(
        events->output, STACKRING_WARNING_EVENT_UNAVAILABLE, 0, "%.64s will have no %s frames: %s",
        event->name, stackring_plugins[number - 1].runtime->language, programs->failure.message);
}

static void load(struct job *header)
{
    const struct events *events = header->owner;
    struct runtime_job *job = (struct runtime_job *)header;
    struct logger logger = logger_of(&events->common->options);
    const struct logger *outer = stackring_libbpf_log_begin(&logger);

    if (job->is_at_witness)
        stackring_walker_load_witness(job->walker, job->number);
    else
        stackring_walker_load_runtime(job->walker, &job->walker->native, job->number, &job->loaded);
    stackring_libbpf_log_end(outer);
}

/* It holds no descriptor, as a runtime with probes is loaded ahead. */
static void free_job(struct job *job)
{
    free(job);
}

/* A witness is light, so that it waits for no large table. */
static void submit(struct events *events, struct runtime_job *job, bool is_at_witness)
{
    job->is_at_witness = is_at_witness;
    job->job.weight = is_at_witness ? LIGHT_JOB : MEDIUM_JOB;
    stackring_workers_submit(events->workers, &job->job, events);
}

/* This warns at once, for the process that had the runtime may have gone by now. */
static void after_loading(struct job *header)
{
    struct events *events = header->owner;
    struct runtime_job *job = (struct runtime_job *)header;

    if (job->is_at_witness) {
        submit(events, job, false);
        return;
    }
    *walker_runtime(job->walker, job->number) = job->loaded;
    job->event->runtime_loads--;
    if (!events->timeline->is_stopped)
        stackring_event_warn_of_runtime(events, job->event, job->walker, job->number);
    free(job);
}

static bool needs_witness(const struct runtime *runtime)
{
    return (runtime->flags & SR_RUNTIME_HAS_WITNESS) || runtime->vouches_for_all;
}

static void load_lacking(struct events *events, struct event *event, struct walker *walker)
{
    runtime_set lacking = stackring_runtimes_needed(events->runtimes) & ~walker->tried;

    for (uint32_t number = 1; number <= walker->runtimes.count; number++) {
        if (!(lacking & runtime_bit(number)))
            continue;

        struct runtime_job *job = malloc(sizeof *job);

        if (!allocated(events->common, job))
            return;
        *job = (struct runtime_job){{load, after_loading, free_job}, event, walker, number};
        walker->tried |= runtime_bit(number);
        event->runtime_loads++;
        submit(events, job, event->is_on && needs_witness(stackring_plugins[number - 1].runtime));
    }
}

void stackring_event_load_runtimes(struct events *events, struct event *event)
{
    load_lacking(events, event, &event->walker);
    load_lacking(events, event, &event->ticks);
    if (event->second_state == SECOND_READY)
        load_lacking(events, event, &event->second);
}

void stackring_events_load_runtimes(struct events *events)
{
    vector_for_each (event, &events->all)
        if ((*event)->is_on)
            stackring_event_load_runtimes(events, *event);
}

bool stackring_events_are_loading(const struct events *events)
{
    vector_for_each (event, &events->all)
        if ((*event)->is_on && (*event)->runtime_loads)
            return true;
    return false;
}

bool stackring_events_lack_runtimes(const struct events *events)
{
    vector_for_each (event, &events->all)
        for (uint32_t number = 1; number <= (*event)->walker.runtimes.count; number++)
            if ((*event)->is_on && !((*event)->walker.tried & runtime_bit(number)))
                return true;
    return false;
}
