/* Takes a deferred sample through the stages that the kernel has left undone: see
 * bpf/sample/pass.h. */
#include "sampler/deferred/source.h"

static bool has_user_stack(const struct sr_deferred *record)
{
    return record->sample.end == STACKRING_END_COMPLETE &&
           !(record->sample.flags & STACKRING_SAMPLE_NO_USER_CONTEXT);
}

void stackring_deferred_copy_lists(struct deferred *deferred, struct deferred_sample *sample)
{
    const struct sr_config *config = &deferred->programs->config;
    const struct sr_walk *walk = &deferred->host->walk;
    struct sr_deferred *record = &sample->record;
    struct sample_source source;

    if (!has_user_stack(record))
        return;
    stackring_source_open(&source, deferred, sample);
    for (size_t i = 0; i < walk->runtimes.count; i++) {
        const struct sr_runtime *runtime = &walk->runtimes.each[i];

        if ((runtime->flags & SR_RUNTIME_HAS_LIST) && !walk->lists[i].root &&
            (sample->live || runtime->walker == record->start.subject_walker))
            stackring_walk_job(deferred->host, i, SR_JOB_LIST);
    }
    stackring_source_close(&source);
    if (!allocated(deferred->common, vector_reserve(&sample->words, 2 * walk->listed + 1)))
        return;
    memcpy(sample->words.items, walk->frames + sr_lists_start(config), 8 * walk->listed);
    memcpy(sample->words.items + walk->listed, walk->frames + sr_anchors_start(config),
           8 * walk->listed);
    memcpy(record->lists, walk->lists, sizeof record->lists);
    record->listed = walk->listed;
    sample->label = walk->label;
    sample->words.count = 2 * walk->listed;
}

static bool has_all_lists(const struct deferred_sample *sample)
{
    for (size_t index = 0; index < sample->process->runtime_count; index++) {
        const struct sr_runtime *runtime = &sample->process->runtimes[index]->shared;
        bool is_missing = runtime->flags & SR_RUNTIME_HAS_LIST;

        for (size_t i = 0; i < SR_RUNTIMES; i++)
            is_missing &= sample->record.lists[i].root != runtime->root;
        if (is_missing)
            return false;
    }
    return true;
}

void stackring_deferred_copy_lists_of_waiter(struct deferred *deferred,
                                             struct deferred_sample *sample)
{
    const struct deferred_observer *observer = &deferred->observer;

    if (has_all_lists(sample) || !stackring_runtimes_are_ready(sample->process) ||
        !observer->is_waiting(observer->context, &sample->record))
        return;

    struct process_memory memory = stackring_memory_of(deferred->processes, sample->process);
    struct deferred_sample with_lists = *sample;

    with_lists.live = &memory.memory;
    with_lists.words = (word_vector){0};
    if (allocated(deferred->common,
                  vector_append(&with_lists.words, sample->words.items, sample->words.count)))
        stackring_deferred_copy_lists(deferred, &with_lists);
    /* Only now is it known that the lists have stood still while they were read. */
    if (!deferred->common->out_of_memory &&
        observer->is_waiting(observer->context, &sample->record)) {
        vector_free(&sample->words);
        sample->words = with_lists.words;
        sample->record = with_lists.record;
        sample->label = with_lists.label;
    } else {
        vector_free(&with_lists.words);
    }
    stackring_memory_close(&memory);
}

uint64_t stackring_deferred_awaited_lock(struct deferred *deferred, struct deferred_sample *sample)
{
    const struct sr_walk *walk = &deferred->host->walk;
    struct sample_source source;
    uint64_t lock = 0;

    stackring_source_open(&source, deferred, sample);
    for (size_t i = 0; i < walk->runtimes.count && !lock; i++) {
        if (walk->runtimes.each[i].flags & SR_RUNTIME_HAS_LOCKS) {
            stackring_walk_job(deferred->host, i, SR_JOB_LOCK);
            lock = walk->managed.answer;
        }
    }
    stackring_source_close(&source);
    return lock;
}

/* Leaves the kind unknown if a table is yet to come. */
static void classify(struct deferred *deferred, struct deferred_sample *sample)
{
    struct sr_walk *walk = &deferred->host->walk;
    uint8_t end = sample->record.sample.end;
    struct sample_source source;

    walk->words = 0;
    if (has_user_stack(&sample->record)) {
        stackring_source_open(&source, deferred, sample);
        end = stackring_walk_to_classify(deferred->host);
        stackring_source_close(&source);
    }
    /* The kernel may have seen frames that the copy, or what is known of the mappings, lacks. */
    if (end == STACKRING_END_READ_FAULT || end == STACKRING_END_MAPPINGS_LOST)
        sample->record.wait_key = 0;
    if (!sample->awaits)
        deferred->observer.classify(deferred->observer.context, sample,
                                    &(word_vector){.items = walk->frames, .count = walk->words});
}

