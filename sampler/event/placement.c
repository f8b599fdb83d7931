#include "base/file.h"
#include "base/minmax.h"
#include "base/remote.h"
#include "sampler/event/event.h"
#include "sampler/event/lineage.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

enum {
    ANCHOR_CHECK_NS = 1000000000, /* in case the exit hook's notice has been lost */
    CHILD_CHECK_NS = 50000000,
    YOUNGEST_CHILD_NS = 10000000,  /* most that are about to call exec have done so by then */
    CLEARING_PAUSE_NS = 500000000, /* each holds up forks on the whole machine for a moment */
    MOST_CLOSINGS = 256,           /* of one event. The sampler waits for any more itself. */
};

#define for_each_placement(placement, event, events)                                               \
    vector_for_each (event, &(events)->all)                                                        \
        vector_for_each (placement, &(*(event))->placements)

static bool uses_links(struct event *event)
{
    return event_uprobe_walker(event)->attach_type == ATTACH_UPROBE_MULTI;
}

int stackring_placement_open(struct events *events, struct event *event, int file, int pid,
                             struct placement **opened, struct stackring_error *error)
{
    struct live_thread thread = {(uint32_t)pid};

    if (pid != EVERY_PROCESS &&
        stackring_live_thread(events->processes, (uint32_t)pid, &thread) == -ESRCH)
        return fail(error, ESRCH, "process %d has exited; give one that runs", pid);

    struct placement *placement = malloc(sizeof *placement);

    if (!placement || !vector_push(&event->placements, placement)) {
        free(placement);
        return fail_no_memory(error);
    }
    *placement = (struct placement){.file = fcntl(file, F_DUPFD_CLOEXEC, 0),
                                    .pid = pid,
                                    .anchor = thread.tid,
                                    .uses_links = uses_links(event),
                                    .has_shadow_stack = thread.has_shadow_stack};
    *opened = placement;
    return placement->file < 0
               ? fail(error, errno, "cannot keep a probed file open: %m; raise ulimit -n")
               : 0;
}

static int open_event(const struct placement *placement, struct uprobe *uprobe)
{
    int fd = stackring_uprobe_open_event(placement->file, uprobe->offset, uprobe->is_return,
                                         (int)placement->anchor,
                                         placement->uses_links ? NO_PROGRAM : uprobe->program);

    uprobe->event = fd < 0 ? -1 : fd;
    return fd < 0 ? fd : 0;
}

/* A return probe shares the breakpoint of its function's entry probe. */
static bool needs_event(const struct placement *placement, const struct uprobe *uprobe)
{
    return !placement->uses_links || !uprobe->is_return;
}

bool stackring_placement_group(const struct placement *placement, const struct uprobe *first,
                               word_vector *offsets)
{
    offsets->count = 0;
    vector_for_each (uprobe, &placement->uprobes) {
        if (uprobe->program != first->program)
            continue;
        if (uprobe < first)
            return true;
        if (!vector_push(offsets, uprobe->offset))
            return false;
    }
    return true;
}

static int start_uprobe(struct placement *placement, struct uprobe *uprobe)
{
    word_vector offsets = {0};
    int result = 0;

    if (placement->uses_links && !stackring_placement_group(placement, uprobe, &offsets))
        result = -ENOMEM;
    if (result == 0 && offsets.count) {
        result = stackring_uprobe_open_link(placement->file, offsets.items, offsets.count,
                                            uprobe->is_return, placement->pid, uprobe->program);
        uprobe->link = MAX(result, -1);
    }
    vector_free(&offsets);
    if (result < 0 || (placement->uses_links && (int)placement->anchor == placement->pid))
        return MIN(result, 0);
    return needs_event(placement, uprobe) ? open_event(placement, uprobe) : 0;
}

/* An exit without its entry is harmless. The reverse would leave a thread inside for ever. */
static void put_returns_first(struct placement *placement)
{
    size_t returns = 0;

    vector_for_each (uprobe, &placement->uprobes) {
        struct uprobe moved = *uprobe, *position = &placement->uprobes.items[returns];

        if (!moved.is_return)
            continue;
        memmove(position + 1, position, (size_t)(uprobe - position) * sizeof moved);
        *position = moved;
        returns++;
    }
}

