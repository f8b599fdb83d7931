#include "sampler/snapshot/snapshots.h"
#include "sampler/identity/identity.h"

#include <bpf/bpf.h>

enum {
    RUNTIMES_WORDS = sizeof(struct sr_runtimes) / 8
};

/* In the arena, a snapshot is followed by its mappings, its runtimes, their layouts, and
 * its context. */
static size_t runtime_words(const struct process *process)
{
    return process->runtime_count ? RUNTIMES_WORDS + process->runtime_count * SR_LAYOUT_WORDS : 0;
}

static size_t context_words(const struct process *process)
{
    return process->context.address ? sizeof(struct sr_context) / 8 + process->context.keys.count
                                    : 0;
}

static void write_context(const struct programs *programs, const struct process_context *known,
                          uint32_t first)
{
    struct sr_context *context = arena_at(programs, first);

    *context = (struct sr_context){
        {{known->address + offsetof(struct sr_context_header, published_ns), known->published_ns},
         known->got},
        known->place,
        known->keys.count / SR_KEY_WORDS};
    if (known->keys.count)
        memcpy(context + 1, known->keys.items, known->keys.count * sizeof *known->keys.items);
}

static void write_runtimes(const struct programs *programs, const struct process *process,
                           uint32_t first)
{
    struct sr_runtimes *runtimes = arena_at(programs, first);

    *runtimes = (struct sr_runtimes){process->runtime_count};
    for (uint32_t i = 0; i < process->runtime_count; i++) {
        const struct attached_runtime *runtime = process->runtimes[i];

        runtimes->each[i] = runtime->shared;
        runtimes->each[i].layout = first + RUNTIMES_WORDS + i * SR_LAYOUT_WORDS;
        memcpy(arena_at(programs, runtimes->each[i].layout), runtime->layout,
               sizeof runtime->layout);
    }
}

static void write_mappings(struct snapshots *snapshots, const struct process *process,
                           union sr_snapshot *snapshot)
{
    union sr_mapping *next = arena_at(snapshots->programs, snapshot->mappings.first);
    const struct module *awaited;

    snapshot->target = process->target;
    snapshot->is_exhaustive = process->space.is_exhaustive;
    snapshot->fallback_rule = stackring_fallback_rule(process);
    if (process->main_module) {
        snapshot->go_labels = process->main_module->go_labels.offset;
        snapshot->go_labels_are_listed = process->main_module->go_labels.are_listed;
    }
    tree_for_each (mapping, &process->space.live)
        *next++ = stackring_mapping_describe(snapshots->modules, process, mapping, &awaited);
}

/* Frees the entries of the processes that have exited, or probably have: they wait to be reaped. */
static void withdraw_exited(struct snapshots *snapshots)
{
    vector_for_each (entry, &snapshots->processes->suspects)
        if ((*entry)->leader_exited)
            stackring_process_unpublish(snapshots->processes, *entry);
    vector_for_each (entry, &snapshots->processes->lingering)
        stackring_process_unpublish(snapshots->processes, *entry);
}

static bool enter(struct snapshots *snapshots, uint64_t pid, uint32_t first)
{
    if (bpf_map_update_elem(snapshots->programs->snapshots, &pid, &first, BPF_ANY) == 0)
        return true;
    withdraw_exited(snapshots);
    return bpf_map_update_elem(snapshots->programs->snapshots, &pid, &first, BPF_ANY) == 0;
}

/* Idle processes do not come back for their snapshots, whose memory is free by the next watermark.
 */
static void make_room(struct snapshots *snapshots)
{
    const uint64_t pause_ns = 5000000000;

    if (snapshots->timeline->synced_ns > snapshots->processes->withdrawn_ns + pause_ns)
        stackring_processes_withdraw(snapshots->processes);
}

/* One that is not whole only names the runtimes. */
static void publish(struct snapshots *snapshots, struct process *process, bool is_whole)
{
    struct programs *programs = snapshots->programs;
    uint32_t mappings = is_whole ? (uint32_t)process->space.live.count : 0;
    size_t words = SR_SNAPSHOT_WORDS + (size_t)mappings * SR_MAPPING_WORDS;
    union sr_span span = stackring_arena_take(
        &programs->arena_space, words + runtime_words(process) + context_words(process));
    union sr_snapshot *snapshot = arena_at(programs, span.first);

    if (!span.count) {
        make_room(snapshots);
        return;
    }
    *snapshot = (union sr_snapshot){
        .start_time = process->task.start_time,
        .exec_id = process->task.exec_id,
        .key = process->key,
        .name = {process->name[0], process->name[1]},
        .mappings = {.first = span.first + SR_SNAPSHOT_WORDS, .count = mappings},
        .generation = process->generation,
        .serial = ++snapshots->serials,
        .pid = process->pid,
        .runtimes = process->runtime_count ? span.first + (uint32_t)words : 0,
        .context =
            context_words(process) ? span.first + (uint32_t)(words + runtime_words(process)) : 0,
    };
    if (is_whole)
        write_mappings(snapshots, process, snapshot);
    if (snapshot->runtimes)
        write_runtimes(programs, process, snapshot->runtimes);
    if (snapshot->context)
        write_context(programs, &process->context, snapshot->context);
    if (enter(snapshots, process->pid, span.first)) {
        stackring_process_set_snapshot(snapshots->processes, process, span);
        return;
    }
    stackring_arena_give(&programs->arena_space, span);
    stackring_targets_warn_of_limit(snapshots->targets);
    make_room(snapshots);
}

void stackring_snapshots_publish(struct snapshots *snapshots)
{
    process_vector *stale = &snapshots->processes->stale;
    const struct sr_control *control = snapshots->programs->control;

    if (!stale->count || snapshots->modules->tables.compaction_ns)
        return;
    /* The kernel raises a generation after logging, so the sync then finds all that it counts. */
    vector_for_each (entry, stale)
        (*entry)->generation =
            load_acquire(&control->code[(*entry)->task.generation_slot].generation);
    stackring_sideband_sync(snapshots->processes);
    /* An id may reach the kernel only after its definition has reached the ring. */
    if (!output_is_idle(snapshots->output))
        return;

    vector_for_each (entry, stale) {
        struct process *process = *entry;
        const struct target *target = map_get(&snapshots->targets->by_id, process->target);
        bool is_whole = process->key && target && !target->is_removed &&
                        !stackring_identity_is_outdated(process);

        process->is_stale = false;
        stackring_cgroup_publish(snapshots->cgroups, process->cgroup);
        if ((is_whole || (process->runtime_count && process->task.start_time)) &&
            process->died_ns == UINT64_MAX &&
            stackring_space_is_pass_due(&process->space, &process->next_publishing_ns,
                                        snapshots->timeline->synced_ns))
            publish(snapshots, process, is_whole);
    }
    stale->count = 0;
}
