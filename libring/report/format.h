/* What a report gives to each output format. */
#pragma once

#include "base/error.h"
#include "libring/report/coverage.h"
#include "libring/report/pattern.h"
#include "libring/report/profile.h"

#include <stackring/ranking.h>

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

/* The filters that go by a sample's own fields. */
enum filter {
    FILTER_CARRIED, /* always on, for the blocks that count only as memory in use */
    FILTER_IN_USE,
    FILTER_TIME,
    FILTER_EVENT,
    FILTER_PID,
    FILTER_CONTAINER,
    FILTER_TAG,
    FILTER_LABEL,
    FILTER_CGROUP,
    FILTER_SERVICE,
    FILTER_THREAD,
    FILTER_COUNT
};

/* For `focus` and `ignore`. */
struct stack_filter {
    VECTOR(struct pattern) patterns; /* those of `focus` first */
    size_t focus_count;
    struct map matches; /* by location id */
    bool has_found_focus;
};

/* The samples that the filters have turned away, for as long as none has passed. */
struct rejections {
    uint64_t count;
    unsigned passed;                      /* a bit for each filter that one of them has passed */
    struct interner values[FILTER_COUNT]; /* a few of what they had in place of each other one's */
    struct interner functions;            /* and of what they were running */
};

/* The latest from stackring_report_rank(). */
struct ranking {
    struct stackring_ranking public;
    VECTOR(struct stackring_rank) ranks;
};

/* For STACKRING_REPORT_IN_USE. */
struct in_use {
    struct map held;    /* by pair */
    word_vector early;  /* those of its pairs that are releases */
    struct map earlier; /* by process: a list of what it held when an earlier stream ended */
};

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
    const struct stackring_reader *reader; /* NULL by the time that a format finishes */
    struct report_stream stream;
    struct stackring_symbolizer *own_symbolizer;
    struct report_coverage coverage; /* not of a part, which covers what its whole does */
    struct report_coverage baseline; /* what `coverage` is compared with */
    bool has_baseline;
    FILE *out;
    struct spool *spool;            /* behind `out`, unless the caller has given that */
    struct stackring_report *whole; /* that this is a part of; or NULL */
    VECTOR(struct part) parts;      /* with `split_by` */
    struct interner part_values;    /* numbered as those are */
    VECTOR(struct request) requests;
    size_t bytes;               /* of its profile, and those of its parts */
    struct interner warnings;   /* their texts */
    uint64_t warnings_left_out; /* by its readers, or for want of room here */
    bool is_cut;                /* a stream is cut short or damaged */
    VECTOR(const struct stackring_record *) selected;
    VECTOR(struct stackring_sample *) reweighed; /* the copies among them */
    struct profile profile;                      /* for the formats that aggregate */
    struct in_use in_use;
    struct stack_filter stack_filter;
    struct rejections rejections;
    struct ranking ranking;
    struct map cache; /* text, by location id */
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
    bool compares;  /* it can show a baseline */
    /* Before it finishes: fails if the profile lacks what the options ask for. */
    int (*check)(const struct stackring_report *report, struct stackring_error *error);
};

extern const struct report_format stackring_format_top, stackring_format_folded,
    stackring_format_flamegraph, stackring_format_jsonl, stackring_format_perf_script,
    stackring_format_pprof, stackring_format_otlp, stackring_format_stats, stackring_format_firefox;

/* An `add` that counts the stack in the report's profile. */
bool stackring_report_aggregate(struct stackring_report *report,
                                const struct stackring_stack *stack);

/* What `describe` makes of a location, which it is asked only once. NULL when out of memory. */
const char *stackring_report_cached(struct stackring_report *report,
                                    const struct stackring_location *location,
                                    char *(*describe)(const struct stackring_location *location));

/* streams.c: makes `reader` the report's stream. */
void stackring_coverage_begin(struct stackring_report *report,
                              const struct stackring_reader *reader);