int stackring_placement_start(struct events *events, struct event *event,
                              struct placement *placement, bool is_inherited)
{
    int result = 0;

    put_returns_first(placement);
    if (is_inherited && (placement->lineage = stackring_lineage_open(events, event, placement))) {
        result =
            placement->pid == EVERY_PROCESS
                ? stackring_lineage_cover_targets(events, event, placement->lineage)
                : stackring_lineage_cover(events, placement->lineage, (uint32_t)placement->pid);
        if (result == 0)
            return 0;
        stackring_lineage_close(placement->lineage);
        placement->lineage = NULL;
        result = 0;
    }
    if (placement->pid != EVERY_PROCESS && !events->programs->control->watches_threads) {
        events->placements.children_seen_ns = stackring_programs_now(events->programs);
        events->programs->control->watches_threads = true;
    }
    vector_for_each (uprobe, &placement->uprobes)
        result = result ?: start_uprobe(placement, uprobe);
    placement->started_ns = stackring_programs_now(events->programs);
    return result;
}

static bool is_in_file(const struct placement *placement, const struct stat *file)
{
    struct stat own;

    return stackring_file_status(placement->file, &own) == 0 && is_same_file(&own, file);
}

struct placement *stackring_placement_find(const struct event *event, int file, int pid)
{
    struct stat status;

    if (stackring_file_status(file, &status) != 0)
        return NULL;
    vector_for_each (placement, &event->placements)
        if ((pid == ANY_LINEAGE ? (*placement)->lineage != NULL : (*placement)->pid == pid) &&
            is_in_file(*placement, &status))
            return *placement;
    return NULL;
}

static bool is_used(struct events *events, const struct event *event,
                    const struct placement *placement)
{
    uint64_t pid = (uint64_t)placement->pid;
    union sr_target entry;

    if (placement->runtime) {
        const struct process *process = map_get(&events->processes->latest, pid);

        return process && target_is_chosen(map_get(&events->targets->by_id, process->target),
                                           event_targets(event));
    }
    if (placement->pid != EVERY_PROCESS)
        return bpf_map_lookup_elem(events->programs->pid_targets, &pid, &entry) == 0 &&
               target_is_chosen(map_get(&events->targets->by_id, entry.id), event_targets(event));
    /* A module lasts for a minute after its last process. */
    vector_for_each (module, &events->modules->by_id)
        if (*module && is_in_file(placement, &(*module)->status))
            return true;
    return false;
}

void stackring_placements_drop_unused(struct events *events, struct event *event)
{
    for (size_t i = event->placements.count; i--;) {
        if (!is_used(events, event, event->placements.items[i])) {
            stackring_placement_close_soon(events, event, event->placements.items[i]);
            vector_remove(&event->placements, i, 1);
        }
    }
}

/* Entry probes go first, for a thread that enters without its return probe is never seen to leave.
 */
static void close_uprobes(struct placement *placement)
{
    stackring_lineage_close(placement->lineage);
    placement->lineage = NULL;
    while (placement->uprobes.count) {
        close_fd(&vector_last(&placement->uprobes)->link);
        close_fd(&vector_last(&placement->uprobes)->event);
        placement->uprobes.count--;
    }
    vector_free(&placement->uprobes);
    close_fd(&placement->file);
}

void stackring_placement_close(struct placement *placement)
{
    close_uprobes(placement);
    free(placement);
}

/* Work for a worker, on descriptors that the job owns. */
struct placement_job {
    struct job job;
    struct placement placement;
    struct event *event; /* that is waiting for them to be closed, or NULL */
};

static void run_closing(struct job *job)
{
    close_uprobes(&((struct placement_job *)job)->placement);
}

static void free_job(struct job *job)
{
    run_closing(job);
    free(job);
}

static void after_closing(struct job *job)
{
    stackring_event_note_closed(job->owner, ((struct placement_job *)job)->event);
    free(job);
}

/* Takes the descriptors, and leaves the placement without uprobes. */
static void close_uprobes_soon(struct events *events, struct event *event,
                               struct placement *placement)
{
    struct placement_job *job =
        event->closings < MOST_CLOSINGS && !events->common->is_closing ? malloc(sizeof *job) : NULL;

