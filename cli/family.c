#include "cli/family.h"

#include "cli/processes.h"

#include <unistd.h>

static struct family_time *family_of(struct families *families, int pid)
{
    for (size_t i = 0; i < families->count; i++)
        if (families->each[i].pid == pid)
            return &families->each[i];
    return NULL;
}

/* A process counts for its nearest ancestor that is sampled. */
static void add_process(void *families, pid_t pid)
{
    const int most_ancestors = 16;
    struct family_time *family = family_of(families, pid);
    struct process_state times, ancestor;

    if (!process_read(pid, &times))
        return;
    if (family) {
        family->own = times.own_ticks;
        family->descendants += times.reaped_ticks;
        return;
    }
    ancestor = times;
    for (int i = 0; i < most_ancestors && !(family = family_of(families, ancestor.parent)); i++)
        if (ancestor.parent <= 1 || !process_read(ancestor.parent, &ancestor))
            return;
    if (family)
        family->descendants += times.own_ticks + times.reaped_ticks;
}

static void measure(struct families *families)
{
    if (families->count)
        processes_for_each(add_process, families);
}

void families_begin(struct families *families, const struct plan *plan)
{
    for (size_t i = 0; i < plan->target_count; i++)
        if (plan->targets[i].kind == STACKRING_TARGET_PID && !plan->targets[i].flags)
            families->each[families->count++] = (struct family_time){plan->targets[i].pid};
    measure(families);
}

struct busy_family families_find_busy(const struct families *families)
{
    const double least_seconds = 0.1, tick = 1.0 / (double)sysconf(_SC_CLK_TCK);
    struct families now = {.count = families->count};
    struct busy_family busiest = {0, least_seconds};

    for (size_t i = 0; i < now.count; i++)
        now.each[i].pid = families->each[i].pid;
    measure(&now);
    for (size_t i = 0; i < now.count; i++) {
        const struct family_time *before = &families->each[i], *after = &now.each[i];
        double own = ((double)after->own - (double)before->own) * tick;
        double descendants = ((double)after->descendants - (double)before->descendants) * tick;

        if (descendants > own && descendants > busiest.seconds)
            busiest = (struct busy_family){before->pid, descendants};
    }
    return busiest;
}
