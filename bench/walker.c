/*
 * BPF run time a sample, by the kernel's own run_time_ns: stackring on a program without frame
 * pointers, against baseline.bpf.c on the same program with them.
 * Usage: bench_walker PROGRAM PROGRAM_WITH_FRAME_POINTERS
 */
#include "baseline.skel.h"

#include <stackring/sampler.h>

#include <bpf/bpf.h>
#include <err.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 7,
    FREQUENCY = 999,
    WARM_UP_MS = 300,
    MEASURE_MS = 1000
};

struct tally {
    double run_time_ns, samples, frames, late;
};

struct session {
    int program;
    struct stackring_sampler *sampler; /* these two, */
    struct stackring_reader *reader;
    struct ring_buffer *ring; /* or this */
    struct tally tally;
};

static struct stackring_error error;

static int check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    return result;
}

static struct bpf_prog_info describe(int program)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof info;

    bpf_obj_get_info_by_fd(program, &info, &size);
    return info;
}

/* Among our own descriptors. Its time includes that of its tail calls. */
static int find_sampling_program(void)
{
    for (int fd = 0; fd < 1024; fd++)
        if (strcmp(describe(fd).name, "sr_on_cpu_clock") == 0)
            return fd;
    errx(EXIT_FAILURE, "the sampler has no program called sr_on_cpu_clock");
}

static int count_baseline_sample(void *tally, void *frames, size_t size)
{
    ((struct tally *)tally)->samples++;
    ((struct tally *)tally)->frames += (double)size / 8;
    return 0;
}

static void consume(struct session *session)
{
    const struct stackring_record *batch[256];

    if (session->ring) {
        ring_buffer__consume(session->ring);
        return;
    }
    check(stackring_sampler_poll(session->sampler, 0, &error));
    for (int count; (count = check(stackring_reader_read(session->reader, batch, 256, &error)));) {
        for (int i = 0; i < count; i++) {
            const struct stackring_sample *sample = (const void *)batch[i];

            if (batch[i]->type != STACKRING_RECORD_SAMPLE)
                continue;
            session->tally.samples++;
            session->tally.frames += sample->frame_words;
            session->tally.late += (sample->flags & STACKRING_SAMPLE_LATE) != 0;
        }
    }
}

static struct tally run_for(struct session *session, int milliseconds)
{
    double start_ns = (double)describe(session->program).run_time_ns;

    session->tally = (struct tally){0};
    for (int passed = 0; passed < milliseconds; passed += 20) {
        usleep(20000);
        consume(session);
    }
    session->tally.run_time_ns = (double)describe(session->program).run_time_ns - start_ns;
    return session->tally;
}

/* The clock runs on every CPU, so the filter's time on the idle ones counts against stackring. */
static struct tally measure_stackring(pid_t pid)
{
    struct stackring_target_options target = {sizeof target, STACKRING_TARGET_PID, .pid = pid};
    struct stackring_event_options event = {sizeof event, "cpu", FREQUENCY};
    struct stackring_ring ring = {.size = sizeof ring};
    struct session session = {0};

    check(stackring_sampler_open(NULL, &session.sampler, &error));
    stackring_sampler_ring(session.sampler, &ring);
    check(stackring_reader_open_ring(&ring, &session.reader, &error));
    check(stackring_sampler_add_target(session.sampler, &target, &error));
    check(stackring_sampler_enable_event(session.sampler, &event, &error));
    session.program = find_sampling_program();
    run_for(&session, WARM_UP_MS);

    struct tally tally = run_for(&session, MEASURE_MS);

    stackring_reader_close(session.reader);
    stackring_sampler_close(session.sampler);
    return tally;
}

static struct tally measure_baseline(pid_t pid)
{
    struct perf_event_attr clock = {.size = sizeof clock,
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = 1000000000 / FREQUENCY};
    struct baseline *skeleton = baseline__open_and_load();
    int event = (int)syscall(SYS_perf_event_open, &clock, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    struct session session = {.program = skeleton ? bpf_program__fd(skeleton->progs.baseline) : -1};

    if (!skeleton || ioctl(event, PERF_EVENT_IOC_SET_BPF, session.program) != 0)
        err(EXIT_FAILURE, "cannot start the baseline");
    session.ring = ring_buffer__new(bpf_map__fd(skeleton->maps.ring), count_baseline_sample,
                                    &session.tally, NULL);
    run_for(&session, WARM_UP_MS);

    struct tally tally = run_for(&session, MEASURE_MS);

    close(event);
    ring_buffer__free(session.ring);
    baseline__destroy(skeleton);
    return tally;
}

static double time_a_sample(const char *name, char *program, struct tally (*measure)(pid_t))
{
    pid_t pid;

    if (posix_spawn(&pid, program, NULL, NULL, (char *[]){program, NULL}, environ) != 0)
        errx(EXIT_FAILURE, "cannot run %s", program);

    struct tally tally = measure(pid);

    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    printf("%s %5.0f ns, %.1f frames, %.1f%% in the kernel   ", name,
           tally.run_time_ns / tally.samples, tally.frames / tally.samples,
           100 - 100 * tally.late / tally.samples);
    return tally.run_time_ns / tally.samples;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    double ratios[ROUNDS];

    if (argc != 3)
        errx(EXIT_FAILURE, "give the program without frame pointers, then the one with them");
    if (bpf_enable_stats(BPF_STATS_RUN_TIME) < 0)
        err(EXIT_FAILURE, "cannot turn on BPF statistics; run as root");
    for (int round = 0; round < ROUNDS; round++) {
        ratios[round] = time_a_sample("stackring", argv[1], measure_stackring);
        ratios[round] /= time_a_sample("baseline", argv[2], measure_baseline);
        printf("ratio %.2f\n", ratios[round]);
    }
    qsort(ratios, ROUNDS, sizeof *ratios, compare);
    printf("stackring / baseline: median %.2f, from %.2f to %.2f\n", ratios[ROUNDS / 2], ratios[0],
           ratios[ROUNDS - 1]);
    return 0;
}
