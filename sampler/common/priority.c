#include "sampler/common/priority.h"

#include "base/clock.h"
#include "base/minmax.h"

#include <sched.h>
#include <sys/resource.h>

enum {
    MANY_PROCESSES = 1000,
    SHARE = 4,
    MOST_OWED_NS = 1000000000,
};

/* On Linux these calls concern the calling thread alone. */
static bool raise_thread(void)
{
    return getpriority(PRIO_PROCESS, 0) == PRIO_MIN && sched_getscheduler(0) == SCHED_OTHER &&
           sched_setscheduler(0, SCHED_RR | SCHED_RESET_ON_FORK, &(struct sched_param){1}) == 0;
}

void stackring_priority_adjust(struct priority *priority, size_t processes)
{
    if (processes < MANY_PROCESSES && !priority->is_raised)
        return;

    uint64_t now = read_clock_ns(CLOCK_MONOTONIC), cpu_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);

    if (priority->is_raised)
        priority->paid_ns = MAX(priority->paid_ns, now) + SHARE * (cpu_ns - priority->cpu_ns);
    priority->cpu_ns = cpu_ns;

    bool is_due = processes >= MANY_PROCESSES && priority->paid_ns < now + MOST_OWED_NS;

    if (is_due && !priority->is_raised)
        priority->is_raised = raise_thread();
    else if (!is_due && priority->is_raised)
        priority->is_raised = sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0}) != 0;
}
