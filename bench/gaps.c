/* Reads the clock for a second, and prints the share of that time which interrupts took. */
#include "bench/clock.h"

#include <stdio.h>

enum {
    SHORTEST_NS = 1000,
    LONGEST_NS = 200000, /* any longer is another task's turn, or another guest's */
    WARM_UP_NS = 200000000,
    MEASURE_NS = 1000000000
};

int main(void)
{
    uint64_t start = clock_ns(CLOCK_MONOTONIC) + WARM_UP_NS, taken = 0;

    for (uint64_t before = 0, now; (now = clock_ns(CLOCK_MONOTONIC)) < start + MEASURE_NS;
         before = now)
        if (now > start && now - before > SHORTEST_NS && now - before < LONGEST_NS)
            taken += now - before;
    printf("%f\n", (double)taken / MEASURE_NS);
    return 0;
}
