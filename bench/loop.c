/*
 * bench_loop walker|uprobes|stalled PID PROBE: times each call of a host's event loop while the
 * sampler does something slow. Prints the longest call, and how long the slow thing took, in
 * milliseconds.
 *
 *   walker    the event cpu is loaded, with every runtime's walker, and PID's runtime is found
 *   uprobes   PROBE, a path and a symbol, is placed under 50 names; then all of them are removed
 *   stalled   PID runs a file whose file system does not answer, and PROBE is in that file
 */
#include "bench/clock.h"

#include <stackring/sampler.h>

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    PROBES = 50
};

static struct stackring_error error;
static struct stackring_sampler *sampler;
static struct stackring_reader *reader;
static uint64_t longest_ns;

#define TIMED(call)                                                                                \
    ({                                                                                             \
        uint64_t start_ = clock_ns(CLOCK_MONOTONIC);                                               \
        __auto_type result_ = (call);                                                              \
        uint64_t took_ = clock_ns(CLOCK_MONOTONIC) - start_;                                       \
        longest_ns = MAX(longest_ns, took_);                                                       \
        result_;                                                                                   \
    })

static int check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    return result;
}

/* Makes every call that a loop may make again and again. */
static void turn(void)
{
    struct stackring_target_info info = {.size = sizeof info};
    const struct stackring_record *batch[256];
    uint64_t value;

    usleep(1000);
    check(TIMED(stackring_sampler_poll(sampler, 0, &error)));
    check(TIMED(stackring_reader_read_joined(reader, batch, 256, &error)));
    check(TIMED(stackring_sampler_next_target(sampler, 0, &info, &error)));
    TIMED((stackring_sampler_flush(sampler), 0));
    TIMED(stackring_sampler_counter(sampler, 0, &value));
}

/* Gives up after two seconds. */
static int await(struct stackring_change *change)
{
    int result = -EINPROGRESS;

    for (int i = 0; i < 2000 && result == -EINPROGRESS; i++, turn())
        result = TIMED(stackring_change_wait(change, 0, &error));
    TIMED((stackring_change_close(change), 0));
    return result;
}

static int enable(const char *name)
{
    struct stackring_event_options event = {sizeof event, name};
    struct stackring_change *change;

    check(TIMED(stackring_sampler_begin_event(sampler, &event, &change, &error)));
    return await(change);
}

static int add(int pid)
{
    struct stackring_target_options target = {sizeof target, STACKRING_TARGET_PID, .pid = pid};
    struct stackring_change *change;

    check(TIMED(stackring_sampler_begin_target(sampler, &target, &change, &error)));
    return await(change);
}

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;

    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Returns when the removal began. It has ended once the probes' descriptors have gone. */
static uint64_t remove_probes(const char *probe)
{
    char name[4096] = "uprobe:";
    int ids[PROBES], before = count_descriptors();

    for (int i = 0; i < PROBES; i++) {
        snprintf(name + 7 + i, sizeof name - 7 - (size_t)i, "/%s", probe);
        ids[i] = check(enable(name));
    }

    uint64_t start = clock_ns(CLOCK_MONOTONIC);

    for (int i = 0; i < PROBES; i++)
        check(TIMED(stackring_sampler_disable_event(sampler, ids[i], &error)));
    while (count_descriptors() > before + 2 * PROBES)
        turn();
    return start;
}

int main(int argc, char **argv)
{
    struct stackring_sampler_options options = {sizeof options, .max_memory = 4ULL << 30};
    struct stackring_ring ring = {.size = sizeof ring};
    char name[4096];

    check(stackring_sampler_open(&options, &sampler, &error));
    stackring_sampler_ring(sampler, &ring);
    check(stackring_reader_open_ring(&ring, &reader, &error));
    /* So that waiting for a CPU is not counted, but waiting for a lock is. */
    sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){1});

    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    int target = check(add((int)strtol(argv[2], NULL, 10)));

    if (strcmp(argv[1], "uprobes") == 0) {
        start = remove_probes(argv[3]);
    } else {
        check(enable("cpu"));
        for (int i = 0; i < 100; i++)
            turn();
    }
    if (strcmp(argv[1], "stalled") == 0) {
        snprintf(name, sizeof name, "uprobe:%s", argv[3]);
        enable(name);
    }
    check(TIMED(stackring_sampler_remove_target(sampler, target, &error)));
    printf("%f %f\n", (double)longest_ns / 1e6, (double)(clock_ns(CLOCK_MONOTONIC) - start) / 1e6);
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}
