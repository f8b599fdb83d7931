/* What has grown and shrunk since a baseline. */
#include "libring/report/top/top.h"

struct table {
    const struct stackring_ranking *ranking;
    FILE *out;
    bool is_own; /* it goes by each function's own weight, and not its total */
    VECTOR(const struct stackring_rank *) rows;
};

static double magnitude(double value)
{
    return value < 0 ? -value : value;
}

static bool is_real(struct stackring_change change)
{
    return magnitude(change.growth) > change.noise;
}

/* A row that would read "+0.0%" is left out, however certain. */
static bool is_shown(struct stackring_change change)
{
    return is_real(change) && magnitude(change.growth) >= 0.0005;
}

/* A function is listed as a caller if what it calls has changed, whatever its own code has done. */
static bool is_shown_as_caller(const struct stackring_rank *rank)
{
    struct stackring_change of_calls = {rank->total_change.growth - rank->self_change.growth,
                                        rank->total_change.noise};

    return is_shown(rank->total_change) && (is_shown(of_calls) || !is_shown(rank->self_change));
}

/*
 * Of the callers that a change passes through, the innermost is nearest to its cause. The share of
 * what it calls has changed the most, even if the whole machine was slower on one side.
 */
static double importance(const struct table *table, const struct stackring_rank *rank)
{
    double before =
        percent(rank->baseline_total - rank->baseline_self, table->ranking->baseline_weight);
    double after = percent(rank->total - rank->self, table->ranking->weight);

    if (table->is_own)
        return magnitude(rank->self_change.growth);
    return after == before ? 0 : (after - before) * (after - before) / (after + before);
}

static int compare(const void *left, const void *right, void *table)
{
    const struct stackring_rank *const *a = left, *const *b = right;

    return COMPARE(importance(table, *b), importance(table, *a)) ?: COMPARE(*a, *b);
}

static void print_side(const struct table *table, uint64_t weight, uint64_t whole)
{
    char text[WEIGHT_SIZE];

    if (table->ranking->is_absolute)
        fprintf(table->out, " %10s",
                stackring_weight_text(weight, table->ranking->unit, text, sizeof text));
    else
        fprintf(table->out, " %9.1f%%", percent(weight, whole));
}

static void print_row(const struct table *table, const struct stackring_rank *rank)
{
    struct stackring_change change = table->is_own ? rank->self_change : rank->total_change;

    fprintf(table->out, "%+7.1f%% %6.1f%%", 100 * change.growth, 100 * change.noise);
    print_side(table, table->is_own ? rank->baseline_self : rank->baseline_total,
               table->ranking->baseline_weight);
    print_side(table, table->is_own ? rank->self : rank->total, table->ranking->weight);
    fputs("  ", table->out);
    stackring_top_print_rank(rank, table->out);
}

static void print_table(struct table *table, const char *heading, size_t limit)
{
    if (!table->rows.count)
        return;
    qsort_r(table->rows.items, table->rows.count, sizeof *table->rows.items, compare, table);
    fprintf(table->out, "\n  change   noise     before      after  %s\n", heading);
    for (size_t i = 0; i < table->rows.count && i < limit; i++)
        print_row(table, table->rows.items[i]);
    vector_free(&table->rows);
}

static void print_heading(const struct stackring_ranking *ranking, FILE *out)
{
    char before[WEIGHT_SIZE], after[WEIGHT_SIZE];

    fputc('\n', out);
    stackring_top_print_text(ranking->event, out);
    fprintf(out, ": %s before, %s after",
            stackring_weight_text(ranking->baseline_weight, ranking->unit, before, sizeof before),
            stackring_weight_text(ranking->weight, ranking->unit, after, sizeof after));
    if (!ranking->baseline_weight || !ranking->weight)
        fputs(". Only one side has samples of it.\n", out);
    else if (ranking->is_absolute)
        fprintf(out, ", %+.1f%%%s. Changes are in weight, as a part of the total before.\n",
                100 * ranking->change.growth, is_real(ranking->change) ? "" : " (within noise)");
    else
        fputs(". Changes are in each side's share of its own total.\n", out);
}

bool stackring_top_print_comparison(const struct stackring_report *report,
                                    const struct stackring_ranking *ranking)
{
    struct table own = {ranking, report->out, true}, chance = own, callers = {ranking, report->out};
    const struct stackring_rank *rank;
    size_t limit = top_limit(report);
    bool fits = true;

    for (size_t i = 0; fits && (rank = stackring_ranking_row(ranking, i)); i++) {
        if (is_shown(rank->self_change))
            fits = vector_push(&own.rows, rank);
        else if (rank->self_change.growth != 0 && !is_real(rank->self_change))
            fits = vector_push(&chance.rows, rank);
        if (fits && is_shown_as_caller(rank))
            fits = vector_push(&callers.rows, rank);
    }
    print_heading(ranking, report->out);
    if (!own.rows.count && !callers.rows.count)
        fputs("\nNo function has changed by more than sampling noise.\n", report->out);
    print_table(&own, "function, by its own weight", limit);
    print_table(&callers, "caller, with all that it calls", (limit + 3) / 4);
    print_table(&chance, "within noise; more samples would tell", (limit + 7) / 8);
    return fits;
}
