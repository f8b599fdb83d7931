/* Makes a profile of a stream. Links against the symbolizer's libraries, json-c and protobuf-c. */
#ifndef STACKRING_REPORT_H
#define STACKRING_REPORT_H

#include <stackring/symbolizer.h>

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stackring_report;

enum stackring_report_flags {
    STACKRING_REPORT_GZIP = 1, /* compress "otlp", as "pprof" always is */
    /* Only the allocations that were not freed. Not for "jsonl", "perf-script" or "stats". */
    STACKRING_REPORT_IN_USE = 2,
    /*
     * Whether a comparison goes by weights, or by shares of each side's total. Without either flag
     * it goes by weights if both sides have as many recordings in which a target has run to its
     * end.
     */
    STACKRING_REPORT_ABSOLUTE = 4,
    STACKRING_REPORT_SHARES = 8,
    /* Source lines in place of functions, in "top", "flamegraph" and "folded". */
    STACKRING_REPORT_LINES = 16,
    /* Keep addresses apart, to rank a function's instructions. */
    STACKRING_REPORT_INSTRUCTIONS = 32,
    /* It is to have a baseline: see stackring_report_compare(). For "top", "flamegraph" and
     * "folded". */
    STACKRING_REPORT_COMPARISON = 64,
};

/* What the options point to must outlive the report. */
struct stackring_report_options {
    size_t size;        /* of this struct */
    const char *format; /* one of stackring_report_format(); "top" */
    uint32_t limit;     /* functions in "top", which shows a quarter as many stacks; 20 */
    uint32_t flags;     /* enum stackring_report_flags */
    struct stackring_symbolizer *symbolizer; /* on the same reader; by default, one of its own */
    const char *title;                       /* of a "flamegraph" */
    /*
     * Each "KEY=VALUE": the resources' in "otlp", and labels in "pprof". What a target's labels or
     * a process itself says of a key counts for more.
     */
    const char *const *attributes;
    size_t attribute_count;

    /* A sample counts if it passes each of these filters that is set. */
    const uint32_t *pids; /* any of these */
    size_t pid_count;
    const char *container;      /* the start of a container id */
    const char *thread;         /* a pattern for the thread's name, as for fnmatch() */
    const char *event;          /* any in this list, which has commas between its names */
    uint64_t from_ns, until_ns; /* after the stream's header; `until_ns` itself is outside */
    const uint64_t *tags;       /* its target has any of these */
    size_t tag_count;
    const char *const *labels; /* it or its target has all of these, each "KEY=VALUE" */
    size_t label_count;
    const char *cgroup; /* its thread is in this cgroup or below it, such as "/system.slice" */

    /*
     * The key of a label. The report then makes a profile for each of its values: see
     * stackring_report_part(). Only for the formats that add samples up.
     */
    const char *split_by;
    /*
     * Bytes for the stacks that are added up; 1 GiB. Past it, a sample with a new stack keeps its
     * weight, under the one frame "[over the memory cap]", and the profile warns of how many did.
     */
    uint64_t max_memory;
    const char *service; /* a filter: a pattern for stackring_reader_service(), in either case */
    /*
     * For "otlp" without a file: makes as many requests as it takes for each to have no more bytes
     * than this before it is compressed. They are the report's parts. Only a request with a single
     * stack can be larger.
     */
    uint64_t max_request_size;
    const char *baseline_title; /* what a comparison calls its baseline; `title` is the rest */

    /*
     * Filters: a stack must have a function that matches one of `focus`, and none that matches one
     * of `ignore`. A pattern is a part of a name or an extended regular expression, in either case;
     * a shell pattern, if * and ? are all that is special in it; or the name of a file or module.
     */
    const char *const *focus;
    size_t focus_count;
    const char *const *ignore;
    size_t ignore_count;
    const char *callers_of, *callees_of; /* "top" lists those of a function, and nothing else */
};

