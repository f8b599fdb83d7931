/* What the host's threads may do with the targets: list them, and withdraw one. */
#include "sampler/target/targets.h"

#include <stdio.h>

/* The first after that id that the host has not withdrawn, or NULL. */
static struct target *find_after(const struct targets *targets, int after)
{
    for (size_t i = after > 0 ? vector_rank(&targets->listed, id, (uint32_t)after) : 0;
         i < targets->listed.count; i++)
        if (!targets->listed.items[i].target->is_withdrawn)
            return targets->listed.items[i].target;
    return NULL;
}

static bool withdraw(struct targets *targets, int id)
{
    struct target *target = id > 0 ? find_after(targets, id - 1) : NULL;

    if (!target || target->id != (uint32_t)id)
        return false;
    target->is_withdrawn = true;
    target->next_withdrawn = targets->withdrawn;
    targets->withdrawn = target;
    store_release(&targets->programs->control->withdrawn[target->id % SR_WITHDRAWN], target->id);
    programs_raise_epoch(targets->programs);
    return true;
}

int stackring_target_withdraw(struct targets *targets, int id, struct stackring_error *error)
{
    if (!UNDER_HOST_LOCK(targets->common, withdraw(targets, id)))
        return fail(error, ENOENT, "there is no target %d; give an id from adding one", id);
    wake_sampler(targets->common);
    return 0;
}

static int describe(const struct target *target, struct stackring_target_info *info)
{
    if (!target)
        return 0;

    struct stackring_target_info own = {
        .tag = target->tag,
        .id = target->id,
        .kind = target->kind,
        .flags = target->flags | (target->has_exited ? STACKRING_TARGET_EXITED : 0),
        .pid = target->kind == STACKRING_TARGET_PID ? (uint32_t)target->key : 0,
        .labels_size = target->labels.count,
    };

    snprintf(own.cgroup, sizeof own.cgroup, "%s", target->cgroup ?: "");
    snprintf(own.pattern, sizeof own.pattern, "%s", target->pattern ?: "");
    if (target->labels.count)
        memcpy(own.labels, target->labels.items, target->labels.count);
    stackring_options_write(info, &own, sizeof own);
    return (int)target->id;
}

int stackring_target_describe_next(struct targets *targets, int after,
                                   struct stackring_target_info *info)
{
    return UNDER_HOST_LOCK(targets->common, describe(find_after(targets, after), info));
}
