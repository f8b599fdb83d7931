/* Takes what the kernel has attached to a sample: its managed frames, the functions that are
 * new, what a witness vouches for, and its thread context. */
#include "base/minmax.h"
#include "sampler/deferred/deferred.h"

/* Returns how many of the sample's words it has had. */
static size_t take_words(const struct sr_config *config, const struct sr_deferred *record,
                         const struct sr_attachment *attachment, word_vector *words)
{
    uint64_t at = attachment->at - record->kernel_frames;

    if (!record->is_walked)
        at = attachment->at < sr_anchors_start(config)
                 ? attachment->at - sr_lists_start(config)
                 : attachment->at - sr_anchors_start(config) + record->listed;

    size_t count = at < words->count ? MIN(attachment->size / 8, words->count - at) : 0;

    if (count)
        memcpy(words->items + at, attachment->bytes, 8 * count);
    return count;
}

/* `ranges` has one for each request, from 1. */
static void fill_placeholders(uint64_t *words, size_t count, const word_vector *ranges)
{
    for (size_t i = 0; i < count; i += words[i] & STACKRING_FRAME_WIDE ? 2 : 1) {
        if (!sr_is_placeholder(words[i]))
            continue;

        uint16_t number = (uint16_t)(words[i] >> STACKRING_BIT_MODULE);
        uint64_t range = (number < ranges->count ? ranges->items[number] : 0)
                             ?: sr_function_range(words[i] >> STACKRING_BIT_KIND, 0, 0, 1);

        words[i] = (words[i] & SR_MARKS) | sr_frame_at(range, (words[i] & SR_MAX_ADDRESS) - 1);
    }
}

static bool fill_with_zeros(word_vector *words, size_t count)
{
    if (count && !vector_reserve(words, count))
        return false;
    if (count)
        memset(words->items, 0, count * sizeof *words->items);
    words->count = count;
    return true;
}

bool stackring_deferred_name(struct deferred *deferred, struct deferred_sample *sample,
                             const byte_vector *attachments)
{
    const struct sr_deferred *record = &sample->record;
    size_t frame_words = record->is_walked ? record->user_words : record->listed, words = 0,
           requests = 0;

    if (!frame_words)
        return true;

    struct process_memory memory = stackring_memory_of(deferred->processes, sample->process);
    word_vector ranges = {0};
    bool is_whole = allocated(
        deferred->common,
        fill_with_zeros(&ranges, record->function_requests + 1) &&
            fill_with_zeros(&sample->words, record->is_walked ? frame_words : 2 * frame_words));

    for (size_t at = 0; is_whole && at < attachments->count;) {
        const struct sr_attachment *attachment = (const void *)(attachments->items + at);

        at += attachment_span(attachment);
        if (attachment->kind == SR_ATTACHED_MEMORY) {
            is_whole = allocated(deferred->common, vector_push(&memory.attached, attachment));
        } else if (attachment->kind == SR_ATTACHED_WORDS) {
            words += take_words(&deferred->programs->config, record, attachment, &sample->words);
        } else if (attachment->kind == SR_ATTACHED_FUNCTION && attachment->at < ranges.count) {
            const struct sr_function *function = (const void *)attachment->bytes;

            ranges.items[attachment->at] = stackring_function_range(
                deferred->functions, stackring_runtime_by_root(sample->process, function->root),
                function, &memory.memory);
            memory.attached.count = 0;
            requests++;
        }
    }
    is_whole = is_whole && requests == record->function_requests && words == sample->words.count;
    if (is_whole)
        fill_placeholders(sample->words.items, frame_words, &ranges);
    stackring_memory_close(&memory);
    vector_free(&ranges);
    return is_whole;
}

void stackring_deferred_take_vouchers(struct deferred *deferred, struct deferred_sample *sample,
                                      const byte_vector *attachments)
{
    word_vector *vouchers = &sample->vouchers;

    for (size_t at = 0; at < attachments->count;) {
        const struct sr_attachment *attachment = (const void *)(attachments->items + at);
        uint64_t pair[2] = {attachment->at};

        at += attachment_span(attachment);
        if (attachment->kind != SR_ATTACHED_VOUCHER)
            continue;
        memcpy(&pair[1], attachment->bytes, sizeof pair[1]);
        allocated(deferred->common, vector_append(vouchers, pair, ARRAY_SIZE(pair)));
    }
    if (vouchers->count)
        qsort(vouchers->items, vouchers->count / 2, 2 * sizeof *vouchers->items, compare_words);
}

void stackring_deferred_take_context(struct deferred *deferred, struct deferred_sample *sample,
                                     const byte_vector *attachments)
{
    for (size_t at = 0; at < attachments->count && !sample->context.count;) {
        const struct sr_attachment *attachment = (const void *)(attachments->items + at);

        at += attachment_span(attachment);
        if (attachment->kind == SR_ATTACHED_CONTEXT)
            allocated(deferred->common,
                      stackring_thread_context_take(sample->process, &sample->record, attachment,
                                                    &sample->context));
    }
}
