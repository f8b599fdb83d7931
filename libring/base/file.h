/* Descriptors and small files. */
#pragma once

#include "libring/base/vector.h"

#include <sys/stat.h>
#include <unistd.h>

static inline void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline uint64_t timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/*
 * Opens a regular file to read. Anything else, such as a FIFO or a device, gives -ENOEXEC without
 * having been opened. Returns the descriptor or a negative errno value.
 */
__attribute__((format(printf, 1, 2))) int stackring_open_regular(const char *format, ...);

/* The same for a path within `root`, a directory that neither links nor ".." can lead out of. */
int stackring_open_inside(int root, const char *path, bool follow_last_link);

/* Reads the start of a file of /proc or /sys into a C string. Returns its length or -errno. */
ssize_t stackring_read_small(const char *path, char *buffer, size_t size);

/* The number that such a file holds, or `otherwise`. */
long stackring_read_number(const char *path, long otherwise);
