#include "libring/stream/warnings.h"
#include "base/minmax.h"

enum {
    LAST_CODE = 31, /* any later one shares its allowance */
    LARGEST_WARNING = 4096,
};

static bool is_same(const struct stackring_warning *a, const struct stackring_warning *b)
{
    return a->record.length == b->record.length &&
           memcmp(&a->record.type, &b->record.type, a->record.length) == 0;
}

bool stackring_warnings_add(struct warnings *warnings, const struct stackring_warning *warning)
{
    struct kept_warning *lapsed = NULL;
    size_t size = record_size(&warning->record), of_code = 0;

    vector_for_each (kept, &warnings->kept) {
        if (is_same(kept->record, warning)) {
            kept->lapsed_ns = UINT64_MAX;
            return true;
        }
        if (MIN(kept->record->code, LAST_CODE) != MIN(warning->code, LAST_CODE))
            continue;
        of_code++;
        if (kept->lapsed_ns < (lapsed ? lapsed->lapsed_ns : UINT64_MAX))
            lapsed = kept;
    }

    bool is_full = of_code == WARNINGS_PER_CODE;

    if (size > LARGEST_WARNING || (is_full && !lapsed)) {
        warnings->left_out++;
        return true;
    }

    struct kept_warning copy = {malloc(size), UINT64_MAX};

    if (!copy.record || (!is_full && !vector_push(&warnings->kept, copy))) {
        free(copy.record);
        return false;
    }
    memcpy(copy.record, warning, size);
    if (is_full) {
        free(lapsed->record);
        *lapsed = copy;
        warnings->left_out++;
    }
    return true;
}

void stackring_warnings_retire(struct warnings *warnings,
                               const struct stackring_retirement *retirement, uint64_t time_ns)
{
    vector_for_each (kept, &warnings->kept)
        if (warning_is_about(kept->record, retirement))
            kept->lapsed_ns = MIN(kept->lapsed_ns, time_ns);
}

void stackring_warnings_free(struct warnings *warnings)
{
    vector_for_each (kept, &warnings->kept)
        free(kept->record);
    vector_free(&warnings->kept);
}
