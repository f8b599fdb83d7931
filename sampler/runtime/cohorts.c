#include "sampler/runtime/cohorts.h"

#include "sampler/kernel/answers.h"

enum {
    BYTES_PER_ENTRY = 128, /* about what a reader spends on one, besides its contents */
    COHORTS_PER_SHARE = 32,
};

static size_t bytes_in(const struct interner *interner)
{
    return interner->words.count * 8 + interner->entries.count * BYTES_PER_ENTRY;
}

static size_t bytes_of(const struct cohort *cohort)
{
    size_t bytes = 0;

    vector_for_each (table, &cohort->tables)
        bytes += bytes_in(&table->strings) + bytes_in(&table->functions);
    return bytes;
}

size_t stackring_cohorts_bytes(const struct cohorts *cohorts)
{
    size_t bytes = 0;

    vector_for_each (cohort, &cohorts->all)
        bytes += bytes_of(*cohort);
    return bytes;
}

static void free_cohort(struct cohort *cohort)
{
    vector_for_each (table, &cohort->tables) {
        stackring_interner_free(&table->strings);
        stackring_interner_free(&table->functions);
        vector_free(&table->ranges);
    }
    vector_free(&cohort->tables);
    free(cohort);
}

void stackring_cohorts_free(struct cohorts *cohorts)
{
    vector_for_each (cohort, &cohorts->all)
        free_cohort(*cohort);
    vector_free(&cohorts->all);
    stackring_map_free(&cohorts->by_member, NULL);
    cohorts->shared = cohorts->newest = NULL;
}

static void retire_module(void *modules, union free_argument module)
{
    stackring_module_retire(modules, module.pointer);
}

static void retire_modules(struct cohorts *cohorts, const struct cohort *cohort)
{
    vector_for_each (table, &cohort->tables)
        stackring_defer_free(cohorts->timeline, retire_module, cohorts->modules,
                             (union free_argument){table->module});
}

static bool is_open(const struct cohorts *cohorts, const struct cohort *cohort)
{
    return cohort && cohort == cohorts->newest &&
           bytes_of(cohort) < cohorts->common->shares.functions / COHORTS_PER_SHARE;
}

static struct cohort *add_cohort(struct cohorts *cohorts)
{
    struct cohort *cohort = calloc(1, sizeof *cohort);

    if (allocated(cohorts->common, cohort && vector_push(&cohorts->all, cohort)))
        return cohort;
    free(cohort);
    return NULL;
}

struct cohort *stackring_cohort_for(struct cohorts *cohorts, const struct attached_runtime *runtime,
                                    enum sr_sharing sharing)
{
    if (sharing == SR_SHARED)
        return cohorts->shared = cohorts->shared ?: add_cohort(cohorts);

    struct cohort *cohort = map_get(&cohorts->by_member, (uintptr_t)runtime);

    if (cohort)
        return cohort;
    if (!is_open(cohorts, cohorts->newest))
        cohorts->newest = add_cohort(cohorts);
    cohort = cohorts->newest;
    if (!cohort ||
        !allocated(cohorts->common, map_put(&cohorts->by_member, (uintptr_t)runtime, cohort)))
        return NULL;
    cohort->members++;
    return cohort;
}

void stackring_cohorts_leave(struct cohorts *cohorts, const struct attached_runtime *runtime,
                             bool has_gone)
{
    struct cohort *cohort = stackring_map_remove(&cohorts->by_member, (uintptr_t)runtime);

    if (!cohort || !has_gone || --cohort->members || is_open(cohorts, cohort))
        return;
    if (cohort == cohorts->newest)
        cohorts->newest = NULL;
    for (size_t i = cohorts->all.count; i--;)
        if (cohorts->all.items[i] == cohort)
            vector_remove(&cohorts->all, i, 1);
    retire_modules(cohorts, cohort);
    free_cohort(cohort);
}

void stackring_cohorts_trim(struct cohorts *cohorts)
{
    bool is_full = stackring_cohorts_bytes(cohorts) >= cohorts->common->shares.functions;

    vector_for_each (cohort, &cohorts->all)
        vector_for_each (table, &(*cohort)->tables)
            is_full |= table->next_address > SR_MAX_ADDRESS / 2;
    if (!is_full)
        return;
    stackring_answers_renew(cohorts->programs);
    vector_for_each (cohort, &cohorts->all)
        retire_modules(cohorts, *cohort);
    stackring_cohorts_free(cohorts);
}