    if (!job) {
        close_uprobes(placement);
        return;
    }
    *job = (struct placement_job){
        {run_closing, after_closing, free_job, CLOSING_JOB}, *placement, event};
    memset(&placement->uprobes, 0, sizeof placement->uprobes);
    placement->lineage = NULL;
    placement->file = -1;
    event->closings++;
    stackring_workers_submit(events->workers, &job->job, events);
}

void stackring_placement_close_soon(struct events *events, struct event *event,
                                    struct placement *placement)
{
    close_uprobes_soon(events, event, placement);
    free(placement);
}

bool stackring_kernel_refuses_to_probe(struct events *events, struct event *event,
                                       const uint8_t *code, size_t size)
{
    const int enotsupp = 524; /* the kernel's own code, which has no name in user space */
    struct placement trial = {.file = memfd_create("stackring-trial", MFD_CLOEXEC),
                              .pid = getpid(),
                              .anchor = (uint32_t)getpid(),
                              .uses_links = uses_links(event)};
    void *copy = write(trial.file, code, size) == (ssize_t)size
                     ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, trial.file, 0)
                     : MAP_FAILED;
    int result = 0;

    if (copy != MAP_FAILED) {
        if (vector_push(&trial.uprobes, (struct uprobe){0, 0, NO_PROGRAM, false, -1, -1}))
            result = start_uprobe(&trial, trial.uprobes.items);
        munmap(copy, size);
    }
    close_uprobes_soon(events, event, &trial);
    /* These are the answers of arch_uprobe_analyze_insn(), on x86-64 and on arm64. */
    return result == -enotsupp || result == -ENOEXEC || result == -EINVAL;
}

/* A link misses nothing, unless breakpoints are set or removed while no thread holds them. */
static void lose_anchor(struct events *events, const struct event *event,
                        struct placement *placement, bool is_for_exec)
{
    placement->anchor = 0;
    if (!placement->uses_links || is_for_exec || events->placements.clearing_pid == placement->pid)
        stackring_output_warn(events->output, STACKRING_WARNING_HITS_MISSED, 0,
                              "%.256s was out of process %d for a moment, after the thread that "
                              "held it had exited; calls from then are not counted%s",
                              event->name, placement->pid,
                              placement->uses_links ? "" : ", as they are from Linux 6.12");
}

void stackring_placements_on_thread_exit(struct events *events, const struct sr_thread_exit *notice)
{
    for_each_placement (placement, event, events)
        if ((*placement)->pid == (int)notice->pid && (*placement)->anchor == notice->tid &&
            !(*placement)->lineage)
            lose_anchor(events, *event, *placement, notice->is_for_exec);
}

/* The old events are closed last: that removes any breakpoint which nothing else holds. */
static int move_anchor(struct events *events, struct event *event, struct placement *placement,
                       uint32_t tid)
{
    struct placement old = {.file = -1};
    int result = 0;

    placement->anchor = tid;
    if (!vector_reserve(&old.uprobes, placement->uprobes.count))
        return -ENOMEM;
    vector_for_each (uprobe, &placement->uprobes) {
        old.uprobes.items[old.uprobes.count++] =
            (struct uprobe){.link = -1, .event = uprobe->event};
        uprobe->event = -1;
        if (result == 0 && needs_event(placement, uprobe))
            result = open_event(placement, uprobe);
    }
    close_uprobes_soon(events, event, &old);
    return result;
}

static void check_anchor(struct events *events, struct event *event, struct placement *placement)
{
    struct live_thread thread;

    if (stackring_live_thread(events->processes, (uint32_t)placement->pid, &thread) < 0) {
        if (kill(placement->pid, 0) != 0 && errno == ESRCH)
            close_uprobes_soon(events, event, placement);
        return;
    }
    /* A thread that calls exec takes the main thread's id, and keeps its perf events. */
    if (placement->anchor && thread.tid == (uint32_t)placement->pid)
        placement->anchor = thread.tid;
    if (placement->anchor == thread.tid)
        return;
    if (placement->anchor)
        lose_anchor(events, event, placement, false);

    int result = move_anchor(events, event, placement, thread.tid);

    /* If that thread has just exited too, the next turn finds another. */
    if (result == -ESRCH)
        placement->anchor = 0;
    else if (result < 0)
        stackring_output_warn(events->output, STACKRING_WARNING_EVENT_UNAVAILABLE, 0,
                              "%.256s cannot follow process %d, whose main thread has exited (%s); "
                              "attach again",
                              event->name, placement->pid, strerror(-result));
}

