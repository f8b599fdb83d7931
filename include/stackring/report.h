/* Turns a stream into a profile. Links against the symbolizer's libraries and json-c. */
#ifndef STACKRING_REPORT_H
#define STACKRING_REPORT_H

#include <stackring/symbolizer.h>

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stackring_report;

struct stackring_report_options {
    size_t size;        /* of this struct */
    const char *format; /* "top" (the default), "folded", "jsonl" or "stats" */
    uint32_t limit;     /* functions in "top", which shows a quarter as many stacks; 20 */
    const struct stackring_symbolizer_options *symbols;
};

/* The formats by index; NULL past the last. */
const char *stackring_report_format(unsigned index);

/* Starts a report of `reader`'s stream on `out`. Both must outlive it. */
int stackring_report_open(const struct stackring_reader *reader, FILE *out,
                          const struct stackring_report_options *options,
                          struct stackring_report **report, struct stackring_error *error);

/* Adds the reader's current batch. */
int stackring_report_add(struct stackring_report *report,
                         const struct stackring_record *const *records, size_t count,
                         struct stackring_error *error);

/* Writes what has not been written yet and flushes `out`. Call it once. */
int stackring_report_finish(struct stackring_report *report, struct stackring_error *error);

void stackring_report_close(struct stackring_report *report);

#ifdef __cplusplus
}
#endif

#endif
