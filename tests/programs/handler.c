/*
 * handler SECONDS plain|nested|altstack: spins in a signal handler. From the root: main,
 * interrupted, the trampoline, outer_handler, [raise..., the trampoline, inner_handler,] leaf.
 */
#include "spin.h"

#include <string.h>
#include <unistd.h>

static int is_nested;

static FRAME void leaf(void)
{
    SPIN();
}

static FRAME void inner_handler(int signal_number)
{
    leaf();
    KEEP_FRAME();
}

static FRAME void outer_handler(int signal_number)
{
    if (is_nested)
        raise(SIGUSR1);
    else
        leaf();
    KEEP_FRAME();
}

static FRAME void interrupted(void)
{
    SPIN();
}

int main(int argc, char **argv)
{
    stack_t alternate = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    struct sigaction outer = {.sa_handler = outer_handler};
    struct itimerval soon = {{0, 0}, {0, 1000}};

    is_nested = strcmp(argv[2], "nested") == 0;
    outer.sa_flags = strcmp(argv[2], "altstack") == 0 ? SA_ONSTACK : 0;
    sigaltstack(&alternate, NULL);
    sigaction(SIGVTALRM, &outer, NULL);
    signal(SIGUSR1, inner_handler);
    start_clock(argv[1]);
    setitimer(ITIMER_VIRTUAL, &soon, NULL);
    interrupted();
    return 0;
}
