/* The hottest functions and stacks, for a person at a terminal. */
#include "libring/report/format.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    DEFAULT_LIMIT = 20,
    NAME_WIDTH = 110,
    LEAF_FRAMES = 8, /* a deeper stack shows these, */
    ROOT_FRAMES = 4, /* and these */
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
    double complete = (double)(uint64_t)(10 * percent(report->ends[STACKRING_END_COMPLETE], report->samples));

    fprintf(report->out, "%" PRIu64 " samples, %.1f%% complete, %" PRIu64 " lost\n",
            report->samples, complete / 10, stackring_report_totals(report).lost);
    for (unsigned end = STACKRING_END_COMPLETE + 1; end < ARRAY_SIZE(report->ends); end++)
        if (report->ends[end])
            fprintf(report->out, "  %" PRIu64 " ended in %s\n", report->ends[end],
                    end_name(end));
}

static bool print_functions(const struct stackring_report *report, uint64_t samples, size_t limit)
{
    const struct profile *profile = &report->profile;
    size_t count = profile->frames.entries.count;
    uint64_t *self = calloc(3 * count + 1, sizeof *self);

    if (!self)
        return false;

    /* `counted` keeps a recursive function from counting twice in one stack. */
    uint64_t *total = self + count, *counted = total + count;

    for (size_t stack = 0; stack < profile->counts.count; stack++) {
        size_t depth;
        const uint32_t *names = profile_stack(profile, profile_row(profile, stack)->stack, &depth);

        self[names[0]] += profile->counts.items[stack];
        for (size_t level = 0; level < depth; level++) {
            if (counted[names[level]] != stack + 1)
                total[names[level]] += profile->counts.items[stack];
            counted[names[level]] = stack + 1;
        }
    }

    uint32_t *order = stackring_profile_rank(self, count);
    bool ranked = order;

    fputs("\n   self   total  function\n", report->out);
    for (size_t i = 0; ranked && i < MIN(count, limit) && self[order[i]]; i++) {
        fprintf(report->out, "%6.1f%% %6.1f%%  ", percent(self[order[i]], samples),
                percent(total[order[i]], samples));
        print_name(profile_name(profile, order[i]), report->out);
    }
    free(order);
    free(self);
    return ranked;
}

static void print_stack(const struct stackring_report *report, uint32_t stack, uint64_t samples)
{
    size_t depth;
    const uint32_t *names = profile_stack(&report->profile, profile_row(&report->profile, stack)->stack, &depth);

    fprintf(report->out, "%6.1f%%  ", percent(report->profile.counts.items[stack], samples));
    for (size_t level = 0; level < depth; level++) {
        if (level == LEAF_FRAMES && depth > LEAF_FRAMES + ROOT_FRAMES + 1) {
            fprintf(report->out, "%11s(%zu more frames)\n", "", depth - LEAF_FRAMES - ROOT_FRAMES);
            level = depth - ROOT_FRAMES;
        }
        fprintf(report->out, "%*s", level ? 11 : 0, "");
        print_name(profile_name(&report->profile, names[level]), report->out);
    }
}

static bool print_stacks(const struct stackring_report *report, uint64_t samples, size_t limit)
{
    const word_vector *counts = &report->profile.counts;
    uint32_t *order = stackring_profile_rank(counts->items, counts->count);

    if (!order)
        return false;
    fputs("\n  share  stack, leaf first\n", report->out);
    for (size_t i = 0; i < MIN(counts->count, limit); i++)
        print_stack(report, order[i], samples);
    free(order);
    return true;
}

static bool finish(struct stackring_report *report)
{
    size_t limit = report->options.limit ? report->options.limit : DEFAULT_LIMIT;

    print_summary(report);
    return report->samples == 0 || (print_functions(report, report->samples, limit) &&
                                     print_stacks(report, report->samples, (limit + 3) / 4));
}

const struct report_format stackring_format_top = {"top", stackring_report_aggregate, finish};
