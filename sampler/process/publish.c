/* Defines a process in the stream, and keeps track of the snapshot that the kernel has of it. */
#include "sampler/process/process.h"

#include <bpf/bpf.h>

static struct module *find_main_module(struct processes *processes, struct process *process,
                                       const struct sr_deferred *record)
{
    const struct sr_task *task = &record->task;
    struct mapping *mapping = NULL;
    uint8_t reason;

    if (record->sample.flags & STACKRING_SAMPLE_NO_USER_CONTEXT)
        return NULL;
    if (task->code_start < task->code_end)
        mapping = stackring_process_mapping(processes, process, record, task->code_start, &reason);
    return mapping ? stackring_mapping_resolve(processes, process, mapping) : NULL;
}

bool stackring_process_find_program(struct processes *processes, struct process *process,
                                    const struct sr_deferred *record)
{
    if (process->main_module)
        return false;
    process->main_module = stackring_module_hold(find_main_module(processes, process, record));
    return process->main_module;
}

void stackring_process_define(struct processes *processes, struct process *process,
                              const struct sr_deferred *record, const byte_vector *labels,
                              const byte_vector *label_types)
{
    bool is_new = !process->key;

    if (is_new) {
        memcpy(process->name, record->task.process_name, sizeof process->name);
        process->key = ++processes->keys;
        stackring_roots_remember(processes, process);
    }

    struct encoder *encoder = &processes->output->encoder;
    struct stackring_process head = {
        .pid = process->pid,
        .key = process->key,
        .start_ns = record->task.start_time,
        .inner_pid = record->task.inner_pid,
        .parent_pid = record->task.parent_pid,
        .uid = record->task.uid,
        .main_module = process->main_module ? process->main_module->id : 0,
    };

    stackring_encode_head(encoder, STACKRING_RECORD_PROCESS, &head, sizeof head);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_NAME, (const char *)process->name);
    stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_LABELS, labels->items, labels->count);
    stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_LABEL_TYPES, label_types->items,
                               label_types->count);
    if (!stackring_output_send(processes->output) && is_new)
        process->key = 0;
}

void stackring_process_mark_stale(struct processes *processes, struct process *process)
{
    if (!process->is_stale)
        process->is_stale = allocated(processes->common, vector_push(&processes->stale, process));
}

void stackring_process_set_snapshot(struct processes *processes, struct process *process,
                                    union sr_span snapshot)
{
    if (process->snapshot.count)
        programs_raise_epoch(processes->programs);
    stackring_defer_free_span(processes->timeline, process->snapshot);
    process->snapshot = snapshot;
}

void stackring_process_unpublish(struct processes *processes, struct process *process)
{
    union sr_snapshot *snapshot = arena_at(processes->programs, process->snapshot.first);
    uint64_t pid = process->pid;

    if (!process->snapshot.count)
        return;
    /* The next sample still needs to know whose lists to copy. */
    if (snapshot->runtimes && process->died_ns == UINT64_MAX && !process->leader_exited) {
        store_release(&snapshot->is_exhaustive, false);
        store_release(&snapshot->target, 0);
        programs_raise_epoch(processes->programs);
        return;
    }
    bpf_map_delete_elem(processes->programs->snapshots, &pid);
    stackring_process_set_snapshot(processes, process, (union sr_span){.word = 0});
}

void stackring_processes_withdraw(struct processes *processes)
{
    processes->withdrawn_ns = processes->timeline->synced_ns;
    map_for_each (entry, &processes->latest)
        stackring_process_unpublish(processes, entry->value);
}
