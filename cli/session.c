#include "cli/session.h"

#include "cli/child.h"
#include "cli/family.h"
#include "cli/status.h"

#include <errno.h>
#include <limits.h>
#include <malloc.h>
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
    WAIT_CONSUMER,
    WAIT_RING,
    WAIT_SIGNAL,
    WAIT_DURATION,
    WAIT_PIDS
};

struct session {
    struct plan *plan;
    const struct consumer *consumer;
    struct session_streams streams;
    struct child child;
    struct status status;
    struct families families;
    sigset_t signals;
    struct pollfd waits[WAIT_PIDS + MAX_PLANNED];
    size_t wait_count;
    size_t live_targets; /* a process stops counting when it exits */
    int forward;         /* the signal that the command still has to get */
    bool ends_command, timed_out, has_hung_up;
};

bool interval_has_ended(uint64_t *due_ns, uint64_t interval_ns, uint64_t now_ns)
{
    if (!*due_ns)
        *due_ns = now_ns + interval_ns;
    if (now_ns < *due_ns)
        return false;
    *due_ns = now_ns + interval_ns - (now_ns - *due_ns) % interval_ns;
    return true;
}

static void wait_for(struct session *session, int fd)
{
    session->waits[session->wait_count++] = (struct pollfd){.fd = fd, .events = POLLIN};
}

static bool fail_to_poll(const struct session *session)
{
    int cause = errno;

    status_clear(&session->status);
    /* poll() calls it invalid to wait for more descriptors than the limit. */
    say("cannot wait for events: %s; raise ulimit -n", strerror(cause == EINVAL ? EMFILE : cause));
    return false;
}

static bool wait_for_targets(struct session *session)
{
    const struct plan *plan = session->plan;
    size_t gone = 0;

    for (size_t i = 0; i < plan->target_count; i++) {
        if (plan->targets[i].flags & STACKRING_TARGET_EXCLUDE)
            continue;
        session->live_targets++;
        if (!plan->targets[i].pid)
            continue;

        int fd = (int)syscall(SYS_pidfd_open, plan->targets[i].pid, 0);

        if (fd < 0 && errno == EMFILE)
            return fail_to_poll(session);
        gone += fd < 0 && errno == ESRCH;
        wait_for(session, fd);
    }
    /* A command ends with SIGCHLD. Without any target, only a signal ends the session. */
    session->live_targets = session->live_targets ? session->live_targets - gone : 1;
    return true;
}

