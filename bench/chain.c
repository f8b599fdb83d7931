/* Spins for ever under main and 100 distinct functions, or 2,000, with frames of several sizes. */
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

#define HUNDRED(name, callee)                                                                      \
    MANY(name##g, callee)                                                                          \
    MANY(name##h, name##g)                                                                         \
    MANY(name##i, name##h) NINE(name##j, name##i) NINE(name##k, name##j) LINK(name, name##k, 5)
#define SIX_HUNDRED(name, callee)                                                                  \
    HUNDRED(name##l, callee)                                                                       \
    HUNDRED(name##m, name##l)                                                                      \
    HUNDRED(name##n, name##m)                                                                      \
    HUNDRED(name##o, name##n) HUNDRED(name##p, name##o) HUNDRED(name, name##p)

SIX_HUNDRED(f699, f99)
SIX_HUNDRED(f1299, f699)
SIX_HUNDRED(f1899, f1299)
HUNDRED(f1999, f1899)

int main(int argc, char **argv)
{
    (argc > 1 ? f1999 : f99)();
    KEEP_FRAME();
    return 0;
}
