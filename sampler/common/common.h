/* What every part of a sampler is given: its options, and ways to report a lack and to ask for a
 * turn. */
#pragma once

#include "libring/elf/elf.h"
#include "sampler/common/log.h"
#include "sampler/common/options.h"
#include "unwind/host.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct common {
    struct stackring_sampler_options options; /* with the defaults filled in */
    struct shares shares;
    int epoll_fd; /* the sampler gets a turn when any descriptor in it is ready */
    int wake_fd;  /* an eventfd in that: a job has run, or a turn has left work behind */
    bool is_closing;
    /*
     * Only the sampler's thread changes the parts. Where a host's thread reads one too, or leaves a
     * request in it, both hold this lock. Neither ever waits for anything while it does.
     */
    pthread_mutex_t host_lock;
    /*
     * An allocation failed where no caller could be told. Whatever it was for has been dropped or
     * counted as lost, and the turn ends with a warning.
     */
    bool out_of_memory;
};

/* Evaluates an expression under `host_lock`, and yields its value. */
#define UNDER_HOST_LOCK(common, ...)                                                               \
    ({                                                                                             \
        pthread_mutex_lock(&(common)->host_lock);                                                  \
        __auto_type value_ = (__VA_ARGS__);                                                        \
        pthread_mutex_unlock(&(common)->host_lock);                                                \
        value_;                                                                                    \
    })

/* `if (!allocated(common, pointer))` takes note of a failure, and passes the result on. */
static inline bool allocated(struct common *common, bool succeeded)
{
    common->out_of_memory |= !succeeded;
    return succeeded;
}

static inline void wake_sampler(const struct common *common)
{
    eventfd_write(common->wake_fd, 1);
}

/* Opens a file whose symbols a poll is to look through. */
static inline int open_elf(const struct common *common, struct elf_file *file, int fd,
                           const char *name, struct stackring_error *error)
{
    return stackring_elf_open(file, fd, work_room(&common->shares, WORK_INSPECT), name, error);
}
