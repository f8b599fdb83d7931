/*
 * BPF run time, by the kernel's own run_time_ns. The commands take turns, in short slices, so that
 * all meet the same noise. Prints a line for each slice: the command's number, nanoseconds,
 * samples, frames and deferred samples. Usage: bench_walker ROUNDS COMMAND...
 * baseline.bpf.c samples those that start with "kernel:", and stackring the others. None may end by
 * itself.
 */
#include "baseline.skel.h"

#include <stackring/sampler.h>

#include <bpf/bpf.h>
#include <err.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FREQUENCY = 999,
    WARM_UP_MS = 600,
    SLICE_MS = 200,
    MAX_COMMANDS = 8
};

struct tally {
    uint64_t samples, frames, deferred;
};

struct session {
    pid_t pid;
    int program, event;
    struct stackring_sampler *sampler; /* these two, */
    struct stackring_reader *reader;
    struct ring_buffer *ring; /* or this */
    struct tally tally;
};

static struct stackring_error error;
static struct session sessions[MAX_COMMANDS];

static void kill_commands(void)
{
    for (struct session *session = sessions; session < sessions + MAX_COMMANDS; session++)
        if (session->pid)
            kill(-session->pid, SIGKILL);
}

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

/* The newest among our own descriptors. Its time includes that of its tail calls. */
static int find_sampling_program(void)
{
    int newest = -1;

    for (int fd = 0; fd < 1024; fd++)
        if (strcmp(describe(fd).name, "sr_on_cpu_clock") == 0 &&
            describe(fd).id > describe(newest).id)
            newest = fd;
    if (newest < 0)
        errx(EXIT_FAILURE, "the sampler has no program called sr_on_cpu_clock");
    return newest;
}

static int count_baseline_sample(void *tally, void *frames, size_t size)
{
    ((struct tally *)tally)->samples++;
    ((struct tally *)tally)->frames += size / 8;
    return 0;
}

static void consume(struct session *session)
{
    const struct stackring_record *batch[256];

    if (session->ring) {
        ring_buffer__consume(session->ring);
        return;
    }
    for (int count; (count = check(stackring_reader_read(session->reader, batch, 256, &error)));) {
        for (int i = 0; i < count; i++) {
            const struct stackring_sample *sample = (const void *)batch[i];

            if (batch[i]->type != STACKRING_RECORD_SAMPLE)
                continue;
            session->tally.samples++;
            session->tally.frames += sample->frame_words;
            session->tally.deferred += (sample->flags & STACKRING_SAMPLE_LATE) != 0;
        }
    }
}

static void turn(struct session *session, bool is_on)
{
    struct stackring_event_options event = {sizeof event, "cpu", FREQUENCY};

    if (session->ring)
        ioctl(session->event, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    else if (is_on)
        session->event = check(stackring_sampler_enable_event(session->sampler, &event, &error));
    else
        check(stackring_sampler_disable_event(session->sampler, session->event, &error));
}

/* Returns the BPF time. */
static uint64_t run_slice(struct session *session, unsigned milliseconds)
{
    uint64_t start_ns = describe(session->program).run_time_ns;

    session->tally = (struct tally){0};
    turn(session, true);
    kill(-session->pid, SIGCONT);
    usleep(1000 * milliseconds);
    kill(-session->pid, SIGSTOP);
    turn(session, false);
    usleep(10000); /* for the deferred samples */
    consume(session);
    return describe(session->program).run_time_ns - start_ns;
}

static void start_stackring(struct session *session)
{
    struct stackring_sampler_options options = {sizeof options, .ring_size = 16 << 20};
    struct stackring_target_options target = {sizeof target, STACKRING_TARGET_PID,
                                              STACKRING_TARGET_DESCENDANTS, session->pid};
    struct stackring_ring ring = {.size = sizeof ring};

    check(stackring_sampler_open(&options, &session->sampler, &error));
    stackring_sampler_ring(session->sampler, &ring);
    check(stackring_reader_open_ring(&ring, &session->reader, &error));
    check(stackring_sampler_add_target(session->sampler, &target, &error));
    turn(session, true);
    session->program = find_sampling_program();
}

static void start_baseline(struct session *session)
{
    struct perf_event_attr clock = {.size = sizeof clock,
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = 1000000000 / FREQUENCY,
                                    .inherit = true};
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): libbpf frees a skeleton that has failed. */
    struct baseline *skeleton = baseline__open_and_load();

    session->event =
        (int)syscall(SYS_perf_event_open, &clock, session->pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    session->program = skeleton ? bpf_program__fd(skeleton->progs.baseline) : -1;
    if (!skeleton || ioctl(session->event, PERF_EVENT_IOC_SET_BPF, session->program) != 0)
        err(EXIT_FAILURE, "cannot start the baseline");
    session->ring = ring_buffer__new(bpf_map__fd(skeleton->maps.ring), count_baseline_sample,
                                     &session->tally, NULL);
}

/* The shell stops itself first, so that whatever it forks is followed. */
static void spawn(struct session *session, char *command)
{
    char *arguments[] = {"sh", "-c", "kill -STOP $$; eval \"$0\"", command, NULL};
    posix_spawnattr_t attributes;

    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    if (posix_spawnp(&session->pid, "sh", NULL, &attributes, arguments, environ) != 0)
        errx(EXIT_FAILURE, "cannot run %s", command);
    waitpid(session->pid, NULL, WUNTRACED);
}

int main(int argc, char **argv)
{
    int count = argc - 2;

    if (count < 1 || count > MAX_COMMANDS)
        errx(EXIT_FAILURE, "give the rounds, and up to %d commands", MAX_COMMANDS);
    if (bpf_enable_stats(BPF_STATS_RUN_TIME) < 0)
        err(EXIT_FAILURE, "cannot turn on BPF statistics; run as root");
    atexit(kill_commands);
    for (int i = 0; i < count; i++) {
        static const char prefix[] = "kernel:";
        bool is_baseline = strncmp(argv[2 + i], prefix, strlen(prefix)) == 0;

        spawn(&sessions[i], argv[2 + i] + (is_baseline ? strlen(prefix) : 0));
        (is_baseline ? start_baseline : start_stackring)(&sessions[i]);
        run_slice(&sessions[i], WARM_UP_MS);
    }
    for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
        for (int i = 0; i < count; i++) {
            uint64_t time_ns = run_slice(&sessions[i], SLICE_MS);
            const struct tally *tally = &sessions[i].tally;

            printf("%d %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", i, time_ns,
                   tally->samples, tally->frames, tally->deferred);
        }
    }
    return 0;
}
