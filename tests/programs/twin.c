/*
 * Built twice, as TWIN a and b: the same size, but other names and other rules. As a library it
 * offers `enter`. As a program: twin COUNT TURNS OTHER SELF burns, then becomes the other.
 */
#include "spin.h"

#include <stdio.h>
#include <unistd.h>

#define JOIN(prefix, twin) prefix##twin
#define NAME(prefix, twin) JOIN(prefix, twin)

static FRAME void NAME(inner_, TWIN)(long turns)
{
    volatile char room[ROOM];

    room[0] = 0;
    BURN(turns);
    room[1] = room[0];
}

FRAME void enter(long turns);

void enter(long turns)
{
    NAME(inner_, TWIN)(turns);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    long left = strtol(argv[1], NULL, 10) - 1;
    char count[32];

    enter(strtol(argv[2], NULL, 10));
    snprintf(count, sizeof count, "%ld", left);
    return left && execl(argv[3], argv[3], count, argv[2], argv[4], argv[3], NULL);
}
