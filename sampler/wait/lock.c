/* lock: see bpf/events/lock.h. Goroutines and a runtime's tasks wait without a system call. */
#include "base/file.h"
#include "sampler/event/probe_sites.h"
#include "sampler/wait/waits.h"

static int plan(struct event *event, struct walker_plan *plan, struct stackring_error *error)
{
    *plan = (struct walker_plan){
        BPF_PROG_TYPE_RAW_TRACEPOINT, {PROGRAM(sr_on_wait), PROGRAM(sr_on_waited)},
        .has_threads = true,          .has_waits = true,
        .classifies_waits = true,     .companions = {PROGRAM(sr_on_describe)}};
    return stackring_waits_open(event, error);
}

static const struct walker_plan uprobe_plan = {.type = BPF_PROG_TYPE_KPROBE,
                                               {PROGRAM(sr_on_go_wait), PROGRAM(sr_on_go_waited)},
                                               .is_uprobe = true};

enum go_outcome {
    GO_ABSENT,
    GO_PENDING, /* the event's second walker is being loaded */
    GO_PROBED,
    GO_NEWLY_PROBED,
};

static int add_go_probes(struct events *events, struct event *event, struct probed_file *file,
                         const struct go_waits *waits, struct stackring_error *error)
{
    int result = 0;

    /* The ends come first, as they are put in place in this order. */
    for (size_t i = 0; result == 0 && i < waits->count; i++)
        result = stackring_uprobe_add(events, event, file, waits->sites[i].end,
                                      PROGRAM(sr_on_go_waited), false, error);
    for (size_t i = 0; result == 0 && i < waits->count; i++)
        result = stackring_uprobe_add(events, event, file, waits->sites[i].call,
                                      PROGRAM(sr_on_go_wait), false, error);
    return result;
}

/* These uprobes are hit only under contention, so they may go into every process of the program. */
static enum go_outcome probe_go(struct events *events, struct event *event, int fd,
                                const char *path, int pid, bool may_wait)
{
    struct probed_file file = {.path = path, .pid = pid};
    struct go_waits waits = {0};
    struct stackring_error error;
    enum go_outcome outcome = GO_ABSENT;

    if (stackring_placement_find(event, fd, pid) ||
        stackring_placement_find(event, fd, EVERY_PROCESS))
        return GO_PROBED;
    if (open_elf(events->common, &file.elf, fd, path, NULL) == 0)
        waits = stackring_go_waits(&file.elf);
    if (waits.count)
        outcome =
            stackring_event_want_second(events, event, may_wait) ? GO_NEWLY_PROBED : GO_PENDING;
    if (outcome == GO_NEWLY_PROBED) {
        int result = add_go_probes(events, event, &file, &waits, &error);

        result = stackring_uprobes_place(events, event, &file, result, &error);
        if (result < 0 && result != -ESRCH && event_may_warn(event, WARNED_OF_ATTACHING))
            stackring_output_warn(events->output, STACKRING_WARNING_EVENT_UNAVAILABLE, 0,
                                  "lock cannot see Go's mutexes: %s", error.message);
    }
    stackring_elf_close(&file.elf);
    return outcome;
}

static void follow_go(struct events *events, struct event *event, struct process *process,
                      const struct target *target)
{
    struct module *module = process->main_module;
    bool is_named = target->kind == STACKRING_TARGET_PID && target->key == process->pid;
    int fd = module && !module->lacks_go_mutexes
                 ? stackring_module_open_in(events->processes, process, module)
                 : -1;

    if (fd < 0)
        return;

    enum go_outcome outcome = probe_go(events, event, fd, module->path,
                                       is_named ? (int)process->pid : EVERY_PROCESS, false);

    const struct placement *placement = stackring_placement_find(event, fd, (int)process->pid)
                                            ?: stackring_placement_find(event, fd, EVERY_PROCESS);

    module->lacks_go_mutexes = outcome == GO_ABSENT;
    if (placement && process->go_probed_ns != placement->started_ns) {
        process->has_task_waits = true;
        process->go_probed_ns = placement->started_ns;
        if (process->born_ns < placement->started_ns &&
            !stackring_goroutines_enter(events, event, process, fd) &&
            event_may_warn(event, WARNED_OF_GOROUTINES))
            stackring_output_warn(
                events->output, STACKRING_WARNING_HITS_MISSED, 0,
                "lock cannot list the goroutines of %.256s, so any that was waiting for a "
                "mutex already is missing; use a build that is not stripped",
                module->path);
    }
    if ((outcome == GO_NEWLY_PROBED || outcome == GO_PENDING) &&
        event_may_warn(event, WARNED_OF_NEWCOMER))
        stackring_output_warn(
            events->output, STACKRING_WARNING_HITS_MISSED, 0,
            "%.256s ran for a moment before lock had its uprobes there, so the waits of "
            "its goroutines that ended by then are missing",
            module->path);
    close(fd);
}