/* Whether the stack has frames in an interpreter whose list the kernel has not copied. */
static bool lacks_list(const struct sr_walk *walk, const struct process *process)
{
    for (size_t index = 0; index < process->runtime_count; index++) {
        const struct attached_runtime *runtime = process->runtimes[index];

        if (!(runtime->shared.flags & SR_RUNTIME_INTERPRETS) || walk->lists[index].root)
            continue;
        for (size_t i = walk->user_start; i < walk->words;
             i += walk->frames[i] & STACKRING_FRAME_WIDE ? 2 : 1)
            if ((uint16_t)(walk->frames[i] >> STACKRING_BIT_MODULE) == runtime->module->id)
                return true;
    }
    return false;
}

static void put_kernel_frames(struct deferred *deferred, const struct sr_deferred *record)
{
    struct sr_walk *walk = &deferred->host->walk;

    for (walk->words = 0; walk->words < record->kernel_frames; walk->words++)
        walk->frames[walk->words] =
            stackring_kernel_frame(deferred->modules, record->data[walk->words],
                                   record->sample.time_ns) |
            (walk->words < record->exact_kernel_frames ? STACKRING_FRAME_EXACT : 0);
}

/* A walk that hides native frames writes over the kernel's, so each puts those in place anew. */
static uint8_t walk_user_stack(struct deferred *deferred, struct deferred_sample *sample)
{
    const struct sr_deferred *record = &sample->record;
    struct sample_source source;

    put_kernel_frames(deferred, record);
    stackring_source_open(&source, deferred, sample);

    uint8_t end = stackring_source_walk(&source, record->kernel_frames);

    if (end == STACKRING_END_READ_FAULT && source.stack.ran_out) {
        end = STACKRING_END_SNAPSHOT_LIMIT;
        /* The kernel got further than the copy goes. Unless that is loaded, it stays stuck. */
        if (record->blocked_at)
            source.source.find_mapping(&source.source, record->blocked_at);
    }
    stackring_source_close(&source);
    return end == STACKRING_END_COMPLETE && lacks_list(&deferred->host->walk, sample->process)
               ? STACKRING_END_RUNTIME_NOT_READY
               : end;
}

/*
 * The kernel copies a list that has to be reached only as far as its tables have taken it. The rest
 * can be had while the thread still waits. `end` is that of the walk without it.
 */
static uint8_t walk_waiter_live(struct deferred *deferred, struct deferred_sample *sample,
                                uint8_t end)
{
    const struct deferred_observer *observer = &deferred->observer;

    if (!stackring_runtimes_have(sample->process, SR_RUNTIME_REACHES_LIST) ||
        !observer->is_waiting(observer->context, &sample->record))
        return end;

    struct process_memory memory = stackring_memory_of(deferred->processes, sample->process);
    struct deferred_sample live = *sample;

    live.live = &memory.memory;
    for (size_t i = 0; i < SR_RUNTIMES; i++)
        if (live.record.lists[i].reach)
            live.record.lists[i].root = 0;
    end = walk_user_stack(deferred, &live);
    stackring_memory_close(&memory);
    if (!observer->is_waiting(observer->context, &sample->record))
        return walk_user_stack(deferred, sample);
    sample->awaits = live.awaits;
    return end;
}

uint8_t stackring_deferred_walk(struct deferred *deferred, struct deferred_sample *sample)
{
    const struct sr_deferred *record = &sample->record;
    struct sr_walk *walk = &deferred->host->walk;
    uint8_t end = record->sample.end;

    sample->awaits = NULL;
    if (record->wait_kind == SR_WAIT_UNKNOWN)
        classify(deferred, sample);
    if (record->wait_kind == SR_WAIT_IDLE)
        return STACKRING_END_COMPLETE;
    if (record->is_walked || !has_user_stack(record)) {
        put_kernel_frames(deferred, record);
        for (size_t i = 0; record->is_walked && i < sample->words.count; i++)
            walk->frames[walk->words++] = sample->words.items[i];
    } else {
        end = walk_user_stack(deferred, sample);
        if (end == STACKRING_END_RUNTIME_NOT_READY && record->waiter && !sample->live)
            end = walk_waiter_live(deferred, sample, end);
    }
    deferred->frames = (word_vector){.items = walk->frames, .count = walk->words};
    return end;
}
