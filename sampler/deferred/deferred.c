/* Reads the private ring, parks the samples that wait for a table, and delivers the rest. */
#include "sampler/deferred/deferred.h"
#include "base/minmax.h"

#include <unistd.h>

enum {
    SAMPLES_PER_POLL = 64,
    PAUSE_NS = 4000000,
    LONGEST_POLL_NS = 10000000, /* after that, no further sample is begun */
};

int stackring_deferred_open(struct deferred *deferred, struct stackring_error *error)
{
    const struct programs *programs = deferred->programs;
    struct stackring_ring ring = {.fd = programs->private_ring,
                                  .page_size = (uint32_t)getpagesize(),
                                  .data_size = programs->config.private_ring_size};

    deferred->host = stackring_walk_new(&programs->config, programs->answers.start);
    if (!deferred->host)
        return fail_no_memory(error);
    return stackring_ring_map(&deferred->ring, &ring, false, error);
}

static void discard_parked(struct deferred *deferred, struct deferred_sample *sample)
{
    stackring_cgroup_release(deferred->cgroups, sample->cgroup);
    stackring_copy_release(&deferred->store, &sample->blocks);
    deferred->parked_words -=
        sample->words.count + sample->early.count + sample->context.count + sample->vouchers.count;
    vector_free(&sample->vouchers);
    vector_free(&sample->context);
    vector_free(&sample->early);
    vector_free(&sample->words);
    free(sample);
}

static void free_arrivals(void *value)
{
    struct arrivals *arrivals = value;

    vector_free(&arrivals->blocks);
    vector_free(&arrivals->attachments);
    free(arrivals);
}

/* The id in the stream. A wait that has had no table to be classified by is unclassified too. */
static uint16_t event_of(const struct sr_deferred *record)
{
    return record->sample.event +
           (record->wait_kind == SR_WAIT_UNCLASSIFIED || record->wait_kind == SR_WAIT_UNKNOWN);
}

/* For a sample that is about to be written or lost. It comes from an event that has been on. */
static struct sr_counts *counts_of(struct deferred *deferred, const struct sr_deferred *record)
{
    struct sr_counts *counts =
        deferred->observer.counts(deferred->observer.context, event_of(record));

    counts->taken += record->is_uncounted;
    return counts;
}

void stackring_deferred_free(struct deferred *deferred)
{
    stackring_map_free(&deferred->arriving, free_arrivals);
    vector_for_each (sample, &deferred->parked)
        discard_parked(deferred, *sample);
    vector_free(&deferred->parked);
    stackring_map_free(&deferred->store.latest, NULL);
    vector_free(&deferred->view);
    free(deferred->host);
}

/* Labels that the kernel has only supposed are left out, unless they were in the right place. */
static size_t attribute_words(const struct deferred_sample *sample)
{
    const struct sr_deferred *record = &sample->record;
    const struct module *program = sample->process->main_module;
    bool are_labels = program && program->go_labels.offset == record->supposed_labels.offset &&
                      program->go_labels.are_listed == record->supposed_labels.are_listed;

    return record->attribute_words - (are_labels ? 0 : record->supposed_labels.words);
}

/* Of two attributes of one type the first counts, so this one has the sample's other labels too. */
static void encode_walkers_label(struct encoder *encoder, const struct deferred_sample *sample)
{
    const struct stackring_attribute *others =
        stackring_labels_among(sample->context.items, sample->context.count)
            ?: stackring_labels_among(sample->record.attributes, attribute_words(sample));
    char text[sizeof sample->label.text + sizeof sample->record.attributes];
    size_t size = others ? MIN(others->size, sizeof sample->record.attributes) : 0;

    memcpy(text, sample->label.text, sample->label.size);
    if (others)
        memcpy(text + sample->label.size, others + 1, size);
    stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_LABELS, text,
                               sample->label.size + size);
}

