/* split SECONDS: three parts of the time in `heavy`, one in `light`. Prints its CPU time. */
#include "spin.h"

#include <stdio.h>
#include <time.h>

static FRAME void burn(long turns)
{
    BURN(turns);
}

static FRAME void heavy(long turns)
{
    burn(3 * turns);
    KEEP_FRAME();
}

static FRAME void light(long turns)
{
    burn(turns);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    start_clock(argv[1]);
    /* Rounds of varying length cannot fall into step with the sampling clock. */
    for (unsigned seed = 1; !time_is_up;) {
        long turns = 20000 + rand_r(&seed) % 50000;

        heavy(turns);
        light(turns);
    }
    printf("%f\n", (double)clock() / CLOCKS_PER_SEC);
    return 0;
}
