/* odd_frames SECONDS BYTES: main, large with that many bytes untouched, realigned, leaf. */
#include "spin.h"

static FRAME void leaf(volatile char *first, volatile char *second)
{
    SPIN();
    *first = *second;
}

/* GCC loads the frame address of such a function from memory. */
static FRAME void realigned(int size)
{
    _Alignas(64) volatile char aligned[64] = {0};

    leaf(__builtin_alloca(size), aligned);
    KEEP_FRAME();
}

#define LARGE(size)                                                                                \
    static FRAME void large_##size(int argument)                                                   \
    {                                                                                              \
        volatile char room[size];                                                                  \
        room[0] = 0;                                                                               \
        realigned(argument);                                                                       \
        room[1] = room[0];                                                                         \
    }

LARGE(40960)
LARGE(71680)
LARGE(1048576)

int main(int argc, char **argv)
{
    long size = strtol(argv[2], NULL, 10);

    start_clock(argv[1]);
    (size == 40960 ? large_40960 : size == 71680 ? large_71680 : large_1048576)(argc * 8);
    return 0;
}
