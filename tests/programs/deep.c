/* deep DEPTH SECONDS: main, then DEPTH frames. From the leaf: leaf, down1, down2, down0... */
#include "spin.h"

static FRAME void leaf(void)
{
    SPIN();
}

static void descend(int depth);

/* Three frames of different sizes, of which one needs a frame pointer. */
#define LEVEL(name, room)                                                                          \
    static FRAME void name(int depth)                                                              \
    {                                                                                              \
        volatile char *local = room;                                                               \
        local[0] = 0;                                                                              \
        descend(depth - 1);                                                                        \
        local[1] = 0;                                                                              \
    }

static void down0(int depth), down1(int depth), down2(int depth);

static inline __attribute__((always_inline)) void descend(int depth)
{
    if (depth == 0)
        leaf();
    else if (depth % 3 == 0)
        down0(depth);
    else if (depth % 3 == 1)
        down1(depth);
    else
        down2(depth);
}

LEVEL(down0, (char[8]){0})
LEVEL(down1, (char[72]){0})
LEVEL(down2, __builtin_alloca(8 + depth % 32))

int main(int argc, char **argv)
{
    start_clock(argv[2]);
    descend((int)strtol(argv[1], NULL, 10) - 1);
    KEEP_FRAME();
    return 0;
}
