/* Adds up the samples that are alike, by their records alone. All zeros is empty. */
#pragma once

#include "base/interner.h"

#include <stackring/relay.h>

struct sums {
    VECTOR(struct stackring_sum) all;
    struct interner keys; /* of those from `first` on */
    size_t first;
    word_vector key;
};

/* Returns 1 if the sample starts a new sum, 0 if it does not, or -ENOMEM. */
int stackring_sums_add(struct sums *sums, const struct stackring_sample *sample);

/* Takes any other record. After some, the same ids no longer mean the same. */
void stackring_sums_note(struct sums *sums, const struct stackring_record *record);

/* Empties it. What `all` points to stays valid until the next sample. */
void stackring_sums_clear(struct sums *sums);

void stackring_sums_free(struct sums *sums);