static void deliver(struct deferred *deferred, const struct deferred_sample *sample, uint8_t end)
{
    const struct sr_deferred *record = &sample->record;
    const word_vector *frames = &deferred->frames;
    struct encoder *encoder = &deferred->output->encoder;
    struct stackring_sample head = record->sample;
    size_t dropped = 0;

    if (!record->is_walked || !record->is_known)
        stackring_process_mark_stale(deferred->processes, sample->process);
    if (record->wait_kind == SR_WAIT_IDLE)
        return;
    head.event = event_of(record);
    head.flags |= STACKRING_SAMPLE_LATE;
    head.process = sample->process->key;
    head.cgroup = sample->cgroup->id;
    while (record->is_allocation && dropped < SR_INNER_ALLOCATORS && dropped + 1 < frames->count &&
           sr_is_allocator(deferred->programs->control, frames->items[dropped + 1]))
        dropped++;
    head.frame_words = (uint16_t)(frames->count - dropped);
    if (!map_get(&deferred->targets->by_id, head.target))
        head.target = 0;
    sr_set_end(&head, end, record->kernel_is_cut);

    stackring_encode_head(encoder, STACKRING_RECORD_SAMPLE, &head, sizeof head);
    stackring_encode_bytes(encoder, frames->items + dropped,
                           head.frame_words * sizeof *frames->items);
    if (memcmp(record->task.thread_name, sample->process->name, SR_NAME_SIZE) != 0)
        stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_NAME, record->task.thread_name,
                                   SR_NAME_SIZE);
    if (sample->label.size)
        encode_walkers_label(encoder, sample);
    stackring_encode_bytes(encoder, sample->context.items,
                           sample->context.count * sizeof *sample->context.items);
    stackring_encode_bytes(encoder, record->attributes,
                           attribute_words(sample) * sizeof *record->attributes);
    stackring_output_sample(deferred->output, counts_of(deferred, record));
}

/* Keeps a copy of the sample for later. */
static bool park(struct deferred *deferred, const struct deferred_sample *sample)
{
    /* The watermark keeps a dead process only for the samples from its lifetime. */
    if (deferred_parked_bytes(deferred) > deferred->common->shares.parked ||
        sample->record.sample.time_ns > sample->process->died_ns)
        return false;

    struct deferred_sample *parked = malloc(sizeof *parked);

    if (!allocated(deferred->common, parked))
        return false;
    *parked = *sample;
    parked->blocks = (stack_copy){0};
    parked->words = parked->context = parked->vouchers = (word_vector){0};
    parked->live = NULL;
    parked->cgroup->references++;

    bool is_copied =
        vector_append(&parked->words, sample->words.items, sample->words.count) &&
        vector_append(&parked->context, sample->context.items, sample->context.count) &&
        vector_append(&parked->vouchers, sample->vouchers.items, sample->vouchers.count);

    deferred->parked_words += parked->words.count + parked->context.count + parked->vouchers.count;
    if (!allocated(deferred->common,
                   is_copied &&
                       stackring_copy_keep(&deferred->store, sample->record.sample.tid,
                                           &sample->blocks, &parked->blocks) &&
                       vector_push(&deferred->parked, parked))) {
        discard_parked(deferred, parked);
        return false;
    }
    stackring_deferred_walk_early(deferred, parked);
    deferred->parked_words += parked->early.count;
    return true;
}

void stackring_deferred_finish(struct deferred *deferred, const struct deferred_sample *sample,
                               uint8_t end)
{
    if (!sample->awaits || !park(deferred, sample))
        deliver(deferred, sample, end);
}

void stackring_deferred_forget(struct deferred *deferred, struct deferred_sample *sample)
{
    stackring_cgroup_release(deferred->cgroups, sample->cgroup);
    vector_free(&sample->words);
    vector_free(&sample->context);
    vector_free(&sample->vouchers);
}

