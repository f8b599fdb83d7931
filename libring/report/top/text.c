#include "libring/report/top/top.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    NAME_WIDTH = 110,
    ROOMY_WIDTH = 64, /* a longer name loses its template arguments, and then its parameters */
};

/* The bracket that closes the one at `open`, or NULL. */
static const char *closing(const char *open, const char *pair)
{
    size_t depth = 0;

    for (const char *at = open; *at; at++) {
        depth += *at == pair[0];
        if (*at == pair[1] && at[-1] != '-' && --depth == 0)
            return at;
    }
    return NULL;
}

/* In place. Brackets that start a name or follow a space, as in "<T as Trait>::f", are the name. */
static void elide(char *name, const char *pair)
{
    for (char *open = name; *open && (open = strchr(open + 1, pair[0]));) {
        const char *close = closing(open, pair);

        if (!close)
            return;
        if (close - open > 4 && (isalnum((unsigned char)open[-1]) || strchr("_>)", open[-1])))
            memmove(mempcpy(open + 1, "...", 3), close, strlen(close) + 1);
    }
}

char *stackring_function_text(const char *function, char *buffer, size_t size)
{
    char name[4096];

    snprintf(name, sizeof name, "%s", function);
    if (strlen(name) > ROOMY_WIDTH)
        elide(name, "<>");
    if (strlen(name) > ROOMY_WIDTH)
        elide(name, "()");
    return stackring_escape(name, buffer, size);
}

void stackring_top_print_text(const char *text, FILE *out)
{
    char brief[NAME_WIDTH + 2 * TEXT_GROWTH + 2], safe[sizeof brief];

    stackring_text_escape(stackring_function_text(text, brief, sizeof brief), TEXT_FOLDED, safe,
                          sizeof safe);

    size_t length = strnlen(safe, NAME_WIDTH);

    /* Not in the middle of a UTF-8 character. */
    while (length && (safe[length] & 0xc0) == 0x80)
        length--;
    fprintf(out, "%.*s%s", (int)length, safe, safe[length] ? "..." : "");
}

void stackring_top_print_rank(const struct stackring_rank *rank, FILE *out)
{
    stackring_top_print_text(rank->function, out);
    if (rank->file) {
        fputs("  ", out);
        stackring_top_print_text(basename(rank->file), out);
    }
    if (rank->file && rank->line)
        fprintf(out, ":%" PRIu32, rank->line);
    if (rank->call) {
        fputs("  (", out);
        if (rank->call_weight < rank->self - rank->self / 200)
            fprintf(out, "%.0f%% ", percent(rank->call_weight, rank->self));
        fputs("in ", out);
        stackring_top_print_text(rank->call, out);
        fputc(')', out);
    }
    fputc('\n', out);
}

char *stackring_weight_text(uint64_t weight, uint32_t unit, char *buffer, size_t size)
{
    static const char *const times[] = {"ns", "us", "ms", "s"};
    static const char *const sizes[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    bool is_time = unit == STACKRING_UNIT_NANOSECONDS;
    size_t power = 0, powers = is_time ? ARRAY_SIZE(times) : ARRAY_SIZE(sizes);
    double value = (double)weight;

    if (!is_time && unit != STACKRING_UNIT_BYTES) {
        snprintf(buffer, size, "%" PRIu64, weight);
        return buffer;
    }
    for (; value >= 999.5 && power + 1 < powers; power++)
        value /= is_time ? 1000 : 1024;
    snprintf(buffer, size, "%.*f %s",
             !power || value >= 99.95 ? 0
             : value >= 9.995         ? 1
                                      : 2,
             value, is_time ? times[power] : sizes[power]);
    return buffer;
}
