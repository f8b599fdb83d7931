/* The captures that make one profile, such as a rotated set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct capture_file {
    char *path;       /* "-" is standard input */
    uint64_t wall_ns; /* when it began; 0 for a pipe, which can be read only once */
    uint64_t size;    /* 0 for a pipe */
    dev_t device;
    ino_t inode;
};

/* All zeros is an empty list. */
struct captures {
    struct capture_file *files; /* from the earliest */
    size_t count;
    uint64_t size;
    char title[320];
};

/*
 * Lists the captures that `names` stand for. A folder stands for the files in it. A name that is no
 * file stands for its rotated set, NAME.000001 and so on. Without names, it is the default capture.
 * Says what went wrong.
 */
bool captures_list(struct captures *captures, char *const *names, size_t count);

/* Whether `fd` is open on one of them. */
bool captures_include(const struct captures *captures, int fd);

void captures_free(struct captures *captures);
