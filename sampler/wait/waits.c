/* Keeps track of the waits that the kernel has no sample for yet. */
#include "sampler/wait/waits.h"
#include "base/minmax.h"

#include <bpf/bpf.h>
#include <sys/syscall.h>

enum {
    MILLISECOND = 1000000,
    SWEEP_NS = 100 * MILLISECOND, /* also the age at which a wait is adopted */
    RETRY_NS = 10 * MILLISECOND,
    AUDIT_NS = 1000 * MILLISECOND,
    LONGEST_POLL_NS = 10 * MILLISECOND,
    MAX_IDLE_SITES = 1 << 16,
};

struct settled_wait {
    enum adoption outcome;
    uint64_t since_ns;
    uint32_t pid;
    unsigned absences; /* from the latest lists */
};

static uint64_t adoption_key(const struct listed_wait *listed)
{
    return sr_adoption_key(listed->key, listed->wait.since_ns);
}

wait_vector stackring_waits_list(struct events *events, const struct event *event)
{
    enum {
        BATCH = 128
    };
    union sr_thread threads[BATCH];
    uint64_t keys[BATCH], batch = 0;
    wait_vector waits = {0};
    int result = 0;

    for (void *from = NULL; result == 0; from = &batch) {
        uint32_t count = BATCH;

        result = bpf_map_lookup_batch(WALKER_MAP(&event->walker, sr_threads), from, &batch, keys,
                                      threads, &count, NULL);
        for (uint32_t i = 0; (result == 0 || result == -ENOENT) && i < count; i++)
            allocated(events->common,
                      vector_push(&waits, (struct listed_wait){keys[i], threads[i].wait}));
    }
    return waits;
}

static void remove_entry(const struct event *event, uint64_t key)
{
    bpf_map_delete_elem(WALKER_MAP(&event->walker, sr_threads), &key);
}

/* Unless the thread has begun another wait meanwhile. */
static void remove_stale(const struct event *event, const struct listed_wait *listed)
{
    union sr_thread now;

    if (bpf_map_lookup_elem(WALKER_MAP(&event->walker, sr_threads), &listed->key, &now) == 0 &&
        now.wait.since_ns == listed->wait.since_ns && now.wait.tid == listed->wait.tid)
        remove_entry(event, listed->key);
}

bool stackring_wait_is_going_on(struct events *events, const struct sr_deferred *record)
{
    const struct event *event = stackring_event_find(events, record->sample.event);
    union sr_thread now;

    if (bpf_map_lookup_elem(WALKER_MAP(&event->walker, sr_threads), &record->waiter, &now) != 0)
        return false;
    /* An event that has been turned off no longer notes that a wait ends. */
    return now.wait.since_ns && now.wait.since_ns <= record->sample.time_ns &&
           event->walker.settings->is_on;
}

static void complete(struct events *events, unsigned event, uint64_t pair_key, uint64_t since_ns,
                     uint64_t end_ns)
{
    struct stackring_completion head = {.event = (uint16_t)event,
                                        .time_ns = end_ns,
                                        .weight = end_ns > since_ns ? end_ns - since_ns : 0,
                                        .pair_key = pair_key};

    stackring_encode_head(&events->output->encoder, STACKRING_RECORD_COMPLETION, &head,
                          sizeof head);
    stackring_output_send(events->output);
}

/* The wait is over as far as the event goes, and has had no sample. */
static void count_loss(struct event *event)
{
    event->finished[0].taken++;
    event->finished[0].lost[STACKRING_LOSS_BACKLOG]++;
}

/* Forgets a settled wait. If it was adopted and the kernel has not completed it, this does. */
static void unsettle(struct events *events, struct event *event, uint64_t key, uint64_t end_ns)
{
    struct settled_wait *settled = stackring_map_remove(&event->waits->settled, key);

    if (settled->outcome == ADOPTION_DONE &&
        bpf_map_delete_elem(WALKER_MAP(&event->walker, sr_adopted), &key) == 0)
        for (unsigned i = 0; i < event_id_count(event); i++)
            complete(events, event->id + i, key, settled->since_ns, end_ns);
    free(settled);
}

