/*
 * The shim sees nothing of a program that is static, has its own allocator, or is run without
 * LD_PRELOAD. So each program that a target runs is looked at, and such a one gets uprobes on its
 * allocator, which its descendants inherit. Only a target's `program` has them from its first
 * instruction.
 */
#include "base/file.h"
#include "sampler/event/event.h"
#include "sampler/event/lineage.h"

enum {
    LOOK_AGAIN_NS = 1000000
};

static bool is_shim(const struct events *events, const struct mapped_file *file)
{
    return file->module ? file->module->is_hidden
                        : file->identity.inode == events->modules->shim_inode;
}

static bool is_probed(const struct event *event, const struct process *process, int fd)
{
    return stackring_placement_find(event, fd, (int)process->pid) ||
           stackring_placement_find(event, fd, EVERY_PROCESS) ||
           (process->has_heap_probes && stackring_placement_find(event, fd, ANY_LINEAGE));
}

/* Adds a process to a lineage. If descriptors have run out, it starts over with those that live. */
static int join(struct events *events, struct lineage *lineage, int pid)
{
    int result = stackring_lineage_cover(events, lineage, (uint32_t)pid);
    pid_vector pids = {0};

    if (result != -EMFILE)
        return result;

    bool fits = vector_push(&pids, pid);

    map_for_each (entry, &events->processes->latest) {
        const struct process *process = entry->value;

        if (process->has_heap_probes && process->died_ns == UINT64_MAX && !process->leader_exited)
            fits = fits && vector_push(&pids, (int)process->pid);
    }
    result = fits ? stackring_lineage_cover_only(events, lineage, &pids) : -ENOMEM;
    vector_free(&pids);
    return result;
}

/* False if the file has no allocator. Its `placement` is NULL if that could not be probed. */
static bool probe(struct events *events, struct event *event, struct probed_file *file)
{
    struct stackring_error error;
    int result;

    file->is_inherited = true;
    file->placement = stackring_placement_find(event, file->elf.fd, ANY_LINEAGE);
    if (!file->placement)
        result = stackring_allocators_probe(events, event, file, &error);
    else if ((result = join(events, file->placement->lineage, file->pid)) < 0)
        result = stackring_event_fail_to_attach(-result, "its allocator", &error);
    if (result < 0 && result != -ESRCH && event_may_warn(event, WARNED_OF_ATTACHING))
        stackring_output_warn(events->output, STACKRING_WARNING_EVENT_UNAVAILABLE, 0,
                              "alloc misses %.256s, which the shim does not get into: %s",
                              file->path, error.message);
    return result != 0 || file->placement;
}

/* The shim never sees such a program. So all targets get its uprobes, for each later run of it. */
static void extend_to_targets(struct events *events, struct event *event,
                              struct placement *placement)
{
    if (placement && placement->lineage &&
        stackring_lineage_cover_targets(events, event, placement->lineage) == 0)
        placement->pid = EVERY_PROCESS;
}

int stackring_fallback_attach(struct events *events, struct event *event,
                              struct stackring_error *error)
{
    map_for_each (entry, &events->targets->by_id) {
        const struct target *target = entry->value;
        struct probed_file file = {.path = target->program, .pid = (int)target->key};
        int fd = target->program && target_is_chosen(target, event_targets(event))
                     ? stackring_target_open_program(events->targets, target)
                     : -1;

        if (fd >= 0 && !stackring_placement_find(event, fd, file.pid) &&
            !stackring_placement_find(event, fd, EVERY_PROCESS) &&
            open_elf(events->common, &file.elf, fd, file.path, NULL) == 0 &&
            probe(events, event, &file))
            extend_to_targets(events, event, file.placement);
        stackring_elf_close(&file.elf);
        close_fd(&fd);
    }
    event->walker.settings->wants_every_exec = true;
    return event->links.count ? 0
                              : stackring_event_attach_tracepoint(event, PROGRAM(sr_on_exec),
                                                                  "sched_process_exec", error);
}

void stackring_fallback_on_newcomer(struct events *events, struct event *event,
                                    const struct sr_newcomer *notice)
{
    struct process *process = map_get(&events->processes->latest, notice->pid);

    if (process && notice->lacks_uprobes)
        process->has_heap_probes = false;
    allocated(events->common, vector_push(&event->starting, notice->pid));
}

/* What the loader has mapped so far. The kernel maps the program, and then the loader. */
struct start {
    struct mapping *program;
    size_t files;
    bool has_shim;
    uint64_t last_ns; /* when the latest was mapped */
};

static struct start start_of(const struct events *events, const struct process *process)
{
    struct start start = {0};

