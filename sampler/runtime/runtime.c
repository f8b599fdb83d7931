/* Finds runtimes in files, and then in processes. */
#include "sampler/sampler.h"

static const struct runtime *const runtimes[] = {&stackring_runtime_php, &stackring_runtime_python};

const struct runtime *stackring_runtime_of_kind(uint64_t kind)
{
    for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
        if (runtimes[i]->kind == kind)
            return runtimes[i];
    return NULL;
}

void stackring_runtime_recognize(struct stackring_sampler *sampler, struct module *module,
                                 const struct elf_file *file)
{
    if (sampler->options.frames == STACKRING_FRAMES_NATIVE)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
        struct runtime_file found = {runtimes[i], {runtimes[i]->kind}};

        if (!runtimes[i]->recognize(file, &found))
            continue;
        if (found.unknown[0])
            stackring_output_warn(sampler, STACKRING_WARNING_RUNTIME_UNKNOWN, module->id,
                                  "%.256s is %s %s, which cannot be walked, so its stacks have only "
                                  "native frames; docs/runtimes.md lists the versions that can",
                                  module->path, runtimes[i]->name, found.unknown);
        else if (allocated(sampler, (module->runtime = malloc(sizeof found))))
            *module->runtime = found;
        return;
    }
}

static bool is_named_like_a_runtime(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
        if (strncmp(basename(path), runtimes[i]->library, strlen(runtimes[i]->library)) == 0)
            return true;
    return false;
}

static void attach(struct stackring_sampler *sampler, struct process *process,
                   const struct mapping *mapping)
{
    struct module *module = mapping->file->module;
    struct sr_runtime *shared = &process->runtime.shared;
    uint64_t bias;

    if (!stackring_mapping_bias(mapping, module, &bias))
        return;
    process->runtime.module = stackring_module_hold(module);
    *shared = module->runtime->plan;
    shared->root += bias;
    for (size_t i = 0; i < SR_LOOPS; i++)
        shared->loops[i].start += bias;
    if (module->state == MODULE_NO_TABLE)
        stackring_table_request(sampler, process, mapping);
    /* At once: while samples wait for tables, the next can have managed frames. */
    stackring_process_mark_stale(sampler, process);
}

void stackring_runtime_attach(struct stackring_sampler *sampler, struct process *process)
{
    vector_for_each (mapping, &process->space.live) {
        if (process->runtime.module)
            return;
        /* Any other file is opened only when a walk reaches it. */
        if (mapping->file && !mapping->file->is_resolved &&
            is_named_like_a_runtime(mapping->file->path))
            stackring_module_resolve(sampler, process, mapping);
        if (mapping->file && mapping->file->module && mapping->file->module->runtime)
            attach(sampler, process, mapping);
    }
}