/* Those that have been absent that often or, with a pid, that process's. */
static void unsettle_some(struct events *events, struct event *event, unsigned absences,
                          uint32_t pid, uint64_t end_ns)
{
    struct map *all = &event->waits->settled;
    struct map_entry *entry;

    /* A removal may move a later entry into the same place. */
    for (size_t at = 0; (entry = map_next(all, at));) {
        const struct settled_wait *settled = entry->value;

        at = (size_t)(entry - all->entries);
        if (pid ? settled->pid == pid && settled->since_ns < end_ns : settled->absences >= absences)
            unsettle(events, event, entry->key, end_ns);
        else
            at++;
    }
}

/* A thread that waits at the same depth of its stack, for the same object, is in the same code. */
static uintptr_t site_of(const struct sr_wait *wait)
{
    return sr_mix(wait->sp, wait->address / 64) | 1;
}

static void note_idle_site(struct events *events, struct waits *waits,
                           const struct listed_wait *listed)
{
    const struct process *process = map_get(&events->processes->latest, listed->wait.pid);

    if (waits->idle_sites.count == MAX_IDLE_SITES)
        stackring_map_free(&waits->idle_sites, NULL);
    /* Such a runtime's threads wait for its locks in the same code as for anything else. */
    if (!process || !stackring_runtimes_have(process, SR_RUNTIME_HAS_LOCKS))
        stackring_map_put_number(&waits->idle_sites, listed->key, site_of(&listed->wait));
}

/* False if it is to be tried again. */
static bool settle(struct events *events, struct event *event, const struct listed_wait *listed,
                   bool is_last)
{
    struct waits *waits = event->waits;
    struct settled_wait *settled = map_get(&waits->settled, adoption_key(listed));

    /*
     * Its place comes first, for nothing else would complete a wait that the kernel loses sight of.
     */
    if (!settled &&
        !allocated(events->common, (settled = malloc(sizeof *settled)) &&
                                       map_put(&waits->settled, adoption_key(listed), settled))) {
        free(settled);
        return false;
    }
    *settled = (struct settled_wait){ADOPTION_DECLINED, listed->wait.since_ns, listed->wait.pid};
    if (!is_last && map_get_number(&waits->idle_sites, listed->key) == site_of(&listed->wait))
        return true;

    enum adoption outcome = stackring_wait_adopt(events, event, listed, is_last);

    /* Its process may have been found to have ended. */
    settled = map_get(&waits->settled, adoption_key(listed));
    if (settled)
        settled->outcome = outcome;
    if (outcome == ADOPTION_IDLE)
        note_idle_site(events, waits, listed);
    if (outcome == ADOPTION_STALE && listed->wait.waiter == SR_WAITER_THREAD)
        remove_stale(event, listed);
    return outcome != ADOPTION_LATER;
}

bool stackring_waiter_has_gone(const struct sr_wait *wait)
{
    return syscall(SYS_tgkill, wait->pid, wait->tid, 0) != 0 && errno == ESRCH;
}

/* Whether the wait is to be adopted now. */
static bool is_due(struct event *event, const struct listed_wait *listed, uint64_t now,
                   bool is_last)
{
    const struct sr_wait *wait = &listed->wait;
    struct settled_wait *settled = map_get(&event->waits->settled, adoption_key(listed));

    /* A thread that is killed in its wait leaves one that a signal has broken off. */
    if (!wait->since_ns && event->walker.config.classifies_waits && stackring_waiter_has_gone(wait))
        remove_stale(event, listed);
    if (!wait->since_ns || wait->pair_key)
        return false;
    if (settled) {
        settled->absences = 0;
        return settled->outcome == ADOPTION_LATER ||
               (is_last && settled->outcome == ADOPTION_DECLINED);
    }
    if (now >= wait->since_ns + (is_last || wait->is_older ? SR_LEAST_ADOPTED_NS : SWEEP_NS))
        return true;
    event->waits->has_unsettled = true;
    return false;
}

