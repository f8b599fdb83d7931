/* A report that is split by a label has a report of its own for each of the label's values. */
#include "libring/report/format.h"
#include "libring/report/labels.h"

enum {
    MAX_PARTS = 1024
};

/* It covers the same time as the whole, and has the same totals. */
static struct stackring_report *open_part(struct stackring_report *whole)
{
    struct stackring_report *part = malloc(sizeof *part);

    if (!part)
        return NULL;
    *part = (struct stackring_report){.format = whole->format,
                                      .options = whole->options,
                                      .whole = whole,
                                      .profile.detail = whole->profile.detail,
                                      .profile.has_lines = whole->profile.has_lines,
                                      .profile.has_times = whole->profile.has_times};
    if (stackring_spool_open(part))
        return part;
    stackring_report_close(part);
    return NULL;
}

struct stackring_report *stackring_report_part_for(struct stackring_report *whole,
                                                   const struct stackring_sample *sample)
{
    const char *key = whole->options.split_by;
    struct label_list list;

    if (!key)
        return whole;
    stackring_labels_list(whole->reader, sample, &list);

    const char *value = stackring_labels_find(&list, key, strlen(key)) ?: "";
    int index = stackring_interned_id(&whole->part_values, value, strlen(value));

    if (index < 0 && whole->parts.count >= MAX_PARTS)
        index = stackring_interned_id(&whole->part_values, value = "", 0);
    if (index >= 0)
        return whole->parts.items[index].report;

    struct stackring_report *part = vector_reserve(&whole->parts, 1) ? open_part(whole) : NULL;

    if (!part || stackring_intern(&whole->part_values, value, strlen(value)) < 0) {
        stackring_report_close(part);
        return NULL;
    }
    whole->parts.items[whole->parts.count++] = (struct part){.report = part};
    return part;
}

void stackring_report_part_describe(struct stackring_report *whole, struct part *part)
{
    part->public.value = interned_bytes(&whole->part_values, (size_t)(part - whole->parts.items));
    part->public.bytes = stackring_report_output(part->report, &part->public.size);
    part->public.samples = part->report->coverage.samples;
    part->public.start_ns = stackring_report_period(part->report).start_ns;
}

const struct stackring_report_part *stackring_report_part(const struct stackring_report *report,
                                                          size_t index)
{
    if (index < report->requests.count)
        return &report->requests.items[index].public;
    return index < report->parts.count && report->parts.items[index].public.value
               ? &report->parts.items[index].public
               : NULL;
}
