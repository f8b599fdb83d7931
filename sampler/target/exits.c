/* Tells the stream when the process of a pid target has exited. */
#include "sampler/target/targets.h"

#include <bpf/bpf.h>
#include <signal.h>

enum {
    AUDIT_NS = 1000000000,
    MOST_AUDITED = 256, /* at a time */
};

static void send_exit(void *owner, union free_argument id)
{
    struct targets *targets = owner;
    struct stackring_exit head = {.target = (uint32_t)id.number,
                                  .time_ns = targets->timeline->watermark_ns};

    stackring_encode_head(&targets->output->encoder, STACKRING_RECORD_EXIT, &head, sizeof head);
    stackring_output_send(targets->output);
}

/* The record waits for the watermark, and so for the process's samples. A retirement comes later.
 */
void stackring_target_note_exit(struct targets *targets, uint32_t id)
{
    struct target *target = map_get(&targets->by_id, id);

    if (!target || target->is_removed || target->has_exited)
        return;
    UNDER_HOST_LOCK(targets->common, target->has_exited = true);
    stackring_defer_free(targets->timeline, send_exit, targets,
                         (union free_argument){.number = id});
    stackring_timeline_rouse(targets->timeline);
}

/* A new process that gets the pid takes the old one's entry out of the filter. */
static bool has_gone(const struct targets *targets, const struct target *target)
{
    union sr_target entry;

    return (kill((pid_t)target->key, 0) != 0 && errno == ESRCH) ||
           bpf_map_lookup_elem(targets->programs->pid_targets, &target->key, &entry) != 0 ||
           entry.id != target->id;
}

/* The kernel may skip the exit hook, and a process may have been a zombie when it was added. */
void stackring_targets_audit(struct targets *targets)
{
    if (targets->timeline->synced_ns < targets->audit_ns)
        return;
    targets->audit_ns = targets->timeline->synced_ns + AUDIT_NS;
    /* A CPU that keeps running a candidate whose notice was lost then proposes it again. */
    if (targets->patterns.all.count)
        programs_raise_epoch(targets->programs);

    size_t next = vector_rank(&targets->listed, id, targets->audited_id);

    for (size_t i = 0; i < MOST_AUDITED && i < targets->listed.count; i++) {
        const struct target *target = targets->listed.items[next++ % targets->listed.count].target;

        targets->audited_id = target->id;
        if (target->kind == STACKRING_TARGET_PID && target->key && !target->has_exited &&
            has_gone(targets, target))
            stackring_target_note_exit(targets, target->id);
    }
}
