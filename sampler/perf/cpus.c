#include "sampler/perf/cpus.h"
#include "base/file.h"
#include "sampler/checks/checks.h"

#include <bpf/bpf.h>
#include <sys/epoll.h>
#include <sys/mman.h>

static void close_cpu(const struct cpus *cpus, struct cpu *cpu)
{
    if (cpu->log)
        munmap(cpu->log, (size_t)getpagesize() + cpus->log_size);
    cpu->log = NULL;
    close_fd(&cpu->log_fd);
}

static int open_log(struct cpus *cpus, int index)
{
    struct cpu *cpu = &cpus->all.items[index];
    struct epoll_event readable = {.events = EPOLLIN | EPOLLET};
    int fd =
        stackring_perf_event_open((struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                           .config = PERF_COUNT_SW_BPF_OUTPUT,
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
        if (!vector_push(&cpus->all, (struct cpu){.log_fd = -1}))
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
    map_for_each (entry, &cpus->counters)
        stackring_counter_free(entry->value);
    stackring_map_free(&cpus->counters, NULL);
}

static int start_on(const struct cpus *cpus, struct perf_counter *counter, int index)
{
    const struct cpu *cpu = &cpus->all.items[index];

    return cpu->log ? stackring_counter_start_on(counter, cpus->programs, index, cpu->log_fd) : 0;
}

int stackring_cpus_start_counter(struct cpus *cpus, uint32_t key, struct counter_plan plan)
{
    struct perf_counter *counter = map_get(&cpus->counters, key);

    if (!counter) {
        counter = stackring_counter_new(cpus->all.count);
        if (!counter || !map_put(&cpus->counters, key, counter)) {
            stackring_counter_free(counter);
            return -ENOMEM;
        }
    }
    if (stackring_counter_follows(counter, &plan))
        return 0;

    int result = stackring_counter_prepare(counter, &plan);

    for (size_t index = 0; index < cpus->all.count && result == 0; index++)
        result = start_on(cpus, counter, (int)index);
    if (result < 0)
        stackring_counter_stop(counter);
    return result;
}

void stackring_cpus_stop_counter(struct cpus *cpus, uint32_t key)
{
    struct perf_counter *counter = map_get(&cpus->counters, key);

    if (counter)
        stackring_counter_stop(counter);
}

void stackring_cpus_note_throttling(struct cpus *cpus, uint64_t id)
{
    map_for_each (entry, &cpus->counters)
        stackring_counter_note_throttling(entry->value, id);
}

uint64_t stackring_cpus_throttled(const struct cpus *cpus, uint16_t event)
{
    uint64_t total = 0;

    map_for_each (entry, &cpus->counters)
        if ((uint16_t)entry->key == event)
            total += ((const struct perf_counter *)entry->value)->throttled;
    return total;
}

bool stackring_cpu_follow_hotplug(struct cpus *cpus, int index)
{
    struct cpu *cpu = &cpus->all.items[index];

    if (cpu->hotplug_steps == hotplug_steps(cpus, index))
        return false;
    map_for_each (entry, &cpus->counters)
        stackring_counter_stop_on(entry->value, index);
    close_cpu(cpus, cpu);

    int result = open_cpu(cpus, index);

    map_for_each (entry, &cpus->counters)
        result = start_on(cpus, entry->value, index) ?: result;
    if (result < 0)
        stackring_output_warn(cpus->output, STACKRING_WARNING_CPU_UNAVAILABLE, 0,
                              "CPU %d came online but cannot be sampled (%s); restart the sampler",
                              index, strerror(-result));
    return true;
}
