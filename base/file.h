/* Helpers that close, compare and wait for descriptors, and read small files. */
#pragma once

#include "base/clock.h"
#include "base/vector.h"

#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static inline void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

struct fd_path {
    char text[40];
};

/* For calls that take only a path. */
static inline struct fd_path path_of_fd(int fd)
{
    struct fd_path path;

    snprintf(path.text, sizeof path.text, "/proc/thread-self/fd/%d", fd);
    return path;
}

/* Waits until a descriptor that has answered EAGAIN is ready for `events`, or has an error. */
void stackring_wait_for(int fd, short events);

/* Reads the start of a file of /proc or /sys into a C string. Returns its length or -errno. */
ssize_t stackring_read_small(const char *path, char *buffer, size_t size);

/* The number that such a file holds, or `otherwise`. */
long stackring_read_number(const char *path, long otherwise);
