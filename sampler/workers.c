#include "sampler/workers.h"

#include "sampler/thread.h"

#include <sys/eventfd.h>

static void append(struct job **list, struct job *job)
{
    while (*list)
        list = &(*list)->next;
    job->next = NULL;
    *list = job;
}

/* Takes the first job that is no heavier, or returns NULL. */
static struct job *take(struct job **list, uint64_t most_weight)
{
    while (*list && (*list)->weight > most_weight)
        list = &(*list)->next;

    struct job *job = *list;

    if (job)
        *list = job->next;
    return job;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct workers *workers = worker->all;

    pthread_mutex_lock(&workers->lock);
    while (!workers->is_stopping) {
        struct job *job = take(&workers->waiting, worker->most_weight);

        worker->is_busy = job;
        if (!job) {
            pthread_cond_wait(&worker->has_work, &workers->lock);
            continue;
        }
        pthread_mutex_unlock(&workers->lock);
        job->run(job);
        pthread_mutex_lock(&workers->lock);
        append(&workers->done, job);
        eventfd_write(workers->wake_fd, 1);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

int stackring_workers_start(struct workers *workers, int wake_fd, struct stackring_error *error)
{
    static const uint64_t most_weights[WORKERS] = {LIGHT_JOB, MEDIUM_JOB, UINT64_MAX};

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
    for (struct job *job;
         (job = take(&workers->waiting, UINT64_MAX) ?: take(&workers->done, UINT64_MAX));)
        job->free(job);
}

void stackring_workers_submit(struct workers *workers, struct job *job)
{
    pthread_mutex_lock(&workers->lock);
    append(&workers->waiting, job);
    for (struct worker *worker = workers->each; worker < workers->each + WORKERS; worker++) {
        if (!worker->is_busy && job->weight <= worker->most_weight) {
            worker->is_busy = true;
            pthread_cond_signal(&worker->has_work);
            break;
        }
    }
    pthread_mutex_unlock(&workers->lock);
}

void stackring_workers_collect(struct workers *workers, struct stackring_sampler *sampler)
{
    pthread_mutex_lock(&workers->lock);

    struct job *done = workers->done;

    workers->done = NULL;
    pthread_mutex_unlock(&workers->lock);
    for (struct job *job; (job = take(&done, UINT64_MAX));)
        job->finish(sampler, job);
}
