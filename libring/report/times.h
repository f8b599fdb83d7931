/* Where a profile's observations lie in time, for the formats that draw a timeline. */
#pragma once

#include "base/minmax.h"
#include "libring/report/format.h"

static inline bool observation_is_wait(const struct observation *observation)
{
    return observation->since_ns != NOT_A_WAIT;
}

/* The time from which a report's `from_ns` and `until_ns` count. */
static inline uint64_t coverage_origin(const struct report_coverage *coverage)
{
    return coverage->header ? coverage->header->time_ns : 0;
}

/* A wait that began before the report's `from_ns` has only the rest of its weight. */
static inline uint64_t observation_start(const struct stackring_report *report,
                                         const struct observation *observation)
{
    return observation_is_wait(observation)
               ? MAX(observation->since_ns, stackring_report_from(report->whole ?: report))
               : observation->time_ns;
}
