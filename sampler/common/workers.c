#include "sampler/common/workers.h"

#include "base/thread.h"

#include <sys/eventfd.h>

static void append(struct job **list, struct job *job)
{
    while (*list)
        list = &(*list)->next;
    job->next = NULL;
    *list = job;
}

static bool suits(const struct worker *worker, const struct job *job)
{
    return (job->weight == CLOSING_JOB) == (worker->most_weight == CLOSING_JOB) &&
           job->weight <= worker->most_weight;
}

static struct job *take(struct job **list)
{
    struct job *job = *list;

    if (job)
        *list = job->next;
    return job;
}

/* Takes the first job that suits the worker and holds no less, or returns NULL. */
static struct job *take_for(const struct worker *worker, struct job **list, size_t least_held)
{
    while (*list && (!suits(worker, *list) || (*list)->held < least_held))
        list = &(*list)->next;
    return take(list);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct workers *workers = worker->all;

    pthread_mutex_lock(&workers->lock);
    while (!workers->is_stopping) {
        struct job *job = take_for(worker, &workers->waiting, workers->held > workers->most_held);

        worker->is_busy = job;
        if (!job) {
            pthread_cond_wait(&worker->has_work, &workers->lock);
            continue;
        }
        workers->held -= job->held;
        pthread_mutex_unlock(&workers->lock);
        job->run(job);
        pthread_mutex_lock(&workers->lock);
        workers->held += job->held;
        append(&workers->done, job);
        eventfd_write(workers->wake_fd, 1);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

int stackring_workers_start(struct workers *workers, int wake_fd, struct stackring_error *error)
{
    static const uint64_t most_weights[WORKERS] = {LIGHT_JOB, MEDIUM_JOB, CLOSING_JOB - 1,
                                                   CLOSING_JOB};

    *workers = (struct workers){.wake_fd = wake_fd, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (; workers->started < WORKERS; workers->started++) {
        struct worker *worker = &workers->each[workers->started];

        *worker = (struct worker){workers, .has_work = PTHREAD_COND_INITIALIZER,
                                  .most_weight = most_weights[workers->started]};

        int result = stackring_thread_start(&worker->thread, "stackring-work", work, worker, error);

        if (result < 0)
            return result;
    }
    return 0;
}

void stackring_workers_stop(struct workers *workers)
{
    if (workers->started == 0)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->is_stopping = true;
    for (size_t i = 0; i < workers->started; i++)
        pthread_cond_signal(&workers->each[i].has_work);
    pthread_mutex_unlock(&workers->lock);
    while (workers->started)
        pthread_join(workers->each[--workers->started].thread, NULL);
    for (struct job *job; (job = take(&workers->waiting) ?: take(&workers->done));)
        job->free(job);
}

void stackring_workers_submit(struct workers *workers, struct job *job, void *owner)
{
    job->owner = owner;
    pthread_mutex_lock(&workers->lock);
    append(&workers->waiting, job);
    workers->held += job->held;
    for (struct worker *worker = workers->each; worker < workers->each + WORKERS; worker++) {
        if (!worker->is_busy && suits(worker, job)) {
            worker->is_busy = true;
            pthread_cond_signal(&worker->has_work);
            break;
        }
    }
    pthread_mutex_unlock(&workers->lock);
}

void stackring_workers_collect(struct workers *workers, size_t most_held)
{
    size_t held = 0;

    pthread_mutex_lock(&workers->lock);

    struct job *done = workers->done;

    workers->done = NULL;
    workers->most_held = most_held;
    pthread_mutex_unlock(&workers->lock);
    if (!done)
        return;
    for (struct job *job; (job = take(&done));) {
        held += job->held;
        job->finish(job);
    }
    pthread_mutex_lock(&workers->lock);
    workers->held -= held;
    /* Some may have passed over a job while too much was held. */
    for (size_t i = 0; workers->waiting && i < WORKERS; i++)
        pthread_cond_signal(&workers->each[i].has_work);
    pthread_mutex_unlock(&workers->lock);
}
