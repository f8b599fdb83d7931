/* A report's functions, lines and instructions as rows of data, for a host that shows them itself.
 */
#ifndef STACKRING_RANKING_H
#define STACKRING_RANKING_H

#include <stackring/report.h>

#ifdef __cplusplus
extern "C" {
#endif

enum stackring_rank_by {
    /* Each function, the one with the most weight of its own first. */
    STACKRING_RANK_FUNCTIONS = 0,
    /* The same for each line. The report needs STACKRING_REPORT_LINES. */
    STACKRING_RANK_LINES = 1,
    /* A tree of what calls a function, and of what calls that. */
    STACKRING_RANK_CALLERS = 2,
    /* A tree of what a function calls. */
    STACKRING_RANK_CALLEES = 3,
    /* A function's lines in order, each with those inlined there below it. It needs lines too. */
    STACKRING_RANK_SOURCE = 4,
    /* A function's addresses in order. The report needs STACKRING_REPORT_INSTRUCTIONS. */
    STACKRING_RANK_INSTRUCTIONS = 5,
};

struct stackring_ranking_options {
    size_t size;    /* of this struct */
    uint32_t by;    /* enum stackring_rank_by */
    uint32_t event; /* counts the events that have samples in the report, from 0 */
    /*
     * For the last four: its name, that without its namespace or parameters, or a pattern as for
     * `focus`. The closest of these that fits anything must fit one function.
     */
    const char *function;
    uint32_t depth; /* levels of callers or callees, up to 64; 1 */
};

/*
 * From a baseline to the rest. By weight, it is a fraction of the baseline's total; by share, the
 * difference of the two shares. One that is no further from 0 than `noise` may be chance.
 */
struct stackring_change {
    double growth;
    double noise;
};

/* The library may add fields at the end. Text is the stream's: see stackring_escape(). */
struct stackring_ranking {
    const char *event;
    uint32_t unit; /* enum stackring_unit */
    /* Its samples are waits or calls, whose weight is the own weight of the code that made them. */
    bool blames_callers;
    bool is_absolute; /* a comparison goes by weight, and not by share */
    uint64_t weight, samples;
    const char *function;                   /* the whole name of the one that was asked for, */
    uint64_t function_self, function_total; /* and its weights */
    uint64_t baseline_weight, baseline_samples;
    struct stackring_change change; /* of the total */
    bool has_overflowed; /* some stacks did not fit the report's memory, so a change may be none */
};

/* A row. The library may add fields at the end. Unknown text is NULL. */
struct stackring_rank {
    const char *function; /* never NULL */
    const char *module, *build_id;
    const char *file; /* of a line, or of a managed function */
    uint32_t line, start_line;
    uint64_t address; /* inside an instruction, counted as a frame's is */
    uint32_t depth;   /* in a tree, where a row follows its parent */
    bool is_named;    /* `function` is not made of an address */
    uint64_t self;    /* its own weight; for source and instructions, with what is inlined there */
    uint64_t total;   /* with that of all that it calls */
    const char *call; /* where `blames_callers`: what it has called for most of its own weight, */
    uint64_t call_weight; /* and how much */
    uint64_t baseline_self, baseline_total;
    struct stackring_change self_change, total_change;
};

/*
 * Ranks what has been added to a report in the format "top", finished or not. Returns 1, or 0 if
 * there is no such event. -ENOENT if no function fits. The ranking is valid until the report's next
 * use. Functions are matched with those of a baseline once the report is finished.
 */
int stackring_report_rank(struct stackring_report *report,
                          const struct stackring_ranking_options *options,
                          const struct stackring_ranking **ranking, struct stackring_error *error);

/* Lists the rows; NULL past the last. */
const struct stackring_rank *stackring_ranking_row(const struct stackring_ranking *ranking,
                                                   size_t index);

/* As stackring_escape(), but a long name has "..." for its template arguments and parameters. */
char *stackring_function_text(const char *function, char *buffer, size_t size);

/* Writes a weight for people, as in "1.25 s" or "3.4 MiB". Returns `buffer`; 32 bytes suffice. */
char *stackring_weight_text(uint64_t weight, uint32_t unit, char *buffer, size_t size);

#ifdef __cplusplus
}
#endif

#endif
