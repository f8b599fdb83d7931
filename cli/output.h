/* An output file that keeps its old contents until the command is sure to have new ones. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct output {
    const char *path; /* "-" is standard output */
    int fd;
    mode_t mode;
    bool is_provisional; /* created by us, and not yet committed to */
};

/* These say what went wrong. */
bool output_open(struct output *output, const char *path, mode_t mode);

/* Empties the file, for contents that are to be readable while they are written. */
bool output_commit(struct output *output);

/*
 * Has `convert` write what it makes of a capture to a descriptor; it returns the library's result.
 * An existing file is replaced only if that is all that the capture holds. False for any failure.
 */
bool output_convert(struct output *output, int (*convert)(void *context, int fd), void *context);

/* Whether such a result leaves all that the capture holds: one that is damaged holds less. */
bool output_is_whole(int result);

/* Whether `fd` is open on the same regular file. */
bool output_is(const struct output *output, int fd);

void output_close(struct output *output);
