/* Prints a function's source, with the weights beside it. */
#include "cli/annotate/annotate.h"

#include <inttypes.h>
#include <string.h>

enum {
    CONTEXT = 3,     /* lines on each side of one that has samples */
    MAX_GAP = 12,    /* lines without samples that are all shown */
    MAX_WIDTH = 160, /* bytes of a line; minified code has far more */
};

void print_weights(FILE *out, const struct stackring_ranking *ranking, uint64_t self,
                   uint64_t total)
{
    const uint64_t weights[] = {self, total};
    char text[32];

    for (size_t i = 0; i < COUNT(weights); i++) {
        if (weights[i])
            fprintf(out, "%6.2f%% ", 100.0 * (double)weights[i] / (double)ranking->weight);
        else
            fprintf(out, "%8s", "");
    }
    fprintf(out, "%9s",
            total ? stackring_weight_text(total, ranking->unit, text, sizeof text) : "");
}

void print_safely(FILE *out, const char *text)
{
    char expanded[MAX_WIDTH + 8], safe[4 * sizeof expanded];
    size_t length = 0;

    /* It is not cut in the middle of a UTF-8 character. */
    for (; *text && (length < MAX_WIDTH || ((*text & 0xc0) == 0x80 && length < MAX_WIDTH + 3));
         text++) {
        do
            expanded[length++] = *text == '\t' ? ' ' : *text;
        while (*text == '\t' && length % 4);
    }
    expanded[length] = '\0';
    fprintf(out, "%s%s", stackring_escape(expanded, safe, sizeof safe), *text ? "..." : "");
}

/* Where the listing of one function in one file has got to. */
struct listing {
    struct annotation *annotation;
    const struct stackring_ranking *ranking;
    const struct stackring_rank *last; /* the latest row of the function itself */
};

static void print_line(const struct listing *listing, const struct stackring_rank *rank)
{
    const char *text = source_line(listing->annotation, rank->file, rank->line);
    FILE *out = listing->annotation->out;

    print_weights(out, listing->ranking, rank->self, rank->total);
    if (rank->line)
        fprintf(out, " %6" PRIu32 "  ", rank->line);
    else
        fprintf(out, " %6s  (code that has no line)", "");
    print_safely(out, text ?: "");
    fputc('\n', out);
}

/* Those from `first` up to `end`, which have no samples. */
static void print_idle(const struct listing *listing, const char *file, uint64_t first,
                       uint64_t end)
{
    for (uint64_t line = first;
         line < end && source_line(listing->annotation, file, (uint32_t)line); line++)
        print_line(listing, &(struct stackring_rank){.file = file, .line = (uint32_t)line});
}

static void print_gap(const struct listing *listing, const char *file, uint64_t first, uint64_t end)
{
    if (end > first + MAX_GAP && source_line(listing->annotation, file, (uint32_t)first)) {
        print_idle(listing, file, first, first + CONTEXT);
        fprintf(listing->annotation->out, "%32s\n", "...");
        first = end - CONTEXT;
    }
    print_idle(listing, file, first, end);
}

static void end_file(const struct listing *listing)
{
    const struct stackring_rank *last = listing->last;

    if (last && last->line)
        print_idle(listing, last->file, last->line + 1ULL, last->line + 1ULL + CONTEXT);
}

static void begin_file(const struct listing *listing, const struct stackring_rank *rank)
{
    FILE *out = listing->annotation->out;

    /* Any warning about the file comes before its table. */
    source_line(listing->annotation, rank->file, 1);
    fputs("\n" WEIGHTS_HEADING "   line  ", out);
    print_safely(out, rank->file ?: rank->module ?: "");
    if (strcmp(rank->function, listing->ranking->function) != 0) {
        fputs(", in ", out);
        print_safely(out, rank->function);
    }
    fputc('\n', out);
}

static void print_own(struct listing *listing, const struct stackring_rank *rank)
{
    const struct stackring_rank *last = listing->last;
    bool is_new = !last || strcmp(last->function, rank->function) != 0 ||
                  strcmp(last->file ?: "", rank->file ?: "") != 0;
    uint64_t first = rank->line > CONTEXT ? rank->line - CONTEXT : 1;

    if (is_new) {
        end_file(listing);
        begin_file(listing, rank);
    }
    if (!is_new && last->line)
        first = last->line + 1ULL;
    else if (rank->start_line && rank->start_line <= rank->line)
        first = rank->start_line;
    print_gap(listing, rank->file, first, rank->line);
    print_line(listing, rank);
    listing->last = rank;
}

static void print_inlined(const struct listing *listing, const struct stackring_rank *rank)
{
    const char *text = source_line(listing->annotation, rank->file, rank->line);
    FILE *out = listing->annotation->out;
    char name[MAX_WIDTH];

    print_weights(out, listing->ranking, rank->self, rank->total);
    fprintf(out, " %6s  %*s> ", "", 2 * (int)rank->depth + 2, "");
    fputs(stackring_function_text(rank->function, name, sizeof name), out);
    if (rank->file) {
        fputs("  ", out);
        print_safely(out, basename(rank->file));
        fprintf(out, ":%" PRIu32, rank->line);
    }
    fputs(text ? "  " : "", out);
    print_safely(out, text ? text + strspn(text, " \t") : "");
    fputc('\n', out);
}

void print_source(struct annotation *annotation, const struct stackring_ranking *ranking)
{
    struct listing listing = {annotation, ranking};
    const struct stackring_rank *rank;
    bool has_lines = false;

    for (size_t i = 0; (rank = stackring_ranking_row(ranking, i)); i++) {
        has_lines |= rank->line != 0;
        /* C++ inlines many layers deep, so the deeper calls have to weigh more to be shown. */
        if (!rank->depth)
            print_own(&listing, rank);
        else if (rank->total >= ranking->function_total / (rank->depth > 1 ? 20 : 200))
            print_inlined(&listing, rank);
    }
    end_file(&listing);
    fflush(annotation->out);
    if (!has_lines)
        say("warning: %.200s has no lines; they take debug data for the build that was sampled, or "
            "'record --keep-lines' before a rebuild. --instructions needs none.",
            ranking->function);
}
