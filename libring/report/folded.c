/* "root;caller;leaf VALUE", hottest first: the input of flame graph tools. */
#include "libring/report/format.h"

#include <inttypes.h>

/* The clock's samples are customarily counted. At several rates, one counts as so many of the
 * fastest. */
static uint64_t value_of(const struct profile *profile, const struct profile_event *event,
                         uint32_t row)
{
    uint64_t weight = profile->weights.items[row], least = event->least_weight;

    if (strcmp(profile_text(profile, event->name), "cpu") != 0)
        return weight;
    return event->is_uneven ? weight / least + (weight % least > least / 2)
                            : profile->counts.items[row];
}

static void print_stack(const struct profile *profile, uint32_t row, FILE *out)
{
    const struct profile_event *event =
        &profile->events.items[profile_context(profile, row)->event];
    size_t depth;
    const uint32_t *names = profile_stack(profile, profile_row(profile, row)->stack, &depth);

    if (profile->events.count > 1)
        fprintf(out, "[%s];", profile_text(profile, event->name));
    while (depth--) {
        fputs_unlocked(profile_name(profile, names[depth]), out);
        fputc_unlocked(depth ? ';' : ' ', out);
    }
}

/* The row that has the same stack on the other side of a comparison; negative if there is none. */
static int counterpart(const struct profile *profile, uint32_t row)
{
    struct profile_context context = *profile_context(profile, row);

    context.is_baseline = !context.is_baseline;

    int id = stackring_interned_id(&profile->contexts, &context, sizeof context);
    struct profile_row other = {(uint32_t)id, profile_row(profile, row)->stack};

    id = id < 0 ? id : stackring_interned_id(&profile->rows, &other, sizeof other);
    return id >= 0 && profile->counts.items[id] ? id : -1;
}

/* A comparison has both values on each line, the baseline's first, as flamegraph.pl takes them. */
static void print_row(const struct stackring_report *report, uint32_t row)
{
    const struct profile *profile = &report->profile;
    const struct profile_context *context = profile_context(profile, row);
    const struct profile_event *event = &profile->events.items[context->event];
    int other = report->has_baseline ? counterpart(profile, row) : -1;

    if (context->is_baseline && other >= 0)
        return;
    print_stack(profile, row, report->out);
    if (report->has_baseline && !context->is_baseline)
        fprintf(report->out, "%" PRIu64 " ",
                other < 0 ? 0 : value_of(profile, event, (uint32_t)other));
    fprintf(report->out, "%" PRIu64 "%s\n", value_of(profile, event, row),
            context->is_baseline ? " 0" : "");
}

static bool finish(struct stackring_report *report)
{
    const struct profile *profile = &report->profile;
    uint32_t *order = stackring_profile_rank(profile->weights.items, profile->weights.count);

    if (!order)
        return false;
    for (uint32_t event = 0; event < profile->events.count; event++)
        for (size_t i = 0; i < profile->counts.count; i++)
            if (profile_context(profile, order[i])->event == event &&
                profile->counts.items[order[i]])
                print_row(report, order[i]);
    free(order);
    return true;
}

const struct report_format stackring_format_folded = {"folded", stackring_report_aggregate, finish,
                                                      .compares = true};
