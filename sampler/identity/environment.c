/*
 * Takes OpenTelemetry's variables, and those that the host has listed, from a process's
 * environment.
 *
 * /proc has the environment that the process started with. Many servers write their titles over
 * that, once they have moved it, and then libc's `environ` leads to it. A process that has gone, or
 * a worker that has emptied its own, is taken to have started with its parent's.
 */
#include "base/file.h"
#include "base/text.h"
#include "sampler/identity/identity.h"

#include <fcntl.h>

enum {
    SERVICE_NAME,
    RESOURCE_ATTRIBUTES,
    FIRST_LISTED,
};

enum {
    MAX_ENVIRONMENT = 8 << 20, /* bytes; exec allows a little less */
    MAX_ENTRIES = 4096,        /* that are looked at through `environ` */
    MAX_ENTRY = 3 * MAX_RESOURCE_BYTES,
};

struct reading {
    struct identities *identities;
    char *values[FIRST_LISTED + MAX_VARIABLES]; /* NULL where there is none */
    bool has_found_any;
};

static const char *name_of(const struct identities *identities, size_t index)
{
    static const char *const own[] = {
        [SERVICE_NAME] = "OTEL_SERVICE_NAME", [RESOURCE_ATTRIBUTES] = "OTEL_RESOURCE_ATTRIBUTES"};

    return index < FIRST_LISTED ? own[index] : identities->variables[index - FIRST_LISTED];
}

/* Whether an entry, or the start of one, is for that variable and is the first to be. */
static bool is_wanted(const struct reading *reading, size_t index, const char *entry)
{
    const char *name = name_of(reading->identities, index);

    return !reading->values[index] && starts_with(entry, name) && entry[strlen(name)] == '=';
}

static bool is_wanted_at_all(const struct reading *reading, const char *entry)
{
    for (size_t i = 0; i < FIRST_LISTED + reading->identities->variable_count; i++)
        if (is_wanted(reading, i, entry))
            return true;
    return false;
}

static void take_entry(struct reading *reading, const char *entry)
{
    for (size_t i = 0; i < FIRST_LISTED + reading->identities->variable_count; i++) {
        if (is_wanted(reading, i, entry)) {
            reading->values[i] = strdup(strchr(entry, '=') + 1);
            reading->has_found_any |= allocated(reading->identities->common, reading->values[i]);
        }
    }
}

