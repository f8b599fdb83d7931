/* The standard streams, which the command inherits in whatever state its parent has left them. */
#pragma once

#include <stdio.h>

/* Call it before any other descriptor is opened, and before anything is printed. */
void streams_prepare(void);

struct sink {
    int fd;
    int error; /* of the latest write that has failed, which stdio does not keep; or 0 */
};

/*
 * A stream that writes to a descriptor, and does not close it. stdio's own drops what a
 * non-blocking pipe has no room for, and that flag is shared, so it has to stay. NULL when out of
 * memory.
 */
FILE *streams_open(struct sink *sink);
