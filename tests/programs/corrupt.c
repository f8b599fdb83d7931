/*
 * corrupt SECONDS garbage|zero|cycle|absent: main, outer, inner, leaf; but inner's saved return
 * address or frame pointer is overwritten, or outer's is on a page that is not present. With a
 * third argument, outer runs on a signal stack, or in a process that a thread has forked.
 */
#include "spin.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static FRAME void leaf(void)
{
    SPIN();
}

static FRAME void inner(char how, void *outer_frame)
{
    volatile uintptr_t *frame = __builtin_frame_address(0);

    if (how == 'g' || how == 'z')
        frame[1] = how == 'g' ? 0x5ec2e75ec2e7 : 0;
    else if (how == 'c')
        frame[0] = (uintptr_t)frame;
    else /* To BPF, this is no different from a page in swap. */
        madvise((void *)((uintptr_t)outer_frame & -(uintptr_t)getpagesize()), 1, MADV_DONTNEED);
    leaf();
    _exit(0);
}

static FRAME void outer(char how)
{
    volatile char *room = __builtin_alloca((size_t)getpagesize() * 2);

    room[0] = 0;
    inner(how, __builtin_frame_address(0));
    room[1] = 0;
}

static char **arguments;

/* The room keeps outer's frame off the environment's page, which the sampler would fault in. */
static void run(int unused)
{
    volatile char *room = __builtin_alloca((size_t)getpagesize());

    room[0] = 0;
    start_clock(arguments[1]);
    outer(*arguments[2]);
    room[1] = 0;
}

static void *fork_and_run(void *unused)
{
    pid_t child = fork();

    if (child == 0)
        run(0);
    waitpid(child, NULL, 0);
    return NULL;
}

int main(int argc, char **argv)
{
    static char stack[1 << 17];
    pthread_t thread;

    arguments = argv;
    if (argc == 3)
        run(0);
    if (*argv[3] == 'f')
        return pthread_create(&thread, NULL, fork_and_run, NULL) || pthread_join(thread, NULL);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = run, .sa_flags = SA_ONSTACK}, NULL);
    return raise(SIGUSR1);
}
