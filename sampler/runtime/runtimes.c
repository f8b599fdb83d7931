#include "sampler/runtime/runtimes.h"

#include "base/file.h"
#include "sampler/process/memory.h"

#include <stdio.h>

enum {
    MOST_REMEMBERED = 1 << 15 /* files, or programs. Past that, all are forgotten. */
};

static void warn_of_version(struct runtimes *runtimes, const struct module *module,
                            const struct runtime *runtime, const char *version)
{
    stackring_output_warn(runtimes->output, STACKRING_WARNING_RUNTIME_UNKNOWN, module->id,
                          "%.256s is %s %s, which cannot be walked, so its stacks have only "
                          "native frames; docs/runtimes.md lists the versions that can",
                          module->path, runtime->name, version);
}

static bool is_wanted(const struct runtimes *runtimes)
{
    return runtimes->common->options.frames != STACKRING_FRAMES_NATIVE;
}

void stackring_runtimes_detect(struct runtimes *runtimes, struct module *module,
                               struct elf_file *file)
{
    if (is_wanted(runtimes))
        allocated(runtimes->common, stackring_plugins_detect(file, &module->runtimes));
    /* A file that has not fitted in memory has a warning of its own, and may be of any version. */
    for (const struct runtime_file *found = module->runtimes; found; found = found->next)
        if (found->unknown[0] && !file->budget.failure)
            warn_of_version(runtimes, module, found->runtime, found->unknown);
}

static void expect(struct runtimes *runtimes, runtime_set found)
{
    if (!(found & ~runtimes->expected))
        return;
    runtimes->expected |= found;
    runtimes->observer.on_expect(runtimes->observer.context);
}

void stackring_runtimes_expect(struct runtimes *runtimes, int fd)
{
    struct elf_file file = {.fd = fd};

    if (!is_wanted(runtimes))
        return;
    if (open_elf(runtimes->common, &file, fd, "", NULL) == 0)
        expect(runtimes, stackring_plugins_may_be_in(&file) | stackring_plugins_launched_by(&file));
    stackring_elf_close(&file);
}

runtime_set stackring_runtimes_needed(const struct runtimes *runtimes)
{
    return stackring_plugins_needed_ahead() | runtimes->expected;
}

static void remember(struct map *set, uint64_t key)
{
    if (set->count == MOST_REMEMBERED)
        stackring_map_free(set, NULL);
    stackring_map_put_number(set, key, true);
}

/* Any other file becomes a module only when a walk reaches it. */
static void resolve_if_runtime(struct runtimes *runtimes, struct process *process,
                               struct mapping *mapping)
{
    struct mapped_file *file = mapping->file;
    uint64_t identity[] = {file->identity.device, file->identity.inode, file->identity.generation,
                           stackring_map_hash(file->path, strlen(file->path))};
    uint64_t key = stackring_map_hash(identity, sizeof identity);
    struct stat status;

    file->is_searched = true;
    if (!file->identity.inode || map_get(&runtimes->plain_files, key))
        return;

    const struct module *known =
        stackring_module_find(runtimes->modules, &file->identity, file->path, true);
    bool may_have_one = known && known->runtimes;

    if (!known) {
        struct elf_file elf = {
            .fd = stackring_mapping_open(runtimes->processes, process, mapping, &status)};
        int result = elf.fd < 0 ? elf.fd : open_elf(runtimes->common, &elf, elf.fd, "", NULL);
        runtime_set found = result == 0 ? stackring_plugins_may_be_in(&elf) : 0;

        /* A large file takes a while to detect, and its walker can be loaded meanwhile. */
        expect(runtimes, found);
        may_have_one = found;
        if (!may_have_one && (result == 0 || result == -ENOEXEC) && !elf.budget.failure)
            remember(&runtimes->plain_files, key);
        /* If this process has just gone, its relatives get a try of their own. */
        file->is_searched = elf.fd >= 0 || !process->leader_exited;
        stackring_module_close_elf(&elf);
    }
    if (may_have_one)
        stackring_mapping_resolve(runtimes->processes, process, mapping);
}

/* A program that has had a runtime is watched at every start, even if it loads that later. */
static void note_host_program(struct runtimes *runtimes, uint64_t program)
{
    uint64_t *plain = &runtimes->programs->control->plain_programs[program % SR_PLAIN_PROGRAMS];

    remember(&runtimes->host_programs, program);
    if (*plain == program)
        store_release(plain, 0);
}

