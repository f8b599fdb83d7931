/* What becomes of an event that is off: see event.h. */
#include "sampler/event/event.h"

#include <bpf/libbpf.h>

enum {
    MOST_KEPT = 4 /* drained events that stay loaded */
};

#define KEPT_NS 10000000000

/* Work for the closing worker, on descriptors that the job owns. */
struct detachment {
    struct job job;
    struct event *event;
    link_vector links;
    placement_vector placements;
};

static void close_all(link_vector *links, placement_vector *placements)
{
    vector_for_each (link, links)
        bpf_link__destroy(*link);
    vector_free(links);
    vector_for_each (placement, placements)
        stackring_placement_close(*placement);
    vector_free(placements);
}

static void run_detachment(struct job *header)
{
    struct detachment *job = (struct detachment *)header;

    close_all(&job->links, &job->placements);
}

static void free_detachment(struct job *job)
{
    run_detachment(job);
    free(job);
}

static void begin_draining(struct events *events, struct event *event)
{
    event->quiet_ns = events->timeline->awaited_ns = stackring_programs_now(events->programs);
}

void stackring_event_note_closed(struct events *events, struct event *event)
{
    event->closings--;
    if (!event->is_on)
        begin_draining(events, event);
}

static void after_detachment(struct job *job)
{
    stackring_event_note_closed(job->owner, ((struct detachment *)job)->event);
    free(job);
}

void stackring_event_detach_soon(struct events *events, struct event *event)
{
    bool needs_worker =
        !events->common->is_closing && (event->links.count || event->placements.count);
    struct detachment *job = needs_worker ? malloc(sizeof *job) : NULL;

    if (!job) {
        close_all(&event->links, &event->placements);
        begin_draining(events, event);
        return;
    }
    *job = (struct detachment){{run_detachment, after_detachment, free_detachment, CLOSING_JOB},
                               event,
                               event->links,
                               event->placements};
    event->links = (link_vector){0};
    event->placements = (placement_vector){0};
    event->closings++;
    stackring_workers_submit(events->workers, &job->job, events);
}

bool stackring_event_is_drained(const struct events *events, const struct event *event)
{
    return !event->is_on && !event->closings && event->second_state != SECOND_LOADING &&
           !event->runtime_loads && events->timeline->watermark_ns > event->quiet_ns;
}

void stackring_event_destroy(struct events *events, struct event *event)
{
    /* It has links only if it is the parent's. libbpf would disable their probes for both. */
    vector_for_each (link, &event->links) {
        close(bpf_link__fd(*link));
        bpf_link__disconnect(*link);
    }
    /* Before its programs, which older kernels would free under a uprobe that is running them. */
    close_all(&event->links, &event->placements);
    budget_give(&events->common->shares.maps, event->walker.bytes);
    stackring_walker_close(&event->second);
    stackring_walker_close(&event->ticks);
    stackring_walker_close(&event->walker);
    if (event->kind->free)
        event->kind->free(event);
    stackring_map_free(&event->own, free);
    vector_free(&event->starting);
    free(event);
}

static bool move_to_past(struct events *events, const struct event *event, struct past_event past)
{
    size_t index = 0;

    if (!vector_push(&events->past, past))
        return false;
    while (events->all.items[index] != event)
        index++;
    vector_remove(&events->all, index, 1);
    return true;
}

bool stackring_event_retire(struct events *events, struct event *event)
{
    struct past_event past = {event->id, event->kind, strdup(event->name)};

    stackring_event_send_counts(events, event);
    for (unsigned which = 0; which < SR_EVENT_IDS; which++)
        stackring_event_count(event, which, &past.counts[which]);
    if (allocated(events->common,
                  past.name && UNDER_HOST_LOCK(events->common, move_to_past(events, event, past))))
        return true;
    free(past.name);
    return false;
}

void stackring_events_retire(struct events *events, bool takes_all)
{
    size_t kept = 0;

    for (size_t i = events->all.count; i--;) {
        struct event *event = events->all.items[i];

        if (stackring_event_is_drained(events, event) &&
            (takes_all || event->quiet_ns + KEPT_NS < events->timeline->synced_ns ||
             ++kept > MOST_KEPT) &&
            stackring_event_retire(events, event))
            stackring_event_destroy(events, event);
    }
}
