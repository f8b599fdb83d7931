/* Shows the events the targets' processes, and puts their uprobes into the runtimes there. */
#include "sampler/event/event.h"

static bool is_for(const char *name, const struct event *event)
{
    return name && strcmp(name, event->kind->name) == 0;
}

/* Once, of what the event cannot see in a runtime. */
static void warn_of_gaps(struct events *events, struct event *event,
                         const struct attached_runtime *runtime)
{
    const struct module *module = runtime->module;

    stackring_event_warn_of_runtime(events, event, &event->walker, runtime->shared.walker);
    for (size_t i = 0; i < ARRAY_SIZE(runtime->file->gaps); i++) {
        struct runtime_gap *gap = &runtime->file->gaps[i];

        if (!is_for(gap->event, event))
            continue;
        stackring_output_warn(events->output, STACKRING_WARNING_EVENT_UNAVAILABLE, module->id,
                              "%s cannot see %s, as the symbol %s was not found in %.256s; use a "
                              "build that has it, and a memory cap that fits its symbols",
                              gap->event, gap->what, gap->symbol, module->path);
        gap->event = NULL;
    }
}

static void follow_process(struct events *events, struct event *event, struct process *process)
{
    if (process->died_ns != UINT64_MAX)
        return;
    for (size_t i = 0; i < process->runtime_count; i++)
        warn_of_gaps(events, event, process->runtimes[i]);
    if (event->kind->follow_process)
        event->kind->follow_process(events, event, process);
}

void stackring_event_follow_processes(struct events *events, struct event *event)
{
    map_for_each (entry, &events->processes->latest) {
        struct process *process = entry->value;

        if (process->runtime_count || process->main_module)
            follow_process(events, event, process);
    }
}

void stackring_events_follow_process(struct events *events, struct process *process)
{
    vector_for_each (event, &events->all)
        if ((*event)->is_on)
            follow_process(events, *event, process);
}

/* The runtime's programs for the event, once loaded. Until then the event is shown the process
 * again. */
static const struct runtime_programs *probes_for(struct events *events, struct event *event,
                                                 const struct attached_runtime *runtime)
{
    const struct walker *walker = event_uprobe_walker(event);
    bool has_any = false;

    for (size_t i = 0; i < RUNTIME_PROBES; i++)
        has_any |= is_for(runtime->file->probes[i].event, event);
    vector_for_each (placement, &event->placements)
        has_any &= (*placement)->runtime != runtime;
    if (!has_any ||
        (walker == &event->second && !stackring_event_want_second(events, event, false)))
        return NULL;

    const struct runtime_programs *programs = walker_runtime(walker, runtime->shared.walker);

    return programs && programs->probes.bpf ? programs : NULL;
}

static bool probe(struct events *events, struct event *event, struct process *process,
                  const struct attached_runtime *runtime)
{
    const struct runtime_programs *programs = probes_for(events, event, runtime);
    const struct module *module = runtime->module;
    struct stackring_error error;

    if (!programs)
        return false;

    struct probed_file file = {.path = module->path, .pid = (int)process->pid};
    int result = open_elf(events->common, &file.elf, module->fd, module->path, &error);

    for (size_t i = 0; result == 0 && i < RUNTIME_PROBES; i++) {
        const struct runtime_probe *wanted = &runtime->file->probes[i];

        if (is_for(wanted->event, event))
            result = stackring_uprobe_add_foreign(events, event, &file, wanted->address,
                                                  bpf_program__fd(bpf_object__find_program_by_name(
                                                      programs->probes.bpf, wanted->program)),
                                                  &error);
    }
    result = stackring_uprobes_place(events, event, &file, result, &error);
    if (file.placement)
        file.placement->runtime = runtime;
    process->has_task_waits = true;
    if (result < 0 && result != -ESRCH && event_may_warn(event, WARNED_OF_ATTACHING))
        stackring_output_warn(events->output, STACKRING_WARNING_EVENT_UNAVAILABLE, module->id, "%s",
                              error.message);
    stackring_elf_close(&file.elf);
    return file.placement;
}

bool stackring_event_probe_runtimes(struct events *events, struct event *event,
                                    struct process *process)
{
    bool has_probed = false;

    for (size_t i = 0; i < process->runtime_count; i++)
        has_probed |= probe(events, event, process, process->runtimes[i]);
    return has_probed;
}

void stackring_events_leave_runtime(struct events *events, const struct attached_runtime *runtime)
{
    vector_for_each (event, &events->all) {
        for (size_t i = (*event)->placements.count; i--;) {
            if ((*event)->placements.items[i]->runtime == runtime) {
                stackring_placement_close_soon(events, *event, (*event)->placements.items[i]);
                vector_remove(&(*event)->placements, i, 1);
            }
        }
    }
}
