/* A reader's state. */
#pragma once

#include "libring/stream/capture.h"
#include "libring/stream/definitions.h"
#include "libring/stream/join.h"
#include "libring/stream/ring.h"

#include <sys/types.h>

struct stackring_reader {
    int fd;
    pid_t owner;
    struct ring ring;       /* one of */
    struct capture capture; /* these two */
    bool is_served;         /* `fd` is a socket that brings a byte for each wake-up */
    struct definitions definitions;
    struct joiner joiner;
    uint64_t delivered, complete, late;
    bool finished;
};

/* Keeps a duplicate of `wake_fd`, and none of the ring's own. */
int stackring_reader_open_served(const struct stackring_ring *ring, int wake_fd,
                                 struct stackring_reader **reader, struct stackring_error *error);
