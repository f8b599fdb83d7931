/* Adds up what has become of an event's samples, and sends that to the stream. */
#include "sampler/event/event.h"

static void add_counts(struct sr_counts *total, const struct sr_counts *counts)
{
    total->written += load_acquire(&counts->written);
    total->deferred += load_acquire(&counts->deferred);
    for (size_t cause = 0; cause < SR_LOSS_CAUSES; cause++)
        total->lost[cause] += load_acquire(&counts->lost[cause]);
    /* Last, so that it is never less than the others together. */
    total->taken += load_acquire(&counts->taken);
}

void stackring_event_count(const struct event *event, unsigned which, struct sr_counts *total)
{
    add_counts(total, &event->finished[which]);
    for (size_t slot = 0; slot < walker_slots(&event->walker); slot++)
        add_counts(total, &walker_status(&event->walker, slot)->counts[which]);
}

void stackring_events_count(struct events *events, struct sr_counts *total)
{
    pthread_mutex_lock(&events->common->host_lock);
    for (unsigned which = 0; which < SR_EVENT_IDS; which++) {
        vector_for_each (event, &events->all)
            stackring_event_count(*event, which, total);
        vector_for_each (past, &events->past)
            add_counts(total, &past->counts[which]);
    }
    pthread_mutex_unlock(&events->common->host_lock);
}

struct sr_counts *stackring_events_counts(struct events *events, unsigned id)
{
    struct event *event = stackring_event_find(events, id);

    return &event->finished[id - event->id];
}

static void send_counts(struct events *events, struct event *event, unsigned which)
{
    struct encoder *encoder = &events->output->encoder;
    struct sr_counts counts = {0};

    stackring_event_count(event, which, &counts);
    stackring_event_warn_of_misses(events, event, &counts);

    struct stackring_counts head = {
        .event = (uint16_t)(event->id + which),
        .time_ns = events->timeline->synced_ns,
        .taken = counts.taken,
        .written = counts.written,
        .lost = counts_lost(&counts),
        .throttled = stackring_cpus_throttled(events->cpus, (uint16_t)(event->id + which)),
    };
    uint64_t sum = head.taken + head.written + head.lost + head.throttled;

    if (sum == event->reported[which])
        return;
    stackring_encode_head(encoder, STACKRING_RECORD_COUNTS, &head, sizeof head);
    stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_LOSSES, counts.lost,
                               sizeof counts.lost);
    if (stackring_output_send(events->output))
        event->reported[which] = sum;
}

void stackring_event_send_counts(struct events *events, struct event *event)
{
    stackring_event_count_misses(event);
    for (unsigned which = 0; which < event_id_count(event); which++)
        send_counts(events, event, which);
}
