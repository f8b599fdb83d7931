#include "libring/writer/sums.h"

#include <errno.h>
#include <sys/types.h>

enum {
    MAX_KEY_BYTES = 256 << 20
};

/* Later samples start sums of their own. */
static void forget_keys(struct sums *sums)
{
    stackring_interner_free(&sums->keys);
    sums->first = sums->all.count;
}

/* The same address may hold other code at another time. The second word of a wide frame may pass
 * too. */
static bool may_have_jit_code(const uint64_t *words, size_t count)
{
    bool has_any = false;

    for (size_t i = 0; i < count; i++)
        has_any |= words[i] >> STACKRING_BIT_KIND == STACKRING_FRAME_JIT;
    return has_any;
}

/* False when out of memory. */
static bool make_key(struct sums *sums, const struct stackring_sample *sample, bool is_unique)
{
    const char *name = stackring_record_text(&sample->record, STACKRING_ATTRIBUTE_NAME);
    size_t length = name ? strlen(name) + 1 : 0, count = sample->frame_words;
    uint64_t head[] = {sample->process, (uint64_t)sample->cgroup << 32 | sample->target,
                       (uint64_t)sample->event << 32 | (uint64_t)sample->end << 16 | count,
                       is_unique ? sums->all.count + 1 : 0};

    sums->key.count = 0;
    if (!vector_reserve(&sums->key, ARRAY_SIZE(head) + count + length / 8 + 1))
        return false;
    memcpy(sums->key.items, head, sizeof head);
    memcpy(sums->key.items + ARRAY_SIZE(head), stackring_sample_frames(sample).next, count * 8);
    sums->key.count = ARRAY_SIZE(head) + count + (length + 7) / 8;
    if (length) {
        *vector_last(&sums->key) = 0;
        memcpy(sums->key.items + ARRAY_SIZE(head) + count, name, length);
    }
    return true;
}

/* An index into `all`, which is its count for a sample that is like none before; or -ENOMEM. */
static ssize_t find(struct sums *sums, const struct stackring_sample *sample)
{
    if (!make_key(sums, sample, false))
        return -ENOMEM;

    int id = stackring_interned_id(&sums->keys, sums->key.items, sums->key.count * 8);

    if (id >= 0)
        return (ssize_t)sums->first + id;
    if (interner_bytes(&sums->keys) > MAX_KEY_BYTES)
        forget_keys(sums);
    if (may_have_jit_code(stackring_sample_frames(sample).next, sample->frame_words))
        make_key(sums, sample, true);
    id = stackring_intern(&sums->keys, sums->key.items, sums->key.count * 8);
    return id < 0 ? id : (ssize_t)sums->first + id;
}

int stackring_sums_add(struct sums *sums, const struct stackring_sample *sample)
{
    ssize_t index = vector_reserve(&sums->all, 1) ? find(sums, sample) : -ENOMEM;

    if (index < 0)
        return -ENOMEM;
    if ((size_t)index == sums->all.count)
        sums->all.items[sums->all.count++] = (struct stackring_sum){0};

    struct stackring_sum *sum = &sums->all.items[index];

    sum->weight_carries += __builtin_add_overflow(sum->weight, sample->weight, &sum->weight);
    return ++sum->samples == 1;
}

void stackring_sums_note(struct sums *sums, const struct stackring_record *record)
{
    const struct stackring_retirement *retirement = (const void *)record;

    if (record->type == STACKRING_RECORD_EVENT || record->type == STACKRING_RECORD_MODULE ||
        (record->type == STACKRING_RECORD_RETIREMENT &&
         retirement->type == STACKRING_RECORD_MODULE))
        forget_keys(sums);
}

void stackring_sums_clear(struct sums *sums)
{
    sums->all.count = 0;
    forget_keys(sums);
}

void stackring_sums_free(struct sums *sums)
{
    stackring_interner_free(&sums->keys);
    vector_free(&sums->all);
    vector_free(&sums->key);
}
