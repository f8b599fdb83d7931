/* What a report gives to each output format. */
#pragma once

#include "base/error.h"
#include "libring/report/profile.h"

#include <stackring/report.h>

enum {
    MAX_REPORTED_CAUSES = 16
};

/* Since the report was opened, whatever its filters. */
struct report_totals {
    uint64_t taken, delivered, lost, late, throttled;
    uint64_t losses[MAX_REPORTED_CAUSES];
};

/* The memory of the latest stack that has been given markers. */
struct marked_stack {
    VECTOR(struct stackring_location) markers;
    VECTOR(const struct stackring_location *) locations;
};

/*
 * approximate.c: puts an inlined "[approximate]" between each such frame's function and what seems
 * to be its callee. False when out of memory.
 */
bool stackring_mark_approximate(struct marked_stack *marked, struct stackring_stack *stack);

/* A profile for one value of `split_by`. */
struct part {
    struct stackring_report_part public;
    struct stackring_report *report;
};

/* A request of "otlp", for `max_request_size`. */
struct request {
    struct stackring_report_part public;
    byte_vector bytes;
};

struct stackring_report {
    const struct report_format *format;
    struct stackring_report_options options;
    const struct stackring_reader *reader;
    struct stackring_symbolizer *own_symbolizer;
    FILE *out;
    struct spool *spool;            /* behind `out`, unless the caller has given that */
    struct stackring_report *whole; /* that this is a part of; or NULL */
    VECTOR(struct part) parts;      /* with `split_by` */
    struct interner part_values;    /* numbered as those are */
    VECTOR(struct request) requests;
    size_t bytes;                 /* of its profile, and those of its parts */
    struct report_totals before;  /* the reader's */
    uint64_t warnings_left_out;   /* by the reader, before */
    uint64_t start_ns, end_ns;    /* on the stream's clock */
    uint64_t samples;             /* that have passed the filters, */
    uint64_t ends[UINT8_MAX + 1]; /* and those by how their walk ended */
    VECTOR(const struct stackring_record *) selected;
    VECTOR(struct stackring_sample *) reweighed; /* the copies among them */
    struct profile profile;                      /* for the formats that aggregate */
    struct map held;                             /* by pair, for STACKRING_REPORT_IN_USE */
    word_vector early;                           /* those of its pairs that are releases */
    struct map cache;                            /* text, by location id */
    size_t cached_bytes;
    struct marked_stack marked;
    word_vector profile_samples; /* in each of the profiles that "otlp" has written */
};

/* Each function may be NULL, and returns false when out of memory. */
struct report_format {
    const char *name;
    bool (*add)(struct stackring_report *report, const struct stackring_stack *stack);
    bool (*finish)(struct stackring_report *report);
    enum profile_detail detail;
    bool has_times; /* of each sample, unless it shows memory in use */
};

extern const struct report_format stackring_format_top, stackring_format_folded,
    stackring_format_flamegraph, stackring_format_jsonl, stackring_format_perf_script,
    stackring_format_pprof, stackring_format_otlp, stackring_format_stats;

/* An `add` that counts the stack in the report's profile. */
bool stackring_report_aggregate(struct stackring_report *report,
                                const struct stackring_stack *stack);

/* What `describe` makes of a location, which it is asked only once. NULL when out of memory. */
const char *stackring_report_cached(struct stackring_report *report,
                                    const struct stackring_location *location,
                                    char *(*describe)(const struct stackring_location *location));

/* In a stream that has not finished the counts lag, so `taken` is derived. */
struct report_totals stackring_report_totals(const struct stackring_report *report);

/* The time that the report covers: its start on the stream's clock and the wall's, and its length.
 */
struct report_period {
    uint64_t start_ns, wall_ns, duration_ns;
};

struct report_period stackring_report_period(const struct stackring_report *report);

/* warnings.c: the next warning that every format has to show, or NULL. Start from all zeros. */
struct warning_cursor {
    size_t next;
    bool has_counted_rest, has_told_of_cap, has_told_of_times, has_told_of_cut;
    char last[192];
};

const char *stackring_report_warning(const struct stackring_report *report,
                                     struct warning_cursor *cursor);

#define report_for_each_warning(text, report)                                                      \
    for (struct warning_cursor cursor_ = {0};                                                      \
         ((text) = stackring_report_warning(report, &cursor_));)

/* spool.c: gives a report an `out` that writes to memory. False when out of memory. */
bool stackring_spool_open(struct stackring_report *report);
void stackring_spool_close(struct stackring_report *report);

/* parts.c: the report that a selected sample goes to, which may be new. NULL when out of memory. */
struct stackring_report *stackring_report_part_for(struct stackring_report *whole,
                                                   const struct stackring_sample *sample);

/* Describes a part that has been finished. */
void stackring_report_part_describe(struct stackring_report *whole, struct part *part);

/* filter.c: also gives what the sample weighs in this report. */
bool stackring_report_selects(const struct stackring_report *report,
                              const struct stackring_sample *sample, uint64_t *weight);

/* The time at which the report ends, on the stream's clock; UINT64_MAX if that is not set. */
uint64_t stackring_report_until(const struct stackring_report *report);

/* in_use.c: for the sample that was last added to the profile, and for any other record. */
bool stackring_in_use_hold(struct stackring_report *report, const struct stackring_sample *sample);
bool stackring_in_use_note(struct stackring_report *report, const struct stackring_record *record);

static inline bool reports_in_use(const struct stackring_report *report)
{
    return report->options.flags & STACKRING_REPORT_IN_USE;
}
