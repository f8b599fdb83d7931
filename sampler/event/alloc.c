/* alloc: through the shim that its argument names, or else by probing each process's allocator. */
#include "base/access.h"
#include "base/file.h"
#include "base/remote.h"
#include "sampler/checks/checks.h"
#include "sampler/event/event.h"
#include "shim/shim.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <signal.h>

__asm__(".section .rodata; shim_start: .incbin \"" SHIM_FILE "\"; shim_end: .previous");
__attribute__((visibility("hidden"))) extern const uint8_t shim_start[], shim_end[];

static off_t period_offset(void)
{
    const uint64_t mark = SHIM_PERIOD_MARK;

    return (const uint8_t *)memmem(shim_start, (size_t)(shim_end - shim_start), &mark,
                                   sizeof mark) -
           shim_start;
}

int stackring_shim_write(int fd, uint64_t period, struct stackring_error *error)
{
    ssize_t size = shim_end - shim_start;

    period = period ?: stackring_event_alloc.period;
    if (period < stackring_event_alloc.least_period || period > UINT32_MAX / 2)
        return fail(error, ERANGE, "the period of alloc is %" PRIu64 " bytes; use at most 2 GiB",
                    period);
    errno = ENOSPC;
    if (pwrite(fd, shim_start, (size_t)size, 0) != size ||
        pwrite(fd, &period, sizeof period, period_offset()) != sizeof period)
        return fail(error, errno, "cannot write the shim: %m; make room, or write it elsewhere");
    return 0;
}

#define PROBES                                                                                     \
    PROGRAM(sr_on_free), PROGRAM(sr_on_malloc), PROGRAM(sr_on_calloc), PROGRAM(sr_on_realloc),     \
        PROGRAM(sr_on_memalign), PROGRAM(sr_on_posix), PROGRAM(sr_on_allocated),                   \
        PROGRAM(sr_on_new), PROGRAM(sr_on_new_exit), PROGRAM(sr_on_new_jump)

static const struct walker_plan inherited_plan = {.type = BPF_PROG_TYPE_KPROBE, {PROBES}};

static int plan(struct event *event, struct walker_plan *plan, struct stackring_error *error)
{
    *plan = (struct walker_plan){
        BPF_PROG_TYPE_KPROBE,
        {PROBES, event->argument ? PROGRAM(sr_on_shim) : 0, PROGRAM(sr_on_shim_free)},
        .has_threads = true,
        .has_blocks = true,
        .is_uprobe = true,
        .companions = {event->argument ? PROGRAM(sr_on_exec) : 0}};
    return 0;
}

static int attach_to_shim(struct events *events, struct event *event, struct stackring_error *error)
{
    struct probed_file file = {.elf.fd = stackring_open_regular("%s", event->argument),
                               .path = event->argument,
                               .pid = EVERY_PROCESS};
    struct stat status;
    int result = 0;

    if (file.elf.fd < 0 || stackring_file_status(file.elf.fd, &status) != 0 ||
        status.st_size != shim_end - shim_start ||
        stackring_read_at(file.elf.fd, &event->period, sizeof event->period, period_offset()) <=
            0 ||
        !event->period)
        result = fail(error, EINVAL,
                      "%s is not this library's shim; write it with stackring_shim_write()",
                      event->argument);
    else
        result = open_elf(events->common, &file.elf, file.elf.fd, file.path, error);
    if (result == 0) {
        events->modules->shim_device = status.st_dev;
        events->modules->shim_inode = status.st_ino;
        result = stackring_uprobe_add_named(events, event, &file, SHIM_FREED,
                                            PROGRAM(sr_on_shim_free), error);
    }
    if (result >= 0)
        result = stackring_uprobe_add_named(events, event, &file, SHIM_SAMPLED, PROGRAM(sr_on_shim),
                                            error);
    result = stackring_uprobes_place(events, event, &file, result, error);
    stackring_elf_close(&file.elf);
    close_fd(&file.elf.fd);
    return result < 0 ? result : 0;
}

static int attach_to_process(struct events *events, struct event *event, int pid,
                             struct stackring_error *error)
{
    struct process *process = map_get(&events->processes->latest, (uint64_t)pid);
    int found = 0, result = 0;
    uint64_t last_inode = UINT64_MAX;
    struct stat status;

    if (!process)
        return 0;
    tree_for_each (mapping, &process->space.live) {
        if (result < 0 || !mapping->file || mapping->file->identity.inode == last_inode)
            continue;
        last_inode = mapping->file->identity.inode;

        struct probed_file file = {
            .elf.fd = stackring_mapping_open(events->processes, process, mapping, &status),
            .path = mapping->file->path,
            .pid = pid};

        if (file.elf.fd == -EMFILE)
            return stackring_diagnose("look for malloc", EMFILE, "", error);
        if (file.elf.fd >= 0 && open_elf(events->common, &file.elf, file.elf.fd, "", NULL) == 0)
            found += result = stackring_allocators_probe(events, event, &file, error);
        stackring_elf_close(&file.elf);
        close_fd(&file.elf.fd);
    }
    stackring_runtimes_attach(events->runtimes, process);
    if (result < 0 || found)
        return result < 0 && result != -ESRCH ? result : 0;
    return fail(error, ENOENT, "process %d has no function named malloc; alloc cannot sample it",
                pid);
}

