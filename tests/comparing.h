/* A job for the fuzzer and for failing allocations: a comparison, and each kind of ranking. */
#pragma once

#include <stackring/ranking.h>

static int add_all(struct stackring_report *report, struct stackring_reader *reader,
                   struct stackring_error *error)
{
    const struct stackring_record *batch[64];
    int count;

    while ((count = stackring_reader_read_joined(reader, batch, 64, error)) > 0 &&
           (count = stackring_report_add(report, batch, (size_t)count, error)) == 0)
        continue;
    return count;
}

/* About the hottest function. It writes how many rows each ranking has. */
static int rank_each_way(struct stackring_report *report, FILE *out, struct stackring_error *error)
{
    char hottest[256] = "";
    int result = 1;

    for (uint32_t by = 0; result > 0 && by <= STACKRING_RANK_INSTRUCTIONS; by++) {
        struct stackring_ranking_options options = {sizeof options, by, 0,
                                                    by > STACKRING_RANK_LINES ? hottest : NULL, 9};
        const struct stackring_ranking *ranking;
        size_t rows = 0;

        result = stackring_report_rank(report, &options, &ranking, error);
        while (result > 0 && stackring_ranking_row(ranking, rows))
            rows++;
        if (rows && by == STACKRING_RANK_FUNCTIONS)
            snprintf(hottest, sizeof hottest, "%s", stackring_ranking_row(ranking, 0)->function);
        fprintf(out, "%zu\n", rows);
    }
    return result < 0 ? result : 0;
}

/* The first reader is the baseline. The symbolizers may be NULL. */
static int compare_and_rank(struct stackring_reader *readers[2],
                            struct stackring_symbolizer *symbolizers[2],
                            struct stackring_report_options options, FILE *out,
                            struct stackring_error *error)
{
    struct stackring_report *report;

    options.flags |=
        STACKRING_REPORT_COMPARISON | STACKRING_REPORT_LINES | STACKRING_REPORT_INSTRUCTIONS;
    options.ignore = (const char *[]){"zz*"};
    options.ignore_count = 1;
    options.symbolizer = symbolizers[0];

    int result = stackring_report_open(readers[0], out, &options, &report, error);

    result = result ?: add_all(report, readers[0], error);
    result = result ?: stackring_report_compare(report, readers[1], symbolizers[1], error);
    result = result ?: add_all(report, readers[1], error);
    result = result ?: stackring_report_finish(report, error);
    if (result == 0 && !options.format)
        result = rank_each_way(report, out, error);
    stackring_report_close(report);
    return result;
}
