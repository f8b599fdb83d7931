/* threads SECONDS NAME: the main thread exits at once, and two threads called NAME spin. */
#include "spin.h"

#include <pthread.h>
#include <sys/prctl.h>

static FRAME void work(void)
{
    SPIN();
}

static FRAME void *worker(void *name)
{
    prctl(PR_SET_NAME, name);
    work();
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;

    start_clock(argv[1]);
    for (int i = 0; i < 2; i++)
        pthread_create(&thread, NULL, worker, argv[2]);
    pthread_exit(NULL);
}
