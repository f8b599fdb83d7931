/*
 * Tells a change from sampling noise. A weight is a sum of samples, and varies between two runs of
 * the same program as their number does.
 */
#include "base/minmax.h"
#include "libring/report/rank/rank.h"

/* On a quiet machine, the same work takes about this much more or less time in another run. */
#define LEAST_DRIFT 0.01

/* Several runs show how much it is on the machine at hand. */
static double drift_of(double runs, double sum, double squares)
{
    double measured =
        runs > 1 && sum > 0 ? (runs * squares - sum * sum) / (runs - 1) / (sum * sum) : 0;

    return MAX(measured, LEAST_DRIFT * LEAST_DRIFT);
}

struct noise_model stackring_noise_model(const struct stackring_report *report, uint32_t index)
{
    const struct profile_event *event = &report->profile.events.items[index];
    const char *name = profile_text(&report->profile, event->name);

    return (struct noise_model){
        report->options.flags & STACKRING_REPORT_ABSOLUTE,
        strcmp(name, "cpu") == 0 || strcmp(name, "wall") == 0,
        {drift_of(report->baseline.runs, event->run_sums[0], event->run_squares[0]),
         drift_of(report->coverage.runs, event->run_sums[1], event->run_squares[1])},
    };
}

/*
 * A sample that stands for a whole period is there by chance, and its variance is the square of its
 * weight. A wait or an allocation that is longer than the period is always sampled, and only a
 * period's worth of it is held to be uncertain.
 */
double stackring_row_variance(const struct profile *profile, size_t row)
{
    const struct profile_context *context = profile_context(profile, row);
    double weight = (double)profile->weights.items[row];
    double period = (double)profile->events.items[context->event].period;
    double each = profile->counts.items[row] ? weight / (double)profile->counts.items[row] : 0;

    return weight * (context->cause != CAUSE_LEAF && period > 0 ? MIN(each, period) : each);
}

/* By Newton's method. A program that makes reports does not link the maths library. */
static double square_root(double square)
{
    double root = MAX(square, 1);

    if (!(square > 0))
        return 0;
    for (double next; (next = (root + square / root) / 2) < root;)
        root = next;
    return root;
}

/*
 * The square of the standard errors that a change must exceed. Among thousands of small functions,
 * some pass three by chance. So each gets a part of a 5% risk that is equal to its share, for which
 * z * z is about 2 ln(20 / share).
 */
static double squared_threshold(double share)
{
    double squared = 6;

    for (int halvings = 1; halvings < 40 && share * (double)(1ULL << halvings) < 1; halvings++)
        squared += 1.39;
    return MAX(squared, 9);
}

struct stackring_change stackring_judge_change(const struct noise_model *model,
                                               struct pair_of_weights part,
                                               struct pair_of_weights whole)
{
    bool is_absolute = model->is_absolute, is_steady = model->is_steady;
    double base = whole.weight[0] > 0 ? whole.weight[0] : whole.weight[1];
    double values[2] = {0}, variance = 0, largest_share = 0;

    for (int side = 0; side < 2; side++) {
        if (!(whole.weight[side] > 0))
            continue;

        double share = part.weight[side] / whole.weight[side];
        double scale = is_absolute ? base : whole.weight[side];
        /* That of the share, by the delta method, times the square of the total. */
        double of_share = (1 - share) * (1 - share) * part.variance[side] +
                          share * share * (whole.variance[side] - part.variance[side]);
        double drifting = part.weight[side] * (is_absolute ? 1 : 1 - share);
        /* Even a clock's total is a sample out at each end. */
        double edge = whole.variance[side] / whole.weight[side];

        values[side] = part.weight[side] / scale;
        variance += ((is_absolute && !is_steady ? part.variance[side] : of_share) +
                     model->drifts[side] * drifting * drifting + (is_steady ? edge * edge : 0)) /
                    (scale * scale);
        largest_share = MAX(largest_share, share);
    }
    return (struct stackring_change){values[1] - values[0],
                                     square_root(squared_threshold(largest_share) * variance)};
}