/* A process may be over before the programs for its uprobes are loaded, so this warns at once. */
static void follow_tasks(struct events *events, struct event *event, struct process *process)
{
    bool is_probed = stackring_event_probe_runtimes(events, event, process);
    bool is_late = event->second_state == SECOND_LOADING ||
                   (is_probed && process->born_ns < event->waits->retargeted_ns);

    for (size_t i = 0; is_late && i < process->runtime_count; i++) {
        const char *tasks = process->runtimes[i]->file->runtime->tasks;

        if (tasks && event_may_warn(event, WARNED_OF_TASKS))
            stackring_output_warn(events->output, STACKRING_WARNING_HITS_MISSED, 0,
                                  "if process %u has %s, lock lacks those of their waits that "
                                  "began before it had its uprobes there",
                                  process->pid, tasks);
    }
}

static void follow_process(struct events *events, struct event *event, struct process *process)
{
    const struct target *target = map_get(&events->targets->by_id, process->target);

    if (!target_is_chosen(target, event_targets(event)))
        return;

    follow_tasks(events, event, process);
    follow_go(events, event, process, target);
}

/* The verifier takes longer than a runtime does to start, so this waits for it before the exec. */
static void prepare_for_tasks(struct events *events, struct event *event, int program)
{
    struct elf_file file = {.fd = program};

    if (open_elf(events->common, &file, program, "", NULL) == 0 &&
        (stackring_plugins_launched_by(&file) & stackring_plugins_with_tasks()))
        stackring_event_want_second(events, event, true);
    stackring_elf_close(&file);
}

static int attach(struct events *events, struct event *event, struct stackring_error *error)
{
    int result = event->links.count ? 0
                 : stackring_event_attach_tracepoint(event, PROGRAM(sr_on_waited), "sys_exit", error)
                     ?: stackring_event_attach_tracepoint(event, PROGRAM(sr_on_wait), "sys_enter", error);

    map_for_each (entry, &events->targets->by_id) {
        const struct target *target = entry->value;
        int program = result == 0 && target_is_chosen(target, event_targets(event))
                          ? stackring_target_open_program(events->targets, target)
                          : -1;

        if (program >= 0)
            probe_go(events, event, program, target->program ?: "the target", (int)target->key,
                     true);
        if (program >= 0 && target->program)
            prepare_for_tasks(events, event, program);
        close_fd(&program);
    }
    stackring_placements_drop_unused(events, event);
    stackring_waits_retarget(events, event);
    return result;
}

static void tend(struct events *events, struct event *event)
{
    const uint64_t pause_ns = 10000000000;

    stackring_waits_tend(events, event);
    if (events->timeline->synced_ns >= event->purge_ns) {
        event->purge_ns = events->timeline->synced_ns + pause_ns;
        stackring_placements_drop_unused(events, event);
    }
}

const struct event_kind stackring_event_lock = {
    "lock",
    .unit = STACKRING_UNIT_NANOSECONDS,
    .period = 50000,
    .least_period = 1,
    .plan = plan,
    .attach = attach,
    .follows_targets = true,
    .second_name = "unclassified",
    .second_plan = &uprobe_plan,
    .free = stackring_waits_close,
    .tend = tend,
    .before_narrowing = stackring_waits_adopt_all,
    .after_narrowing = stackring_waits_complete_left,
    .before_detaching = stackring_waits_adopt_all,
    .after_detaching = stackring_waits_complete_all,
    .follow_process = follow_process,
    .on_process_end = stackring_waits_end_process,
};
