/* Says how a walk treats each of a process's mappings. */
#include "sampler/runtime/registry.h"
#include "sampler/snapshot/snapshots.h"

/*
 * A runtime that compiles code also ships some that it compiled earlier, with frame pointers and
 * nothing else. Anywhere else a frame pointer is likely to be an outer function's, or no pointer.
 */
uint32_t stackring_fallback_rule(const struct process *process)
{
    return process->space.has_jit_code ? FRAME_POINTER_RULE : 0;
}

/* The rule that holds for most of a runtime's first loop. */
static uint32_t rule_of_loop(const struct modules *modules, const struct attached_runtime *runtime)
{
    const struct sr_range *loop = runtime->file->shared.loops;
    struct unwind_env env = {&UNWIND_NATIVE, modules->tables.memory.words,
                             modules->tables.memory.word_count};
    uint32_t leader = 0;

    for (uint64_t i = 0, lead = 0; i < 32; i++) {
        uint32_t rule = unwind_table_find(&env, runtime->module->table->span.first,
                                          loop->start + loop->size * i / 32);

        leader = lead ? leader : rule;
        lead += rule == leader ? 1 : -1ULL;
    }
    return leader;
}

/* Code that no ELF file holds is walked by rules that are learnt, unless a runtime claims it. */
static union sr_mapping describe_jit_code(const struct modules *modules,
                                          const struct process *process,
                                          const struct mapping *mapping,
                                          const struct module **awaited)
{
    union sr_mapping described = {.start = mapping->start,
                                  .end = mapping->end,
                                  .table = FRAME_POINTER_RULE,
                                  .state = mapping->guesses < ENOUGH_GUESSES ? SR_MAPPING_LEARNT
                                                                             : SR_MAPPING_JIT};

    for (size_t i = 0; i < process->runtime_count; i++) {
        const struct attached_runtime *attached = process->runtimes[i];
        const struct runtime *runtime = attached->file->runtime;
        enum code_treatment treatment =
            runtime->treat_code ? runtime->treat_code(attached, mapping->file) : CODE_NOT_MINE;

        if (treatment == CODE_MINE ||
            (treatment == CODE_MAYBE_MINE && described.state != SR_MAPPING_RUNTIME)) {
            described.state = SR_MAPPING_RUNTIME;
            described.runtime = (uint8_t)i;
        }
        if (treatment == CODE_IN_LOOP && attached->module->state == MODULE_READY) {
            described.state = SR_MAPPING_LOOP;
            described.runtime = (uint8_t)i;
            described.table = rule_of_loop(modules, attached);
            break;
        }
        if (treatment == CODE_IN_LOOP && attached->module->state == MODULE_COMPILING)
            *awaited = attached->module;
        if (treatment == CODE_NOT_YET_KNOWN || *awaited)
            described.state = SR_MAPPING_PENDING;
    }
    return described;
}

union sr_mapping stackring_mapping_describe(const struct modules *modules,
                                            const struct process *process,
                                            const struct mapping *mapping,
                                            const struct module **awaited)
{
    struct module *module = mapping->file ? mapping->file->module : NULL;
    union sr_mapping described = {.start = mapping->start, .end = mapping->end};

    *awaited = NULL;
    if (mapping->file && !mapping->file->is_resolved)
        return described;
    /* Data that has been made executable is no different from anonymous memory. */
    if (!module || !stackring_mapping_bias(mapping, module, &described.bias))
        return describe_jit_code(modules, process, mapping, awaited);
    described.module = module->id;
    module->needed_ns = modules->timeline->synced_ns;
    for (size_t i = 0; i < process->runtime_count; i++) {
        if (process->runtimes[i]->module == module &&
            stackring_runtime_is_copied(process->runtimes[i]->file, mapping->start - described.bias,
                                        mapping->end - mapping->start)) {
            described.state = SR_MAPPING_RUNTIME;
            described.runtime = (uint8_t)i;
            return described;
        }
    }
    if (module->state == MODULE_READY) {
        described.state = module->is_hidden ? SR_MAPPING_HIDDEN : SR_MAPPING_TABLE;
        described.table = module->table->span.first;
    } else if (module->state == MODULE_NO_TABLE || module->state == MODULE_COMPILING) {
        *awaited = module;
    } else {
        described.state = SR_MAPPING_STOP;
        described.reason = module->state == MODULE_OVER_BUDGET ? STACKRING_END_TABLE_BUDGET
                                                               : STACKRING_END_MODULE_UNAVAILABLE;
    }
    return described;
}
