/* Reads perf's records of mappings, exec, fork and exit, and applies them in the order of time. */
#include "base/cursor.h"
#include "base/minmax.h"
#include "sampler/process/process.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

/* A mapping's record with the longest path. */
enum {
    LARGEST_RECORD = PATH_MAX + 256
};

static void drop_change(struct processes *processes, const struct change *change)
{
    if (change->kind == CHANGE_MAP)
        stackring_file_release(processes, change->mapping.file);
    if (change->kind == CHANGE_KERNEL_LOAD)
        free(change->loaded);
}

static bool add_change(struct processes *processes, struct change change)
{
    change.order = (uint32_t)processes->sideband.pending.count;
    if (allocated(processes->common, vector_push(&processes->sideband.pending, change)))
        return true;
    drop_change(processes, &change);
    return false;
}

static bool parse_mapping(struct processes *processes, struct cursor *body, struct change *change)
{
    struct mapping *mapping = &change->mapping;
    struct file_identity identity = {.mapped_ns = change->time_ns};

    mapping->start = cursor_unsigned(body, 8);
    mapping->end = mapping->start + cursor_unsigned(body, 8);
    mapping->offset = cursor_unsigned(body, 8);

    uint32_t major = (uint32_t)cursor_unsigned(body, 4), minor = (uint32_t)cursor_unsigned(body, 4);

    identity.device = makedev(major, minor);
    identity.inode = cursor_unsigned(body, 8);
    identity.generation = (uint32_t)cursor_unsigned(body, 8);
    cursor_take(body, 4); /* the protection */

    bool is_shared = cursor_unsigned(body, 4) & MAP_SHARED;
    const char *path = mapped_path(cursor_string(body), is_shared);

    return allocated(processes->common,
                     stackring_mapping_set_file(processes, mapping, identity, path));
}

static bool parse_kernel_symbol(struct processes *processes, struct cursor body, uint64_t time_ns)
{
    struct change change = {.time_ns = time_ns, .kind = CHANGE_KERNEL_UNLOAD};
    struct range range = {cursor_unsigned(&body, 8)};

    range.size = cursor_unsigned(&body, 4);
    cursor_take(&body, 2); /* its type */
    change.unloaded = range;
    if (!range_is_valid(range))
        return true;
    if (!(cursor_unsigned(&body, 2) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)) {
        change.kind = CHANGE_KERNEL_LOAD;
        change.loaded = stackring_generated_code_new(range, cursor_string(&body));
        if (!allocated(processes->common, change.loaded))
            return false;
        change.loaded->loaded_ns = time_ns;
    }
    return add_change(processes, change);
}

/* Layouts are as in perf_event_open(2). False if the change has been lost for lack of memory. */
static bool parse_record(struct processes *processes, const struct perf_event_header *header,
                         uint64_t *time_ns)
{
    struct cursor body = cursor_over(header + 1, header->size - sizeof *header), time = body;

    cursor_seek(&time, header->type == PERF_RECORD_SAMPLE ? 8 : body.end - 8);
    *time_ns = cursor_unsigned(&time, 8);
    if (header->type == PERF_RECORD_KSYMBOL)
        return parse_kernel_symbol(processes, body, *time_ns);

    struct change change = {.time_ns = *time_ns, .pid = (uint32_t)cursor_unsigned(&body, 4)};
    uint32_t second = (uint32_t)cursor_unsigned(&body, 4);

    if (header->type == PERF_RECORD_THROTTLE) {
        processes->sideband.throttled++;
        stackring_cpus_note_throttling(processes->cpus, cursor_unsigned(&body, 8));
        return true;
    }
    /* Outside our pid namespace. */
    if ((int32_t)change.pid <= 0)
        return true;

    switch (header->type) {
    case PERF_RECORD_MMAP2:
        change.kind = CHANGE_MAP;
        if (!parse_mapping(processes, &body, &change))
            return false;
        break;
    case PERF_RECORD_COMM:
        change.kind = CHANGE_EXEC;
        if (!(header->misc & PERF_RECORD_MISC_COMM_EXEC))
            return true;
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        change.kind = header->type == PERF_RECORD_FORK ? CHANGE_FORK : CHANGE_EXIT;
        change.parent_pid = second;
        if (cursor_unsigned(&body, 4) != change.pid) /* only a thread */
            return true;
        break;
    case PERF_RECORD_SAMPLE: {
        struct sr_logged logged;
        const uint8_t *raw = cursor_take(&body, 12) ? cursor_take(&body, sizeof logged) : NULL;

        if (!raw)
            return true;
        memcpy(&logged, raw, sizeof logged);
        change.kind = logged.is_context ? CHANGE_CONTEXT : CHANGE_REMAP;
        change.remap = logged.remap;
        break;
    }
    default:
        return true;
    }
    return add_change(processes, change);
}

