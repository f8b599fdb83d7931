/* Loads an event's second walker, once that is wanted. */
#include "sampler/event/event.h"
#include "sampler/kernel/libbpf_log.h"

struct load_job {
    struct job job;
    struct event *event;
    runtime_set runtimes;
    int result;
    struct stackring_error error;
};

static void load_second(struct job *header)
{
    const struct events *events = header->owner;
    struct load_job *job = (struct load_job *)header;
    struct event *event = job->event;

    job->result = WITH_LIBBPF_LOG(
        logger_of(&events->common->options),
        stackring_walker_open_second(events->programs, &event->walker, event->kind->second_plan,
                                     job->runtimes, &event->second, &job->error));
}

static void note_outcome(struct events *events, const struct load_job *job)
{
    job->event->second_state = job->result < 0 ? SECOND_FAILED : SECOND_READY;
    if (job->result < 0)
        stackring_output_warn(events->output, STACKRING_WARNING_EVENT_UNAVAILABLE, 0,
                              "%.64s has to do without its probes: %s", job->event->name,
                              job->error.message);
}

static void free_job(struct job *job)
{
    free(job);
}

static void after_loading(struct job *header)
{
    struct events *events = header->owner;
    struct load_job *job = (struct load_job *)header;

    note_outcome(events, job);
    if (job->event->is_on) {
        stackring_event_load_runtimes(events, job->event);
        stackring_event_follow_processes(events, job->event);
    }
    free(job);
}

bool stackring_event_want_second(struct events *events, struct event *event, bool may_wait)
{
    if (event->second_state != SECOND_UNWANTED)
        return event->second_state == SECOND_READY;

    struct load_job *job = malloc(sizeof *job);

    if (!allocated(events->common, job))
        return false;
    *job = (struct load_job){{load_second, after_loading, free_job, MEDIUM_JOB, .owner = events},
                             event,
                             stackring_runtimes_needed(events->runtimes)};
    event->second_state = SECOND_LOADING;
    if (!may_wait) {
        stackring_workers_submit(events->workers, &job->job, events);
        return false;
    }
    load_second(&job->job);
    note_outcome(events, job);
    free(job);
    return event->second_state == SECOND_READY;
}
