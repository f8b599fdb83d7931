/*
 * The invoker is the user who ran sudo. A file that this user could have made is opened with this
 * user's rights, so that it is theirs and they need no sudo to read it. Nothing is ever handed over
 * with chown(): that would let them own a file in a place where they may not create one.
 */
#pragma once

#include <sys/types.h>

/* open() as the invoker, if there is one and it is allowed; otherwise as this process. */
int invoker_open(const char *path, int flags, mode_t mode);
