/* "root;caller;leaf VALUE", hottest first: the input of flame graph tools. */
#include "libring/report/format.h"

#include <inttypes.h>

static void print_row(const struct profile *profile, uint32_t row, FILE *out)
{
    const char *event =
        profile_text(profile, profile->events.items[profile_context(profile, row)->event].name);
    size_t depth;
    const uint32_t *names = profile_stack(profile, profile_row(profile, row)->stack, &depth);

    if (profile->events.count > 1)
        fprintf(out, "[%s];", event);
    while (depth--) {
        fputs_unlocked(profile_name(profile, names[depth]), out);
        fputc_unlocked(depth ? ';' : ' ', out);
    }
    /* The clock's samples are customarily counted. */
    fprintf(out, "%" PRIu64 "\n",
            (strcmp(event, "cpu") == 0 ? profile->counts : profile->weights).items[row]);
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