    tree_for_each (mapping, &process->space.live) {
        if (!mapping->file || mapping->file->path[0] != '/')
            continue;
        if (!start.program || mapping->born_ns < start.program->born_ns)
            start.program = mapping;
        start.files++;
        start.has_shim |= is_shim(events, mapping->file);
        start.last_ns = mapping->born_ns > start.last_ns ? mapping->born_ns : start.last_ns;
    }
    return start;
}

struct search {
    struct events *events;
    struct event *event;
    struct process *process;
    bool has_allocator, was_missed;
};

static void probe_mapping(struct search *search, struct mapping *mapping, bool is_program)
{
    struct stat status;
    int fd = stackring_mapping_open(search->events->processes, search->process, mapping, &status);
    struct probed_file file = {.path = mapping->file->path, .pid = (int)search->process->pid};

    if (fd >= 0 && is_probed(search->event, search->process, fd)) {
        search->has_allocator = true;
    } else if (fd >= 0 && open_elf(search->events->common, &file.elf, fd, file.path, NULL) == 0 &&
               probe(search->events, search->event, &file)) {
        search->has_allocator = search->was_missed = true;
        if (is_program)
            extend_to_targets(search->events, search->event, file.placement);
        else
            search->process->has_heap_probes = true;
    }
    stackring_elf_close(&file.elf);
    close_fd(&fd);
}

/* With the shim in front, only the program's own allocator and the extensions pass it by. */
static bool is_missed(struct search *search, struct mapping *mapping, const struct start *start)
{
    const struct module *program = start->program->file->module;

    if (!mapping->file || is_shim(search->events, mapping->file) ||
        (start->has_shim && mapping != start->program && !program->allocator_use.calls_extensions))
        return false;

    const struct module *module =
        stackring_mapping_resolve(search->events->processes, search->process, mapping);

    return module &&
           (start->has_shim && mapping != start->program ? module->allocator_use.defines_extensions
                                                         : module->allocator_use.defines);
}

static void warn(const struct search *search, const char *program, bool has_shim)
{
    if (search->was_missed && event_may_warn(search->event, WARNED_OF_NEWCOMER))
        stackring_output_warn(
            search->events->output, STACKRING_WARNING_HITS_MISSED, 0,
            "%.256s %s, so alloc has to probe it, and lacks what it allocated in its "
            "first moments; run it as the command itself",
            program, has_shim ? "has its own allocator" : "does not load the shim");
    if (!search->has_allocator && !has_shim &&
        event_may_warn(search->event, WARNED_OF_NO_ALLOCATOR))
        stackring_output_warn(
            search->events->output, STACKRING_WARNING_EVENT_UNAVAILABLE, 0,
            "%.256s does not load the shim and has no function named malloc, so alloc "
            "sees nothing of it; if it has been stripped, use a build that is not",
            program);
}

/* False while the loader has not got far enough to tell. */
static bool look_at(struct events *events, struct event *event, struct process *process)
{
    const uint64_t settled_ns = 5000000, most_patience_ns = 1000000000;
    struct search search = {events, event, process};
    struct start start = start_of(events, process);
    struct module *program =
        start.program ? stackring_mapping_resolve(events->processes, process, start.program) : NULL;
    uint64_t now = events->timeline->synced_ns;
    bool is_over = process->leader_exited || process->died_ns != UINT64_MAX ||
                   now > process->born_ns + most_patience_ns;

    if (!program)
        return is_over;
    if (start.has_shim && !program->allocator_use.defines &&
        !program->allocator_use.calls_extensions)
        return true;

    bool wants_libraries = !start.has_shim || program->allocator_use.calls_extensions;

    /* The loader maps the shim before any other library, and all of them in one go. */
    if (!program->is_static && wants_libraries && !is_over &&
        (start.files <= 2 || now < start.last_ns + settled_ns))
        return false;
    tree_for_each (mapping, &process->space.live)
        if (is_missed(&search, mapping, &start))
            probe_mapping(&search, mapping, mapping == start.program);
    warn(&search, program->path, start.has_shim);
    return true;
}

void stackring_fallback_tend(struct events *events, struct event *event)
{
    size_t kept = 0;

    if (event->starting.count)
        stackring_sideband_sync(events->processes);
    vector_for_each (pid, &event->starting) {
        struct process *process = map_get(&events->processes->latest, *pid);

        if (process && !look_at(events, event, process))
            event->starting.items[kept++] = *pid;
    }
    event->starting.count = kept;
    if (kept)
        stackring_events_tend_within(events, LOOK_AGAIN_NS);
    vector_for_each (placement, &event->placements)
        if ((*placement)->has_forked && !(*placement)->lineage && !(*placement)->runtime &&
            event_may_warn(event, WARNED_OF_CHILDREN))
            stackring_output_warn(
                events->output, STACKRING_WARNING_HITS_MISSED, 0,
                "alloc has to probe process %d, and misses what its children allocate "
                "until they call exec; use Linux 6.12 or later, with CAP_SYS_ADMIN",
                (*placement)->pid);
}
