/* What a report covers: its streams' time, counts and warnings. It outlasts their readers. */
#pragma once

#include <stackring/report.h>

enum {
    MAX_REPORTED_CAUSES = 16
};

/* Since the report was opened, whatever its filters. */
struct report_totals {
    uint64_t taken, delivered, lost, late, throttled;
    uint64_t losses[MAX_REPORTED_CAUSES];
};

/* A stretch of time: its start on the report's clock and on the wall's, and its length. */
struct report_period {
    uint64_t start_ns, wall_ns, duration_ns;
};

/*
 * The streams that a report has finished with. The report's clock is that of the first. A
 * comparison has one of these for its baseline, and one for the rest.
 */
struct report_coverage {
    const char *name;                /* as the caller has given it; or NULL */
    struct stackring_header *header; /* a copy of the first stream's; or NULL */
    struct report_totals totals;
    struct report_period period;  /* from the start of the first to the end of the last */
    uint64_t length_ns;           /* the same, whatever the time filter */
    uint64_t samples;             /* that have passed the filters, */
    uint64_t ends[UINT8_MAX + 1]; /* and those by how their walk ended */
    bool is_unfinished;           /* a stream lacks its finish record */
    /* A run is a recording, of one stream or a rotated set, in which a target has exited. */
    unsigned runs;
    bool has_exit;              /* since the last run ended */
    uint64_t last_watermark_ns; /* at which the next of a rotated set begins */
};

/* The stream that a report is reading. */
struct report_stream {
    struct report_totals before; /* what the reader had counted when the report came to it */
    uint64_t warnings_left_out;  /* the same */
    uint64_t start_ns, end_ns;   /* on the stream's own clock */
    bool has_header;             /* it has been read, so the next two are known */
    uint64_t origin_ns;          /* the start of the first stream, on the report's clock */
    uint64_t shift_ns;           /* added to a time of the stream to put it on that clock */
    bool is_too_late;            /* it began after the end of the time filter */
};
