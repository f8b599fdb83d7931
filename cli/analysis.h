/* Makes one report of captures: the work that report, diff and annotate have in common. */
#pragma once

#include "cli/captures.h"
#include "cli/filters.h"
#include "cli/naming.h"

struct analysis {
    struct stackring_report_options options;
    struct filters filters;
    struct naming naming;
    const char *output;
    bool is_quiet;
    struct captures baseline, captures; /* the first is empty unless they are compared */

    /* While it runs. */
    struct stackring_report *report;
    struct stackring_reader *reader; /* of the latest capture */
    struct stackring_symbolizer *symbolizer;
    uint64_t size_read; /* of the captures before it */
};

/* What a subcommand adds to the options that they all share. */
struct analysis_extension {
    const char *help, *examples;
    const char *letters;
    struct option options[10]; /* their values start at FIRST_OWN_OPTION */
    void (*take_option)(void *context, int option);
    /*
     * Gets the finished report, whose last reader is still open, and the output. Returns 0 or a
     * negative errno value, and says what went wrong. May be NULL.
     */
    int (*conclude)(void *context, FILE *out);
    void *context;
    bool prints_report_itself; /* in `conclude`, so that the format's own output is dropped */
};

/* Leaves `optind` at the first name. Exits on a mistake. */
void analysis_parse(struct analysis *analysis, const struct analysis_extension *own, int argc,
                    char **argv);

/* Reads the captures that have been listed, and writes the output. Says what went wrong. */
bool analysis_run(struct analysis *analysis, const struct analysis_extension *own);

void analysis_close(struct analysis *analysis);