/* False unless it is this very program's. The entries are followed by a zero byte. */
static bool read_initial(struct processes *processes, struct process *process, byte_vector *entries)
{
    const size_t step = 16 << 10;
    int directory = stackring_thread_open(processes, process->pid, process->tid);

    if (directory < 0)
        directory = stackring_thread_open(processes, process->pid, process->pid);

    int fd = directory < 0 ? -1 : openat(directory, "environ", O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : (ssize_t)step;
    char program;

    while (size == (ssize_t)step && entries->count < MAX_ENVIRONMENT) {
        size = allocated(processes->common, vector_reserve(entries, step + 1))
                   ? read(fd, entries->items + entries->count, step)
                   : -1;
        entries->count += size > 0 ? (size_t)size : 0;
    }

    /* A process that has exited shows an empty one. */
    bool is_read = size >= 0 && (entries->count || readlinkat(directory, "exe", &program, 1) > 0);

    if (is_read)
        entries->items[entries->count] = '\0';
    close_fd(&fd);
    close_fd(&directory);
    stackring_sideband_sync(processes);
    return is_read && process->died_ns == UINT64_MAX;
}

static bool is_overwritten(const byte_vector *entries)
{
    const char *start = (const char *)entries->items;

    for (const char *entry = start; entry < start + entries->count; entry += strlen(entry) + 1)
        if (!strchr(entry, '='))
            return true;
    return false;
}

/* A program that uses the variable has its own copy, and mostly lies below its libraries. */
static uint64_t find_environ(struct processes *processes, struct process *process)
{
    if (!process->space.is_exhaustive && !process->was_scanned)
        stackring_process_scan(processes, process);
    tree_for_each (mapping, &process->space.live) {
        struct mapped_file *file = mapping->file;
        struct elf_file elf;
        GElf_Sym symbol;
        uint64_t bias;

        if (!file || !file->identity.inode || file->is_supposed || file->lacks_environ)
            continue;
        if (!file->environ_address) {
            if (stackring_mapping_open_elf(processes, process, mapping, &elf, &bias) &&
                stackring_elf_may_export(&elf, "environ") &&
                stackring_elf_symbol(&elf, "environ", &symbol))
                file->environ_address = bias + symbol.st_value;
            file->lacks_environ = !file->environ_address && elf.fd >= 0;
            stackring_module_close_elf(&elf);
        }
        if (file->environ_address)
            return file->environ_address;
    }
    return 0;
}

static void read_moved(struct reading *reading, struct process *process)
{
    struct processes *processes = reading->identities->processes;
    uint64_t variable = find_environ(processes, process);
    struct process_memory memory = stackring_memory_of(processes, process);
    uint64_t array = variable ? memory_number(&memory.memory, variable, sizeof array) : 0;
    char entry[MAX_ENTRY];

    for (uint64_t i = 0, at;
         array && i < MAX_ENTRIES && (at = memory_number(&memory.memory, array + 8 * i, sizeof at));
         i++)
        if (is_wanted_at_all(reading,
                             memory_text(&memory.memory, at, entry, MAX_VARIABLE_NAME + 2)))
            take_entry(reading, memory_text(&memory.memory, at, entry, sizeof entry));
    stackring_memory_close(&memory);
}

enum outcome {
    ENVIRONMENT_READ,
    ENVIRONMENT_MOVED,
    ENVIRONMENT_UNREADABLE,
};

static enum outcome read_environment(struct reading *reading, struct process *process)
{
    byte_vector entries = {0};
    enum outcome outcome = !read_initial(reading->identities->processes, process, &entries)
                               ? ENVIRONMENT_UNREADABLE
                           : is_overwritten(&entries) ? ENVIRONMENT_MOVED
                                                      : ENVIRONMENT_READ;

    if (outcome == ENVIRONMENT_MOVED)
        read_moved(reading, process);
    for (size_t at = 0; outcome != ENVIRONMENT_UNREADABLE && at < entries.count;
         at += strlen((const char *)entries.items + at) + 1)
        take_entry(reading, (const char *)entries.items + at);
    if (entries.count)
        explicit_bzero(entries.items, entries.count);
    vector_free(&entries);
    return outcome;
}

static void add_values(const struct reading *reading, const struct process *process,
                       struct resource *resource)
{
    struct identities *identities = reading->identities;
    char *const *values = reading->values;
    char key[MAX_VARIABLE_NAME + 32];

    if (values[SERVICE_NAME])
        stackring_resource_add(resource, TEXT_OF(SERVICE_KEY), TEXT_OF(values[SERVICE_NAME]),
                               STACKRING_LABEL_TEXT);
    if (values[RESOURCE_ATTRIBUTES] &&
        !stackring_resource_add_list(resource, values[RESOURCE_ATTRIBUTES]))
        stackring_identity_warn(identities, process, TROUBLE_BAD_LIST);
    for (size_t i = FIRST_LISTED; i < FIRST_LISTED + identities->variable_count; i++) {
        snprintf(key, sizeof key, "process.environment_variable.%s", name_of(identities, i));
        if (values[i])
            stackring_resource_add(resource, TEXT_OF(key), TEXT_OF(values[i]),
                                   STACKRING_LABEL_TEXT);
    }
}

void stackring_environment_read(struct identities *identities, struct process *process,
                                const struct sr_deferred *record, struct resource *resource)
{
    const struct sr_task *task = &record->task;
    struct reading reading = {identities};
    /* Until exec has made the new stack, the environment seems empty. */
    enum outcome outcome = is_past_exec(process, record) ? read_environment(&reading, process)
                                                         : ENVIRONMENT_UNREADABLE;
    bool is_emptied =
        outcome == ENVIRONMENT_MOVED && !reading.has_found_any && (task->flags & SR_TASK_IS_FORKED);
    struct process *parent =
        (outcome == ENVIRONMENT_UNREADABLE || is_emptied) && task->parent_pid &&
                (task->flags & SR_TASK_IS_IN_PARENTS_CGROUPS)
            ? stackring_process_at(identities->processes, task->parent_pid, record->sample.time_ns)
            : NULL;

    if (parent)
        read_environment(&reading, parent);
    add_values(&reading, process, resource);
    for (size_t i = 0; i < ARRAY_SIZE(reading.values); i++)
        free(reading.values[i]);
}
