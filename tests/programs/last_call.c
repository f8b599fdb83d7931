/* last_call SECONDS: main, caller, leaf. Unaligned, `caller` returns to the next function. */
#include "spin.h"

#ifdef __clang__
#define IN_ORDER
#else
#define IN_ORDER __attribute__((no_reorder))
#endif

static FRAME __attribute__((noreturn)) void leaf(void)
{
    SPIN();
    exit(0);
}

static FRAME IN_ORDER void caller(void)
{
    volatile char room[100];

    room[0] = 0;
    room[1] = room[0];
    leaf();
}

static FRAME IN_ORDER void after(void)
{
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    start_clock(argv[1]);
    caller();
    after();
}
