/* brief: main and `work`, for 5 ms of CPU time in all. */
#include "spin.h"

#include <time.h>

static FRAME void work(void)
{
    BURN(100000);
}

int main(void)
{
    while (clock() < CLOCKS_PER_SEC / 200)
        work();
    return 0;
}
