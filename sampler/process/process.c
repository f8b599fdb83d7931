/* Births and deaths. */
#include "sampler/process/process.h"
#include "base/minmax.h"

#define AUDIT_NS 30000000000ULL
#define ROOT_IDLE_NS 5000000000ULL

static void suspect(struct processes *processes, struct process *process)
{
    if (!process->is_suspect && !process->lingers_at && process->died_ns == UINT64_MAX)
        process->is_suspect =
            allocated(processes->common, vector_push(&processes->suspects, process));
}

static void strike(process_vector *list, const struct process *process)
{
    vector_for_each (entry, list)
        if (*entry == process)
            *entry = list->items[--list->count];
}

static void stop_lingering(struct processes *processes, struct process *process)
{
    process_vector *lingering = &processes->lingering;
    struct process *last = lingering->items[--lingering->count];

    lingering->items[process->lingers_at - 1] = last;
    last->lingers_at = process->lingers_at;
    process->lingers_at = 0;
}

static void destroy(struct processes *processes, struct process *process)
{
    stackring_space_clear(processes, &process->space);
    stackring_module_release(processes->modules, process->main_module);
    processes->observer.on_free(processes->observer.context, process);
    stackring_cgroup_release(processes->cgroups, process->cgroup);
    vector_for_each (cgroup, &process->former_cgroups)
        stackring_cgroup_release(processes->cgroups, *cgroup);
    vector_free(&process->former_cgroups);
    processes->bytes -= sizeof *process + sizeof(uint64_t) * process->context.keys.count;
    vector_free(&process->context.keys);
    free(process);
}

/* Runs once no sample can name the process any more. */
static void retire(void *owner, union free_argument argument)
{
    struct processes *processes = owner;
    struct process *process = argument.pointer, *later = map_get(&processes->latest, process->pid);

    if (later != process) {
        while (later->previous != process)
            later = later->previous;
        later->previous = process->previous;
    } else if (process->previous) {
        map_put(&processes->latest, process->pid, process->previous);
    } else {
        stackring_map_remove(&processes->latest, process->pid);
    }
    if (process->is_suspect)
        strike(&processes->suspects, process);
    if (process->is_stale)
        strike(&processes->stale, process);
    if (process->key)
        stackring_output_retire(processes->output, STACKRING_RECORD_PROCESS, process->key);
    destroy(processes, process);
}

static void end_life(struct processes *processes, struct process *process, uint64_t time_ns)
{
    if (!process || process->died_ns != UINT64_MAX)
        return;
    process->died_ns = time_ns;
    if (process->lingers_at)
        stop_lingering(processes, process);
    stackring_roots_forget(processes, process);
    processes->observer.on_end(processes->observer.context, process);
    stackring_process_unpublish(processes, process);
    stackring_defer_free(processes->timeline, retire, processes,
                         (union free_argument){.pointer = process});
}

/* Starts a process of which nothing is known, and ends the one that had its pid. */
static struct process *begin_life(struct processes *processes, uint32_t pid, uint64_t time_ns)
{
    struct process *previous = map_get(&processes->latest, pid);
    struct process *process = calloc(1, sizeof *process);

    end_life(processes, previous, time_ns);
    if (!allocated(processes->common, process && map_put(&processes->latest, pid, process))) {
        free(process);
        return NULL;
    }
    processes->bytes += sizeof *process;
    *process = (struct process){.pid = pid,
                                .tid = pid,
                                .born_ns = time_ns,
                                .died_ns = UINT64_MAX,
                                .previous = previous,
                                .scanned_generation = -1,
                                .space.known_since_ns = MAX(time_ns, processes->known_since_ns)};
    return process;
}

struct process *stackring_process_at(struct processes *processes, uint32_t pid, uint64_t time_ns)
{
    struct process *process = map_get(&processes->latest, pid);

    if (!process) {
        process = begin_life(processes, pid, 0);
        /* Its exit may have gone by while we knew nothing of it. */
        if (process)
            suspect(processes, process);
    }
    while (process && process->born_ns > time_ns && process->previous)
        process = process->previous;
    return process;
}

void stackring_process_set_cgroup(struct processes *processes, struct process *process,
                                  struct cgroup *cgroup)
{
    const size_t most_former = 16;
    struct cgroup *old = process->cgroup;

    cgroup->references++;
    process->cgroup = cgroup;
    if (!old || old == cgroup || !processes->keeps_former_cgroups ||
        process->former_cgroups.count == most_former || !vector_push(&process->former_cgroups, old))
        stackring_cgroup_release(processes->cgroups, old);
}

static void doubt(struct process *process, uint64_t known_since_ns)
{
    process->space.known_since_ns = MAX(process->space.known_since_ns, known_since_ns);
    process->space.is_exhaustive = process->was_scanned = false;
    process->scanned_generation = -1;
}

/* Ends all its mappings, so that the next sample reads them from /proc. */
static void forget(struct processes *processes, struct process *process, uint64_t from_ns,
                   uint64_t until_ns)
{
    stackring_process_unpublish(processes, process);
    stackring_space_unmap(processes, &process->space, 0, UINT64_MAX, from_ns);
    doubt(process, until_ns);
}

