#include "cli/child.h"

#include "cli/cli.h"
#include "cli/processes.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128
};

static void run_when_released(int channel, char **command, const int streams[3])
{
    char go;

    if (read(channel, &go, 1) != 1)
        _exit(EXIT_FAILURE);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (streams[fd] > 0)
            dup2(streams[fd], fd);
    execvp(command[0], command);

    int failure = errno;

    send(channel, &failure, sizeof failure, MSG_NOSIGNAL);
    _exit(failure == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

/* A child that a shell has left here, such as that of >(gzip), is not the command's to take along.
 */
void child_adopt_orphans(struct child *child)
{
    siginfo_t notice;

    child->adopts = waitid(P_ALL, 0, &notice, WEXITED | WNOHANG | WNOWAIT) < 0 && errno == ECHILD &&
                    prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
}

bool child_hold(struct child *child, char **command, const int streams[3])
{
    int ends[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;

    if (pid < 0) {
        say("cannot start %s: %m; raise ulimit -u or -n", command[0]);
        return false;
    }
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0)
        run_when_released(ends[1], command, streams);
    /* If our parent ignored it, the status would be thrown away. */
    signal(SIGCHLD, SIG_DFL);
    *child =
        (struct child){.pid = pid, .channel = ends[0], .name = command[0], .adopts = child->adopts};
    return true;
}

static bool reap(struct child *child, int flags)
{
    int status;

    for (pid_t pid;
         child->pid && (pid = waitpid(child->adopts ? -1 : child->pid, &status, flags)) > 0;) {
        if (pid != child->pid)
            continue;
        child->status = WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL + WTERMSIG(status);
        child->pid = 0;
    }
    return child->pid == 0;
}

bool child_release(struct child *child)
{
    int failure = 0;

    /* A successful exec closes the other end. */
    send(child->channel, "", 1, MSG_NOSIGNAL);
    recv(child->channel, &failure, sizeof failure, MSG_WAITALL);
    close(child->channel);
    child->channel = -1;
    if (!failure)
        return true;
    reap(child, 0);
    errno = failure;
    say("cannot run %s: %m; check its name, PATH and permissions", child->name);
    return false;
}

bool child_has_exited(struct child *child)
{
    return reap(child, WNOHANG);
}

bool child_is_running(struct child *child)
{
    return !child_has_exited(child) && child->channel < 0;
}

static void signal_and_wait(struct child *child, int signal_number, bool ends_descendants,
                            int patience_ms)
{
    const int step_ms = ends_descendants ? 20 : 5;
    bool ends_orphans = ends_descendants && child->adopts;

    if (signal_number && (ends_orphans || (ends_descendants && child->pid)))
        processes_signal_below(ends_orphans ? getpid() : child->pid, child->pid, signal_number);
    if (signal_number && child->pid) {
        kill(child->pid, signal_number);
        kill(child->pid, SIGCONT);
    }
    for (int waited = 0; waited < patience_ms; waited += step_ms) {
        /* What forks as it is killed leaves a child that has had no signal. */
        int again = signal_number == SIGKILL ? SIGKILL : 0;

        if (child_has_exited(child) &&
            !(ends_orphans && processes_signal_below(getpid(), 0, again)))
            return;
        usleep((useconds_t)step_ms * 1000);
    }
}

void child_finish(struct child *child, int signal_number, bool ends_descendants)
{
    /* One that is still held exits by itself. */
    if (child->pid && child->channel >= 0)
        close(child->channel);
    signal_and_wait(child, child->channel < 0 ? signal_number : 0, ends_descendants, 2000);
    signal_and_wait(child, SIGTERM, ends_descendants, 8000);
    signal_and_wait(child, SIGKILL, ends_descendants, 1000);
    reap(child, 0);
}
