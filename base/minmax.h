/*
 * MIN and MAX that evaluate each argument once. Those of <sys/param.h> evaluate the chosen one
 * again, and if the kernel or another thread has changed it by then, their result is neither bound.
 */
#pragma once

#include <sys/param.h>

#undef MIN
#undef MAX
#define MIN(a, b) CHOOSE(a, <, b, __COUNTER__)
#define MAX(a, b) CHOOSE(a, >, b, __COUNTER__)

/* The number keeps the variables of nested uses apart. It takes one more level to be expanded. */
#define CHOOSE(a, beats, b, number) CHOOSE_NUMBERED(a, beats, b, number)
#define CHOOSE_NUMBERED(a, beats, b, number)                                                       \
    ({                                                                                             \
        __typeof__((a) + (b)) first##number = (a), second##number = (b);                           \
                                                                                                   \
        first##number beats second##number ? first##number : second##number;                       \
    })
