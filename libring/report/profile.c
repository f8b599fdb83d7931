#include "libring/report/profile.h"

#include "libring/base/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

static int intern_name(struct profile *profile, const char *name)
{
    char *text = stackring_text_copy(name, TEXT_FOLDED);
    int id = text ? stackring_intern(&profile->names, text, strlen(text)) : -1;

    free(text);
    return id;
}

static int name_location(struct profile *profile, const struct stackring_location *location)
{
    const char *kind = stackring_frame_kind_name(location->frame.kind);
    const char *module = location->module ? basename(location->module) : NULL;
    char name[NAME_MAX + 32];

    if (location->function)
        return intern_name(profile, location->function);
    if (module)
        snprintf(name, sizeof name, "%.255s+0x%" PRIx64, module, location->frame.address);
    else
        snprintf(name, sizeof name, "[unknown %s]", kind ? kind : "frame");
    return intern_name(profile, name);
}

static bool push_name(struct profile *profile, int id)
{
    return id >= 0 && vector_push(&profile->scratch, (uint32_t)id);
}

static bool push_location(struct profile *profile, const struct stackring_location *location)
{
    int id = (int)map_get_number(&profile->name_ids, location->id) - 1;

    if (id < 0) {
        id = name_location(profile, location);
        if (id < 0 || !stackring_map_put_number(&profile->name_ids, location->id, (size_t)id + 1))
            return false;
    }
    return push_name(profile, id);
}

bool stackring_profile_add(struct profile *profile,
                           const struct stackring_location *const *locations, size_t depth,
                           const char *reason)
{
    char root[64] = "[no frames]";

    profile->scratch.count = 0;
    if (reason)
        snprintf(root, sizeof root, "[truncated: %s]", reason);
    if ((reason || depth == 0) && !push_name(profile, intern_name(profile, root)))
        return false;
    while (depth--)
        if (!push_location(profile, locations[depth]))
            return false;
    if (!vector_reserve(&profile->counts, 1))
        return false;

    int stack = stackring_intern(&profile->stacks, profile->scratch.items,
                                 profile->scratch.count * sizeof(uint32_t));

    if (stack < 0)
        return false;
    if ((size_t)stack == profile->counts.count)
        profile->counts.items[profile->counts.count++] = 0;
    profile->counts.items[stack]++;
    return true;
}

static int compare_counts(const void *left, const void *right, void *context)
{
    const uint64_t *counts = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return counts[a] != counts[b] ? COMPARE(counts[b], counts[a]) : COMPARE(a, b);
}

uint32_t *stackring_profile_rank(const uint64_t *counts, size_t count)
{
    uint32_t *order = calloc(count + 1, sizeof *order);

    if (!order)
        return NULL;
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_counts, (void *)counts);
    return order;
}

void stackring_profile_free(struct profile *profile)
{
    stackring_interner_free(&profile->names);
    stackring_interner_free(&profile->stacks);
    vector_free(&profile->counts);
    stackring_map_free(&profile->name_ids, NULL);
    vector_free(&profile->scratch);
}
