#include "sampler/event/lineage.h"

#include "base/file.h"
#include "base/thread.h"
#include "sampler/event/event.h"
#include "sampler/kernel/tracefs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

#define GROUP "stackring"

typedef VECTOR(int) fd_vector;

/* One event of tracefs, with all the uprobes that run one program. */
struct trace_event {
    char name[48];
    long id;
    int program;
    int carrier; /* the perf event that holds the program, for a thread that has exited */
};

struct lineage {
    int tracefs, commands; /* the second is its file uprobe_events */
    VECTOR(struct trace_event) definitions;
    fd_vector events;
    bool is_everywhere;
};

/*
 * A sampler that is killed leaves its definitions, which do nothing without their perf events. The
 * kernel refuses to remove one that is in use, and a young one may be about to be.
 */
static void remove_leftovers(const struct lineage *lineage)
{
    const uint64_t young_ns = 10000000000;
    char path[64], name[48], *line = NULL;
    size_t size = 0;

    snprintf(path, sizeof path, "%s/uprobe_events", path_of_fd(lineage->tracefs).text);

    FILE *listed = fopen(path, "re");

    while (listed && getline(&line, &size, listed) > 0)
        if (sscanf(line, "%*c:" GROUP "/%47s", name) == 1 &&
            read_clock_ns(CLOCK_REALTIME) - strtoull(name + 1, NULL, 10) > young_ns)
            dprintf(lineage->commands, "-:" GROUP "/%s\n", name);
    if (listed)
        fclose(listed);
    free(line);
}

