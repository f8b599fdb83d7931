/*
 * everything ROUNDS THREADS: under main or `thread`, outer and inner, each thread burns the CPU,
 * sleeps, contends, allocates and calls `probed`. Each of those is a function that inner calls.
 */
#include "spin.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *volatile block;
static long rounds;

static FRAME void burn(void)
{
    for (volatile int i = 0; i < 1000000; i++)
        continue;
}

static FRAME void doze(void)
{
    usleep(300);
    KEEP_FRAME();
}

static FRAME void contend(void)
{
    pthread_mutex_lock(&lock);
    usleep(1000);
    pthread_mutex_unlock(&lock);
    KEEP_FRAME();
}

static FRAME void allocate(void)
{
    for (int i = 0; i < 4; i++) {
        void *own = malloc(100000);

        block = own;
        free(own);
    }
}

FRAME void probed(void)
{
    KEEP_FRAME();
}

static FRAME void inner(void)
{
    burn();
    doze();
    contend();
    allocate();
    probed();
    KEEP_FRAME();
}

static FRAME void outer(void)
{
    for (long i = 0; i < rounds; i++)
        inner();
}

static void *thread(void *unused)
{
    outer();
    KEEP_FRAME();
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[64];
    long count = strtol(argv[2], NULL, 10);

    rounds = strtol(argv[1], NULL, 10);
    for (long i = 1; i < count; i++)
        pthread_create(&threads[i], NULL, thread, NULL);
    outer();
    for (long i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
