/* stackring record */
#include "cli/child.h"
#include "cli/cli.h"
#include "cli/output.h"
#include "cli/plan.h"
#include "cli/pump.h"
#include "cli/status.h"

#include <stackring/writer.h>

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    WAIT_PUMP,
    WAIT_RING,
    WAIT_SIGNAL,
    WAIT_DURATION,
    WAIT_PIDS
};

struct recording {
    struct plan plan;
    struct output output;
    struct child child;
    struct status status;
    struct stackring_sampler *sampler;
    struct pump pump;
    struct stackring_reader *reader;
    struct stackring_writer *writer;
    sigset_t signals;
    struct pollfd waits[WAIT_PIDS + MAX_PLANNED];
    size_t wait_count;
    size_t live_targets; /* a process stops counting when it exits */
    int forward;         /* the signal that the command still has to get */
    bool timed_out;
};

static void wait_for(struct recording *recording, int fd)
{
    recording->waits[recording->wait_count++] = (struct pollfd){.fd = fd, .events = POLLIN};
}

static bool set_up_waits(struct recording *recording)
{
    const struct plan *plan = &recording->plan;
    time_t seconds = (time_t)plan->duration;
    struct itimerspec timer = {
        .it_value = {seconds, (long)((plan->duration - (double)seconds) * 1e9) | 1}};

    wait_for(recording, recording->pump.done_fd);
    wait_for(recording, stackring_reader_fd(recording->reader));
    wait_for(recording, signalfd(-1, &recording->signals, SFD_CLOEXEC));
    wait_for(recording, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    if (recording->waits[WAIT_SIGNAL].fd < 0 || recording->waits[WAIT_DURATION].fd < 0) {
        say("cannot set up polling: %m; raise ulimit -n");
        return false;
    }
    if (plan->duration > 0)
        timerfd_settime(recording->waits[WAIT_DURATION].fd, 0, &timer, NULL);

    recording->live_targets = plan->command != NULL;
    for (size_t i = 0; i < plan->target_count; i++) {
        if (plan->targets[i].flags & STACKRING_TARGET_EXCLUDE)
            continue;
        recording->live_targets++;
        if (!plan->targets[i].pid)
            continue;

        int fd = (int)syscall(SYS_pidfd_open, plan->targets[i].pid, 0);

        recording->live_targets -= fd < 0 && errno == ESRCH;
        wait_for(recording, fd);
    }
    return true;
}

/* The capture is touched last, when nothing else can fail. */
static bool start(struct recording *recording)
{
    const struct plan *plan = &recording->plan;
    struct stackring_ring ring = {.size = sizeof ring};
    struct stackring_error error;

    if (!output_open(&recording->output, plan->output, 0600))
        return false;
    if (isatty(recording->output.fd)) {
        say("a capture is binary, and %s is a terminal; give a file with -o", plan->output);
        return false;
    }
    if (plan->command &&
        !child_hold(&recording->child, plan->command, strcmp(plan->output, "-") == 0))
        return false;

    /* Only now: the command must not inherit any of this. */
    sigprocmask(SIG_BLOCK, &recording->signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* If we may. Among a thousand busy processes, an equal share is too little to keep up. */
    setpriority(PRIO_PROCESS, 0, PRIO_MIN);
    if (!plan_start(plan, recording->child.pid, &recording->sampler))
        return false;
    stackring_sampler_ring(recording->sampler, &ring);

    struct stackring_writer_options options = {sizeof options, pump_open_module, &recording->pump};

    return succeeded(stackring_reader_open_ring(&ring, &recording->reader, &error), &error) &&
           pump_start(&recording->pump, recording->sampler) && set_up_waits(recording) &&
           (!plan->command || child_release(&recording->child)) &&
           output_commit(&recording->output) &&
           succeeded(stackring_writer_open(recording->output.fd, recording->reader, &options,
                                           &recording->writer, &error),
                     &error);
}

/* Whether it is time to stop. */
static bool take_notices(struct recording *recording)
{
    struct signalfd_siginfo notice;

    if (recording->waits[WAIT_SIGNAL].revents &&
        read(recording->waits[WAIT_SIGNAL].fd, &notice, sizeof notice) == sizeof notice) {
        if (notice.ssi_signo != SIGCHLD) {
            /* What the terminal sent, the command has had too. */
            recording->forward = notice.ssi_code == SI_KERNEL ? 0 : (int)notice.ssi_signo;
            return true;
        }
        if (recording->plan.command && child_has_exited(&recording->child))
            return true;
    }
    if (recording->waits[WAIT_DURATION].revents) {
        recording->timed_out = true;
        recording->forward = SIGTERM;
        return true;
    }
    for (size_t i = WAIT_PIDS; i < recording->wait_count; i++) {
        if (recording->waits[i].revents) {
            close(recording->waits[i].fd);
            recording->waits[i].fd = -1;
            recording->live_targets--;
        }
    }
    return recording->live_targets == 0;
}

/* Returns how many records it has copied. */
static int turn(struct recording *recording, struct stackring_error *error)
{
    const struct stackring_record *batch[BATCH_SIZE];

    if (recording->waits[WAIT_PUMP].revents)
        return pump_finish(&recording->pump, error);

    int count = stackring_reader_read(recording->reader, batch, BATCH_SIZE, error);

    if (count <= 0)
        return count;
    status_note(&recording->status, recording->reader, batch, (size_t)count);
    return stackring_writer_write(recording->writer, batch, (size_t)count, error) ?: count;
}

static bool run(struct recording *recording)
{
    struct stackring_error error;
    bool is_stopping = false;
    int result = 0;

    while (result >= 0 && !stackring_reader_finished(recording->reader)) {
        if (poll(recording->waits, is_stopping ? WAIT_SIGNAL : recording->wait_count,
                 result ? 0 : -1) < 0)
            continue;
        if (!is_stopping && take_notices(recording)) {
            is_stopping = true;
            pump_stop_sampling(&recording->pump);
        }
        result = turn(recording, &error);
    }
    if (result >= 0) {
        result = stackring_writer_close(recording->writer, &error);
        recording->writer = NULL;
    }
    if (result < 0)
        status_clear(&recording->status);
    else
        status_summarize(&recording->status, recording->reader, recording->plan.output);
    return succeeded(result, &error);
}

int run_record(int argc, char **argv)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGCHLD};
    static struct recording recording = {.output.fd = -1};

    plan_parse(&recording.plan, argc, argv);
    recording.status.is_live = isatty(STDERR_FILENO);
    sigemptyset(&recording.signals);
    for (size_t i = 0; i < sizeof signals / sizeof signals[0]; i++)
        sigaddset(&recording.signals, signals[i]);

    bool recorded = start(&recording) && run(&recording);
    int status = recorded ? EXIT_SUCCESS : recording.child.status ?: EXIT_FAILURE;

    stackring_writer_close(recording.writer, NULL);
    stackring_reader_close(recording.reader);
    pump_finish(&recording.pump, NULL);
    stackring_sampler_close(recording.sampler);
    output_close(&recording.output);

    bool was_running = recording.child.pid;

    /* The capture is closed, so a further signal may end us. Those so far are answered. */
    while (sigtimedwait(&recording.signals, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_UNBLOCK, &recording.signals, NULL);
    child_finish(&recording.child, recorded ? recording.forward : SIGTERM);
    return recorded && !(recording.timed_out && was_running) ? recording.child.status : status;
}
