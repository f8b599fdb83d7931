#include "libring/report/page/samples.h"

#include "libring/report/times.h"

#include <inttypes.h>

/*
 * Five bits to a character, the lowest first. A number's last character counts from ']' and the
 * others from '(', without '<'. So JSON escapes none of them, and none can end the script element.
 */
static void put_number(uint64_t number, FILE *out)
{
    for (; number >= 32; number /= 32) {
        int digit = '(' + (int)(number % 32);

        fputc_unlocked(digit + (digit >= '<'), out);
    }
    fputc_unlocked(']' + (int)number, out);
}

/* How many frames two stacks share, from the root. */
static size_t shared_depth(const uint32_t *a, size_t a_depth, const uint32_t *b, size_t b_depth)
{
    size_t shared = 0;

    while (shared < a_depth && shared < b_depth &&
           a[a_depth - 1 - shared] == b[b_depth - 1 - shared])
        shared++;
    return shared;
}

static int compare_stacks(const void *left, const void *right, void *profile)
{
    size_t a_depth, b_depth;
    const uint32_t *a = profile_stack(profile, *(const uint32_t *)left, &a_depth);
    const uint32_t *b = profile_stack(profile, *(const uint32_t *)right, &b_depth);
    size_t shared = shared_depth(a, a_depth, b, b_depth);

    if (shared == a_depth || shared == b_depth)
        return COMPARE(a_depth, b_depth);
    return COMPARE(a[a_depth - 1 - shared], b[b_depth - 1 - shared]);
}

/*
 * Each stack: how many frames it shares with the one before, how many more it has, and those, from
 * the root. Sorted, the stacks spell out each node of the tree once. `places` gets their order.
 */
static void print_stacks(struct profile *profile, uint32_t *order, uint32_t *places, FILE *out)
{
    size_t count = 0, nodes = 0, previous_depth = 0;
    const uint32_t *previous = NULL;

    /* Memory that has been released leaves rows without samples. */
    for (size_t row = 0; row < profile->counts.count; row++) {
        uint32_t stack = profile_row(profile, row)->stack;

        if (profile->counts.items[row] && !places[stack]) {
            places[stack] = 1;
            order[count++] = stack;
        }
    }
    qsort_r(order, count, sizeof *order, compare_stacks, profile);
    fputs(",\n\"stacks\":{\"text\":\"", out);
    for (uint32_t i = 0; i < count; i++) {
        size_t depth;
        const uint32_t *frames = profile_stack(profile, order[i], &depth);
        size_t shared = shared_depth(frames, depth, previous, previous_depth);

        put_number(shared, out);
        put_number(depth - shared, out);
        for (size_t level = depth - shared; level--;)
            put_number(frames[level], out);
        nodes += depth - shared;
        places[order[i]] = i;
        previous = frames;
        previous_depth = depth;
    }
    fprintf(out, "\",\"count\":%zu,\"nodes\":%zu}", count, nodes);
}

static int compare_times(const void *left, const void *right, void *report)
{
    const struct observation *a = left, *b = right;

    return a->row != b->row ? COMPARE(a->row, b->row)
                            : COMPARE(observation_start(report, a), observation_start(report, b));
}

/*
 * Keeps the observations that the timeline can place, by row and then by time. One that others have
 * joined stands for unknown times, and the page says how much those weigh.
 */
static void sort_times(struct stackring_report *report)
{
    struct profile *profile = &report->profile;
    size_t kept = 0;

    vector_for_each (observation, &profile->observations)
        if (observation->samples == 1 && !report->has_baseline)
            profile->observations.items[kept++] = *observation;
    profile->observations.count = kept;
    if (kept)
        qsort_r(profile->observations.items, kept, sizeof(struct observation), compare_times,
                report);
}

/*
 * Twice the number of times, plus one if all are instants of the row's mean weight. Then each one's
 * distance from the one before, and unless that one was added, whether it is a wait, and its
 * weight.
 */
static void print_times(const struct stackring_report *report, size_t first, size_t end,
                        uint64_t mean, uint64_t previous_ns)
{
    const struct observation *times = report->profile.observations.items;
    bool is_plain = true;

    for (size_t i = first; i < end; i++)
        is_plain &= !observation_is_wait(&times[i]) && times[i].weight == mean;
    put_number(2 * (end - first) + is_plain, report->out);
    for (size_t i = first; i < end; i++) {
        uint64_t start_ns = observation_start(report, &times[i]);

        put_number(start_ns - previous_ns, report->out);
        previous_ns = start_ns;
        if (!is_plain) {
            put_number(observation_is_wait(&times[i]), report->out);
            put_number(times[i].weight, report->out);
        }
    }
}

/*
 * Each row: its context, stack and count; its weight plus one, or 0 if its samples weigh what those
 * of the row before did; and its times.
 */
static void print_rows(const struct stackring_report *report, const uint32_t *places,
                       uint64_t origin_ns)
{
    const struct profile *profile = &report->profile;
    uint64_t earliest_ns = origin_ns, mean = 0;
    size_t printed = 0, end = 0;
    FILE *out = report->out;

    vector_for_each (observation, &profile->observations)
        earliest_ns = MIN(earliest_ns, observation_start(report, observation));
    fputs(",\n\"rows\":{\"text\":\"", out);
    for (size_t row = 0; row < profile->counts.count; row++) {
        uint64_t count = profile->counts.items[row], weight = profile->weights.items[row];
        size_t first = end;

        while (end < profile->observations.count && profile->observations.items[end].row == row)
            end++;
        if (!count)
            continue;
        put_number(profile_row(profile, row)->context, out);
        put_number(places[profile_row(profile, row)->stack], out);
        put_number(count, out);
        put_number(weight / count == mean && !(weight % count) ? 0 : MAX(weight, weight + 1), out);
        mean = weight / count;
        print_times(report, first, end, mean, earliest_ns);
        printed++;
    }
    fprintf(out, "\",\"count\":%zu,\"timeCount\":%zu,\"earliest\":%" PRId64 "}", printed, end,
            (int64_t)(earliest_ns - origin_ns));
}

bool stackring_page_print_samples(struct stackring_report *report, uint64_t origin_ns)
{
    size_t stacks = report->profile.stacks.entries.count;
    uint32_t *order = calloc(2 * stacks + 1, sizeof *order);

    if (!order)
        return false;
    print_stacks(&report->profile, order, order + stacks, report->out);
    sort_times(report);
    print_rows(report, order + stacks, origin_ns);
    free(order);
    return true;
}
