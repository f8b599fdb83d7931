/* What the command tells its user of a stream: warnings, a live line on a terminal, and a summary.
 */
#pragma once

#include "cli/family.h"

#include <stackring/reader.h>

struct status {
    bool is_live;
    unsigned warnings;
    uint64_t ends[UINT8_MAX + 1];
};

void status_note(struct status *status, const struct stackring_reader *reader,
                 const struct stackring_record *const *records, size_t count);

/* Removes the live line. */
void status_clear(const struct status *status);

void status_summarize(const struct status *status, const struct stackring_reader *reader,
                      const char *where, struct busy_family busy);