bool stackring_deferred_identify(struct deferred *deferred, struct deferred_sample *sample)
{
    const struct sr_deferred *record = &sample->record;

    if (output_is_backed_up(deferred->output))
        return false;
    sample->process = stackring_process_of(deferred->processes, record);
    sample->cgroup = sample->process ? stackring_cgroup_hold(deferred->cgroups, record) : NULL;
    if (!sample->cgroup)
        return false;
    stackring_cohorts_trim(&deferred->functions->cohorts);
    stackring_process_set_cgroup(deferred->processes, sample->process, sample->cgroup);
    stackring_process_prune(deferred->processes, sample->process);
    stackring_identity_update(deferred->identities, sample->process, record);
    if (stackring_space_is_pass_due(&sample->process->space,
                                    &sample->process->next_runtime_search_ns,
                                    deferred->timeline->synced_ns))
        stackring_runtimes_attach(deferred->runtimes, sample->process);
    stackring_runtimes_learn(deferred->runtimes, sample->process, record);
    return sample->process->key;
}

/* NULL when out of memory. What an earlier sample has left did not all fit the ring. */
static struct arrivals *arrivals_for(struct deferred *deferred, uint32_t sender, uint64_t time_ns)
{
    struct arrivals *arrivals =
        stackring_map_get_or_add(&deferred->arriving, sender, sizeof *arrivals);

    if (!allocated(deferred->common, arrivals))
        return NULL;
    if (arrivals->time_ns != time_ns)
        arrivals->blocks.count = arrivals->attachments.count = 0;
    arrivals->time_ns = time_ns;
    return arrivals;
}

static void take_sample(struct deferred *deferred, const struct sr_deferred *record, size_t size)
{
    struct arrivals none = {0};
    struct arrivals *arrivals =
        arrivals_for(deferred, record->sender, record->sample.time_ns) ?: &none;
    stack_copy *view = &deferred->view;

    view->count = 0;
    for (size_t at = 0; at < arrivals->blocks.count;) {
        const struct sr_block *block = (const void *)(arrivals->blocks.items + at);

        allocated(deferred->common, vector_push(view, block));
        at += block_span(block);
    }

    struct deferred_sample sample = {.blocks = *view};
    const uint64_t *data = record->attributes + MIN(record->attribute_words, SR_ATTRIBUTE_WORDS);
    size_t head_size = (size_t)((const char *)data - (const char *)record);

    memcpy(&sample.record, record, head_size);
    memcpy(sample.record.data, data, MIN(size - head_size, sizeof sample.record.data));
    if (record->type == SR_PRIVATE_PROCESS) {
        if (stackring_deferred_identify(deferred, &sample))
            stackring_process_mark_stale(deferred->processes, sample.process);
    } else if (stackring_deferred_identify(deferred, &sample) &&
               stackring_deferred_name(deferred, &sample, &arrivals->attachments)) {
        stackring_deferred_take_vouchers(deferred, &sample, &arrivals->attachments);
        stackring_deferred_take_context(deferred, &sample, &arrivals->attachments);
        if (!record->is_walked && record->start.subject)
            stackring_deferred_copy_lists(deferred, &sample);
        if (!record->is_walked && record->waiter)
            stackring_deferred_copy_lists_of_waiter(deferred, &sample);
        stackring_deferred_finish(deferred, &sample, stackring_deferred_walk(deferred, &sample));
    } else {
        counts_of(deferred, record)->lost[STACKRING_LOSS_BACKLOG]++;
    }
    stackring_deferred_forget(deferred, &sample);
    arrivals->time_ns = 0;
}

static void take_block(struct deferred *deferred, const struct sr_block *block)
{
    struct arrivals *arrivals = arrivals_for(deferred, block->sender, block->time_ns);

    if (arrivals)
        allocated(deferred->common, vector_append(&arrivals->blocks, block, block_span(block)));
}

static void take_attachment(struct deferred *deferred, const struct sr_attachment *attachment)
{
    struct arrivals *arrivals = arrivals_for(deferred, attachment->sender, attachment->time_ns);

    if (arrivals)
        allocated(deferred->common,
                  vector_append(&arrivals->attachments, attachment, attachment_span(attachment)));
}

