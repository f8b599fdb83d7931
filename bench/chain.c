/* Spins for ever under main and 100 distinct functions, with frames of several sizes. */
#include "tests/programs/spin.h"

static FRAME void f0(void)
{
    SPIN();
}

#define LINK(name, callee, words)                                                                  \
    static FRAME void name(void)                                                                   \
    {                                                                                              \
        volatile long local[words];                                                                \
        local[0] = 0;                                                                              \
        callee();                                                                                  \
        local[0]++;                                                                                \
    }

#define THREE(name, callee)                                                                        \
    LINK(name##a, callee, 1) LINK(name##b, name##a, 7) LINK(name, name##b, 3)
#define NINE(name, callee) THREE(name##c, callee) THREE(name##d, name##c) THREE(name, name##d)
#define MANY(name, callee) NINE(name##e, callee) NINE(name##f, name##e) NINE(name, name##f)

MANY(f27, f0)
MANY(f54, f27)
MANY(f81, f54)
NINE(f90, f81)
NINE(f99, f90)

int main(void)
{
    f99();
    return 0;
}