static void sweep(struct events *events, struct event *event, uint64_t now, bool is_last)
{
    struct waits *waits = event->waits;
    size_t kept = 0;

    __atomic_store_n(&event->walker.settings->has_unsampled_waits, false, __ATOMIC_SEQ_CST);
    waits->has_unsettled = false;
    waits->audit_ns = now + AUDIT_NS;
    map_for_each (entry, &waits->settled)
        ((struct settled_wait *)entry->value)->absences++;
    vector_free(&waits->queue);
    waits->queue = stackring_waits_list(events, event);
    vector_for_each (listed, &waits->queue)
        if (is_due(event, listed, now, is_last))
            waits->queue.items[kept++] = *listed;
    waits->queue.count = kept;
    /* The kernel takes a wait out of the list a moment before it completes it. */
    unsettle_some(events, event, 3, 0, now);
}

struct older_search {
    struct events *events;
    const struct event *event;
};

static void enter_if_waiting(void *context, uint32_t tid, int directory)
{
    const struct older_search *search = context;

    stackring_thread_describe(search->events, search->event, directory,
                              search->event->waits->older_since_ns);
}

static void find_older_waits(struct events *events, struct event *event)
{
    struct older_search search = {events, event};
    pid_vector pids = {0};

    allocated(events->common, stackring_targets_list(events->targets, event_targets(event), &pids));
    vector_for_each (pid, &pids)
        stackring_threads_visit(events->processes, (uint32_t)*pid, enter_if_waiting, &search);
    vector_free(&pids);
    event->waits->due_ns = event->waits->older_since_ns + SR_LEAST_ADOPTED_NS;
    event->waits->older_since_ns = 0;
}

void stackring_waits_retarget(struct events *events, struct event *event)
{
    event->waits->older_since_ns = event->waits->retargeted_ns =
        stackring_programs_now(events->programs);
}

static bool has_news(const struct event *event)
{
    return event->waits->has_unsettled ||
           load_acquire(&event->walker.settings->has_unsampled_waits);
}

void stackring_waits_tend(struct events *events, struct event *event)
{
    struct waits *waits = event->waits;

    if (waits->older_since_ns)
        find_older_waits(events, event);

    uint64_t now = stackring_programs_now(events->programs);

    if (!waits->queue.count && now >= waits->due_ns &&
        (has_news(event) || (waits->settled.count && now >= waits->audit_ns))) {
        waits->due_ns = now + SWEEP_NS;
        sweep(events, event, now, false);
    }
    /* A sample that found the ring full would be lost, and its wait with it. */
    if (!output_is_idle(events->output))
        return;
    if (waits->queue.count)
        stackring_sideband_sync(events->processes);
    while (waits->queue.count && stackring_programs_now(events->programs) < now + LONGEST_POLL_NS) {
        if (!settle(events, event, &waits->queue.items[--waits->queue.count], false)) {
            waits->has_unsettled = true;
            waits->due_ns =
                MIN(waits->due_ns, now + (waits->settled.count > 100 ? SWEEP_NS : RETRY_NS));
        }
    }
    if (waits->queue.count || has_news(event))
        stackring_events_tend_within(
            events, !waits->queue.count && waits->due_ns > now ? waits->due_ns - now : 0);
}

void stackring_waits_adopt_all(struct events *events, struct event *event)
{
    if (event->waits->older_since_ns)
        find_older_waits(events, event);
    stackring_sideband_sync(events->processes);
    sweep(events, event, events->timeline->synced_ns, true);
    vector_for_each (listed, &event->waits->queue)
        settle(events, event, listed, true);
    event->waits->queue.count = 0;
    event->waits->end_ns = stackring_programs_now(events->programs);
}

