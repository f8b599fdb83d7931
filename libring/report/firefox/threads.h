/* The threads of a Firefox profile. Each event of each thread is one, so that none are added up. */
#pragma once

#include "libring/report/firefox/shared.h"
#include "libring/report/format.h"

/* The clock's samples are counted, as long as they all stand for the same time. */
static inline bool firefox_counts_samples(const struct profile *profile,
                                          const struct profile_event *event)
{
    return strcmp(profile_text(profile, event->name), "cpu") == 0 && !event->is_uneven;
}

/* Prints nanoseconds as the milliseconds that the format has, with all their digits. */
void stackring_firefox_print_time(int64_t ns, FILE *out);

/*
 * Prints the member "threads", and gives the index of the heaviest one of the first event; or
 * NO_INDEX. It sorts the profile's observations. False when out of memory.
 */
bool stackring_firefox_print_threads(struct stackring_report *report, struct firefox_tables *tables,
                                     uint64_t origin_ns, int32_t *heaviest);
