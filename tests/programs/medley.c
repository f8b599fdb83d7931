/* Frames of many kinds, each run briefly: work for the stepper. */
#include "spin.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static volatile long sink;

static FRAME long sum(int count, ...)
{
    long total = 0;
    va_list numbers;

    va_start(numbers, count);
    while (count--)
        total += va_arg(numbers, long);
    va_end(numbers);
    return total;
}

static FRAME long many_registers(long a, long b, long c, long d, long e, long f, long g, long h)
{
    long first = sum(8, a, b, c, d, e, f, g, h);

    return first * a + sum(2, b, c) * d + sum(3, e, f, g) * h + a * b * c * d * e * f;
}

static FRAME long realigned(int size)
{
    _Alignas(64) char aligned[64];
    char *dynamic = __builtin_alloca(size);

    memset(dynamic, 1, size);
    snprintf(aligned, sizeof aligned, "%d %g", dynamic[0], size / 3.0);
    return (long)strlen(aligned);
}

static FRAME long recurse(int depth)
{
    volatile char large[70000];

    if (depth == 0)
        return 1;
    large[depth] = 1;
    return recurse(depth - 1) + large[depth];
}

static FRAME long choose(int which)
{
    switch (which) {
    case 0:
        return recurse(3);
    case 1:
        return realigned(40 + which) + 1;
    case 2:
        return many_registers(1, 2, 3, 4, 5, 6, 7, which);
    case 3:
        return raise(SIGUSR1) + 2;
    case 4:
        return clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0}) + 3;
    default:
        return which;
    }
}

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void handler(int signal_number)
{
    sink = recurse(1) + signal_number;
}

int main(void)
{
    int numbers[] = {5, 3, 0, 4, 1, 2};

    signal(SIGUSR1, handler);
    qsort(numbers, 6, sizeof *numbers, compare);
    for (int i = 0; i < 6; i++)
        sink = choose(numbers[i]);
    return 0;
}
