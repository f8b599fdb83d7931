/* Spins in `inner`, which is inlined into `middle`, which is inlined into `outer`; from main. */
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void inner(void)
{
    for (int i = 0; i < 1000000; i++)
        sink += (unsigned long)i;
}

static inline __attribute__((always_inline)) void middle(void)
{
    inner(); /* call of inner */
}

static __attribute__((noinline)) void outer(void)
{
    middle(); /* call of middle */
    sink++;
}

int main(int argc, char **argv)
{
    while (clock() < CLOCKS_PER_SEC * (argc > 1 ? strtod(argv[1], NULL) : 0.15))
        outer(); /* call of outer */
    return 0;
}
