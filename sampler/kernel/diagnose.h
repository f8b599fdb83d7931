/* Explains why the kernel refused. */
#pragma once

#include "libring/base/error.h"

/* Fails with the likeliest cause and its remedy. `action` follows "cannot"; `log` may be empty. */
int stackring_diagnose(const char *action, int code, const char *log,
                       struct stackring_error *error);
