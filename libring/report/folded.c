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

static void print_row(const struct profile *profile, uint32_t row, FILE *out)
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
    fprintf(out, "%" PRIu64 "\n", value_of(profile, event, row));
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
                print_row(profile, order[i], report->out);
    free(order);
    return true;
}

const struct report_format stackring_format_folded = {"folded", stackring_report_aggregate, finish};
