/* The format "top": tables for a person at a terminal. */
#pragma once

#include "libring/report/format.h"

enum {
    DEFAULT_LIMIT = 20,
    WEIGHT_SIZE = 32,
};

static inline double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static inline size_t top_limit(const struct stackring_report *report)
{
    return report->options.limit ?: DEFAULT_LIMIT;
}

/* text.c: prints a stream's text safely, and cuts it if it is long. */
void stackring_top_print_text(const char *text, FILE *out);

/* Prints a row's function, with its file, line and call if it has any, and ends the line. */
void stackring_top_print_rank(const struct stackring_rank *rank, FILE *out);

/* comparison.c: the tables of one event of a report that has a baseline. */
bool stackring_top_print_comparison(const struct stackring_report *report,
                                    const struct stackring_ranking *ranking);
