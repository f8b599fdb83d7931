/* Opens and closes a sampler. */
#include "sampler/sampler.h"

#include "base/file.h"
#include "sampler/kernel/answers.h"
#include "sampler/kernel/libbpf_log.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

static int open_descriptors(struct stackring_sampler *sampler, struct stackring_error *error)
{
    sampler->common.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    sampler->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    sampler->common.wake_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
    sampler->progress_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    int fds[] = {sampler->timer_fd, sampler->common.wake_fd, sampler->programs.private_ring};

    for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
        struct epoll_event event = {.events = EPOLLIN, .data.fd = fds[i]};

        if (sampler->common.epoll_fd < 0 || sampler->progress_fd < 0 || fds[i] < 0 ||
            epoll_ctl(sampler->common.epoll_fd, EPOLL_CTL_ADD, fds[i], &event) != 0)
            return fail(error, errno, "cannot set up polling: %m; raise ulimit -n");
    }
    return 0;
}

static int start(struct stackring_sampler *sampler, struct stackring_error *error)
{
    const struct stackring_sampler_options *options = &sampler->common.options;
    int result =
        stackring_programs_open(&sampler->programs, options, &sampler->common.shares, error);

    if (result == 0)
        result = open_descriptors(sampler, error);
    if (result == 0 && !stackring_progress_begin(&sampler->progress))
        result = fail_no_memory(error);
    if (result == 0)
        result = stackring_tables_open(&sampler->modules, error);
    if (result == 0)
        result = stackring_workers_start(&sampler->workers, sampler->common.wake_fd, error);
    if (result == 0)
        result = stackring_deferred_open(&sampler->deferred, error);
    if (result == 0)
        result = stackring_modules_open(&sampler->modules, error);
    if (result == 0)
        result = stackring_cpus_open(&sampler->cpus, error);
    if (result < 0)
        return result;
    stackring_answers_renew(&sampler->programs);
    stackring_scan_init(&sampler->processes);
    sampler->processes.known_since_ns = sampler->timeline.synced_ns =
        stackring_programs_now(&sampler->programs);
    stackring_kernel_code_publish(&sampler->modules);
    stackring_gauges_update(sampler);
    result = stackring_thread_start(&sampler->thread, "stackring-poll", stackring_sampler_run,
                                    sampler, error);
    sampler->has_thread = result == 0;
    return result;
}

int stackring_sampler_open(const struct stackring_sampler_options *options,
                           struct stackring_sampler **opened, struct stackring_error *error)
{
    struct stackring_sampler *sampler = calloc(1, sizeof *sampler);

    *opened = NULL;
    if (!sampler)
        return fail_no_memory(error);
    pthread_mutex_init(&sampler->turn_lock, NULL);
    pthread_mutex_init(&sampler->common.host_lock, NULL);
    stackring_sampler_connect_parts(sampler);
    sampler->owner = getpid();
    sampler->common.epoll_fd = sampler->timer_fd = sampler->common.wake_fd = sampler->progress_fd =
        -1;

    int result = stackring_options_read(&sampler->common.options, sizeof sampler->common.options,
                                        options, error);

    sampler->progress.may_back_off = !sampler->common.options.latency_ms;
    if (result == 0)
        result = stackring_options_settle(&sampler->common.options, &sampler->common.shares, error);
    if (result == 0)
        result = stackring_identities_open(&sampler->identities, error);
    if (result == 0)
        result = WITH_LIBBPF_LOG(logger_of(&sampler->common.options), start(sampler, error));
    if (result < 0)
        stackring_sampler_close(sampler);
    else
        *opened = sampler;
    return result;
}

static void free_state(struct stackring_sampler *sampler)
{
    stackring_events_free(&sampler->events);
    stackring_deferred_free(&sampler->deferred);
    stackring_sideband_free(&sampler->processes);
    stackring_cohorts_free(&sampler->functions.cohorts);
    stackring_processes_free(&sampler->processes);
    stackring_runtimes_free(&sampler->runtimes);
    stackring_modules_free(&sampler->modules);
    stackring_map_free(&sampler->cgroups.by_key, free);
    stackring_targets_free(&sampler->targets);
    stackring_output_free(&sampler->output);
    vector_free(&sampler->timeline.frees);
    stackring_tables_free(&sampler->modules.tables);
}

static void shut_down(struct stackring_sampler *sampler)
{
    struct stackring_error error;
    int result = fail(&error, ESHUTDOWN, "the sampler has been closed; open another");

    if (sampler->has_thread) {
        sampler->wants_close = true;
        wake_sampler(&sampler->common);
        pthread_join(sampler->thread, NULL);
    }
    sampler->common.is_closing = true;
    stackring_events_mute(&sampler->events);
    stackring_workers_stop(&sampler->workers);
    stackring_events_stop(&sampler->events);
    for (struct stackring_change *change; (change = stackring_changes_pop(&sampler->changes));)
        stackring_change_finish(change, result, &error);
}

static bool is_free(pthread_mutex_t *lock)
{
    return pthread_mutex_trylock(lock) == 0 && pthread_mutex_unlock(lock) == 0;
}

void stackring_sampler_close(struct stackring_sampler *sampler)
{
    if (!sampler)
        return;

    bool is_inherited = sampler_is_inherited(sampler);

    if (!is_inherited)
        shut_down(sampler);
    sampler->common.is_closing = true;
    /* fork() may have caught another thread in the middle of a change. The state then stays. */
    if (!is_inherited || (is_free(&sampler->turn_lock) && is_free(&sampler->common.host_lock) &&
                          !sampler->events.opening.is_loading))
        free_state(sampler);
    stackring_cpus_close(&sampler->cpus);
    stackring_ring_unmap(&sampler->deferred.ring);
    stackring_chunks_close(&sampler->modules.tables.memory);
    stackring_programs_close(&sampler->programs);
    close_fd(&sampler->common.epoll_fd);
    close_fd(&sampler->timer_fd);
    close_fd(&sampler->progress_fd);
    close_fd(&sampler->common.wake_fd);
    free(sampler);
}

void stackring_sampler_ring(const struct stackring_sampler *sampler, struct stackring_ring *ring)
{
    struct stackring_ring own = {.fd = sampler->programs.ring,
                                 .page_size = (uint32_t)getpagesize(),
                                 .data_size = sampler->programs.config.ring_size};

    stackring_options_write(ring, &own, sizeof own);
}
