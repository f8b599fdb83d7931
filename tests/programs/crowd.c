/*
 * crowd processes COUNT: that many children, all alive together, each burn in main and `burn`.
 * crowd mappings COUNT: maps itself executable that often, then does the same. With one more
 * argument, it does so slowly enough for every record to be read, and then only sleeps.
 */
#include "spin.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static FRAME void burn(long turns)
{
    BURN(turns);
}

int main(int argc, char **argv)
{
    int self = open("/proc/self/exe", O_RDONLY), gate[2];
    long count = strtol(argv[2], NULL, 10);
    char byte;

    if (pipe(gate) != 0)
        return EXIT_FAILURE;
    for (long i = 0; i < count; i++) {
        if (*argv[1] == 'm') {
            if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, self, 0) == MAP_FAILED)
                return EXIT_FAILURE;
            if (argc > 3 && i % 16 == 0)
                usleep(i + 16 < count ? 1000 : 60000000);
        } else if (fork() == 0) {
            close(gate[1]);
            burn(read(gate[0], &byte, 1) + 6000000);
            _exit(0);
        }
    }
    close(gate[1]);
    while (wait(NULL) > 0)
        continue;
    burn(2000000000);
    return 0;
}
