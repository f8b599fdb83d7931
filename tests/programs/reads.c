/* reads SECONDS: main, read_loop, read, and then the kernel. */
#include "spin.h"

#include <fcntl.h>
#include <unistd.h>

static FRAME void read_loop(int fd)
{
    static char buffer[1 << 16];

    while (!time_is_up && read(fd, buffer, sizeof buffer) != 0)
        continue;
}

int main(int argc, char **argv)
{
    start_clock(argv[1]);
    read_loop(open("/dev/zero", O_RDONLY));
    return 0;
}