/*
 * A forked child inherits the breakpoints. It drops a perf event's at the first hit, but would trap
 * on a link's for good. Removing any uprobe at those offsets takes them out of every process that
 * none is for, so this makes one to remove.
 */
static void run_clearing(struct job *job)
{
    struct placement *placement = &((struct placement_job *)job)->placement;
    word_vector offsets = {0};

    vector_for_each (uprobe, &placement->uprobes)
        if (!uprobe->is_return && !vector_push(&offsets, uprobe->offset))
            break;

    int link = stackring_uprobe_open_link(placement->file, offsets.items, offsets.count, false,
                                          placement->pid, NO_PROGRAM);

    close_fd(&link);
    vector_free(&offsets);
}

static void after_clearing(struct job *job)
{
    struct events *events = job->owner;
    events->placements.clearing_pid = 0;
    free_job(job);
}

static void clear_children(struct events *events, struct placement *placement)
{
    struct placement_job *job = malloc(sizeof *job);

    if (!allocated(events->common, job))
        return;
    *job = (struct placement_job){
        {run_clearing, after_clearing, free_job, MEDIUM_JOB},
        {.file = fcntl(placement->file, F_DUPFD_CLOEXEC, 0), .pid = placement->pid}};
    vector_for_each (uprobe, &placement->uprobes)
        allocated(events->common, vector_push(&job->placement.uprobes,
                                              (struct uprobe){uprobe->offset, 0, NO_PROGRAM,
                                                              uprobe->is_return, -1, -1}));
    placement->has_children = false;
    placement->cleared_ns = events->timeline->synced_ns;
    events->placements.clearing_pid = placement->pid;
    stackring_workers_submit(events->workers, &job->job, events);
}

/* Marks the placements whose process has forked a child that still runs its code. */
static void find_children(struct events *events, uint64_t from_ns, uint64_t until_ns)
{
    if (events->processes->known_since_ns > from_ns)
        for_each_placement (placement, event, events)
            (*placement)->has_children = true;
    map_for_each (entry, &events->processes->latest) {
        const struct process *child = entry->value;

        if (!child->forked_by || child->born_ns <= from_ns || child->born_ns > until_ns)
            continue;
        /* One that has exited already may have been a daemon's parent. */
        for_each_placement (placement, event, events)
            if ((*placement)->pid == (int)child->forked_by)
                (*placement)->has_children = (*placement)->has_forked = true;
    }
}

void stackring_placements_tend(struct events *events)
{
    struct placements *all = &events->placements;
    struct sr_control *control = events->programs->control;
    uint64_t now = events->timeline->synced_ns;
    bool are_anchors_due = now >= all->anchors_due_ns, has_any = false;

    if (!control->watches_threads)
        return;
    if (are_anchors_due)
        all->anchors_due_ns = now + ANCHOR_CHECK_NS;
    if (now >= all->children_seen_ns + CHILD_CHECK_NS) {
        find_children(events, all->children_seen_ns, now - YOUNGEST_CHILD_NS);
        all->children_seen_ns = now - YOUNGEST_CHILD_NS;
    }
    for_each_placement (entry, event, events) {
        struct placement *placement = *entry;
        bool clears = placement->uses_links && placement->has_children && !all->clearing_pid &&
                      now >= placement->cleared_ns + CLEARING_PAUSE_NS;

        if (placement->pid == EVERY_PROCESS || placement->lineage || !placement->uprobes.count)
            continue;
        has_any = true;
        if (are_anchors_due || clears || !placement->anchor)
            check_anchor(events, *event, placement);
        if (clears && placement->uprobes.count)
            clear_children(events, placement);
    }
    control->watches_threads = has_any;
}
