#include "cli/pump.h"

#include "cli/cli.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static void *keep_polling(void *argument)
{
    struct pump *pump = argument;
    struct pollfd waits[] = {{stackring_sampler_fd(pump->sampler), POLLIN},
                             {pump->done_fd, POLLIN}};

    while (pump->result == 0 && (poll(waits, 2, -1) < 0 || !waits[1].revents)) {
        pthread_mutex_lock(&pump->lock);
        pump->result = stackring_sampler_poll(pump->sampler, 0, &pump->error);
        pthread_mutex_unlock(&pump->lock);
    }
    eventfd_write(pump->done_fd, 1);
    return NULL;
}

bool pump_start(struct pump *pump, struct stackring_sampler *sampler)
{
    *pump = (struct pump){
        .sampler = sampler, .lock = PTHREAD_MUTEX_INITIALIZER, .done_fd = eventfd(0, EFD_CLOEXEC)};
    if (pump->done_fd >= 0 &&
        (errno = pthread_create(&pump->thread, NULL, keep_polling, pump)) == 0)
        return true;
    say("cannot start a thread: %m; raise ulimit -u or -n");
    pump->sampler = NULL;
    return false;
}

void pump_stop_sampling(struct pump *pump)
{
    pthread_mutex_lock(&pump->lock);
    stackring_sampler_stop(pump->sampler);
    pthread_mutex_unlock(&pump->lock);
}

int pump_open_module(void *argument, uint16_t id)
{
    struct pump *pump = argument;

    pthread_mutex_lock(&pump->lock);

    int fd = stackring_sampler_open_module(pump->sampler, id, NULL);

    pthread_mutex_unlock(&pump->lock);
    return fd;
}

int pump_finish(struct pump *pump, struct stackring_error *error)
{
    if (pump->sampler) {
        eventfd_write(pump->done_fd, 1);
        pthread_join(pump->thread, NULL);
        close(pump->done_fd);
        pump->sampler = NULL;
    }
    if (error)
        *error = pump->error;
    return pump->result;
}