static void attach(struct runtimes *runtimes, struct process *process,
                   const struct mapping *mapping, struct runtime_file *file)
{
    struct module *module = mapping->file->module;
    uint64_t bias;

    if (file->unknown[0] || process->refused_walkers >> file->shared.walker & 1 ||
        !stackring_mapping_bias(mapping, module, &bias) ||
        stackring_runtime_by_root(process, file->shared.root + bias) ||
        stackring_runtime_is_copied(file, mapping->start - bias, mapping->end - mapping->start))
        return;
    if (process->runtime_count == SR_RUNTIMES) {
        process->refused_walkers |= 1ULL << file->shared.walker;
        stackring_output_warn(
            runtimes->output, STACKRING_WARNING_RUNTIME_UNKNOWN, module->id,
            "process %u has more than %d runtimes, so %.256s has only native frames there",
            process->pid, SR_RUNTIMES, module->path);
        return;
    }

    struct attached_runtime *runtime = malloc(sizeof *runtime);

    if (!allocated(runtimes->common, runtime))
        return;
    *runtime = stackring_runtime_at(file, bias);
    runtime->module = stackring_module_hold(module);
    process->runtimes[process->runtime_count++] = runtime;
    expect(runtimes, runtime_bit(file->shared.walker));
    note_host_program(runtimes, process->task.program);
    if (module->state == MODULE_NO_TABLE)
        stackring_mapping_request_table(runtimes->processes, process, mapping);
    /* At once: while samples wait for tables, the next can have managed frames. */
    stackring_process_mark_stale(runtimes->processes, process);
    runtimes->observer.on_attach(runtimes->observer.context, process);
}

void stackring_runtimes_attach(struct runtimes *runtimes, struct process *process)
{
    if (!is_wanted(runtimes))
        return;
    tree_for_each (mapping, &process->space.live) {
        if (mapping->file && !mapping->file->is_resolved && !mapping->file->is_searched &&
            !mapping->file->is_supposed)
            resolve_if_runtime(runtimes, process, mapping);

        const struct module *module = mapping->file ? mapping->file->module : NULL;

        for (struct runtime_file *file = module ? module->runtimes : NULL; file; file = file->next)
            attach(runtimes, process, mapping, file);
    }
}

static void detach(struct runtimes *runtimes, struct process *process, size_t index)
{
    struct attached_runtime *runtime = process->runtimes[index];

    runtimes->observer.on_detach(runtimes->observer.context, process, runtime);
    if (runtime->file->runtime->detach)
        runtime->file->runtime->detach(runtime);
    stackring_module_release(runtimes->modules, runtime->module);
    free(runtime->own);
    free(runtime);
    for (process->runtime_count--; index < process->runtime_count; index++)
        process->runtimes[index] = process->runtimes[index + 1];
}

/* What one process has in its memory says nothing of others with the same file. */
static void refuse(struct runtimes *runtimes, struct process *process, size_t index,
                   bool is_forbidden)
{
    const struct attached_runtime *runtime = process->runtimes[index];
    char version[16];

    snprintf(version, sizeof version, "%u", runtime->version);
    if (!runtime->file->has_refused && is_forbidden)
        stackring_output_warn(runtimes->output, STACKRING_WARNING_RUNTIME_UNKNOWN,
                              runtime->module->id,
                              "the memory of a process that runs %.256s may not be read, so its "
                              "stacks have only native frames; run as root, or with CAP_SYS_PTRACE",
                              runtime->module->path);
    else if (!runtime->file->has_refused)
        warn_of_version(runtimes, runtime->module, runtime->file->runtime, version);
    runtime->file->has_refused = true;
    process->refused_walkers |= 1ULL << runtime->shared.walker;
    detach(runtimes, process, index);
}

void stackring_runtimes_learn(struct runtimes *runtimes, struct process *process,
                              const struct sr_deferred *record)
{
    struct attaching attaching = {&runtimes->common->options, record->thread.thread_pointer};

    for (size_t i = process->runtime_count; i--;) {
        struct attached_runtime *runtime = process->runtimes[i];

        if (runtime->shared.flags & SR_RUNTIME_IS_READY)
            continue;

        struct process_memory memory = stackring_memory_of(runtimes->processes, process);
        enum attach_result result =
            runtime->file->runtime->attach(runtime, &attaching, &memory.memory);

        stackring_memory_close(&memory);
        allocated(runtimes->common, result != ATTACH_NO_MEMORY);
        if (result == ATTACH_REFUSED || memory.error == EACCES)
            refuse(runtimes, process, i, memory.error == EACCES);
        if (result != ATTACH_UNCHANGED || memory.error == EACCES)
            stackring_process_mark_stale(runtimes->processes, process);
    }
}

void stackring_runtimes_detach(struct runtimes *runtimes, struct process *process)
{
    while (process->runtime_count)
        detach(runtimes, process, process->runtime_count - 1);
}

void stackring_runtimes_free(struct runtimes *runtimes)
{
    stackring_map_free(&runtimes->plain_files, NULL);
    stackring_map_free(&runtimes->host_programs, NULL);
    vector_free(&runtimes->starting);
}

const struct attached_runtime *stackring_runtime_by_root(const struct process *process,
                                                         uint64_t root)
{
    for (size_t i = 0; i < process->runtime_count; i++)
        if (process->runtimes[i]->shared.root == root)
            return process->runtimes[i];
    return NULL;
}

bool stackring_runtimes_have(const struct process *process, unsigned flags)
{
    for (size_t i = 0; i < process->runtime_count; i++)
        if (process->runtimes[i]->shared.flags & flags)
            return true;
    return false;
}

bool stackring_runtimes_are_ready(const struct process *process)
{
    for (size_t i = 0; i < process->runtime_count; i++)
        if (!(process->runtimes[i]->shared.flags & SR_RUNTIME_IS_READY))
            return false;
    return true;
}
