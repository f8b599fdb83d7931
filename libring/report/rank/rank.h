/* Ranks the functions, lines and instructions of a profile whose frames are source_frames. */
#pragma once

#include "libring/report/format.h"

/* What a row of a ranking has gathered on one side of a comparison. */
struct tally {
    uint64_t self, total;
    double self_variance, total_variance;
};

/* A row of the profile, with the frame that is held responsible for its weight. */
struct blamed_stack {
    const uint32_t *frames; /* leaf first */
    size_t depth;
    size_t level; /* of that frame */
    size_t call;  /* the level of what it has called; `level` if it is the leaf */
};

static inline const struct source_frame *source_frame(const struct profile *profile, uint32_t id)
{
    return interned_bytes(&profile->frames, id);
}

/* blame.c */
struct blamed_stack stackring_blame(const struct profile *profile, size_t row);

/*
 * find.c: sets the element of `is_match` for each frame of the function that a user means by
 * `query`, and gives its name. Fails if there is none, or several. `is_match` may be NULL.
 */
int stackring_rank_find(const struct profile *profile, const char *query, bool *is_match,
                        const char **name, struct stackring_error *error);

/* noise.c: how much the weight of a row of the profile would vary between equal runs. */
double stackring_row_variance(const struct profile *profile, size_t row);

/* One function's weight and its variance on both sides, or those of the whole event. */
struct pair_of_weights {
    double weight[2], variance[2]; /* the baseline first */
};

/* How a comparison of one event goes. */
struct noise_model {
    bool is_absolute;
    bool is_steady;   /* the event is a clock, so chance decides only how its total is shared out */
    double drifts[2]; /* the variance of each side's total between equal runs, as a fraction of its
                         square */
};

struct noise_model stackring_noise_model(const struct stackring_report *report, uint32_t event);

struct stackring_change stackring_judge_change(const struct noise_model *model,
                                               struct pair_of_weights part,
                                               struct pair_of_weights whole);
