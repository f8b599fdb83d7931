/* Prints the shared tables, in the columns of src/types/profile.ts in the Firefox Profiler. */
#pragma once

#include "libring/report/firefox/tables.h"

#include <stdio.h>

/* Each prints members of an object, with a comma before each. False when out of memory. */
bool stackring_firefox_print_categories(const struct firefox_tables *tables, FILE *out);
bool stackring_firefox_print_shared(const struct firefox_tables *tables, const char *architecture,
                                    FILE *out);

/* Prints an array as a member, where `print` is an expression that prints element `i`. */
#define print_column(out, name, count, print)                                                      \
    do {                                                                                           \
        fputs(",\"" name "\":[", out);                                                             \
        for (size_t i = 0; i < (count); i++) {                                                     \
            if (i)                                                                                 \
                fputc_unlocked(',', out);                                                          \
            print;                                                                                 \
        }                                                                                          \
        fputc(']', out);                                                                           \
    } while (0)
