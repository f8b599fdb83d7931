/* What record does with an output whose name, such as x.html, asks for a report. */
#pragma once

#include "cli/plan.h"

/* Runs the plan, and writes its report in place of a capture. Returns the exit status. */
int record_report(struct plan *plan, const char *path, const char *format);