/* Returns the time from which records may be missing, or UINT64_MAX. */
static uint64_t drain(struct processes *processes, struct perf_event_mmap_page *log)
{
    const uint8_t *data = (const uint8_t *)log + log->data_offset;
    uint64_t size = log->data_size, start = log->data_tail, head = load_acquire(&log->data_head);
    uint64_t safe_until = processes->timeline->synced_ns, time_ns = 0;
    bool lost = false;

    for (uint64_t tail = start; tail != head;) {
        uint64_t at = tail % size, whole[LARGEST_RECORD / 8];
        const struct perf_event_header *header = (const void *)(data + at);

        tail += header->size;
        if (at + header->size > size) {
            if (header->size > sizeof whole)
                continue;
            memcpy(whole, header, size - at);
            memcpy((uint8_t *)whole + (size - at), data, header->size - (size - at));
            header = (const void *)whole;
        }
        lost |= !parse_record(processes, header, &time_ns);
        if (!lost && tail - start < size - LARGEST_RECORD)
            safe_until = time_ns;
    }
    store_release(&log->data_tail, head);

    /*
     * PERF_RECORD_LOST comes only with the next record that fits, which is too late. A log that
     * has ever been too full for the largest record is taken to have lost some.
     */
    lost |= load_acquire(&log->data_head) - start >= size - LARGEST_RECORD;
    return lost ? safe_until : UINT64_MAX;
}

static int compare_changes(const void *left, const void *right)
{
    const struct change *a = left, *b = right;

    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->order, b->order);
}

static void apply(struct processes *processes, const struct change *change)
{
    stackring_processes_trim(processes);
    switch (change->kind) {
    case CHANGE_MAP:
        stackring_process_on_map(processes, change->pid, change->time_ns, change->mapping);
        break;
    case CHANGE_REMAP:
        stackring_process_on_remap(processes, change->pid, change->time_ns, &change->remap);
        break;
    case CHANGE_CONTEXT:
        stackring_process_on_context(processes, change->pid, change->time_ns);
        break;
    case CHANGE_EXEC:
        stackring_process_on_exec(processes, change->pid, change->time_ns);
        break;
    case CHANGE_FORK:
        stackring_process_on_fork(processes, change->pid, change->time_ns, change->parent_pid);
        break;
    case CHANGE_EXIT:
        stackring_process_on_exit(processes, change->pid);
        break;
    case CHANGE_KERNEL_LOAD:
        stackring_kernel_code_on_load(processes->modules, change->loaded);
        return;
    case CHANGE_KERNEL_UNLOAD:
        stackring_kernel_code_on_unload(processes->modules, change->unloaded);
        break;
    case CHANGE_LOSS:
        stackring_kernel_code_on_loss(processes->modules);
        processes->sideband.losses++;
        stackring_processes_on_loss(processes, change->time_ns, change->lost_until_ns);
        break;
    }
    drop_change(processes, change);
}

void stackring_sideband_sync(struct processes *processes)
{
    struct sideband *sideband = &processes->sideband;
    /* A record that is not in its log by now cannot have caused one that is older than this. */
    uint64_t now = stackring_programs_now(processes->programs);
    struct change loss = {.kind = CHANGE_LOSS, .time_ns = UINT64_MAX};
    size_t applied = 0;

    for (size_t index = 0; index < processes->cpus->all.count; index++) {
        struct perf_event_mmap_page *log = processes->cpus->all.items[index].log;
        uint64_t lost_from = log ? drain(processes, log) : UINT64_MAX;

        if (stackring_cpu_follow_hotplug(processes->cpus, (int)index))
            lost_from = processes->timeline->synced_ns;
        loss.time_ns = MIN(loss.time_ns, lost_from);
    }
    processes->timeline->synced_ns = now;
    if (loss.time_ns != UINT64_MAX) {
        loss.time_ns = MIN(loss.time_ns, now);
        loss.lost_until_ns = stackring_programs_now(processes->programs);
        if (!add_change(processes, loss))
            apply(processes, &loss);
    }

    vector_sort(&sideband->pending, compare_changes);
    while (applied < sideband->pending.count && sideband->pending.items[applied].time_ns <= now)
        apply(processes, &sideband->pending.items[applied++]);
    vector_remove(&sideband->pending, 0, applied);
}

void stackring_sideband_free(struct processes *processes)
{
    vector_for_each (change, &processes->sideband.pending)
        drop_change(processes, change);
    vector_free(&processes->sideband.pending);
}