/* What is left of a budget of samples after one more. A process can make its own slow. */
static int spend(const struct deferred *deferred, int budget, uint64_t start_ns)
{
    return stackring_programs_now(deferred->programs) - start_ns < LONGEST_POLL_NS ? budget - 1 : 0;
}

static int read_ring(struct deferred *deferred, int budget)
{
    struct ring *ring = &deferred->ring;
    uint64_t end = ring_end(ring);
    const struct stackring_record *record;

    /* Now the processes are known as of every sample before `end`. */
    stackring_sideband_sync(deferred->processes);

    uint64_t start_ns = deferred->timeline->synced_ns;

    while (budget > 0 && ring_peek(ring, end, &record) > 0) {
        const void *payload = (const uint8_t *)record + STACKRING_FRAMING_SIZE;

        switch (*(const uint32_t *)payload) {
        case SR_PRIVATE_BLOCK:
            take_block(deferred, payload);
            break;
        case SR_PRIVATE_ATTACHMENT:
            take_attachment(deferred, payload);
            break;
        case SR_PRIVATE_SAMPLE:
        case SR_PRIVATE_PROCESS:
            take_sample(deferred, payload, record->length);
            budget = spend(deferred, budget, start_ns);
            break;
        case SR_PRIVATE_EXEC:
            stackring_runtimes_on_exec(deferred->runtimes, payload);
            break;
        case SR_PRIVATE_CANDIDATE:
            stackring_patterns_consider(deferred->targets, payload);
            budget = spend(deferred, budget, start_ns);
            break;
        default:
            deferred->observer.on_notice(deferred->observer.context, payload);
        }
        ring_advance(ring, record);
        ring_release(ring);
    }
    ring_release(ring);
    return budget;
}

static int retry_parked(struct deferred *deferred, int budget)
{
    uint64_t start_ns = deferred->parked.count ? stackring_programs_now(deferred->programs) : 0;
    size_t kept = 0;

    vector_for_each (entry, &deferred->parked) {
        struct deferred_sample *sample = *entry;

        if (budget > 0 && !stackring_table_is_coming(deferred->modules, sample->awaits)) {
            uint8_t end = stackring_deferred_walk(deferred, sample);

            budget = spend(deferred, budget, start_ns);
            if (!sample->awaits) {
                deliver(deferred, sample, end);
                discard_parked(deferred, sample);
                continue;
            }
        }
        deferred->parked.items[kept++] = sample;
    }
    deferred->parked.count = kept;
    return budget;
}

/* A wake-up costs more than a sample. So while they come thick and fast, a timer fetches them. */
static void pace(struct deferred *deferred, bool has_found_any)
{
    uint64_t now = deferred->timeline->synced_ns,
             *next_look_ns = &deferred->programs->control->next_look_ns;
    uint64_t pause_ns = MIN(PAUSE_NS, deferred->common->options.latency_ms * 1000000ULL);

    if (has_found_any && now - deferred->found_ns < 2 * pause_ns)
        store_release(next_look_ns, now + pause_ns * 3 / 4); /* a sample takes time to arrive */
    if (has_found_any)
        deferred->found_ns = now;
    if (now < *next_look_ns)
        deferred->pause_ns = *next_look_ns + pause_ns / 4 - now;
    else /* A probe's next sample may come while its wake-ups are paused. */
        deferred->pause_ns = has_found_any ? pause_ns : 0;
}

bool stackring_deferred_work(struct deferred *deferred)
{
    int budget = read_ring(deferred, SAMPLES_PER_POLL);

    pace(deferred, budget < SAMPLES_PER_POLL);
    return retry_parked(deferred, SAMPLES_PER_POLL) == 0 || budget == 0;
}

uint64_t stackring_deferred_oldest(const struct deferred *deferred)
{
    uint64_t oldest = UINT64_MAX;

    vector_for_each (sample, &deferred->parked)
        oldest = MIN(oldest, (*sample)->record.sample.time_ns);
    return oldest;
}
