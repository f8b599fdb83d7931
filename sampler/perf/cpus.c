#include "sampler/perf/cpus.h"
#include "base/file.h"
#include "sampler/checks/checks.h"

#include <bpf/bpf.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

/* Events that share a log must agree on the clock, and on what ends each record. */
static int open_event(struct perf_event_attr attr, int cpu)
{
    attr.size = sizeof attr;
    attr.type = PERF_TYPE_SOFTWARE;
    attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attr.sample_id_all = attr.use_clockid = true;
    attr.clockid = CLOCK_MONOTONIC;

    long fd = syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    return fd < 0 ? -errno : (int)fd;
}

static void close_cpu(const struct cpus *cpus, struct cpu *cpu)
{
    close_fd(&cpu->clock_fd);
    if (cpu->log)
        munmap(cpu->log, (size_t)getpagesize() + cpus->log_size);
    cpu->log = NULL;
    close_fd(&cpu->log_fd);
}

static int open_log(struct cpus *cpus, int index)
{
    struct cpu *cpu = &cpus->all.items[index];
    struct epoll_event readable = {.events = EPOLLIN | EPOLLET};
    int fd = open_event((struct perf_event_attr){.config = PERF_COUNT_SW_BPF_OUTPUT,
                                                 .sample_period = 1,
                                                 .sample_type = PERF_SAMPLE_RAW,
                                                 .mmap = true,
                                                 .mmap2 = true,
                                                 .comm = true,
                                                 .comm_exec = true,
                                                 .task = true,
                                                 .ksymbol = true,
                                                 .watermark = true,
                                                 .wakeup_watermark = cpus->log_size / 8},
                        index);

    if (fd < 0)
        return fd;
    cpu->log_fd = fd;

    void *log = mmap(NULL, (size_t)getpagesize() + cpus->log_size, PROT_READ | PROT_WRITE,
                     MAP_SHARED, fd, 0);

    if (log == MAP_FAILED)
        return -errno;
    cpu->log = log;
    if (epoll_ctl(cpus->common->epoll_fd, EPOLL_CTL_ADD, fd, &readable) != 0)
        return -errno;
    return bpf_map_update_elem(cpus->programs->sideband, &index, &fd, BPF_ANY);
}

static int open_clock(struct cpus *cpus, int index)
{
    struct cpu *cpu = &cpus->all.items[index];
    const struct clock *clock = &cpus->clock;

    if (!cpu->log || !clock->period_ns)
        return 0;

    int fd = open_event((struct perf_event_attr){.config = PERF_COUNT_SW_CPU_CLOCK,
                                                 .sample_period = clock->period_ns,
                                                 .exclude_idle = !clock->samples_idle,
                                                 .disabled = true},
                        index);

    if (fd < 0)
        return fd;
    cpu->clock_fd = fd;
    if (stackring_programs_request(cpus->programs, SR_CLOCK_TIMER, (uint64_t)fd, 0) == 0)
        store_release(&clock->statuses[index].clock_timer, cpus->programs->control->answer);
    /* The program keeps samples out of the log, which leaves the notices of throttling. */
    if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, clock->program) != 0 ||
        ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->log_fd) != 0 ||
        ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0)
        return -errno;
    return 0;
}

static uint32_t hotplug_steps(const struct cpus *cpus, int index)
{
    return load_acquire(&cpus->programs->control->hotplug_steps[index % SR_HOTPLUG_COUNTS]);
}

/* An offline CPU is no error. */
static int open_cpu(struct cpus *cpus, int index)
{
    struct cpu *cpu = &cpus->all.items[index];

    cpu->hotplug_steps = hotplug_steps(cpus, index);

    int result = open_log(cpus, index);

    if (result == 0)
        result = open_clock(cpus, index);
    if (result < 0)
        close_cpu(cpus, cpu);
    return result == -ENODEV ? 0 : result;
}

int stackring_cpus_open(struct cpus *cpus, struct stackring_error *error)
{
    /* Both fit the 516 KiB a CPU that perf lets a user lock without CAP_IPC_LOCK. */
    cpus->log_size = cpus->programs->cpu_count <= 32 ? 512 << 10 : 128 << 10;
    /* As much again may be waiting to be applied. */
    if (stackring_shares_take(&cpus->common->shares, 2 * cpus->log_size * cpus->programs->cpu_count,
                              "perf's logs", error) < 0)
        return -E2BIG;
    for (int index = 0; index < cpus->programs->cpu_count; index++) {
        if (!vector_push(&cpus->all, (struct cpu){.clock_fd = -1, .log_fd = -1}))
            return fail_no_memory(error);

        int result = open_cpu(cpus, index);

        if (result < 0)
            return stackring_diagnose("open a perf event", -result, "", error);
    }
    return 0;
}

void stackring_cpus_close(struct cpus *cpus)
{
    vector_for_each (cpu, &cpus->all)
        close_cpu(cpus, cpu);
    vector_free(&cpus->all);
    bpf_link__destroy(cpus->timer_link);
}

static void stop_clock(const struct cpus *cpus, size_t index)
{
    struct cpu *cpu = &cpus->all.items[index];

    if (cpu->clock_fd < 0)
        return;
    /* A child of the host may hold a copy of the descriptor, and keep the event alive. */
    ioctl(cpu->clock_fd, PERF_EVENT_IOC_DISABLE, 0);
    store_release(&cpus->clock.statuses[index].clock_timer, 0);
    close_fd(&cpu->clock_fd);
}

static void stop_clocks(struct cpus *cpus)
{
    cpus->clock.period_ns = 0;
    for (size_t index = 0; index < cpus->all.count; index++)
        stop_clock(cpus, index);
}

/* It runs after every timer on the machine, so it is attached only while the clocks are on. */
static int follow_timers(struct cpus *cpus)
{
    if (!cpus->clock.period_ns) {
        bpf_link__destroy(cpus->timer_link);
        cpus->timer_link = NULL;
    } else if (!cpus->timer_link) {
        cpus->timer_link =
            bpf_program__attach_raw_tracepoint(cpus->clock.timer_program, "hrtimer_expire_exit");
        return cpus->timer_link ? 0 : -errno;
    }
    return 0;
}

int stackring_cpus_set_clock(struct cpus *cpus, struct clock clock, struct stackring_error *error)
{
    if (clock.period_ns == cpus->clock.period_ns && clock.samples_idle == cpus->clock.samples_idle)
        return 0;
    stop_clocks(cpus);
    cpus->clock = clock;
    if (clock.settings) {
        clock.settings->clock_period = clock.period_ns;
        clock.settings->samples_idle = clock.samples_idle;
    }

    int result = follow_timers(cpus);

    for (size_t index = 0; index < cpus->all.count && result == 0; index++) {
        result = open_clock(cpus, (int)index);
        result = result == -ENODEV ? 0 : result;
    }
    if (result == 0)
        return 0;
    stop_clocks(cpus);
    follow_timers(cpus);
    return stackring_diagnose("start the CPU clock", -result, "", error);
}

bool stackring_cpu_follow_hotplug(struct cpus *cpus, int index)
{
    struct cpu *cpu = &cpus->all.items[index];

    if (cpu->hotplug_steps == hotplug_steps(cpus, index))
        return false;
    stop_clock(cpus, (size_t)index);
    close_cpu(cpus, cpu);

    int result = open_cpu(cpus, index);

    if (result < 0)
        stackring_output_warn(cpus->output, STACKRING_WARNING_CPU_UNAVAILABLE, 0,
                              "CPU %d came online but cannot be sampled (%s); restart the sampler",
                              index, strerror(-result));
    return true;
}
