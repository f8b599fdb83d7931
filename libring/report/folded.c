/* "root;caller;leaf COUNT", hottest first: the input of flame graph tools. */
#include "libring/report/format.h"

#include <inttypes.h>

static bool finish(struct stackring_report *report)
{
    const struct profile *profile = &report->profile;
    uint32_t *order = stackring_profile_rank(profile->counts.items, profile->counts.count);

    if (!order)
        return false;
    for (size_t i = 0; i < profile->counts.count; i++) {
        size_t depth;
        const uint32_t *names = profile_stack(profile, profile_row(profile, order[i])->stack, &depth);

        while (depth--) {
            fputs_unlocked(profile_name(profile, names[depth]), report->out);
            fputc_unlocked(depth ? ';' : ' ', report->out);
        }
        fprintf(report->out, "%" PRIu64 "\n", profile->counts.items[order[i]]);
    }
    free(order);
    return true;
}

const struct report_format stackring_format_folded = {"folded", stackring_report_aggregate, finish};
