/*
 * titled SECONDS: does to its environment what nginx does. It moves that, and writes a title over
 * the original. It says so, and after a line of input it runs in_master(). Then its worker empties
 * its own environment, and runs in_worker().
 */
#include "spin.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

FRAME static void in_master(void)
{
    SPIN();
}

FRAME static void in_worker(void)
{
    SPIN();
}

int main(int argc, char **argv)
{
    for (char **entry = environ; *entry; entry++) {
        char *original = *entry;

        *entry = strdup(original);
        memset(original, 0, strlen(original));
    }
    puts("titled");
    fflush(stdout);
    getchar();
    start_clock(argv[1]);
    in_master();
    if (fork() == 0) {
        clearenv();
        time_is_up = 0;
        start_clock(argv[1]);
        in_worker();
    }
    wait(NULL);
    return 0;
}
