/* What the tests' hosts share: a sampler with its reader, and a loop over both. */
#pragma once

#include <stackring/sampler.h>
#include <stackring/writer.h>

#include <dirent.h>
#include <err.h>
#include <poll.h>
#include <stdlib.h>
#include <time.h>

static _Thread_local struct stackring_error error;

#define REQUIRE(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

static inline int check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    return result;
}

static inline uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;

    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

struct agent {
    struct stackring_sampler *sampler;
    struct stackring_reader *reader;
    struct stackring_writer *writer; /* or NULL */
    uint64_t longest_delay_ns;
};

/* `capture` is a descriptor, or -1. */
static inline struct agent open_agent(const struct stackring_sampler_options *options, int capture)
{
    struct stackring_ring ring = {.size = sizeof ring};
    struct agent agent = {0};

    check(stackring_sampler_open(options, &agent.sampler, &error));
    stackring_sampler_ring(agent.sampler, &ring);
    check(stackring_reader_open_ring(&ring, &agent.reader, &error));
    if (capture >= 0)
        check(stackring_writer_open(capture, agent.reader, NULL, &agent.writer, &error));
    return agent;
}

static inline void sample_pid(const struct agent *agent, int pid, uint32_t flags,
                              uint32_t frequency)
{
    struct stackring_target_options target = {sizeof target, STACKRING_TARGET_PID, flags, pid};
    struct stackring_event_options event = {sizeof event, "cpu", frequency};

    check(stackring_sampler_add_target(agent->sampler, &target, &error));
    check(stackring_sampler_enable_event(agent->sampler, &event, &error));
}

static inline struct stackring_totals totals_of(const struct agent *agent)
{
    struct stackring_totals totals = {.size = sizeof totals};

    stackring_reader_totals(agent->reader, &totals);
    return totals;
}

static inline void read_batch(struct agent *agent)
{
    const struct stackring_record *batch[64];
    int count = check(stackring_reader_read(agent->reader, batch, 64, &error));

    for (int i = 0; i < count; i++) {
        const struct stackring_sample *sample = (const void *)batch[i];

        if (batch[i]->type == STACKRING_RECORD_SAMPLE &&
            now_ns() - sample->time_ns > agent->longest_delay_ns)
            agent->longest_delay_ns = now_ns() - sample->time_ns;
    }
    if (agent->writer)
        check(stackring_writer_write(agent->writer, batch, (size_t)count, &error));
}

/* Does only what the descriptors ask for. */
static inline void turn(struct agent *agent, bool reads)
{
    struct pollfd waits[] = {{stackring_sampler_fd(agent->sampler), POLLIN},
                             {stackring_reader_fd(agent->reader), POLLIN}};

    poll(waits, 1 + reads, 5);
    if (waits[0].revents)
        check(stackring_sampler_poll(agent->sampler, 0, &error));
    if (waits[1].revents)
        read_batch(agent);
}

/* Until the kernel has finished that many more walks. */
static inline void await_walks(struct agent *agent, uint64_t count)
{
    count += totals_of(agent).delivered - totals_of(agent).late;
    while (totals_of(agent).delivered - totals_of(agent).late < count)
        turn(agent, true);
}

static inline void close_agent(const struct agent *agent)
{
    check(stackring_writer_close(agent->writer, &error));
    stackring_reader_close(agent->reader);
    stackring_sampler_close(agent->sampler);
}

static inline void finish_agent(struct agent *agent)
{
    stackring_sampler_stop(agent->sampler);
    while (!stackring_reader_finished(agent->reader))
        turn(agent, true);
    REQUIRE(totals_of(agent).taken == totals_of(agent).delivered + totals_of(agent).lost);
    close_agent(agent);
}
