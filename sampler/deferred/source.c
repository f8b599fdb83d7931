#include "sampler/deferred/source.h"
#include "base/minmax.h"

static size_t read_copy(struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    struct stack_reader *stack = (struct stack_reader *)memory;
    const stack_copy *blocks = &stack->sample->blocks;
    const struct sr_deferred *record = &stack->sample->record;

    for (size_t i = 0; i < blocks->count; i++) {
        size_t at = (stack->recent + i) % blocks->count;
        const struct sr_block *block = blocks->items[at];
        uint64_t offset = address - block->address;

        if (offset < block->size) {
            stack->recent = at;
            size = MIN(size, block->size - offset);
            memcpy(buffer, block->bytes + offset, size);
            return size;
        }
    }
    stack->ran_out = address < record->copied_start || address >= record->copied_end;
    return 0;
}

/* Loads what the address needs, or starts to. */
static union sr_mapping find_mapping(struct walk_source *base, uint64_t address)
{
    struct sample_source *source = (struct sample_source *)base;
    struct deferred *deferred = source->deferred;
    struct process *process = source->sample->process;
    union sr_mapping described = {.state = SR_MAPPING_STOP};
    struct mapping *mapping = stackring_process_mapping(
        deferred->processes, process, &source->sample->record, address, &described.reason);

    if (!mapping)
        return described;

    const struct module *module = stackring_mapping_resolve(deferred->processes, process, mapping),
                        *awaited;

    if (module && module->state == MODULE_NO_TABLE)
        stackring_mapping_request_table(deferred->processes, process, mapping);
    described = stackring_mapping_describe(deferred->modules, process, mapping, &awaited);
    deferred->host->walk.fallback_rule = stackring_fallback_rule(process);
    if (described.state != SR_MAPPING_PENDING)
        return described;
    if (source->is_early) {
        described.state = SR_MAPPING_JIT;
        described.table = FRAME_POINTER_RULE;
        return described;
    }
    described.state = SR_MAPPING_STOP;
    source->sample->awaits =
        awaited && stackring_table_is_coming(deferred->modules, awaited) ? awaited : NULL;
    if (source->sample->awaits)
        described.reason = STACKRING_END_TABLE_NOT_READY;
    else if (awaited || (mapping->file && !mapping->file->is_resolved))
        described.reason = STACKRING_END_MODULE_UNAVAILABLE;
    else
        described.reason = STACKRING_END_RUNTIME_NOT_READY;
    return described;
}

static uint64_t describe(struct walk_source *base, const struct sr_function *function)
{
    struct sample_source *source = (struct sample_source *)base;

    return stackring_function_range(
        source->deferred->functions,
        stackring_runtime_by_root(source->sample->process, function->root), function, base->memory);
}

/* The kernel may have had the runtimes in another order, as those of the process's parent. */
static void set_list(struct host_walk *host, const struct deferred_sample *sample,
                     const struct sr_list *list)
{
    const struct sr_runtimes *runtimes = &host->walk.runtimes;
    const uint64_t *frames = list->count ? sample->words.items + list->first : NULL;
    size_t index = 0;

    while (index < runtimes->count && runtimes->each[index].root != list->root)
        index++;
    if (index == SR_RUNTIMES)
        return;
    if (index == runtimes->count)
        stackring_walk_add_runtime(host, &(struct sr_runtime){.root = list->root}, NULL, NULL);
    stackring_walk_set_list(host, index, list, frames,
                            frames ? frames + sample->record.listed : NULL);
}

static void start_walk(struct sample_source *source, enum sr_heap heap)
{
    struct deferred *deferred = source->deferred;
    const struct deferred_sample *sample = source->sample;
    const struct process *process = sample->process;

    stackring_walk_start(deferred->host, &source->source, &sample->record);
    deferred->host->walk.managed.heap = heap;
    for (size_t i = 0; i < process->runtime_count; i++) {
        const struct attached_runtime *runtime = process->runtimes[i];

        stackring_walk_add_runtime(deferred->host, &runtime->shared, runtime->layout,
                                   plugin_of(&runtime->shared)->host_walker);
    }
    for (size_t i = 0; i < SR_RUNTIMES; i++)
        if (sample->record.lists[i].root)
            set_list(deferred->host, sample, &sample->record.lists[i]);
}

void stackring_source_open(struct sample_source *source, struct deferred *deferred,
                           struct deferred_sample *sample)
{
    const struct chunks *tables = &deferred->modules->tables.memory;

    *source = (struct sample_source){{.stack = sample->live ?: &source->stack.memory,
                                      .memory = &source->memory.memory,
                                      .tables = tables->words,
                                      .table_words = tables->word_count,
                                      .salt = deferred->programs->control->answers_salt,
                                      .vouchers = sample->vouchers.items,
                                      .voucher_count = sample->vouchers.count / 2,
                                      .find_mapping = find_mapping,
                                      .judge_sentinel = stackring_learn_end,
                                      .step_in_jit_code = stackring_learn_step,
                                      .describe = describe,
                                      .hand_over = stackring_early_hand_over},
                                     deferred,
                                     sample,
                                     {{read_copy}, sample},
                                     stackring_memory_of(deferred->processes, sample->process)};
    start_walk(source, sample->live ? SR_HEAP_AS_SAMPLED : SR_HEAP_LATER);
}

void stackring_source_close(struct sample_source *source)
{
    stackring_memory_close(&source->memory);
}

static bool contradicts_witness(struct sample_source *source)
{
    uint64_t witness = source->sample->record.witness;
    struct host_walk *host = source->deferred->host;

    for (size_t i = 0; i < host->walk.runtimes.count && witness; i++) {
        if (host->walk.runtimes.each[i].flags & SR_RUNTIME_HAS_WITNESS) {
            stackring_walk_job(host, i, SR_JOB_WITNESS);
            return host->walk.managed.answer != witness;
        }
    }
    return false;
}

/* Without a witness from the kernel, only the sample's age speaks for the heap. */
void stackring_source_enter_heap(struct sample_source *source)
{
    const uint64_t oldest_ns = 20000000;
    const struct sr_deferred *record = &source->sample->record;
    uint32_t *heap = &source->deferred->host->walk.managed.heap;

    if (*heap != SR_HEAP_LATER || source->has_read_heap)
        return;
    source->has_read_heap = true;
    if (record->witness ? contradicts_witness(source)
                        : stackring_programs_now(source->deferred->programs) >
                              record->sample.time_ns + oldest_ns)
        *heap = SR_HEAP_CHANGED;
}

uint8_t stackring_source_walk(struct sample_source *source, uint32_t kernel_frames)
{
    struct host_walk *host = source->deferred->host;
    uint8_t end = stackring_walk_frames(host, kernel_frames);

    if (!source->has_read_heap || host->walk.managed.heap != SR_HEAP_LATER)
        return end;
    memory_refresh(source->source.memory, 0, SIZE_MAX);
    if (!contradicts_witness(source))
        return end;
    if (source->is_early)
        source->sample->early.count = 0;
    start_walk(source, SR_HEAP_CHANGED);
    return stackring_walk_frames(host, kernel_frames);
}
