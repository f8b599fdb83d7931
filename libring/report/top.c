/* The hottest functions and stacks of each event, for a person at a terminal. */
#include "libring/report/format.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    DEFAULT_LIMIT = 20,
    NAME_WIDTH = 110,
    LEAF_FRAMES = 8, /* a deeper stack shows these, */
    ROOT_FRAMES = 4, /* and these */
};

/* One event's share of the profile. */
struct section {
    const struct profile *profile;
    FILE *out;
    uint64_t *weights; /* by row; 0 in those of other events */
    uint64_t total;
    size_t limit;
};

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void print_name(const char *name, FILE *out)
{
    size_t length = strnlen(name, NAME_WIDTH);

    /* Not in the middle of a UTF-8 character. */
    while (length && (name[length] & 0xc0) == 0x80)
        length--;
    fprintf(out, "%.*s%s\n", (int)length, name, name[length] ? "..." : "");
}

static void print_summary(const struct stackring_report *report)
{
    /* Rounded down, so that 100.0 means all. */
    double complete = (double)(uint64_t)(10 * percent(report->coverage.ends[STACKRING_END_COMPLETE],
                                                      report->coverage.samples));
    struct report_totals totals = stackring_report_totals(report);
    const char *warning;
    char safe[1024];

    fprintf(report->out, "%" PRIu64 " samples, %.1f%% complete, %" PRIu64 " lost\n",
            report->coverage.samples, complete / 10, totals.lost);
    for (unsigned end = STACKRING_END_COMPLETE + 1; end < ARRAY_SIZE(report->coverage.ends); end++)
        if (report->coverage.ends[end])
            fprintf(report->out, "  %" PRIu64 " ended in %s\n", report->coverage.ends[end],
                    end_name(end));
    for (unsigned cause = 0; stackring_loss_name(cause); cause++)
        if (totals.losses[cause])
            fprintf(report->out, "  %" PRIu64 " lost as %s\n", totals.losses[cause],
                    stackring_loss_name(cause));
    report_for_each_warning (warning, report)
        fprintf(report->out, "  warning: %s\n", stackring_escape(warning, safe, sizeof safe));
}

static void print_heading(const struct section *section, const struct profile_event *event)
{
    fprintf(section->out, "\n%s: ", profile_text(section->profile, event->name));
    if (event->unit == STACKRING_UNIT_NANOSECONDS)
        fprintf(section->out, "%.3f seconds\n", (double)section->total / 1e9);
    else
        fprintf(section->out, "%" PRIu64 "%s\n", section->total,
                event->unit == STACKRING_UNIT_BYTES ? " bytes" : "");
}

static bool print_functions(const struct section *section)
{
    const struct profile *profile = section->profile;
    size_t count = profile->frames.entries.count;
    uint64_t *self = calloc(3 * count + 1, sizeof *self);

    if (!self)
        return false;

    /* `counted` keeps a recursive function from counting twice in one stack. */
    uint64_t *total = self + count, *counted = total + count;

    for (size_t row = 0; row < profile->counts.count; row++) {
        size_t depth;
        const uint32_t *names = profile_stack(profile, profile_row(profile, row)->stack, &depth);

        self[names[0]] += section->weights[row];
        for (size_t level = 0; level < depth; level++) {
            if (counted[names[level]] != row + 1)
                total[names[level]] += section->weights[row];
            counted[names[level]] = row + 1;
        }
    }

    uint32_t *order = stackring_profile_rank(self, count);
    bool ranked = order;

    fputs("\n   self   total  function\n", section->out);
    for (size_t i = 0; ranked && i < MIN(count, section->limit) && self[order[i]]; i++) {
        fprintf(section->out, "%6.1f%% %6.1f%%  ", percent(self[order[i]], section->total),
                percent(total[order[i]], section->total));
        print_name(profile_name(profile, order[i]), section->out);
    }
    free(order);
    free(self);
    return ranked;
}

static void print_stack(const struct section *section, uint32_t row)
{
    const struct profile *profile = section->profile;
    size_t depth;
    const uint32_t *names = profile_stack(profile, profile_row(profile, row)->stack, &depth);

    fprintf(section->out, "%6.1f%%  ", percent(section->weights[row], section->total));
    for (size_t level = 0; level < depth; level++) {
        if (level == LEAF_FRAMES && depth > LEAF_FRAMES + ROOT_FRAMES + 1) {
            fprintf(section->out, "%11s(%zu more frames)\n", "", depth - LEAF_FRAMES - ROOT_FRAMES);
            level = depth - ROOT_FRAMES;
        }
        fprintf(section->out, "%*s", level ? 11 : 0, "");
        print_name(profile_name(profile, names[level]), section->out);
    }
}

static bool print_stacks(const struct section *section)
{
    size_t count = section->profile->counts.count;
    uint32_t *order = stackring_profile_rank(section->weights, count);

    if (!order)
        return false;
    fputs("\n  share  stack, leaf first\n", section->out);
    for (size_t i = 0; i < MIN(count, (section->limit + 3) / 4) && section->weights[order[i]]; i++)
        print_stack(section, order[i]);
    free(order);
    return true;
}

static bool finish(struct stackring_report *report)
{
    const struct profile *profile = &report->profile;
    struct section section = {profile, report->out,
                              calloc(profile->counts.count + 1, sizeof(uint64_t)),
                              .limit = report->options.limit ?: DEFAULT_LIMIT};
    bool printed = section.weights;

    print_summary(report);
    for (size_t event = 0; printed && event < profile->events.count; event++) {
        section.total = 0;
        for (size_t row = 0; row < profile->counts.count; row++)
            section.total += section.weights[row] =
                profile_context(profile, row)->event == event ? profile->weights.items[row] : 0;
        print_heading(&section, &profile->events.items[event]);
        printed = print_functions(&section) && print_stacks(&section);
    }
    free(section.weights);
    return printed;
}

const struct report_format stackring_format_top = {"top", stackring_report_aggregate, finish};
