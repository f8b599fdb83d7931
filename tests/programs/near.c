/*
 * near SECONDS: runs itself again until the kernel has put its mappings just below its main stack.
 * Then it stops its parent, and a thread spins in `leaf`. On arm64 that takes some hundred tries.
 */
#include "spin.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <unistd.h>

static FRAME void leaf(void)
{
    SPIN();
}

static void *thread(void *unused)
{
    leaf();
    KEEP_FRAME();
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t id;

    /* The loader is the highest mapping. A thread's stack starts a few MiB below it. */
    if ((uintptr_t)&id - getauxval(AT_BASE) > 120 << 20)
        return execvp(argv[0], argv);
    kill(getppid(), SIGSTOP);
    start_clock(argv[1]);
    pthread_create(&id, NULL, thread, NULL);
    pthread_join(id, NULL);
    return kill(getppid(), SIGCONT);
}
