/*
 * launch many COUNT PROGRAM ARGUMENT...   runs it so often, and prints the CPU time of all
 * launch thread - PROGRAM ARGUMENT...     burns in `before`, then calls exec from a second thread
 * launch memfd - PROGRAM ARGUMENT...      runs a copy of it that has no path
 * launch pid PID PROGRAM ARGUMENT...      runs it in a child with that pid
 */
#include "spin.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static FRAME void before(void)
{
    BURN(300000000);
}

static FRAME void *replace_process(void *command)
{
    before();
    execv(*(char **)command, command);
    abort();
}

static int run_with_pid(pid_t pid, char **command)
{
    struct clone_args arguments = {
        .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
    long child = syscall(SYS_clone3, &arguments, sizeof arguments);
    int status;

    if (child == 0)
        return execvp(*command, command);
    return child < 0 || wait(&status) < 0 || status != 0;
}

int main(int argc, char **argv)
{
    char **command = argv + 3;
    pthread_t thread;
    pid_t child;

    if (argv[1][0] == 't')
        return pthread_create(&thread, NULL, replace_process, command) ||
               pthread_join(thread, NULL);
    if (argv[1][0] == 'p')
        return run_with_pid((pid_t)strtol(argv[2], NULL, 10), command);
    if (argv[1][1] == 'e') {
        int copy = memfd_create("copy", MFD_CLOEXEC);

        sendfile(copy, open(*command, O_RDONLY | O_CLOEXEC), NULL, 1 << 30);
        return fexecve(copy, command, environ);
    }
    for (long left = strtol(argv[2], NULL, 10); left--;)
        if (posix_spawn(&child, *command, NULL, NULL, command, environ) || wait(NULL) < 0)
            return EXIT_FAILURE;
    printf("%f\n", cpu_seconds());
    return 0;
}
