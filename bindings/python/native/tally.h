/* Sums samples that are alike, so that Python need only see the first of each row. */
#pragma once

#include <stackring/reader.h>

struct tally;

/* `stack` is the same number for the same stack. Returns 1 for a new row, 0, or -ENOMEM. */
int tally_add(struct tally *tally, const struct stackring_sample *sample, uint64_t stack);