/* Takes note of a batch. The header places the stream on the report's clock. */
void stackring_coverage_note(struct stackring_report *report,
                             const struct stackring_record *const *records, size_t count);

/* Counts a run, if a target has exited since the last. */
void stackring_coverage_end_run(struct stackring_report *report);

/* Adds the stream to the coverage, and lets go of its reader. False when out of memory. */
bool stackring_coverage_end(struct stackring_report *report);

static inline const struct report_coverage *report_coverage(const struct stackring_report *report)
{
    return &(report->whole ?: report)->coverage;
}

static inline struct report_totals stackring_report_totals(const struct stackring_report *report)
{
    return report_coverage(report)->totals;
}

static inline struct report_period stackring_report_period(const struct stackring_report *report)
{
    return report_coverage(report)->period;
}

/*
 * warnings.c: these add a warning that every format has to show, those of the current stream, and
 * those that sum up the report. False when out of memory.
 */
__attribute__((format(printf, 2, 3))) bool stackring_report_warn(struct stackring_report *report,
                                                                 const char *format, ...);
bool stackring_warnings_keep(struct stackring_report *report);
bool stackring_warnings_conclude(struct stackring_report *report);

#define report_for_each_warning(text, report)                                                      \
    for (size_t index_ = 0; ((text) = stackring_report_warning(report, index_)); index_++)

/* spool.c: gives a report an `out` that writes to memory. False when out of memory. */
bool stackring_spool_open(struct stackring_report *report);
void stackring_spool_close(struct stackring_report *report);

/* parts.c: the report that a selected sample goes to, which may be new. NULL when out of memory. */
struct stackring_report *stackring_report_part_for(struct stackring_report *whole,
                                                   const struct stackring_sample *sample);

/* Describes a part that has been finished. */
void stackring_report_part_describe(struct stackring_report *whole, struct part *part);

/*
 * filter.c: a bit for each filter that the sample fails; only for the first, once any sample has
 * passed them all. It also gives what the sample weighs in this report.
 */
unsigned stackring_report_filter(const struct stackring_report *report,
                                 const struct stackring_sample *sample, uint64_t *weight);

/* Where the time filter starts and ends, on the report's clock; 0 and UINT64_MAX if not set. */
uint64_t stackring_report_from(const struct stackring_report *report);
uint64_t stackring_report_until(const struct stackring_report *report);

/* builds.c: merges the frames that differ only by a rebuild. False when out of memory. */
bool stackring_builds_match(struct stackring_report *report);

/* stack_filter.c. Opening gives false when out of memory. */
bool stackring_stack_filter_open(struct stack_filter *filter,
                                 const struct stackring_report_options *options);
bool stackring_stack_filter_passes(struct stack_filter *filter,
                                   const struct stackring_stack *stack);
void stackring_stack_filter_close(struct stack_filter *filter);

/* nothing.c: these note a sample that has failed filters, and one whose stack has. */
void stackring_nothing_note(struct stackring_report *report, const struct stackring_sample *sample,
                            unsigned failed);
void stackring_nothing_note_stack(struct stackring_report *report,
                                  const struct stackring_stack *stack);

/* Adds warnings if no sample has passed. False when out of memory. */
bool stackring_nothing_explain(struct stackring_report *report);
void stackring_nothing_free(struct rejections *rejections);

/* in_use.c: for the sample that was last added to the profile, and for any other record. */
bool stackring_in_use_hold(struct stackring_report *report, const struct stackring_sample *sample);
bool stackring_in_use_note(struct stackring_report *report, const struct stackring_record *record);

/* Blocks that are held stay so, unless a later stream has their process. */
bool stackring_in_use_end_stream(struct stackring_report *report);
void stackring_in_use_free(struct in_use *in_use);

static inline bool reports_in_use(const struct stackring_report *report)
{
    return report->options.flags & STACKRING_REPORT_IN_USE;
}
