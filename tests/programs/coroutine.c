/* coroutine SECONDS heap|local: `entry` and leaf, on a stack made with makecontext(). */
#include "spin.h"

#include <ucontext.h>

static FRAME void leaf(void)
{
    SPIN();
}

static FRAME void entry(void)
{
    leaf();
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    static char elsewhere[1 << 16];
    char local[sizeof elsewhere];
    ucontext_t ours, theirs;

    getcontext(&theirs);
    theirs.uc_stack =
        (stack_t){.ss_sp = *argv[2] == 'l' ? local : elsewhere, .ss_size = sizeof local};
    theirs.uc_link = &ours;
    makecontext(&theirs, entry, 0);
    start_clock(argv[1]);
    return swapcontext(&ours, &theirs);
}
