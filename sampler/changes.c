#include "sampler/changes.h"

#include "base/file.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <time.h>

enum {
    MOST_CHANGES = 1 << 16 /* that wait in a queue */
};

/* NULL when out of memory. */
static void *keep(struct stackring_change *change, void *copy)
{
    if (copy && vector_push(&change->copies, copy))
        return copy;
    free(copy);
    return NULL;
}

static bool copy_text(struct stackring_change *change, const char **text)
{
    return !*text || (*text = keep(change, strdup(*text)));
}

/* A descriptor that is not open becomes -1, which whatever uses it refuses in its own words. */
static int copy_fd(struct stackring_change *change, int *fd, struct stackring_error *error)
{
    if (!vector_reserve(&change->fds, 1))
        return fail_no_memory(error);
    *fd = fcntl(*fd, F_DUPFD_CLOEXEC, 0);
    change->fds.items[change->fds.count++] = *fd;
    return *fd < 0 && errno != EBADF
               ? fail(error, errno, "cannot keep a descriptor: %m; raise ulimit -n")
               : 0;
}

static int copy_target(struct stackring_change *change, struct stackring_error *error)
{
    struct stackring_target_options *target = &change->target;
    /* Too many are refused by their number alone. */
    size_t count = target->label_count > STACKRING_MAX_LABELS ? 0 : target->label_count;
    const char **labels = keep(change, calloc(count + 1, sizeof *labels));

    target->cgroup = target->kind == STACKRING_TARGET_CGROUP ? target->cgroup : NULL;

    bool fits = labels && copy_text(change, &target->cgroup) &&
                copy_text(change, &target->pattern) && copy_text(change, &target->program);

    for (size_t i = 0; fits && i < count; i++) {
        labels[i] = target->labels[i];
        fits = copy_text(change, &labels[i]);
    }
    target->labels = labels;
    if (!fits)
        return fail_no_memory(error);
    return target->flags & STACKRING_TARGET_PIDFD ? copy_fd(change, &target->pid, error) : 0;
}

static int copy_connection(struct stackring_change *change, struct stackring_error *error)
{
    struct stackring_connection *connection = &change->connection;

    if (!copy_text(change, &connection->name))
        return fail_no_memory(error);
    return copy_fd(change, &connection->program_fd, error)
               ?: copy_fd(change, &connection->asked_fd, error)
               ?: copy_fd(change, &connection->walker_fd, error);
}

static int copy_options(struct stackring_change *change, const void *given,
                        struct stackring_error *error)
{
    switch (change->kind) {
    case CHANGE_TARGET:
        return stackring_options_read(&change->target, sizeof change->target, given, error)
                   ?: copy_target(change, error);
    case CHANGE_EVENT:
        return stackring_options_read(&change->event, sizeof change->event, given, error)
                   ?: (copy_text(change, &change->event.name) ? 0 : fail_no_memory(error));
    default:
        return stackring_options_read(&change->connection, sizeof change->connection, given, error)
                   ?: copy_connection(change, error);
    }
}

int stackring_change_create(enum host_change_kind kind, const void *options,
                            struct stackring_change **created, struct stackring_error *error)
{
    struct stackring_change *change = malloc(sizeof *change);

    *created = NULL;
    if (!change)
        return fail_no_memory(error);
    *change = (struct stackring_change){.kind = kind,
                                        .owner = getpid(),
                                        .lock = PTHREAD_MUTEX_INITIALIZER,
                                        .has_changed = PTHREAD_COND_INITIALIZER,
                                        .holders = 1,
                                        .done_fd = -1,
                                        .result = -EINPROGRESS};

    int result = copy_options(change, options, error);

    if (result < 0)
        stackring_change_close(change);
    else
        *created = change;
    return result;
}

static void free_copies(struct stackring_change *change)
{
    vector_for_each (copy, &change->copies)
        free(*copy);
    vector_for_each (fd, &change->fds)
        close_fd(fd);
    vector_free(&change->copies);
    vector_free(&change->fds);
}

void stackring_change_close(struct stackring_change *change)
{
    /* In a forked child, its lock may be held by a thread that is not there. */
    if (!change || change->owner != getpid())
        return;
    pthread_mutex_lock(&change->lock);

    bool is_last = --change->holders == 0;

    pthread_mutex_unlock(&change->lock);
    if (!is_last)
        return;
    free_copies(change);
    close_fd(&change->done_fd);
    free(change);
}

bool stackring_changes_push(struct change_queue *queue, struct stackring_change *change)
{
    if (queue->count == MOST_CHANGES)
        return false;
    change->holders++;
    *(queue->count++ ? &queue->last->next : &queue->first) = change;
    queue->last = change;
    return true;
}

struct stackring_change *stackring_changes_pop(struct change_queue *queue)
{
    struct stackring_change *change = queue->first;

    if (change) {
        queue->first = change->next;
        queue->count--;
    }
    return change;
}

void stackring_change_finish(struct stackring_change *change, int result,
                             const struct stackring_error *error)
{
    free_copies(change);
    pthread_mutex_lock(&change->lock);
    change->result = result;
    if (result < 0)
        change->error = *error;
    if (change->done_fd >= 0)
        eventfd_write(change->done_fd, 1);
    pthread_cond_broadcast(&change->has_changed);
    pthread_mutex_unlock(&change->lock);
    stackring_change_close(change);
}

int stackring_change_fd(struct stackring_change *change, struct stackring_error *error)
{
    if (change->owner != getpid())
        return fail_forked(error);
    pthread_mutex_lock(&change->lock);
    if (change->done_fd < 0)
        change->done_fd = eventfd(change->result != -EINPROGRESS, EFD_CLOEXEC | EFD_NONBLOCK);

    int fd = change->done_fd < 0
                 ? fail(error, errno, "cannot make a descriptor to poll: %m; raise ulimit -n")
                 : change->done_fd;

    pthread_mutex_unlock(&change->lock);
    return fd;
}

int stackring_change_wait(struct stackring_change *change, int timeout_ms,
                          struct stackring_error *error)
{
    if (change->owner != getpid())
        return fail_forked(error);

    uint64_t end_ns = read_clock_ns(CLOCK_MONOTONIC) + (uint64_t)timeout_ms * 1000000;
    struct timespec deadline = {(time_t)(end_ns / 1000000000), (long)(end_ns % 1000000000)};

    pthread_mutex_lock(&change->lock);
    for (int failure = !timeout_ms; !failure && change->result == -EINPROGRESS;)
        failure = timeout_ms < 0 ? pthread_cond_wait(&change->has_changed, &change->lock)
                                 : pthread_cond_clockwait(&change->has_changed, &change->lock,
                                                          CLOCK_MONOTONIC, &deadline);

    int result = change->result;

    pthread_mutex_unlock(&change->lock);
    if (result == -EINPROGRESS)
        return fail(error, EINPROGRESS, "the change is still under way; wait again");
    if (result < 0 && error)
        *error = change->error;
    return result;
}
