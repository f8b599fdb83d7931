#include "cli/top/view.h"

#include "cli/cli.h"
#include "cli/top/terminal.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    HEADING_ROWS = 3,
    MAX_CALLERS = 10, /* so that the function and its callees are on the screen too */
};

static void clear_rows(struct view *view)
{
    for (; view->row_count; view->row_count--) {
        free(view->rows[view->row_count - 1].function);
        free(view->rows[view->row_count - 1].note);
    }
}

/* A text that there is no memory for is left out. */
static void replace(char **text, const char *with)
{
    char *copy = with ? strdup(with) : NULL;

    free(*text);
    *text = copy;
}

static void add_heading(struct view *view, const char *text)
{
    if (view->row_count < MAX_VIEW_ROWS)
        view->rows[view->row_count++] = (struct view_row){.note = strdup(text)};
}

static void add_rank(struct view *view, const struct stackring_rank *rank)
{
    const char *place = rank->file ?: rank->module;
    char note[256];

    snprintf(note, sizeof note, "%.100s%s%.100s%s", place ? basename(place) : "",
             rank->call ? "  (in " : "", rank->call ?: "", rank->call ? ")" : "");
    if (view->row_count < MAX_VIEW_ROWS)
        view->rows[view->row_count++] =
            (struct view_row){strdup(rank->function), strdup(note), rank->self, rank->total};
}

static int rank(struct stackring_report *report, const struct view *view, uint32_t by,
                const struct stackring_ranking **ranking, struct stackring_error *error)
{
    struct stackring_ranking_options options = {
        sizeof options, by, view->event_index,
        by == STACKRING_RANK_FUNCTIONS ? NULL : view->path[view->depth - 1]};

    return stackring_report_rank(report, &options, ranking, error);
}

static int compare_totals(const void *left, const void *right)
{
    const struct stackring_rank *const *a = left, *const *b = right;

    return (*a)->total != (*b)->total ? ((*a)->total < (*b)->total ? 1 : -1) : *a < *b ? -1 : 1;
}

static bool list_functions(struct view *view, const struct stackring_ranking *ranking)
{
    size_t count = 0;

    while (stackring_ranking_row(ranking, count))
        count++;

    const struct stackring_rank **all = calloc(count + 1, sizeof *all);

    if (!all)
        return say_no_memory();
    for (size_t i = 0; i < count; i++)
        all[i] = stackring_ranking_row(ranking, i);
    if (view->is_by_total)
        qsort(all, count, sizeof *all, compare_totals);
    for (size_t i = 0; i < count && i < MAX_VIEW_ROWS; i++)
        add_rank(view, all[i]);
    free(all);
    return true;
}

static bool list_neighbours(struct view *view, struct stackring_report *report)
{
    const struct stackring_ranking *ranking;
    const struct stackring_rank *row;
    struct stackring_error error;
    int result = rank(report, view, STACKRING_RANK_CALLERS, &ranking, &error);

    /* Once its samples have aged out, its name finds nothing, or another that is like it. */
    if (result != -ENOMEM &&
        (result <= 0 || !strstr(view->path[view->depth - 1], ranking->function))) {
        add_heading(view, "The function has no recent samples.");
        return true;
    }
    if (!succeeded(result, &error))
        return false;
    add_heading(view, "callers");
    for (size_t i = 0; i < MAX_CALLERS && (row = stackring_ranking_row(ranking, i)); i++)
        add_rank(view, row);
    add_heading(view, "function");
    add_rank(view,
             &(struct stackring_rank){view->path[view->depth - 1], .self = ranking->function_self,
                                      .total = ranking->function_total});
    add_heading(view, "callees");
    if (!succeeded(rank(report, view, STACKRING_RANK_CALLEES, &ranking, &error), &error))
        return false;
    for (size_t i = 0; (row = stackring_ranking_row(ranking, i)); i++)
        add_rank(view, row);
    return true;
}

/* Reports number their events in the order in which they meet them, so the view goes by name. */
static int rank_event(struct view *view, struct stackring_report *report,
                      const struct stackring_ranking **ranking, struct stackring_error *error)
{
    int result = rank(report, view, STACKRING_RANK_FUNCTIONS, ranking, error);

    if (result < 0 || (result && (!view->event || strcmp((*ranking)->event, view->event) == 0)))
        return result;
    for (view->event_index = 0;
         (result = rank(report, view, STACKRING_RANK_FUNCTIONS, ranking, error)) > 0;
         view->event_index++)
        if (!view->event || strcmp((*ranking)->event, view->event) == 0)
            break;
    return result;
}

static void place_cursor(struct view *view)
{
    view->cursor = 0;
    for (size_t i = view->row_count; i--;)
        view->cursor = view->rows[i].function ? i : view->cursor;
    for (size_t i = 0; view->selected && i < view->row_count; i++) {
        if (view->rows[i].function && strcmp(view->rows[i].function, view->selected) == 0) {
            view->cursor = i;
            return;
        }
    }
}

