/* known WHAT [N]: work whose true amount is known. Prints "FUNCTION AMOUNT" for each part. */
#include "spin.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TIMED(call)                                                                                \
    ({                                                                                             \
        long start_ = now();                                                                       \
        call;                                                                                      \
        now() - start_;                                                                            \
    })

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t is_held, may_go;
static void *volatile block;
static long count;

static long now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static FRAME void long_sleep(void)
{
    printf("long_sleep %ld\n", TIMED(usleep(300000)));
}

static FRAME void short_sleep(void)
{
    printf("short_sleep %ld\n", TIMED(usleep(100000)));
}

static FRAME void many_naps(void)
{
    printf("many_naps %ld\n", TIMED(for (long i = 0; i < count; i++) usleep(50)));
}

static void *holder(void *unused)
{
    for (int i = 0; i < 20; i++) {
        pthread_mutex_lock(&lock);
        sem_post(&is_held);
        usleep(10000);
        pthread_mutex_unlock(&lock);
        sem_wait(&may_go);
    }
    return NULL;
}

static FRAME void waiter(void)
{
    long waited = 0;

    for (int i = 0; i < 20; i++) {
        sem_wait(&is_held);
        waited += TIMED(pthread_mutex_lock(&lock));
        pthread_mutex_unlock(&lock);
        sem_post(&may_go);
    }
    printf("waiter %ld\nlock %ld\n", waited, (long)&lock);
}

static FRAME void idler(void)
{
    struct timespec until;

    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += until.tv_nsec >= 900000000;
    until.tv_nsec = (until.tv_nsec + 100000000) % 1000000000;
    pthread_mutex_lock(&other);
    pthread_cond_timedwait(&condition, &other, &until);
    pthread_mutex_unlock(&other);
}

#define SITE(name, size, call)                                                                     \
    static FRAME void name(long bytes)                                                             \
    {                                                                                              \
        for (long i = 0; i < bytes / (size); i++) {                                                \
            void *own = NULL;                                                                      \
                                                                                                   \
            call;                                                                                  \
            block = own;                                                                           \
            free(own);                                                                             \
        }                                                                                          \
    }

SITE(tiny, 48, own = malloc(48))
SITE(medium, 5000, own = calloc(50, 100))
SITE(huge, 1 << 20, if (posix_memalign(&own, 64, 1 << 20)) abort())
SITE(grown, 8000, own = realloc(block = malloc(2000), 6000))

static FRAME void leak(long bytes)
{
    for (long i = 0; i < bytes / 4000; i++)
        block = malloc(4000);
}

/* Each site allocates `count` bytes in all, and the leak a tenth of that. */
static void *allocate(void *unused)
{
    for (int round = 0; round < 4; round++) {
        tiny(count / 4);
        medium(count / 4);
        huge(count / 4);
        grown(count / 4);
        leak(count / 40);
    }
    return NULL;
}

FRAME void probed(long number)
{
    __asm__ volatile("" : : "r"(number) : "memory");
}

static FRAME void even(long number)
{
    probed(number);
    block = (void *)pwrite(-1, "", 0, number);
}

static FRAME void odd(long number)
{
    probed(number);
    block = (void *)(pwrite(-1, "", 0, number) + 1);
}

int main(int argc, char **argv)
{
    pthread_t thread;

    count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    /* This lets a test attach to a process that is running. */
    if (argc > 3 && getchar() == EOF)
        return 1;
    if (strcmp(argv[1], "sleep") == 0) {
        long_sleep();
        short_sleep();
        many_naps();
    } else if (strcmp(argv[1], "lock") == 0) {
        pthread_create(&thread, NULL, holder, NULL);
        waiter();
        idler();
        pthread_join(thread, NULL);
    } else if (strcmp(argv[1], "alloc") == 0) {
        allocate(NULL);
    } else if (strcmp(argv[1], "family") == 0) {
        pthread_create(&thread, NULL, allocate, NULL);
        if (fork() == 0) {
            allocate(NULL);
            execl("/proc/self/exe", "known", "alloc", argv[2], NULL);
        }
        return pthread_join(thread, NULL) || wait(NULL) < 0;
    } else {
        for (long i = 0; i < count; i++)
            (i % 2 ? odd : even)(i);
    }
    return 0;
}
