/* What a report gives to each output format. */
#pragma once

#include "libring/base/error.h"
#include "libring/report/profile.h"

#include <stackring/report.h>

struct stackring_report {
    const struct report_format *format;
    struct stackring_report_options options;
    const struct stackring_reader *reader;
    struct stackring_symbolizer *symbolizer;
    FILE *out;
    uint64_t ends[UINT8_MAX + 1]; /* samples, by how their walk ended */
    struct profile profile;       /* for the formats that aggregate */
    struct map cache;             /* for the format's own use */
};

struct stack {
    const struct stackring_sample *sample;
    const struct stackring_location *const *locations; /* leaf first */
    size_t depth;
};

/* Each function may be NULL, and returns false when out of memory. */
struct report_format {
    const char *name;
    bool (*add)(struct stackring_report *report, const struct stack *stack);
    bool (*finish)(struct stackring_report *report);
    void (*release_cached)(void *value);
};

extern const struct report_format stackring_format_top, stackring_format_folded,
    stackring_format_jsonl, stackring_format_stats;

/* An `add` that counts the stack in the report's profile. */
bool stackring_report_aggregate(struct stackring_report *report, const struct stack *stack);

/* As stackring_end_name(), but a reason from a later version is "unknown". */
const char *stackring_report_end_name(unsigned end);

/* The reader's totals. In a capture that is cut short the counts lag, so `taken` is derived. */
struct stackring_totals stackring_report_totals(const struct stackring_report *report);
