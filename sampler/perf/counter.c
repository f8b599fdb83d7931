#include "sampler/perf/counter.h"
#include "base/file.h"

#include <bpf/libbpf.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>

/* Events that share a log must agree on the clock, and on what ends each record. */
int stackring_perf_event_open(struct perf_event_attr attr, int cpu)
{
    attr.size = sizeof attr;
    attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attr.sample_id_all = attr.use_clockid = true;
    attr.clockid = CLOCK_MONOTONIC;

    long fd = syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    return fd < 0 ? -errno : (int)fd;
}

struct perf_counter *stackring_counter_new(size_t cpu_count)
{
    struct perf_counter *counter = calloc(1, sizeof *counter + cpu_count * sizeof *counter->each);

    for (; counter && counter->cpu_count < cpu_count; counter->cpu_count++)
        counter->each[counter->cpu_count].fd = -1;
    return counter;
}

void stackring_counter_free(struct perf_counter *counter)
{
    if (!counter)
        return;
    for (size_t cpu = 0; cpu < counter->cpu_count; cpu++)
        close_fd(&counter->each[cpu].fd);
    bpf_link__destroy(counter->timer_link);
    free(counter);
}

bool stackring_counter_follows(const struct perf_counter *counter, const struct counter_plan *plan)
{
    return counter->is_on && counter->plan.period == plan->period &&
           counter->plan.frequency == plan->frequency &&
           counter->plan.excludes_idle == plan->excludes_idle;
}

void stackring_counter_stop_on(struct perf_counter *counter, int cpu)
{
    int *fd = &counter->each[cpu].fd;

    if (*fd < 0)
        return;
    /* A child of the host may hold a copy of the descriptor, and keep the event alive. */
    ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
    if (counter->plan.statuses) {
        store_release(&counter->plan.statuses[cpu].clock_timer, 0);
        store_release(&counter->plan.statuses[cpu].counter, 0);
    }
    close_fd(fd);
}

static void stop_on_all(struct perf_counter *counter)
{
    for (size_t cpu = 0; cpu < counter->cpu_count; cpu++)
        stackring_counter_stop_on(counter, (int)cpu);
}

void stackring_counter_stop(struct perf_counter *counter)
{
    stop_on_all(counter);
    counter->is_on = false;
    bpf_link__destroy(counter->timer_link);
    counter->timer_link = NULL;
}

int stackring_counter_prepare(struct perf_counter *counter, const struct counter_plan *plan)
{
    stop_on_all(counter);
    counter->plan = *plan;
    counter->is_on = true;
    if (plan->settings) {
        plan->settings->counter_period = plan->period;
        plan->settings->samples_idle = !plan->excludes_idle;
    }
    /* It runs after every timer on the machine, so it is attached only while the clock is on. */
    if (!plan->timer_program || counter->timer_link)
        return 0;
    counter->timer_link =
        bpf_program__attach_raw_tracepoint(plan->timer_program, "hrtimer_expire_exit");
    return counter->timer_link ? 0 : -errno;
}

/* A pinned event that has no hardware counter reads as an empty file: see perf_event_open(2). */
static bool lacks_counter(int fd)
{
    uint64_t value;

    return read(fd, &value, sizeof value) == 0;
}

int stackring_counter_start_on(struct perf_counter *counter, const struct programs *programs,
                               int cpu, int log_fd)
{
    const struct counter_plan *plan = &counter->plan;
    bool is_hardware = plan->type != PERF_TYPE_SOFTWARE;

    if (!counter->is_on)
        return 0;

    /* A pinned event is never multiplexed, so it counts all the time or plainly not at all. */
    int fd = stackring_perf_event_open(
        (struct perf_event_attr){.type = plan->type,
                                 .config = plan->config,
                                 .sample_period = plan->period ?: plan->frequency,
                                 .freq = !plan->period,
                                 .pinned = is_hardware,
                                 .exclude_idle = plan->excludes_idle,
                                 .disabled = true},
        cpu);

    /* The CPU has just gone offline. Some drivers say the same of an event that they lack. */
    if (fd < 0)
        return fd == -ENODEV && !is_hardware ? 0 : fd;
    counter->each[cpu].fd = fd;
    counter->each[cpu].former_id = counter->each[cpu].id;
    if (plan->timer_program &&
        stackring_programs_request(programs, SR_CLOCK_TIMER, (uint64_t)fd, 0) == 0)
        store_release(&plan->statuses[cpu].clock_timer, programs->control->answer);
    /* The program keeps samples out of the log, which leaves the notices of throttling. */
    if (ioctl(fd, PERF_EVENT_IOC_ID, &counter->each[cpu].id) != 0 ||
        ioctl(fd, PERF_EVENT_IOC_SET_BPF, plan->program) != 0 ||
        ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, log_fd) != 0 ||
        ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0)
        return -errno;
    return is_hardware && lacks_counter(fd) ? -EBUSY : 0;
}

/* A read interrupts that CPU, so by the second any overflow that was only pending has come. */
static bool has_stalled(const struct perf_counter *counter, size_t cpu)
{
    const uint64_t periods = 4;
    const struct counter_plan *plan = &counter->plan;

    for (int i = 0; i < 2; i++) {
        uint64_t value = 0;

        if (!plan->period || read(counter->each[cpu].fd, &value, sizeof value) != sizeof value ||
            value < load_acquire(&plan->statuses[cpu].counter) + periods * plan->period)
            return false;
    }
    return true;
}

bool stackring_counter_check(struct perf_counter *counter)
{
    bool is_sound = true;

    for (size_t cpu = 0; counter->plan.type != PERF_TYPE_SOFTWARE && cpu < counter->cpu_count;
         cpu++) {
        int fd = counter->each[cpu].fd;

        if (fd >= 0 && lacks_counter(fd)) {
            is_sound = false;
            ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
        } else if (fd >= 0 && has_stalled(counter, cpu)) {
            is_sound = false;
            ioctl(fd, PERF_EVENT_IOC_PERIOD, &counter->plan.period);
        }
    }
    return is_sound;
}

void stackring_counter_note_throttling(struct perf_counter *counter, uint64_t id)
{
    for (size_t cpu = 0; cpu < counter->cpu_count; cpu++)
        counter->throttled += counter->each[cpu].id == id || counter->each[cpu].former_id == id;
}