/* The last chance for a wait whose target the event has left. */
static void adopt_left(struct events *events, struct event *event, const struct listed_wait *listed)
{
    const struct settled_wait *settled = map_get(&event->waits->settled, adoption_key(listed));

    if (settled && (settled->outcome == ADOPTION_DONE || settled->outcome == ADOPTION_IDLE))
        return;
    settle(events, event, listed, true);
    settled = map_get(&event->waits->settled, adoption_key(listed));
    if (settled && (settled->outcome == ADOPTION_DECLINED || settled->outcome == ADOPTION_LATER))
        count_loss(event);
}

/*
 * The waits of the targets that the event has left end now, while the stream still has those
 * targets. A thread that a wider target takes over is found again, as one with an older wait.
 */
void stackring_waits_complete_left(struct events *events, struct event *event)
{
    uint64_t now = stackring_programs_now(events->programs);
    wait_vector waits = stackring_waits_list(events, event);

    event->waits->end_ns = 0;
    stackring_sideband_sync(events->processes);
    vector_for_each (listed, &waits) {
        const struct sr_wait *wait = &listed->wait;

        if (!wait->since_ns ||
            target_is_chosen(map_get(&events->targets->by_id, wait->target), event_targets(event)))
            continue;
        if (wait->pair_key)
            complete(events, event->id, wait->pair_key, wait->since_ns, now);
        else if (now >= wait->since_ns + SR_LEAST_ADOPTED_NS)
            adopt_left(events, event, listed);
        if (map_get(&event->waits->settled, adoption_key(listed)))
            unsettle(events, event, adoption_key(listed), now);
        remove_stale(event, listed);
    }
    vector_free(&waits);
    stackring_waits_retarget(events, event);
}

static void clear(struct waits *waits)
{
    vector_free(&waits->queue);
    stackring_map_free(&waits->settled, free);
    stackring_map_free(&waits->idle_sites, NULL);
    *waits = (struct waits){0};
}

void stackring_waits_complete_all(struct events *events, struct event *event)
{
    uint64_t end_ns = event->waits->end_ns ?: stackring_programs_now(events->programs);
    wait_vector waits = stackring_waits_list(events, event);

    vector_for_each (listed, &waits) {
        const struct settled_wait *settled = map_get(&event->waits->settled, adoption_key(listed));

        if (settled &&
            (settled->outcome == ADOPTION_DECLINED || settled->outcome == ADOPTION_LATER))
            count_loss(event);
        if (listed->wait.since_ns && listed->wait.pair_key)
            complete(events, event->id, listed->wait.pair_key, listed->wait.since_ns, end_ns);
        remove_entry(event, listed->key);
    }
    vector_free(&waits);
    unsettle_some(events, event, 0, 0, end_ns);
    clear(event->waits);
}

/*
 * A thread's wait ends before its process does. A goroutine's, or that of a runtime's task, just
 * stops.
 */
void stackring_waits_end_process(struct events *events, struct event *event,
                                 const struct process *process)
{
    if (!process->has_task_waits)
        return;

    wait_vector waits = stackring_waits_list(events, event);
    /* A death is confirmed a turn after the sync that shows the exit, so that sync is nearer. */
    uint64_t end_ns = MIN(process->died_ns, events->timeline->synced_ns);

    vector_for_each (listed, &waits) {
        const struct sr_wait *wait = &listed->wait;
        const struct settled_wait *settled = map_get(&event->waits->settled, adoption_key(listed));

        if (wait->pid != process->pid || wait->waiter == SR_WAITER_THREAD ||
            wait->since_ns > process->died_ns)
            continue;
        if (wait->pair_key) {
            complete(events, event->id, wait->pair_key, wait->since_ns,
                     MAX(wait->since_ns, end_ns));
        } else if (!settled || settled->outcome != ADOPTION_DONE) {
            count_loss(event);
        }
        remove_entry(event, listed->key);
    }
    vector_free(&waits);
    unsettle_some(events, event, 0, process->pid, process->died_ns);
}

int stackring_waits_open(struct event *event, struct stackring_error *error)
{
    event->waits = calloc(1, sizeof *event->waits);
    return event->waits ? 0 : fail_no_memory(error);
}

void stackring_waits_close(struct event *event)
{
    if (event->waits)
        clear(event->waits);
    free(event->waits);
}