static int attach(struct events *events, struct event *event, struct stackring_error *error)
{
    pid_vector pids = {0};
    int result = 0;

    if (!events->wants_allocators) {
        events->wants_allocators = true;
        stackring_allocators_note_known(events);
    }
    if (event->argument)
        return (event->placements.count ? 0 : attach_to_shim(events, event, error))
                   ?: stackring_fallback_attach(events, event, error);
    result = stackring_uprobe_pids(events, event, false, &pids, error);
    /* One process that cannot be probed does not stand in the way of the others. */
    vector_for_each (pid, &pids) {
        int own = attach_to_process(events, event, *pid, result ? NULL : error);

        result = result ?: own;
    }
    vector_free(&pids);
    return result;
}

/* Probes a runtime's own heap, in a process whose other allocations are sampled. */
static void follow_process(struct events *events, struct event *event, struct process *process)
{
    bool is_sampled = event->argument;

    vector_for_each (placement, &event->placements)
        is_sampled |= (*placement)->pid == (int)process->pid;
    if (is_sampled)
        stackring_event_probe_runtimes(events, event, process);
}

static bool has_ended(const struct events *events, const struct sr_block_name *name)
{
    const struct process *process = map_get(&events->processes->latest, name->pid);

    if (!process)
        return kill((pid_t)name->pid, 0) != 0 && errno == ESRCH;
    return process->died_ns != UINT64_MAX ||
           (process->is_identified &&
            (int32_t)((uint32_t)process->task.exec_id - name->exec_id) > 0);
}

/*
 * Takes the blocks of dead processes out of sr_blocks, or all. They stay in the stream, unreleased.
 */
static void purge_blocks(struct events *events, struct event *event, bool takes_all)
{
    enum {
        BATCH = 256
    };
    int map = WALKER_MAP(&event->walker, sr_blocks), result = 0;
    struct sr_block_name names[BATCH];
    uint64_t keys[BATCH], batch = 0;

    for (void *from = NULL; result == 0; from = &batch) {
        uint32_t count = BATCH;

        result = bpf_map_lookup_batch(map, from, &batch, names, keys, &count, NULL);
        for (uint32_t i = 0; (result == 0 || result == -ENOENT) && i < count; i++)
            if ((takes_all || has_ended(events, &names[i])) &&
                bpf_map_delete_elem(map, &names[i]) == 0)
                __atomic_fetch_sub(&event->walker.settings->blocks, 1, __ATOMIC_RELAXED);
    }
}

static void tend(struct events *events, struct event *event)
{
    const uint64_t pause_ns = 1000000000;
    const struct sr_settings *settings = event->walker.settings;

    if (event->argument)
        stackring_fallback_tend(events, event);
    if (load_acquire(&settings->unfollowed_blocks) && event_may_warn(event, WARNED_OF_BLOCKS))
        stackring_output_warn(
            events->output, STACKRING_WARNING_HITS_MISSED, 0,
            "there was no room to follow some blocks, so the memory in use leaves them "
            "out; raise the period of alloc");
    if (load_acquire(&settings->has_missed_new) && event_may_warn(event, WARNED_OF_NEW))
        stackring_output_warn(
            events->output, STACKRING_WARNING_HITS_MISSED, 0,
            "an allocator's operator new has returned in a way that no probe sees, so "
            "some of its allocations may be missing");
    if (load_acquire(&settings->blocks) > event->walker.config.max_blocks / 4 &&
        events->timeline->synced_ns >= event->purge_ns) {
        event->purge_ns = events->timeline->synced_ns + pause_ns;
        purge_blocks(events, event, false);
    }
}

/* A thread that was inside its allocator will not be seen to leave, nor a block to be freed. */
static void after_detaching(struct events *events, struct event *event)
{
    int threads = WALKER_MAP(&event->walker, sr_threads);

    for (uint64_t tid;
         bpf_map_get_next_key(threads, NULL, &tid) == 0 && bpf_map_delete_elem(threads, &tid) == 0;)
        continue;
    if (!events->common->is_closing)
        purge_blocks(events, event, true);
    event->starting.count = 0;
}

const struct event_kind stackring_event_alloc = {
    "alloc",
    "alloc[:SHIM]",
    .unit = STACKRING_UNIT_BYTES,
    .period = 512 << 10,
    .least_period = 1,
    .plan = plan,
    .attach = attach,
    .follows_targets = true,
    .second_plan = &inherited_plan,
    .tend = tend,
    .before_detaching = tend,
    .after_detaching = after_detaching,
    .follow_process = follow_process,
    .on_newcomer = stackring_fallback_on_newcomer,
};
