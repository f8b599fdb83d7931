/* Finds in /proc what the sideband never logged. */
#include "base/file.h"
#include "sampler/process/process.h"

#include <stdio.h>
#include <sys/syscall.h>

enum {
    MOST_NAMESPACES = 33 /* the initial one, and the kernel's MAX_PID_NS_LEVEL */
};

void stackring_scan_init(struct processes *processes)
{
    char self[16] = "";

    processes->has_foreign_proc =
        readlink("/proc/self", self, sizeof self - 1) < 0 || strtol(self, NULL, 10) != getpid();
}

/* A pidfd's description gives the pid as the mounted /proc counts. */
static int foreign_pid(uint32_t pid)
{
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    char path[64], text[512];

    if (fd < 0)
        return -1;
    snprintf(path, sizeof path, "/proc/thread-self/fdinfo/%d", fd);
    stackring_read_small(path, text, sizeof text);
    close(fd);

    const char *line = strstr(text, "\nPid:");

    return line ? (int)strtol(line + strlen("\nPid:"), NULL, 10) : -1;
}

/* The pids on the line NSpid of a file of /proc, from /proc's own namespace inwards. */
static size_t read_pids(const char *path, long pids[MOST_NAMESPACES])
{
    char text[8192], *end;
    char *line =
        stackring_read_small(path, text, sizeof text) > 0 ? strstr(text, "\nNSpid:") : NULL;
    size_t count = 0;

    for (line = line ? line + strlen("\nNSpid:") : NULL;
         line && *line == '\t' && count < MOST_NAMESPACES; line = end)
        pids[count++] = strtol(line, &end, 10);
    return count;
}

int stackring_pid_of_pidfd(int fd)
{
    long ours[MOST_NAMESPACES], its[MOST_NAMESPACES];
    char path[64];
    int own = (int)syscall(SYS_pidfd_open, getpid(), 0);

    if (own < 0)
        return -errno;
    snprintf(path, sizeof path, "/proc/thread-self/fdinfo/%d", own);

    size_t depth = read_pids(path, ours);

    close(own);
    snprintf(path, sizeof path, "/proc/thread-self/fdinfo/%d", fd);

    size_t count = read_pids(path, its);

    if (!depth || !count)
        return -EBADF;
    return count >= depth && its[depth - 1] > 0 ? (int)its[depth - 1] : -ESRCH;
}

int stackring_proc_pid(const struct processes *processes, uint32_t pid)
{
    return processes->has_foreign_proc ? foreign_pid(pid) : (int)pid;
}

void stackring_process_proc_ids(const struct processes *processes, const struct process *process,
                                int ids[2])
{
    /* The thread comes first: once the main thread has exited, its entry shows no mappings. */
    ids[0] = stackring_proc_pid(processes, process->tid);
    ids[1] = stackring_proc_pid(processes, process->pid);
}

/* False unless the list is whole. */
static bool read_maps(struct processes *processes, struct process *process, int pid, int tid,
                      mapping_vector *mappings)
{
    struct space *space = &process->space;
    uint64_t context = process->context.address;
    char path[64];

    /* Through the process, for a stranger may have the thread's number by now. */
    snprintf(path, sizeof path, "/proc/%d/task/%d/maps", pid, tid);

    FILE *maps = fopen(path, "re");

    if (!maps)
        return false;
    space->is_cut |= !stackring_maps_read(processes, maps, mappings, &context);
    if (context != process->context.address) {
        process->context.address = context;
        process->context.published_ns = UNREAD_CONTEXT;
    }

    /* The list just stops if the process exits meanwhile. Then it has no first line either. */
    bool whole = !space->is_cut && feof(maps) && pread(fileno(maps), path, 1, 0) == 1;

    fclose(maps);
    return whole;
}

static int64_t generation_of(const struct processes *processes, const struct process *process)
{
    if (!process->is_identified)
        return -1;
    return load_acquire(
        &processes->programs->control->code[process->task.generation_slot].generation);
}

