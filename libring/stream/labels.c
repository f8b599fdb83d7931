#include "libring/stream/labels.h"

#include <stackring/format.h>

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

int stackring_labels_encode(const char *const *pairs, size_t count, byte_vector *encoded,
                            struct stackring_error *error)
{
    const char *sorted[STACKRING_MAX_LABELS];

    if (count > STACKRING_MAX_LABELS)
        return fail(error, E2BIG, "there are %zu labels; give at most %d", count,
                    STACKRING_MAX_LABELS);
    for (size_t i = 0; i < count; i++)
        sorted[i] = pairs[i] ?: "";
    qsort(sorted, count, sizeof *sorted, by_text);
    for (size_t i = 0; i < count; i++) {
        size_t key = strcspn(sorted[i], "="), size = strlen(sorted[i]) + 1;

        if (!key || !sorted[i][key])
            return fail(error, EINVAL, "'%.64s' is no label; write KEY=VALUE", sorted[i]);
        if (i && strncmp(sorted[i - 1], sorted[i], key + 1) == 0)
            return fail(error, EINVAL, "the label '%.*s' has two values; give one", (int)key,
                        sorted[i]);
        if (encoded->count + size > STACKRING_MAX_LABEL_BYTES)
            return fail(error, E2BIG, "the labels take over %d bytes; shorten them",
                        STACKRING_MAX_LABEL_BYTES);
        if (!vector_append(encoded, sorted[i], size))
            return fail_no_memory(error);
        encoded->items[encoded->count - size + key] = '\0';
    }
    return 0;
}