bool view_update(struct view *view, struct stackring_report *report)
{
    const struct stackring_ranking *ranking;
    struct stackring_error error;
    size_t cursor = view->cursor;
    int result = rank_event(view, report, &ranking, &error);

    clear_rows(view);
    view->weight = view->samples = 0;
    if (result <= 0)
        return succeeded(result, &error);
    replace(&view->event, ranking->event);
    view->unit = ranking->unit;
    view->weight = ranking->weight;
    view->samples = ranking->samples;

    bool is_listed = view->depth ? list_neighbours(view, report) : list_functions(view, ranking);

    /* A function may be among both the callers and the callees. */
    if (!view->selected || cursor >= view->row_count || !view->rows[cursor].function ||
        strcmp(view->rows[cursor].function, view->selected) != 0)
        place_cursor(view);
    return is_listed;
}

static void move_cursor(struct view *view, int step)
{
    size_t at = view->cursor + (size_t)step;

    while (at < view->row_count && !view->rows[at].function)
        at += (size_t)step;
    if (at < view->row_count) {
        view->cursor = at;
        replace(&view->selected, view->rows[at].function);
    }
}

static void open_function(struct view *view)
{
    const char *name = view->cursor < view->row_count ? view->rows[view->cursor].function : NULL;

    if (!name || view->depth == MAX_VIEW_DEPTH ||
        (view->depth && strcmp(name, view->path[view->depth - 1]) == 0))
        return;
    replace(&view->selected, name);
    replace(&view->path[view->depth], name);
    view->depth += view->path[view->depth] != NULL;
}

void view_take_key(struct view *view, int key)
{
    key = key < KEY_UP ? tolower(key) : key;
    if (key == KEY_UP || key == 'k') {
        move_cursor(view, -1);
    } else if (key == KEY_DOWN || key == 'j') {
        move_cursor(view, 1);
    } else if (key == KEY_FORWARD) {
        open_function(view);
    } else if (key == KEY_BACK && view->depth) {
        replace(&view->selected, view->path[--view->depth]);
    } else if (key == 's') {
        view->is_by_total = !view->is_by_total;
    } else if (key == 'e' || key == '\t') {
        replace(&view->event, NULL);
        view->event_index++;
    }
}

/* A line that is too long is cut here, and by the terminal if its characters are wide. */
__attribute__((format(printf, 4, 5))) static void
draw_line(FILE *out, unsigned row, const char *style, const char *format, ...)
{
    unsigned columns = terminal_size().columns;
    char raw[1024], safe[sizeof raw];
    va_list arguments;
    size_t length = 0;

    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    stackring_escape(raw, safe, sizeof safe);
    for (; safe[length] && (columns || (safe[length] & 0xc0) == 0x80); length++)
        columns -= (safe[length] & 0xc0) != 0x80;
    fprintf(out, "\033[%u;1H%s%.*s%*s\033[m", row + 1, style, (int)length, safe, (int)columns, "");
}

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void draw_heading(FILE *out, const struct view *view, const struct stackring_reader *reader,
                         uint64_t span_ns)
{
    struct stackring_totals totals = {.size = sizeof totals};
    char weight[32];

    stackring_reader_totals(reader, &totals);
    draw_line(out, 0, "\033[1m", "%s%s: %s in %" PRIu64 " samples over the last %.1f s",
              view->is_paused ? "(paused) " : "", view->event ?: "stackring top",
              stackring_weight_text(view->weight, view->unit, weight, sizeof weight), view->samples,
              (double)span_ns / 1e9);
    draw_line(out, 1, "",
              "since the start: %" PRIu64 " samples, %" PRIu64 " truncated, %" PRIu64 " lost%s",
              totals.delivered, totals.delivered - totals.complete, totals.lost,
              stackring_reader_warning(reader, 0) ? "; warnings are listed on quitting" : "");
    draw_line(out, 2, "\033[4m", "   self   total  function");
}

void view_draw(struct view *view, const struct stackring_reader *reader, uint64_t span_ns)
{
    unsigned rows = terminal_size().rows,
             room = rows > HEADING_ROWS + 1 ? rows - HEADING_ROWS - 1 : 0;

    if (view->cursor < room)
        view->first_shown = 0;
    else if (view->cursor < view->first_shown)
        view->first_shown = view->cursor;
    else if (view->cursor >= view->first_shown + room)
        view->first_shown = view->cursor + 1 - room;
    draw_heading(stdout, view, reader, span_ns);
    for (unsigned i = 0; i < room; i++) {
        size_t at = view->first_shown + i;
        const struct view_row *row = at < view->row_count ? &view->rows[at] : &(struct view_row){0};
        char name[400];

        if (row->function)
            draw_line(stdout, HEADING_ROWS + i, at == view->cursor ? "\033[7m" : "",
                      "%6.1f%% %6.1f%%  %s  %s", percent(row->self, view->weight),
                      percent(row->total, view->weight),
                      stackring_function_text(row->function, name, sizeof name), row->note ?: "");
        else
            draw_line(stdout, HEADING_ROWS + i, "\033[1m", "%s", row->note ?: "");
    }
    draw_line(stdout, rows - 1, "\033[2m",
              "Enter callers and callees  Esc back  s sort  e event  Space pause  q quit");
    fflush(stdout);
}

void view_free(struct view *view)
{
    clear_rows(view);
    for (size_t i = 0; i < MAX_VIEW_DEPTH; i++)
        free(view->path[i]);
    free(view->event);
    free(view->selected);
}