static bool scan(struct processes *processes, struct process *process)
{
    int64_t generation = generation_of(processes, process);
    uint64_t known_since_ns = process->space.known_since_ns,
             began_ns = processes->timeline->synced_ns;
    mapping_vector mappings = {0};
    bool whole = false;
    int ids[2];

    process->was_scanned = true;
    if (process->space.is_cut)
        return false;
    stackring_process_proc_ids(processes, process, ids);
    for (size_t i = 0;
         i < ARRAY_SIZE(ids) && !whole && !process->space.is_cut && process->died_ns == UINT64_MAX;
         i++) {
        stackring_mappings_free(processes, &mappings);
        whole = read_maps(processes, process, ids[1], ids[i], &mappings);
    }

    /*
     * Whatever was mapped while we read has a record by now, with its true time. The rest has been
     * there all along, unless the pid has meanwhile passed to another program.
     */
    stackring_sideband_sync(processes);
    whole =
        whole && process->died_ns == UINT64_MAX && process->space.known_since_ns == known_since_ns;
    if (whole) {
        stackring_space_keep_only(processes, &process->space, &mappings, began_ns);
        vector_for_each (mapping, &mappings)
            stackring_space_fill(processes, &process->space, *mapping);
        process->space.is_exhaustive = !process->space.is_cut;
        process->space.scanned_count = process->space.live.count;
        process->scanned_ns = processes->timeline->synced_ns;
        process->scanned_generation =
            generation == generation_of(processes, process) ? generation : -1;
    }
    stackring_mappings_free(processes, &mappings);
    return whole;
}

void stackring_process_scan(struct processes *processes, struct process *process)
{
    if (scan(processes, process) || !process->forked_by ||
        process->space.known_since_ns != process->born_ns)
        return;

    /* A child that has exited or called exec still has its parent's mappings in its samples. */
    struct process *parent = stackring_process_at(processes, process->forked_by, process->born_ns);

    if (parent && !parent->space.is_exhaustive && !parent->was_scanned)
        scan(processes, parent);
    if (parent && parent->born_ns <= process->born_ns &&
        process->space.known_since_ns == process->born_ns)
        stackring_space_inherit(processes, &process->space, &parent->space, process->born_ns);
}

void stackring_process_prune(struct processes *processes, struct process *process)
{
    if (process->space.live.count <= FEW_MAPPINGS + 2 * process->space.scanned_count)
        return;
    scan(processes, process);
    process->space.scanned_count = process->space.live.count;
}

/* Only the hook tells of mremap, and the kernel can skip that: see bpf/kernel/changes.h. */
bool stackring_process_has_moved_code(struct processes *processes, struct process *process)
{
    mapping_vector mappings = {0};
    bool has_moved = false;
    int ids[2];

    stackring_process_proc_ids(processes, process, ids);
    read_maps(processes, process, ids[1], ids[0], &mappings);
    stackring_sideband_sync(processes);
    vector_for_each (now, &mappings) {
        const struct mapping *known =
            stackring_space_find(&process->space, now->start, UINT64_MAX - 1);
        bool is_file = now->file && !now->file->is_supposed && now->file->identity.inode;

        has_moved |=
            is_file && process->space.is_exhaustive &&
            (!known || !known->file || known->file->identity.inode != now->file->identity.inode ||
             known->start - known->offset != now->start - now->offset);
    }
    stackring_mappings_free(processes, &mappings);
    return has_moved && process->died_ns == UINT64_MAX;
}

struct mapping *stackring_process_mapping(struct processes *processes, struct process *process,
                                          const struct sr_deferred *record, uint64_t address,
                                          uint8_t *reason)
{
    const struct space *space = &process->space;
    uint64_t time_ns = record->sample.time_ns;
    struct mapping *mapping = stackring_space_find(space, address, time_ns);

    if (mapping)
        return mapping;
    if (!space->is_exhaustive && !process->was_scanned)
        stackring_process_scan(processes, process);
    /* Records may be missing, but an unchanged generation shows that none was for this process. */
    if (time_ns < space->known_since_ns && record->task.generation == process->scanned_generation)
        time_ns = process->scanned_ns;
    *reason = space->is_exhaustive && time_ns >= space->known_since_ns
                  ? STACKRING_END_UNMAPPED
                  : STACKRING_END_MAPPINGS_LOST;
    return stackring_space_find(space, address, time_ns);
}
