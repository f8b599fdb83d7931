/* The counters that a host can list. */
#include "sampler/sampler.h"

struct counter {
    const char *name;
    uint64_t value;
};

static const char *const gauge_names[GAUGES] = {
    "throttled",   "sideband_losses", "unfollowed_forks", "processes",
    "modules",     "open_files",      "tables_built",     "table_bytes",
    "image_bytes", "mapping_bytes",   "parked_bytes",     "queued_bytes"};

void stackring_gauges_update(struct stackring_sampler *sampler)
{
    const uint64_t gauges[GAUGES] = {
        sampler->processes.sideband.throttled,
        sampler->processes.sideband.losses,
        load_acquire(&sampler->programs.control->unfollowed_forks),
        sampler->processes.latest.count,
        sampler->modules.count,
        sampler->modules.open_files,
        sampler->modules.tables.built,
        sampler->modules.tables.arena.used * sizeof(uint64_t),
        sampler->programs.arena_space.used * sizeof(uint64_t),
        sampler->processes.bytes,
        deferred_parked_bytes(&sampler->deferred),
        sampler->output.queue.count - sampler->output.sent,
    };

    UNDER_HOST_LOCK(&sampler->common, memcpy(sampler->gauges, gauges, sizeof gauges));
}

const char *stackring_counter_read(struct stackring_sampler *sampler, unsigned index,
                                   uint64_t *value)
{
    struct sr_counts counts = {0};

    stackring_events_count(&sampler->events, &counts);

    const struct counter counters[] = {
        {"taken", counts.taken},
        {"written", counts.written},
        {"lost", counts_lost(&counts)},
        {"lost_ring_full", counts.lost[STACKRING_LOSS_RING_FULL]},
        {"lost_too_large", counts.lost[STACKRING_LOSS_TOO_LARGE]},
        {"lost_ring_busy", counts.lost[STACKRING_LOSS_RING_BUSY]},
        {"lost_backlog", counts.lost[STACKRING_LOSS_BACKLOG]},
        {"lost_no_slot", counts.lost[STACKRING_LOSS_NO_SLOT]},
        {"lost_skipped", counts.lost[STACKRING_LOSS_SKIPPED]},
        {"lost_nested", counts.lost[STACKRING_LOSS_NESTED]},
        {"lost_unfollowed", counts.lost[STACKRING_LOSS_UNFOLLOWED]},
        {"late", counts.deferred},
    };

    if (index < ARRAY_SIZE(counters)) {
        *value = counters[index].value;
        return counters[index].name;
    }
    index -= ARRAY_SIZE(counters);
    if (index >= GAUGES)
        return NULL;
    *value = UNDER_HOST_LOCK(&sampler->common, sampler->gauges[index]);
    return gauge_names[index];
}
