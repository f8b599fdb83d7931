/*
 * Usage: lives MILLISECONDS KIND...
 * Runs a thread of each kind for that long. For each it prints the kind, the id, the least and the
 * most that its lifetime can have been, and its time in compute(): by the clock, in nanoseconds.
 *
 *   busy      computes                        asleep    sleeps
 *   bursts    50 us of work, and a short sleep
 *   lockstep  200 us of work at the start of each millisecond
 *   crowded   computes, on one CPU with the others of its kind
 *   brief     starts one thread after another, each of which works and sleeps for a few ms
 */
#include "spin.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define US UINT64_C(1000)
#define MS UINT64_C(1000000)

struct life {
    const char *kind;
    pthread_t thread;
    pid_t tid;
    uint64_t unborn_ns, created_ns, started_ns, ended_ns, computed_ns;
};

static uint64_t end_ns;
static cpu_set_t one_cpu;

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 * MS + (uint64_t)now.tv_nsec;
}

FRAME static void compute(struct life *life, uint64_t length_ns)
{
    uint64_t start = now_ns(), now;

    while ((now = now_ns()) < start + length_ns)
        BURN(200);
    life->computed_ns += now - start;
}

FRAME static void rest_until(uint64_t time_ns)
{
    struct timespec until = {(time_t)(time_ns / (1000 * MS)), (long)(time_ns % (1000 * MS))};

    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    KEEP_FRAME();
}

static void *live(void *argument);

static void start(struct life *life, const char *kind)
{
    *life = (struct life){kind, .unborn_ns = now_ns()};
    if (pthread_create(&life->thread, NULL, live, life) != 0)
        exit(EXIT_FAILURE);
    life->created_ns = now_ns();
}

static void finish(struct life *life)
{
    pthread_join(life->thread, NULL);
    /* It can be joined a little before it has gone. */
    while (tgkill(getpid(), life->tid, 0) == 0)
        usleep(50);
    printf("%s %d %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", life->kind, life->tid,
           life->ended_ns - MIN(life->created_ns, life->started_ns), now_ns() - life->unborn_ns,
           life->computed_ns);
}

static void take_turn(struct life *life)
{
    struct life child;

    if (strcmp(life->kind, "asleep") == 0) {
        rest_until(end_ns);
    } else if (strcmp(life->kind, "bursts") == 0) {
        compute(life, 50 * US);
        rest_until(now_ns() + 20 * US);
    } else if (strcmp(life->kind, "lockstep") == 0) {
        rest_until((now_ns() / MS + 1) * MS);
        compute(life, 200 * US);
    } else if (strcmp(life->kind, "brief") == 0) {
        start(&child, "child");
        finish(&child);
    } else {
        compute(life, MS);
    }
}

static void *live(void *argument)
{
    struct life *life = argument;

    life->started_ns = now_ns();
    life->tid = gettid();
    if (strcmp(life->kind, "crowded") == 0)
        sched_setaffinity(0, sizeof one_cpu, &one_cpu);
    if (strcmp(life->kind, "child") == 0) {
        compute(life, 5 * MS);
        rest_until(now_ns() + 20 * MS);
    } else {
        while (now_ns() < end_ns)
            take_turn(life);
    }
    life->ended_ns = now_ns();
    return NULL;
}

int main(int argc, char **argv)
{
    struct life lives[32];
    int count = argc - 2;

    if (count < 1 || count > 32)
        return EXIT_FAILURE;
    CPU_SET(sched_getcpu(), &one_cpu);
    end_ns = now_ns() + strtoull(argv[1], NULL, 10) * MS;
    for (int i = 0; i < count; i++)
        start(&lives[i], argv[i + 2]);
    for (int i = 0; i < count; i++)
        finish(&lives[i]);
    return 0;
}