static bool contradicts(const struct process *process, const struct sr_deferred *record)
{
    return process->is_identified && (process->task.start_time != record->task.start_time ||
                                      (process->task.exec_id != record->task.exec_id &&
                                       !(record->sample.flags & STACKRING_SAMPLE_NO_USER_CONTEXT)));
}

struct process *stackring_process_of(struct processes *processes, const struct sr_deferred *record)
{
    uint32_t pid = record->task.pid;
    struct process *process = stackring_process_at(processes, pid, record->sample.time_ns);

    /* The record of a fork or an exec was lost. Samples may have noticed that before. */
    if (process && contradicts(process, record)) {
        process = map_get(&processes->latest, pid);
        while (process && (!process->is_identified || contradicts(process, record)))
            process = process->previous;
    }
    if (!process) {
        process = begin_life(processes, pid, record->sample.time_ns);
        if (!process)
            return NULL;
        /* This sample may be the older one. */
        if (process->previous)
            process->previous->may_live_on = true;
        process->space.known_since_ns =
            MAX(process->space.known_since_ns, processes->timeline->synced_ns);
        suspect(processes, process);
    }

    if (process->is_identified &&
        record->task.generation / SR_UNSEEN_CHANGE != process->task.generation / SR_UNSEEN_CHANGE &&
        stackring_process_has_moved_code(processes, process))
        forget(processes, process, record->sample.time_ns, record->sample.time_ns);

    bool is_firm = !(record->sample.flags & STACKRING_SAMPLE_NO_USER_CONTEXT);

    if (is_firm || !process->is_identified)
        process->task = record->task;
    process->is_identified |= is_firm;
    /* A scan that failed may work through this thread. */
    process->was_scanned = false;
    process->tid = record->sample.tid;
    process->target = record->sample.target;
    return process;
}

void stackring_process_on_map(struct processes *processes, uint32_t pid, uint64_t time_ns,
                              struct mapping mapping)
{
    struct process *process = stackring_process_at(processes, pid, time_ns);

    /* While records were being lost, one that we missed may have replaced this mapping. */
    if (!process || time_ns < processes->known_since_ns)
        return;
    stackring_space_map(processes, &process->space, mapping, time_ns);
}

void stackring_process_on_remap(struct processes *processes, uint32_t pid, uint64_t time_ns,
                                const struct sr_remap *remap)
{
    struct process *process = stackring_process_at(processes, pid, time_ns);

    if (!process)
        return;

    struct space *space = &process->space;
    /* A size of 0 asks for a second mapping of the same pages. */
    bool was_code = stackring_space_unmap(processes, space, remap->old_start,
                                          remap->old_start + MAX(remap->old_size, 1), time_ns);

    if (remap->new_start)
        stackring_space_unmap(processes, space, remap->new_start,
                              remap->new_start + remap->new_size, time_ns);
    if (!was_code && space->is_exhaustive)
        return;
    /* It may also have been data where code used to be. Only /proc can tell. */
    if (remap->new_start)
        doubt(process, time_ns);
    else
        forget(processes, process, time_ns, time_ns);
}

void stackring_process_on_context(struct processes *processes, uint32_t pid, uint64_t time_ns)
{
    struct process *process = stackring_process_at(processes, pid, time_ns);

    if (process)
        process->context.is_announced = true;
}

void stackring_process_on_exec(struct processes *processes, uint32_t pid, uint64_t time_ns)
{
    /* Samples of the old program may still be on their way, even if this is the first news of it.
     */
    stackring_process_at(processes, pid, time_ns);

    struct process *process = begin_life(processes, pid, time_ns);

    if (!process)
        return;
    process->space.is_exhaustive = time_ns >= processes->known_since_ns;
    process->has_heap_probes = process->previous && process->previous->has_heap_probes;
}

void stackring_process_on_fork(struct processes *processes, uint32_t pid, uint64_t time_ns,
                               uint32_t parent_pid)
{
    struct process *child = begin_life(processes, pid, time_ns);
    const struct process *parent = map_get(&processes->latest, parent_pid);

    if (!child || time_ns < processes->known_since_ns)
        return;
    child->forked_by = parent_pid;
    child->has_remote_files = parent && parent->has_remote_files;
    child->has_heap_probes = parent && parent->has_heap_probes;
    if (parent && parent->born_ns <= time_ns) {
        stackring_space_inherit(processes, &child->space, &parent->space, time_ns);
        child->space.is_exhaustive = !child->space.is_cut && parent->space.is_exhaustive &&
                                     parent->space.known_since_ns <= time_ns;
    }
}

void stackring_process_on_exit(struct processes *processes, uint32_t pid)
{
    struct process *process = map_get(&processes->latest, pid);

    if (process) {
        process->leader_exited = true;
        suspect(processes, process);
    }
}

