/* by_hand SECONDS NAME: main, the function NAME of by_hand.S, middle, leaf. */
#include "spin.h"

#include <dlfcn.h>

static FRAME void leaf(void)
{
    SPIN();
}

/* Saves and overwrites the register that by_register depends on. */
static FRAME void middle(void)
{
    __asm__ volatile("xor %%r13d, %%r13d" ::: "r13");
    leaf();
    exit(0);
}

int main(int argc, char **argv)
{
    void (*function)(void (*)(void), char *) = dlsym(RTLD_DEFAULT, argv[2]);
    static _Alignas(16) char stack[1 << 16];

    start_clock(argv[1]);
    function(middle, stack + sizeof stack);
    return EXIT_FAILURE;
}
