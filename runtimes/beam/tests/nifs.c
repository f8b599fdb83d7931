/* The native functions of nifs.erl. Each spins in burn() for its argument, in microseconds. */
#include <erl_nif.h>

#include <time.h>
#include <unistd.h>

__attribute__((noinline)) static void burn(ErlNifTime microseconds)
{
    ErlNifTime end = 1000 * microseconds;
    struct timespec start, now;

    clock_gettime(CLOCK_MONOTONIC, &start);
    do {
        for (volatile int i = 0; i < 20000; i++)
            continue;
        clock_gettime(CLOCK_MONOTONIC, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < end);
}

static ERL_NIF_TERM spin(ErlNifEnv *env, int count, const ERL_NIF_TERM arguments[])
{
    long microseconds = 0;

    enif_get_long(env, arguments[0], &microseconds);
    burn(microseconds);
    return arguments[0];
}

static ERL_NIF_TERM put_off(ErlNifEnv *env, int count, const ERL_NIF_TERM arguments[])
{
    return enif_schedule_nif(env, "resumed", 0, spin, count, arguments);
}

static ERL_NIF_TERM nap(ErlNifEnv *env, int count, const ERL_NIF_TERM arguments[])
{
    sleep(9);
    return arguments[0];
}

static ErlNifFunc functions[] = {
    {"plain", 1, spin},
    {"dirty", 1, spin, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"put_off", 1, put_off},
    {"nap", 1, nap, ERL_NIF_DIRTY_JOB_IO_BOUND},
};

ERL_NIF_INIT(nifs, functions, NULL, NULL, NULL, NULL)
