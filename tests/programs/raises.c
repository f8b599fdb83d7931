/* raises SECONDS: sends itself signals. From the root: main, sender, kill, [the trampoline,
 * handler]. */
#include "spin.h"

#include <unistd.h>

static FRAME void handler(int signal_number)
{
    KEEP_FRAME();
}

static FRAME void sender(pid_t self)
{
    kill(self, SIGUSR1);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    signal(SIGUSR1, handler);
    start_clock(argv[1]);
    for (pid_t self = getpid(); !time_is_up;)
        sender(self);
    return 0;
}
