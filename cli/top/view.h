/* What stackring top draws: a list of functions, or one function among its callers and callees. */
#pragma once

#include <stackring/ranking.h>

enum {
    MAX_VIEW_ROWS = 500,
    MAX_VIEW_DEPTH = 64,
};

/* A copy, as a ranking lasts only until the report's next use. */
struct view_row {
    char *function; /* NULL for a heading */
    char *note;     /* what follows the name, or the heading */
    uint64_t self, total;
};

/* All zeros is the list of functions. */
struct view {
    char *event; /* NULL for the first */
    char
        *path[MAX_VIEW_DEPTH]; /* the functions that have been opened, of which the last is shown */
    size_t depth;
    bool is_by_total, is_paused;

    uint32_t event_index, unit;
    uint64_t weight, samples;
    struct view_row rows[MAX_VIEW_ROWS];
    size_t row_count, cursor, first_shown;
    char *selected; /* the cursor follows this function, once the user has moved it */
};

/* Fills the rows from a report. Says what went wrong. */
bool view_update(struct view *view, struct stackring_report *report);

/* Acts on a key. The view then needs an update. */
void view_take_key(struct view *view, int key);

/* `span_ns` is the time that the report covers. */
void view_draw(struct view *view, const struct stackring_reader *reader, uint64_t span_ns);

void view_free(struct view *view);