static bool set_up_waits(struct session *session)
{
    uint64_t duration = session->plan->duration_ns;
    struct itimerspec timer = {
        .it_value = {(time_t)(duration / 1000000000), (long)(duration % 1000000000)}};

    wait_for(session, -1);
    wait_for(session, stackring_reader_fd(session->streams.reader));
    wait_for(session, signalfd(-1, &session->signals, SFD_CLOEXEC));
    wait_for(session, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    if (session->waits[WAIT_SIGNAL].fd < 0 || session->waits[WAIT_DURATION].fd < 0)
        return fail_to_poll(session);
    timerfd_settime(session->waits[WAIT_DURATION].fd, 0, &timer, NULL);
    return wait_for_targets(session);
}

static bool open_streams(struct session *session)
{
    struct session_streams *streams = &session->streams;
    struct naming *naming = &session->plan->naming;
    struct stackring_ring ring = {.size = sizeof ring};
    struct stackring_error error;

    if (!plan_start(session->plan, session->child.pid, &streams->sampler))
        return false;
    stackring_sampler_ring(streams->sampler, &ring);
    stackring_sampler_supply_files(streams->sampler, &naming->options);
    naming->options.flags |= STACKRING_SYMBOLIZER_OFFLINE;
    return succeeded(stackring_reader_open_ring(&ring, &streams->reader, &error), &error) &&
           naming_open(naming, streams->reader, &streams->symbolizer);
}

/* Returns how many it has read, or -1. */
static int read_records(struct session *session, const struct stackring_record **records,
                        size_t capacity)
{
    struct stackring_reader *reader = session->streams.reader;
    struct stackring_error error;
    int count = session->consumer->wants_weights
                    ? stackring_reader_read_joined(reader, records, capacity, &error)
                    : stackring_reader_read(reader, records, capacity, &error);

    if (!succeeded(count, &error))
        return -1;
    status_note(&session->status, reader, records, (size_t)count);
    return count;
}

/* Reads at most one record, which no consumer will see. Returns its type, 0 if none, or -1. */
static int skip_record(struct session *session)
{
    const struct stackring_record *record;
    int count = read_records(session, &record, 1);

    return count > 0 ? record->type : count;
}

/*
 * Loading the events' programs takes some tenths of a second, which are no part of the recording.
 * A consumer begins at the latest watermark, and the reader keeps the definitions for it. So this
 * reads up to the moment from which there can be samples. A command is still held. Any other
 * target is sampled as soon as the first event is defined.
 */
static bool skip_loading(struct session *session)
{
    int last = STACKRING_RECORD_EVENT, type;

    if (!session->plan->target_count) {
        while ((type = skip_record(session)) > 0) {
        }
        if (type < 0)
            return false;
        stackring_sampler_flush(session->streams.sampler);
        last = STACKRING_RECORD_WATERMARK;
    }
    while ((type = skip_record(session)) >= 0 && type != last)
        if (!type)
            stackring_reader_wait(session->streams.reader, -1);
    return type == last;
}

static bool start(struct session *session)
{
    const struct consumer *consumer = session->consumer;
    char **command = session->plan->command;

    if (command && (session->plan->duration_ns || consumer->wish))
        child_adopt_orphans(&session->child);
    if ((consumer->open && !consumer->open(consumer->context)) ||
        (command && !(plan_prepare_command(session->plan) &&
                      child_hold(&session->child, command, consumer->command_streams))))
        return false;

    /* Only now: the command must not inherit any of this. */
    sigprocmask(SIG_BLOCK, &session->signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* If we may. Among a thousand busy processes, an equal share is too little to keep up. */
    setpriority(PRIO_PROCESS, 0, PRIO_MIN);
    /* Or glibc keeps the large blocks that building a table frees. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    families_begin(&session->families, session->plan);
    return open_streams(session) && skip_loading(session) && set_up_waits(session) &&
           (!command || child_release(&session->child)) &&
           consumer->begin(consumer->context, &session->streams, &session->waits[WAIT_CONSUMER].fd);
}

/* Whether the signal ends the sampling. */
static bool take_signal(struct session *session, int number, int sender)
{
    if (number == SIGCHLD)
        return session->plan->command && child_has_exited(&session->child);

    /* A terminal signals its whole job, but tells only a session's leader that it has hung up. */
    bool has_had_it = sender == SI_KERNEL && !(number == SIGHUP && getsid(0) == getpid());

    if (number != SIGHUP) {
        session->ends_command = true;
        session->forward = has_had_it ? 0 : number;
        return true;
    }
    /* A command that outlives a hang-up means to. */
    session->has_hung_up = true;
    if (!has_had_it && child_is_running(&session->child))
        kill(session->child.pid, SIGHUP);
    return true;
}

static bool take_timeout(struct session *session)
{
    session->timed_out = session->ends_command = true;
    session->forward = SIGTERM;
    return true;
}

/* Whether it is time to stop. */
static bool take_notices(struct session *session)
{
    const struct consumer *consumer = session->consumer;
    enum consumer_wish wish = consumer->wish ? consumer->wish(consumer->context) : WISH_TO_GO_ON;
    struct signalfd_siginfo notice;

    if (session->waits[WAIT_SIGNAL].revents &&
        read(session->waits[WAIT_SIGNAL].fd, &notice, sizeof notice) == sizeof notice &&
        take_signal(session, (int)notice.ssi_signo, notice.ssi_code))
        return true;
    if (session->waits[WAIT_DURATION].revents || wish == WISH_TO_END_COMMAND)
        return take_timeout(session);
    if (wish == WISH_TO_STOP)
        return session->has_hung_up = true;
    for (size_t i = WAIT_PIDS; i < session->wait_count; i++) {
        if (session->waits[i].revents) {
            close(session->waits[i].fd);
            session->waits[i].fd = -1;
            session->live_targets--;
        }
    }
    return session->live_targets == 0;
}

/* Returns how many records it has handed on, or -1. */
static int turn(struct session *session)
{
    const struct consumer *consumer = session->consumer;
    const struct stackring_record *batch[BATCH_SIZE];

    if (session->waits[WAIT_CONSUMER].revents && !consumer->on_readable(consumer->context))
        return -1;

    int count = read_records(session, batch, BATCH_SIZE);

    return count <= 0 || consumer->take(consumer->context, batch, (size_t)count) ? count : -1;
}

static bool run(struct session *session)
{
    char where[PATH_MAX + 64];
    bool is_stopping = false;
    int count = 0;

    while (count >= 0 && !stackring_reader_finished(session->streams.reader)) {
        size_t wait_count = is_stopping ? WAIT_SIGNAL : session->wait_count;

        if (TEMP_FAILURE_RETRY(poll(session->waits, wait_count, count ? 0 : -1)) < 0)
            return fail_to_poll(session);
        if (!is_stopping && take_notices(session)) {
            is_stopping = true;
            stackring_sampler_stop(session->streams.sampler);
        }
        count = turn(session);
    }
    status_clear(&session->status);
    if (count < 0 || !session->consumer->end(session->consumer->context, where, sizeof where))
        return false;
    status_summarize(&session->status, session->streams.reader, where,
                     families_find_busy(&session->families));
    return true;
}

/*
 * The recording has failed or been hung up on, which is no reason to end the user's job. It ends as
 * it would have: by itself, by a signal or at --duration. This polls nothing, as a lack of
 * descriptors may be the cause.
 */
static void let_command_run(struct session *session)
{
    while (!session->ends_command && child_is_running(&session->child)) {
        struct itimerspec left = {0};
        siginfo_t notice;

        timerfd_gettime(session->waits[WAIT_DURATION].fd, &left);

        int number = sigtimedwait(&session->signals, &notice,
                                  session->plan->duration_ns ? &left.it_value : NULL);

        if (number > 0)
            take_signal(session, number, notice.si_code);
        else if (errno == EAGAIN)
            take_timeout(session);
    }
}

static sigset_t awaited_signals(void)
{
    struct sigaction hang_up;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGCHLD);
    /* Under nohup it is ignored, but a signal that is blocked would arrive all the same. */
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    return signals;
}

int session_run(struct plan *plan, const struct consumer *consumer)
{
    struct session session = {plan, consumer,
                              .status.is_live = isatty(STDERR_FILENO) && !consumer->shows_status,
                              .signals = awaited_signals()};
    bool has_run = start(&session) && run(&session);

    consumer->close(consumer->context);
    stackring_symbolizer_close(session.streams.symbolizer);
    stackring_reader_close(session.streams.reader);
    stackring_sampler_close(session.streams.sampler);
    if (!has_run || session.has_hung_up)
        let_command_run(&session);

    /* The status of a command that we end, or never release, is not its own. */
    bool was_ended = session.child.pid && (session.timed_out || session.child.channel >= 0);

    /*
     * All is written, so a further signal may cut short the wait for a command. Without one, they
     * stay blocked: a parent that ends a server which is leaving anyway must see its true status.
     */
    if (child_is_running(&session.child)) {
        while (sigtimedwait(&session.signals, NULL, &(struct timespec){0}) > 0)
            continue;
        sigprocmask(SIG_UNBLOCK, &session.signals, NULL);
    }
    child_finish(&session.child, session.forward, session.timed_out);

    int status = was_ended ? EXIT_SUCCESS : session.child.status;

    return status ?: has_run ? EXIT_SUCCESS : EXIT_FAILURE;
}