/* It is never enabled: its program runs, and its breakpoints are set, all the same. */
static int open_event(long id, int tid)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_TRACEPOINT,
                                   .config = (uint64_t)id,
                                   .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID,
                                   .disabled = true,
                                   .inherit = true};
    int fd = (int)syscall(SYS_perf_event_open, &attr, tid, tid == EVERY_PROCESS ? 0 : -1, -1,
                          PERF_FLAG_FD_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

static void *open_carriers(void *argument)
{
    struct lineage *lineage = argument;

    vector_for_each (definition, &lineage->definitions) {
        definition->carrier = open_event(definition->id, 0);
        if (definition->carrier < 0 ||
            ioctl(definition->carrier, PERF_EVENT_IOC_SET_BPF, definition->program) != 0)
            return NULL;
    }
    return lineage;
}

/* Lines with one name add to one event. */
static bool define(struct lineage *lineage, const struct walker *walker,
                   const struct placement *placement, const struct uprobe *first,
                   const word_vector *offsets)
{
    int program = bpf_program__fd(walker_program(walker, first->id));

    if (!vector_push(&lineage->definitions,
                     (struct trace_event){.program = program, .carrier = -1}))
        return false;

    struct trace_event *definition = vector_last(&lineage->definitions);

    snprintf(definition->name, sizeof definition->name, "t%" PRIu64 "_%d",
             read_clock_ns(CLOCK_REALTIME), getpid());
    vector_for_each (offset, offsets)
        if (dprintf(lineage->commands, "%c:" GROUP "/%s %s:0x%" PRIx64 "\n",
                    first->is_return ? 'r' : 'p', definition->name,
                    path_of_fd(placement->file).text, *offset) < 0)
            return false;
    definition->id = stackring_tracefs_event_id(lineage->tracefs, GROUP, definition->name);
    return definition->id >= 0;
}

static bool define_all(struct lineage *lineage, const struct walker *walker,
                       const struct placement *placement)
{
    word_vector offsets = {0};
    bool is_defined = true;

    remove_leftovers(lineage);
    vector_for_each (uprobe, &placement->uprobes)
        is_defined = is_defined && stackring_placement_group(placement, uprobe, &offsets) &&
                     (!offsets.count || define(lineage, walker, placement, uprobe, &offsets));
    vector_free(&offsets);
    return is_defined;
}

struct lineage *stackring_lineage_open(struct events *events, struct event *event,
                                       const struct placement *placement)
{
    /* These links are as new as what is needed here. */
    struct lineage *lineage = placement->uses_links ? calloc(1, sizeof *lineage) : NULL;
    void *opened = NULL;
    pthread_t thread;

    if (!lineage)
        return NULL;
    lineage->tracefs = stackring_tracefs_open();
    /* Without O_APPEND, or with O_TRUNC, others' uprobes could go. */
    lineage->commands = openat(lineage->tracefs, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
    if (lineage->commands >= 0 && stackring_event_want_second(events, event, true) &&
        define_all(lineage, &event->second, placement) &&
        stackring_thread_start(&thread, "stackring-probe", open_carriers, lineage, NULL) == 0)
        pthread_join(thread, &opened);
    if (!opened)
        stackring_lineage_close(lineage);
    return opened;
}

static void close_all(fd_vector *fds)
{
    while (fds->count)
        close(fds->items[--fds->count]);
    vector_free(fds);
}

void stackring_lineage_close(struct lineage *lineage)
{
    if (!lineage)
        return;
    close_all(&lineage->events);
    while (lineage->definitions.count) {
        struct trace_event *definition = &lineage->definitions.items[--lineage->definitions.count];

        close_fd(&definition->carrier);
        dprintf(lineage->commands, "-:" GROUP "/%s\n", definition->name);
    }
    vector_free(&lineage->definitions);
    close_fd(&lineage->commands);
    close_fd(&lineage->tracefs);
    free(lineage);
}

struct covering {
    struct lineage *lineage;
    struct map tids; /* that have been covered */
    size_t most_events;
    int result;
};

/* The other descriptors are the host's, and the modules'. */
static struct covering begin_covering(struct lineage *lineage)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    return (struct covering){lineage, .most_events = limit.rlim_cur / 4};
}

static int add_events(struct covering *covering, int tid)
{
    struct lineage *lineage = covering->lineage;

    vector_for_each (definition, &lineage->definitions) {
        if (lineage->events.count >= covering->most_events && tid != EVERY_PROCESS)
            return -EMFILE;
        if (!vector_reserve(&lineage->events, 1))
            return -ENOMEM;

        int fd = open_event(definition->id, tid);

        if (fd < 0)
            return fd == -ESRCH ? 0 : fd;
        lineage->events.items[lineage->events.count++] = fd;
    }
    return 0;
}

static void cover_thread(void *context, uint32_t tid, int directory)
{
    struct covering *covering = context;

    if (covering->result == 0 && !map_get_number(&covering->tids, tid))
        covering->result = stackring_map_put_number(&covering->tids, tid, true)
                               ? add_events(covering, (int)tid)
                               : -ENOMEM;
}

/*
 * With the pid 0, the chosen targets. A thread may start another before it is covered, so this
 * looks again.
 */
static int cover(struct events *events, struct lineage *lineage, uint32_t pid,
                 struct target_choice choice)
{
    const int most_rounds = 3;
    struct covering covering = begin_covering(lineage);
    pid_vector pids = {0};
    size_t before = SIZE_MAX;

    if (pid)
        stackring_threads_visit(events->processes, pid, cover_thread, &covering);
    for (int round = 0; round < most_rounds && covering.tids.count != before; round++) {
        before = covering.tids.count;
        pids.count = 0;
        if (!(pid ? vector_push(&pids, (int)pid) &&
                        stackring_list_descendants(events->processes, pid, NULL, NULL, &pids)
                  : stackring_targets_list(events->targets, choice, &pids)))
            covering.result = -ENOMEM;
        /* Where /proc does not tell, the threads cannot be found. */
        vector_for_each (listed, &pids)
            if (!stackring_threads_visit(events->processes, (uint32_t)*listed, cover_thread,
                                         &covering) &&
                kill(*listed, 0) == 0)
                covering.result = -EACCES;
    }
    vector_free(&pids);
    stackring_map_free(&covering.tids, NULL);
    return covering.result;
}

int stackring_lineage_cover(struct events *events, struct lineage *lineage, uint32_t pid)
{
    return lineage->is_everywhere ? 0 : cover(events, lineage, pid, (struct target_choice){0});
}

int stackring_lineage_cover_only(struct events *events, struct lineage *lineage,
                                 const pid_vector *pids)
{
    fd_vector old = lineage->events;
    int result = 0;

    lineage->events = (fd_vector){0};
    vector_for_each (pid, pids)
        result = result ?: cover(events, lineage, (uint32_t)*pid, (struct target_choice){0});
    close_all(&old);
    return result;
}

/* The old events are closed last, so that no hit is missed in between. */
int stackring_lineage_cover_targets(struct events *events, struct event *event,
                                    struct lineage *lineage)
{
    fd_vector old = lineage->events, partial = {0};
    bool has_all = stackring_targets_have_all(events->targets, event_targets(event));

    lineage->events = (fd_vector){0};

    int result = has_all ? 0 : cover(events, lineage, 0, event_targets(event));

    if (result == -EMFILE && event_may_warn(event, WARNED_OF_BYSTANDERS))
        stackring_output_warn(
            events->output, STACKRING_WARNING_EVENT_UNAVAILABLE, 0,
            "the targets have too many threads for %.256s to be kept to them, so it "
            "slows every process that has that file; raise ulimit -n",
            event->name);
    lineage->is_everywhere = has_all || result < 0;
    if (lineage->is_everywhere) {
        struct covering covering = begin_covering(lineage);

        partial = lineage->events;
        lineage->events = (fd_vector){0};
        result = add_events(&covering, EVERY_PROCESS);
    }
    close_all(&partial);
    close_all(&old);
    return result;
}
