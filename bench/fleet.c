/*
 * fleet LIVE RATE SECONDS PROGRAM...: keeps LIVE processes, and starts RATE brief ones a second.
 * Each runs the next PROGRAM, which is a build of this file, and works in proportion to its life.
 */
#include "bench/clock.h"

#include <err.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void burn(uint64_t nanoseconds)
{
    uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;

    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int turn = 0; turn < 10000; turn++)
            continue;
}

static pid_t start(char **programs, char *role)
{
    static size_t next;
    pid_t pid;

    next = programs[next + 1] ? next + 1 : 0;
    if (posix_spawn(&pid, programs[next], NULL, NULL, (char *[]){programs[next], role, NULL},
                    environ) != 0)
        errx(EXIT_FAILURE, "cannot start %s", programs[next]);
    return pid;
}

static void lead(long live, uint64_t rate, uint64_t seconds, char **programs)
{
    pid_t *pids = calloc((size_t)live, sizeof *pids);

    for (long i = 0; pids && i < live; i++)
        pids[i] = start(programs, "live");

    uint64_t begin = clock_ns(CLOCK_MONOTONIC);

    for (uint64_t i = 0; i < rate * seconds; i++) {
        uint64_t due = begin + i * 1000000000 / rate;

        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){(time_t)(due / 1000000000), (long)(due % 1000000000)},
                        NULL);
        start(programs, NULL);
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
    }
    for (long i = 0; pids && i < live; i++)
        kill(pids[i], SIGKILL);
    while (wait(NULL) > 0)
        continue;
    free(pids);
}

int main(int argc, char **argv)
{
    if (argc > 4)
        lead(strtol(argv[1], NULL, 10), strtoul(argv[2], NULL, 10), strtoul(argv[3], NULL, 10),
             argv + 4);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    burn(300000);
    if (argc != 2)
        return 0;
    for (;;) {
        sleep(4);
        burn(500000);
    }
}
