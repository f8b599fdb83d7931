/*
 * bench_stall SMALL LARGE: a host with one thread starts both commands at once. Prints, in
 * milliseconds, how long LARGE's first samples waited for their tables, and the longest that a
 * sample of SMALL took to arrive.
 */
#include "bench/clock.h"

#include <stackring/sampler.h>

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

static struct stackring_error error;

static int check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    return result;
}

/* The command is stopped until it has become a target. */
static pid_t add_command(struct stackring_sampler *sampler, const char *command, uint64_t tag)
{
    pid_t pid = fork();
    struct stackring_target_options target = {sizeof target, STACKRING_TARGET_PID,
                                              STACKRING_TARGET_AFTER_EXEC, pid, .tag = tag};

    if (pid == 0) {
        raise(SIGSTOP);
        execlp("bash", "bash", "-c", command, NULL);
        _exit(EXIT_FAILURE);
    }
    waitpid(pid, NULL, WUNTRACED);
    check(stackring_sampler_add_target(sampler, &target, &error));
    return pid;
}

int main(int argc, char **argv)
{
    struct stackring_sampler_options options = {sizeof options, .latency_ms = 20};
    struct stackring_event_options event = {sizeof event, "cpu", 999};
    struct stackring_ring ring = {.size = sizeof ring};
    struct stackring_sampler *sampler;
    struct stackring_reader *reader;
    const struct stackring_record *batch[256];
    uint64_t longest_delay[2] = {0};

    check(stackring_sampler_open(&options, &sampler, &error));
    stackring_sampler_ring(sampler, &ring);
    check(stackring_reader_open_ring(&ring, &reader, &error));
    check(stackring_sampler_enable_event(sampler, &event, &error));

    pid_t pids[] = {add_command(sampler, argv[1], 0), add_command(sampler, argv[2], 1)};

    kill(pids[1], SIGCONT);
    kill(pids[0], SIGCONT);
    for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + 1500000000; clock_ns(CLOCK_MONOTONIC) < end;) {
        stackring_reader_wait(reader, -1);

        uint64_t now = clock_ns(CLOCK_MONOTONIC);
        int count = check(stackring_reader_read(reader, batch, 256, &error));

        for (int i = 0; i < count; i++) {
            const struct stackring_sample *sample = (const void *)batch[i];

            if (batch[i]->type == STACKRING_RECORD_SAMPLE && now > sample->time_ns) {
                uint64_t *longest =
                    &longest_delay[stackring_reader_target(reader, sample->target)->tag];

                *longest = MAX(*longest, now - sample->time_ns);
            }
        }
    }
    kill(pids[0], SIGKILL);
    kill(pids[1], SIGKILL);
    printf("%f %f\n", (double)longest_delay[1] / 1e6, (double)longest_delay[0] / 1e6);
    return 0;
}