/* The formats by index; NULL past the last. */
const char *stackring_report_format(unsigned index);

/*
 * Starts a report on `out` of what `reader` reads from now on. Both must outlive it. If `out` is
 * NULL, the output waits in memory for stackring_report_output().
 */
int stackring_report_open(const struct stackring_reader *reader, FILE *out,
                          const struct stackring_report_options *options,
                          struct stackring_report **report, struct stackring_error *error);

/* Adds the current batch from stackring_reader_read_joined(). */
int stackring_report_add(struct stackring_report *report,
                         const struct stackring_record *const *records, size_t count,
                         struct stackring_error *error);

/*
 * Reads the report's reader for `duration_ms`, or to the end of its stream, and adds all of that. A
 * wait that goes on counts for the part that has passed, so reports in a row add up. The reader can
 * then commit.
 */
int stackring_report_read(struct stackring_report *report, struct stackring_reader *reader,
                          uint32_t duration_ms, struct stackring_error *error);

/*
 * Ends the report's use of its reader and symbolizer, which may then be closed, and goes on with
 * these. So several captures make one profile; give them from the earliest. `symbolizer` may be
 * NULL, as in the options.
 */
int stackring_report_continue(struct stackring_report *report,
                              const struct stackring_reader *reader,
                              struct stackring_symbolizer *symbolizer,
                              struct stackring_error *error);

/*
 * The same, but all that has been added so far becomes the baseline, with which the report compares
 * what follows. Call it once, on a report with STACKRING_REPORT_COMPARISON.
 */
int stackring_report_compare(struct stackring_report *report, const struct stackring_reader *reader,
                             struct stackring_symbolizer *symbolizer,
                             struct stackring_error *error);

/* How many samples have passed the filters. */
uint64_t stackring_report_samples(const struct stackring_report *report);

/* Writes what has not been written yet and flushes `out`. Call it once. */
int stackring_report_finish(struct stackring_report *report, struct stackring_error *error);

/* Fills in `taken`, `delivered`, `lost`, `late` and `throttled`, over a finished report's streams.
 */
void stackring_report_stream_totals(const struct stackring_report *report,
                                    struct stackring_totals *totals);

/* Lists the warnings of a finished report: its streams', its own, and last that one was cut short,
 * if so. NULL past the last. */
const char *stackring_report_warning(const struct stackring_report *report, size_t index);

/*
 * For a report without a file: what it has written since the last call, valid until the report's
 * next use.
 */
const void *stackring_report_output(struct stackring_report *report, size_t *size);

/*
 * One profile of a report that is split by a label, or one request of a report that is split by
 * size. The library may add fields at the end.
 */
struct stackring_report_part {
    const char *value; /* of the label; empty for the samples without it, and past 1,024 values */
    const void *bytes;
    size_t size;
    uint64_t samples;
    uint64_t start_ns;   /* of the time that it covers, on the stream's clock */
    size_t request_size; /* of a request: its bytes before they were compressed, */
    size_t profiles;     /* and how many of stackring_report_profile_samples() are its own */
};

/* Lists the parts of such a report once it is finished; NULL past the last. */
const struct stackring_report_part *stackring_report_part(const struct stackring_report *report,
                                                          size_t index);

/*
 * Lists how many samples each of the profiles in a finished "otlp" report has; 0 past the last. A
 * collector that takes part of a request says only how many of its profiles it has rejected.
 */
uint64_t stackring_report_profile_samples(const struct stackring_report *report, size_t index);

/* Frees the report, finished or not. It does not close `out`. */
void stackring_report_close(struct stackring_report *report);

/*
 * Opens a report on `fd`, adds the rest of a capture and finishes it. If the capture
 * is cut short or damaged, all before that is reported, and the reader's error is returned.
 */
int stackring_report_capture(struct stackring_reader *reader, int fd,
                             const struct stackring_report_options *options,
                             struct stackring_error *error);

#ifdef __cplusplus
}
#endif

#endif