void stackring_processes_on_loss(struct processes *processes, uint64_t from_ns, uint64_t until_ns)
{
    processes->known_since_ns = until_ns;
    map_for_each (entry, &processes->latest) {
        struct process *process = entry->value;

        forget(processes, process, from_ns, until_ns);
        suspect(processes, process);
    }
    processes->observer.on_loss(processes->observer.context);
    if (processes->sideband.losses == 1)
        stackring_output_warn(
            processes->output, STACKRING_WARNING_MAPPINGS_LOST, 0,
            "some changes of mappings went unrecorded, as the sampler was held up "
            "or a CPU changed state; stacks from then may end in mappings_lost");
}

/* Holds the mapping's module for the walks that are under way, unless it is `*last` again. */
static void linger(struct processes *processes, const struct mapping *mapping, struct module **last)
{
    struct module *module = mapping->file ? mapping->file->module : NULL;

    if (module && module != *last)
        stackring_module_release_later(processes->modules, stackring_module_hold(module));
    *last = module;
}

/* Unlike forget(), it keeps no history. */
static void drop_mappings(struct processes *processes, struct process *process)
{
    struct module *last = NULL;

    stackring_process_unpublish(processes, process);
    if (process->key) {
        tree_for_each (mapping, &process->space.live)
            linger(processes, mapping, &last);
        vector_for_each (mapping, &process->space.past)
            linger(processes, mapping, &last);
    }
    stackring_space_clear(processes, &process->space);
    doubt(process, processes->timeline->synced_ns);
}

/*
 * A process that has had no sample loses little: /proc has its mappings if it ever does. So it
 * keeps only an equal part of half the share.
 */
void stackring_processes_trim(struct processes *processes)
{
    size_t share = processes->common->shares.mappings;

    processes->trimmed_bytes = MIN(processes->trimmed_bytes, processes->bytes);
    if (processes->bytes < share / 4 * 3 ||
        processes->bytes < processes->trimmed_bytes + share / 16)
        return;
    map_for_each (entry, &processes->latest) {
        for (struct process *process = entry->value; process; process = process->previous) {
            size_t most = process->key ? share / LARGEST_PART : share / 2 / processes->latest.count;

            if (stackring_space_bytes(&process->space) > most)
                drop_mappings(processes, process);
        }
    }
    processes->trimmed_bytes = processes->bytes;
    if (!processes->has_trimmed)
        stackring_output_warn(processes->output, STACKRING_WARNING_MAPPINGS_LOST, 0,
                              "the mappings of this machine's processes outgrow their %zu MiB, so "
                              "stacks may end in mappings_lost; raise the memory cap",
                              share >> 20);
    processes->has_trimmed = true;
}

/* The clock is read afterwards, as the process can have had samples since the last sync. */
static bool end_if_dead(struct processes *processes, struct process *process)
{
    if (process->died_ns == UINT64_MAX && process->pid &&
        stackring_programs_forget_if_dead(processes->programs, process->pid))
        end_life(processes, process, stackring_programs_now(processes->programs));
    return process->died_ns != UINT64_MAX;
}

/* There can be thousands, so they take turns. Those that have gone do not count. */
static void check_lingering(struct processes *processes)
{
    const size_t most = 64;
    const process_vector *lingering = &processes->lingering;

    for (size_t alive = 0; alive < MIN(lingering->count, most);) {
        processes->next_lingering %= lingering->count;
        if (!end_if_dead(processes, lingering->items[processes->next_lingering])) {
            processes->next_lingering++;
            alive++;
        }
    }
}

void stackring_processes_reap(struct processes *processes)
{
    /* An exit can go unnoticed, as when the main thread went before the sampler started. */
    if (processes->timeline->synced_ns >= processes->audit_ns) {
        processes->audit_ns = processes->timeline->synced_ns + AUDIT_NS;
        map_for_each (entry, &processes->latest) {
            struct process *process = entry->value;

            suspect(processes, process);
            if (process->space.is_cut)
                doubt(process, processes->timeline->synced_ns);
            process->space.is_cut = false;
        }
    }
    check_lingering(processes);
    vector_for_each (entry, &processes->suspects) {
        struct process *process = *entry;

        process->is_suspect = false;
        if (!end_if_dead(processes, process) && process->leader_exited &&
            allocated(processes->common, vector_push(&processes->lingering, process)))
            process->lingers_at = processes->lingering.count;
    }
    processes->suspects.count = 0;
    stackring_roots_close(processes, processes->timeline->synced_ns -
                                         MIN(processes->timeline->synced_ns, ROOT_IDLE_NS));
}

void stackring_processes_free(struct processes *processes)
{
    map_for_each (entry, &processes->latest) {
        for (struct process *process = entry->value, *previous; process; process = previous) {
            previous = process->previous;
            destroy(processes, process);
        }
    }
    stackring_map_free(&processes->latest, NULL);
    vector_free(&processes->suspects);
    vector_free(&processes->lingering);
    free(processes->spare_cache);
    vector_free(&processes->stale);
    stackring_roots_close(processes, UINT64_MAX);
    vector_free(&processes->roots);
    stackring_map_free(&processes->living, NULL);
}
