/* The command that is profiled. It is forked early and held, so that it can be made a target. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct child {
    pid_t pid; /* 0 if there is none, or it has been waited for */
    int channel;
    const char *name;
    int status;  /* as a shell would give it */
    bool adopts; /* its orphans become this process's children, which has no others */
};

/*
 * `streams` has a descriptor for each of its standard ones, or 0 to leave that as it is. These say
 * what went wrong.
 */
bool child_hold(struct child *child, char **command, const int streams[3]);
bool child_release(struct child *child);

/* Call this before child_hold() if its descendants may have to be ended. */
void child_adopt_orphans(struct child *child);

/* These do not wait. One that is still held is not running. */
bool child_has_exited(struct child *child);
bool child_is_running(struct child *child);

/*
 * Ends it if it is still running, and waits. `signal_number` is tried first; 0 for none. With
 * `ends_descendants`, the same goes for all that it has started.
 */
void child_finish(struct child *child, int signal_number, bool ends_descendants);
