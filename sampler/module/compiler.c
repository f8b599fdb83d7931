#include "sampler/module/compiler.h"

#include "sampler/thread.h"

#include "libring/base/file.h"

#include <sys/eventfd.h>

static void append(struct job **list, struct job *job)
{
    while (*list)
        list = &(*list)->next;
    job->next = NULL;
    *list = job;
}

static struct job *pop(struct job **list)
{
    struct job *job = *list;

    if (job)
        *list = job->next;
    return job;
}

static void *work(void *argument)
{
    struct compiler *compiler = argument;

    pthread_mutex_lock(&compiler->lock);
    while (!compiler->is_stopping) {
        struct job *job = pop(&compiler->waiting);

        if (!job) {
            pthread_cond_wait(&compiler->has_work, &compiler->lock);
            continue;
        }
        pthread_mutex_unlock(&compiler->lock);
        job->result = stackring_compile_file(job->fd, "the file", UNWIND_NATIVE.machine,
                                             &job->table, &job->error);
        job->go_labels = stackring_find_go_labels(job->fd);
        fstat(job->fd, &job->status);
        close_fd(&job->fd);
        pthread_mutex_lock(&compiler->lock);
        append(&compiler->done, job);
        eventfd_write(compiler->wake_fd, 1);
    }
    pthread_mutex_unlock(&compiler->lock);
    return NULL;
}

int stackring_compiler_start(struct compiler *compiler, int wake_fd, struct stackring_error *error)
{
    *compiler = (struct compiler){.wake_fd = wake_fd,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .has_work = PTHREAD_COND_INITIALIZER};
    for (; compiler->thread_count < COMPILER_THREADS; compiler->thread_count++) {
        int result = stackring_thread_start(&compiler->threads[compiler->thread_count],
                                            "stackring-table", work, compiler, error);

        if (result < 0)
            return result;
    }
    return 0;
}

void stackring_compiler_stop(struct compiler *compiler)
{
    if (compiler->thread_count == 0)
        return;
    pthread_mutex_lock(&compiler->lock);
    compiler->is_stopping = true;
    pthread_cond_broadcast(&compiler->has_work);
    pthread_mutex_unlock(&compiler->lock);
    while (compiler->thread_count)
        pthread_join(compiler->threads[--compiler->thread_count], NULL);
    while (compiler->waiting || compiler->done)
        stackring_job_free(pop(compiler->waiting ? &compiler->waiting : &compiler->done));
}

bool stackring_compiler_submit(struct compiler *compiler, int fd, void *owner)
{
    struct job *job = calloc(1, sizeof *job);

    if (!job)
        return false;
    job->fd = fd;
    job->owner = owner;
    pthread_mutex_lock(&compiler->lock);
    append(&compiler->waiting, job);
    pthread_cond_signal(&compiler->has_work);
    pthread_mutex_unlock(&compiler->lock);
    return true;
}

struct job *stackring_compiler_collect(struct compiler *compiler)
{
    pthread_mutex_lock(&compiler->lock);

    struct job *job = pop(&compiler->done);

    pthread_mutex_unlock(&compiler->lock);
    return job;
}

void stackring_job_free(struct job *job)
{
    close_fd(&job->fd);
    vector_free(&job->table.words);
    free(job);
}
