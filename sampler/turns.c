/* The sampler's thread. In each turn it serves the host, and does a bounded amount of work. */
#include "base/minmax.h"
#include "base/remote.h"
#include "sampler/common/priority.h"
#include "sampler/kernel/libbpf_log.h"
#include "sampler/sampler.h"

#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

static void follow_targets(struct stackring_sampler *sampler)
{
    sampler->targets.patterns.has_new_matches = false;
    stackring_snapshots_publish(&sampler->snapshots);
    stackring_events_retarget(&sampler->events);
}

static void serve_removals(struct stackring_sampler *sampler)
{
    bool wants_stop = sampler->wants_stop && !sampler->timeline.is_stopped;

    if (wants_stop) {
        stackring_events_stop(&sampler->events);
        sampler->timeline.is_stopped = true;
    }

    bool have_targets_gone = stackring_targets_remove_withdrawn(&sampler->targets);

    stackring_events_end_settings(&sampler->events, have_targets_gone);
    if (have_targets_gone)
        follow_targets(sampler);
    if (atomic_exchange(&sampler->wants_flush, false) || wants_stop)
        sampler->progress.flush_ns = stackring_programs_now(&sampler->programs);
}

/* So that a target's first samples find their walkers, it joins the filter only after those. */
static bool awaits_walkers(struct stackring_sampler *sampler,
                           const struct stackring_target_options *options)
{
    if (stackring_events_are_loading(&sampler->events))
        return true;
    if (!stackring_events_lack_runtimes(&sampler->events))
        return false;
    stackring_target_preview(&sampler->targets, options);
    return stackring_events_are_loading(&sampler->events);
}

static int add_target(struct stackring_sampler *sampler,
                      const struct stackring_target_options *options, struct stackring_error *error)
{
    if (stackring_events_are_closing(&sampler->events) || awaits_walkers(sampler, options))
        return -EINPROGRESS;

    uint32_t last_id = sampler->targets.ids;
    int id = stackring_target_add(&sampler->targets, options, error);

    if (id > (int)last_id)
        follow_targets(sampler);
    return id;
}

/* -EINPROGRESS means that it has to wait for a worker or the watermark, which both cause a turn. */
static int make_change(struct stackring_sampler *sampler, const struct stackring_change *change,
                       struct stackring_error *error)
{
    switch (change->kind) {
    case CHANGE_TARGET:
        return add_target(sampler, &change->target, error);
    case CHANGE_EVENT:
        return stackring_event_enable(&sampler->events, &change->event, error);
    default:
        return stackring_event_connect(&sampler->events, &change->connection, error);
    }
}

/* One change in a turn, so that many in a row do not hold up the samples. */
static void serve_host(struct stackring_sampler *sampler)
{
    /* It is read first, so that a removal which came before it is served before it. */
    struct stackring_change *change = UNDER_HOST_LOCK(&sampler->common, sampler->changes.first);
    struct stackring_error error;

    serve_removals(sampler);
    if (!change)
        return;

    int result =
        WITH_LIBBPF_LOG(logger_of(&sampler->common.options), make_change(sampler, change, &error));

    if (result == -EINPROGRESS)
        return;
    stackring_gauges_update(sampler);
    UNDER_HOST_LOCK(&sampler->common, stackring_changes_pop(&sampler->changes));
    stackring_change_finish(change, result, &error);
    if (UNDER_HOST_LOCK(&sampler->common, sampler->changes.first))
        wake_sampler(&sampler->common);
}

static void work(struct stackring_sampler *sampler)
{
    uint64_t watermark_ns = sampler->timeline.watermark_ns;

    stackring_progress_aim(&sampler->progress);
    if (stackring_deferred_work(&sampler->deferred))
        wake_sampler(&sampler->common);
    if (sampler->targets.patterns.has_new_matches)
        follow_targets(sampler);
    sampler->next_look_ns = stackring_runtimes_tend(&sampler->runtimes);
    stackring_placements_tend(&sampler->events);
    stackring_events_publish(&sampler->events);
    stackring_events_tend(&sampler->events);
    stackring_snapshots_publish(&sampler->snapshots);
    stackring_kernel_code_publish(&sampler->modules);
    stackring_progress_advance(&sampler->progress);
    if (sampler->events.opening.event && sampler->timeline.watermark_ns != watermark_ns)
        wake_sampler(&sampler->common);
}

/* Setting the timer also clears it. */
static void set_timer(const struct stackring_sampler *sampler)
{
    uint64_t delay = stackring_progress_delay_ns(&sampler->progress),
             pause = sampler->deferred.pause_ns;

    delay = pause ? MIN(delay, pause) : delay;
    delay = sampler->events.next_ns ? MIN(delay, sampler->events.next_ns) : delay;
    delay = sampler->next_look_ns ? MIN(delay, sampler->next_look_ns) : delay;

    struct itimerspec timer = {
        .it_value = {(time_t)(delay / 1000000000), (long)(delay % 1000000000)}};

    timerfd_settime(sampler->timer_fd, 0, &timer, NULL);
}

static void report_lack_of_memory(struct stackring_sampler *sampler)
{
    sampler->has_run_out_of_memory = true;
    if (!sampler->progress.is_finished)
        stackring_output_warn(&sampler->output, STACKRING_WARNING_OUT_OF_MEMORY, 0,
                              "the sampler ran out of memory, and may have lost samples or "
                              "frames; free some, or lower the limits");
    sampler->common.out_of_memory = false;
}

static void take_turn(struct stackring_sampler *sampler)
{
    eventfd_t ignored;

    eventfd_read(sampler->common.wake_fd, &ignored);
    stackring_output_drain(&sampler->output);
    sampler->deferred.pause_ns = sampler->next_look_ns = 0;
    stackring_workers_collect(&sampler->workers, work_room(&sampler->common.shares, WORK_HELD));
    serve_host(sampler);
    if (!sampler->progress.is_finished)
        work(sampler);
    if (sampler->common.out_of_memory)
        report_lack_of_memory(sampler);
    set_timer(sampler);
    stackring_gauges_update(sampler);
    if (!atomic_exchange(&sampler->shows_progress, true))
        eventfd_write(sampler->progress_fd, 1);
}

void *stackring_sampler_run(void *argument)
{
    struct stackring_sampler *sampler = argument;
    struct epoll_event events[16];
    struct priority priority = {0};

    stackring_limit_waits(true);
    while (!sampler->wants_close) {
        if (epoll_wait(sampler->common.epoll_fd, events, ARRAY_SIZE(events), -1) < 0 &&
            errno != EINTR)
            break;
        pthread_mutex_lock(&sampler->turn_lock);
        take_turn(sampler);
        pthread_mutex_unlock(&sampler->turn_lock);
        stackring_priority_adjust(&priority, sampler->processes.latest.count);
    }
    return NULL;
}
