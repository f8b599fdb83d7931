/* The bulk of the page: its stacks, rows and times, as data.js reads them. */
#pragma once

#include "libring/report/format.h"

/* Prints the members "stacks" and "rows", and sorts the observations. False when out of memory. */
bool stackring_page_print_samples(struct stackring_report *report, uint64_t origin_ns);
