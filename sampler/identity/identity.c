#include "sampler/identity/identity.h"
#include "base/minmax.h"

int stackring_identities_open(struct identities *identities, struct stackring_error *error)
{
    struct stackring_sampler_options *options = &identities->common->options;

    if (options->variable_count > MAX_VARIABLES)
        return fail(error, E2BIG, "there are %zu environment variables to read; give at most %d",
                    options->variable_count, MAX_VARIABLES);
    for (size_t i = 0; i < options->variable_count; i++) {
        const char *name = options->variables[i] ?: "";

        if (!*name || strchr(name, '=') || strlen(name) > MAX_VARIABLE_NAME)
            return fail(error, EINVAL,
                        "'%.*s' is not the name of an environment variable; give the name alone",
                        (int)MIN(strcspn(name, "=") + 1, 64), name);
        memcpy(identities->variables[identities->variable_count++], name, strlen(name));
    }
    options->variables = NULL;
    return 0;
}

void stackring_identity_warn(struct identities *identities, const struct process *process,
                             enum identity_trouble trouble)
{
    static const char *const messages[] = {
        [TROUBLE_FORBIDDEN] = "has an OpenTelemetry context, but its memory may not be read; run "
                              "as root, or with CAP_SYS_PTRACE",
        [TROUBLE_DAMAGED] = "has an OpenTelemetry context that is damaged, over 1 MiB or not of "
                            "version 2, and is ignored; upgrade its SDK, or stackring",
        [TROUBLE_TOO_MANY] = "has more resource attributes than docs/limits.md allows, so some are "
                             "left out; give it fewer",
        [TROUBLE_BAD_LIST] = "has an OTEL_RESOURCE_ATTRIBUTES that is not KEY=VALUE,KEY=VALUE, and "
                             "is ignored; write ',', '=' and '%' in it as %2C, %3D and %25",
        [TROUBLE_SCHEMA] = "publishes its threads' traces in a schema other than tls_v1, so its "
                           "samples have none; upgrade stackring",
        [TROUBLE_NO_VARIABLE] = "says that it publishes its threads' traces, but none of its files "
                                "exports otel_thread_ctx_v1 so far; link it with "
                                "-Wl,--export-dynamic-symbol=otel_thread_ctx_v1",
    };

    if (!(identities->troubles >> trouble & 1))
        stackring_output_warn(identities->output, STACKRING_WARNING_CONTEXT_UNAVAILABLE, 0,
                              "process %u %s", process->pid, messages[trouble]);
    identities->troubles |= 1U << trouble;
}

/* Gathers all anew: it is needed too seldom to be worth keeping. False if the context is amiss. */
static bool gather(struct identities *identities, struct process *process,
                   const struct sr_deferred *record, struct memory *memory,
                   struct resource *resource)
{
    if (!process->pid || (record->task.flags & SR_TASK_IS_KERNELS)) {
        stackring_resource_add(resource, TEXT_OF(SERVICE_KEY), TEXT_OF("kernel"),
                               STACKRING_LABEL_TEXT);
        return true;
    }

    bool is_sound =
        !process->context.address || stackring_context_read(identities, process, memory, resource);

    stackring_environment_read(identities, process, record, resource);
    if (resource->is_cut)
        stackring_identity_warn(identities, process, TROUBLE_TOO_MANY);
    allocated(identities->common, !resource->out_of_memory);
    return is_sound;
}

/* A process that drops its context, or is in the middle of changing it, stays who it was. */
static void define(struct identities *identities, struct process *process,
                   const struct sr_deferred *record, struct memory *memory, bool is_due)
{
    struct resource resource = {
        MIN(MAX_RESOURCE_BYTES, identities->programs->config.ring_size / 8)};
    bool is_sound = gather(identities, process, record, memory, &resource);
    uint64_t hash = stackring_map_hash(resource.labels.items ?: (void *)"", resource.labels.count);
    byte_vector *types = &resource.types;

    while (types->count && *vector_last(types) == STACKRING_LABEL_TEXT)
        types->count--;
    if (is_due || (is_sound && hash != process->context.told_hash)) {
        stackring_process_define(identities->processes, process, record, &resource.labels, types);
        process->context.told_hash = hash;
    }
    stackring_resource_free(&resource);
}

void stackring_identity_update(struct identities *identities, struct process *process,
                               const struct sr_deferred *record)
{
    struct processes *processes = identities->processes;
    bool has_new_program = stackring_process_find_program(processes, process, record);
    bool is_due = !process->key || has_new_program;

    if (!is_due && record->is_known && !stackring_identity_is_outdated(process))
        return;

    struct process_memory memory = stackring_memory_of(processes, process);

    /* Each update is announced too, and most leave the context where it is. */
    if (process->context.is_announced) {
        process->context.is_announced = false;
        if (!stackring_context_is_there(process, &memory.memory))
            stackring_process_scan(processes, process);
    }

    bool has_context = process->context.address;

    if ((has_context && stackring_context_has_changed(process, &memory.memory)) || is_due)
        define(identities, process, record, &memory.memory, is_due);
    if (has_context && (memory.error == EACCES || memory.error == EPERM))
        stackring_identity_warn(identities, process, TROUBLE_FORBIDDEN);
    if (has_new_program)
        process->context.searched_mappings = 0;
    /* A sample from the middle of exec does not tell the program, so the search waits for one. */
    if (is_past_exec(process, record))
        stackring_thread_context_locate(identities, process, &memory.memory);
    stackring_memory_close(&memory);
    if (has_new_program)
        processes->observer.on_program(processes->observer.context, process);
}

bool stackring_identity_is_outdated(const struct process *process)
{
    const struct process_context *context = &process->context;

    return context->is_announced || (context->has_thread_contexts && !context->reference.model &&
                                     context->searched_mappings != process->space.live.count);
}
