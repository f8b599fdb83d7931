/*
 * Conventions of the whole interface.
 *
 * A call that can fail returns a negative errno value and, if `error` is not NULL, fills it in.
 * An option struct starts with its own size; zero in any other field selects the default, and a
 * NULL struct selects all defaults. A handle may be used by one thread at a time, and closing
 * NULL does nothing. The library never prints, exits or installs a signal handler, and a write to
 * a closed pipe gives -EPIPE, not a signal.
 *
 * After fork(), the child may close the handles that it has inherited, which does not disturb the
 * parent, and open its own. It cannot use a sampler, a writer or a server of the parent's.
 */
#ifndef STACKRING_ERROR_H
#define STACKRING_ERROR_H

#include <stackring/version.h>

struct stackring_error {
    int code;          /* what the call returned */
    char message[508]; /* one printable line: the cause, then the remedy */
};

#endif
