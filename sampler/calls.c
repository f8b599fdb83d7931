/*
 * The public calls on an open sampler. They run on the host's threads, so they leave requests for
 * the sampler's thread, and read only what `host_lock` guards.
 */
#include "sampler/sampler.h"

#include <limits.h>
#include <poll.h>
#include <stdatomic.h>

#define UNLESS_FORKED(sampler, call) (sampler_is_inherited(sampler) ? fail_forked(error) : (call))

static int begin(struct stackring_sampler *sampler, enum host_change_kind kind, const void *options,
                 struct stackring_change **change, struct stackring_error *error)
{
    *change = NULL;

    int result = UNLESS_FORKED(sampler, stackring_change_create(kind, options, change, error));

    if (result < 0)
        return result;
    if (!UNDER_HOST_LOCK(&sampler->common, stackring_changes_push(&sampler->changes, *change))) {
        stackring_change_close(*change);
        *change = NULL;
        return fail(error, EAGAIN, "too many changes are under way; wait for some");
    }
    wake_sampler(&sampler->common);
    return 0;
}

static int make(struct stackring_sampler *sampler, enum host_change_kind kind, const void *options,
                struct stackring_error *error)
{
    uint64_t timeout_ms = sampler->common.options.timeout_ms;
    struct stackring_change *change;
    int result =
        begin(sampler, kind, options, &change, error)
            ?: stackring_change_wait(change, timeout_ms > INT_MAX ? -1 : (int)timeout_ms, error);

    stackring_change_close(change);
    if (result == -EINPROGRESS)
        return fail(error, ETIMEDOUT,
                    "the sampler is still at work on the change, which may yet take effect; "
                    "repeat the call, or raise timeout_ms");
    return result;
}

int stackring_sampler_begin_target(struct stackring_sampler *sampler,
                                   const struct stackring_target_options *options,
                                   struct stackring_change **change, struct stackring_error *error)
{
    return begin(sampler, CHANGE_TARGET, options, change, error);
}

int stackring_sampler_begin_event(struct stackring_sampler *sampler,
                                  const struct stackring_event_options *options,
                                  struct stackring_change **change, struct stackring_error *error)
{
    return begin(sampler, CHANGE_EVENT, options, change, error);
}

int stackring_sampler_begin_connection(struct stackring_sampler *sampler,
                                       const struct stackring_connection *connection,
                                       struct stackring_change **change,
                                       struct stackring_error *error)
{
    return begin(sampler, CHANGE_CONNECTION, connection, change, error);
}

int stackring_sampler_add_target(struct stackring_sampler *sampler,
                                 const struct stackring_target_options *options,
                                 struct stackring_error *error)
{
    return make(sampler, CHANGE_TARGET, options, error);
}

int stackring_sampler_enable_event(struct stackring_sampler *sampler,
                                   const struct stackring_event_options *options,
                                   struct stackring_error *error)
{
    return make(sampler, CHANGE_EVENT, options, error);
}

int stackring_sampler_connect(struct stackring_sampler *sampler,
                              const struct stackring_connection *connection,
                              struct stackring_error *error)
{
    return make(sampler, CHANGE_CONNECTION, connection, error);
}

int stackring_sampler_remove_target(struct stackring_sampler *sampler, int id,
                                    struct stackring_error *error)
{
    return UNLESS_FORKED(sampler, stackring_target_withdraw(&sampler->targets, id, error));
}

int stackring_sampler_next_target(struct stackring_sampler *sampler, int after,
                                  struct stackring_target_info *info, struct stackring_error *error)
{
    return UNLESS_FORKED(sampler, stackring_target_describe_next(&sampler->targets, after, info));
}

int stackring_sampler_disable_event(struct stackring_sampler *sampler, int id,
                                    struct stackring_error *error)
{
    return UNLESS_FORKED(sampler, stackring_event_withdraw(&sampler->events, id, 0, error));
}

int stackring_sampler_disable_target_event(struct stackring_sampler *sampler, int id, int target,
                                           struct stackring_error *error)
{
    if (target <= 0)
        return fail(error, ENOENT, "there is no target %d; give an id from adding one", target);
    return UNLESS_FORKED(sampler, stackring_event_withdraw(&sampler->events, id, target, error));
}

int stackring_sampler_set_trace_map(struct stackring_sampler *sampler, int map_fd,
                                    struct stackring_error *error)
{
    return UNLESS_FORKED(sampler, stackring_trace_map_set(&sampler->events, map_fd, error));
}

int stackring_sampler_fd(const struct stackring_sampler *sampler)
{
    return sampler->progress_fd;
}

int stackring_sampler_poll(struct stackring_sampler *sampler, int timeout_ms,
                           struct stackring_error *error)
{
    struct pollfd wait = {sampler->progress_fd, POLLIN};
    eventfd_t ignored;

    if (sampler_is_inherited(sampler))
        return fail_forked(error);
    if (timeout_ms)
        poll(&wait, 1, timeout_ms);
    /* In this order, a turn that ends meanwhile has ended before this call returns. */
    if (eventfd_read(sampler->progress_fd, &ignored) == 0)
        sampler->shows_progress = false;
    else if (errno != EAGAIN)
        return fail(error, errno,
                    "cannot wait for work: %m; do not close the sampler's descriptor");
    return atomic_exchange(&sampler->has_run_out_of_memory, false) ? fail_no_memory(error) : 0;
}

void stackring_sampler_flush(struct stackring_sampler *sampler)
{
    if (sampler_is_inherited(sampler))
        return;
    sampler->wants_flush = true;
    wake_sampler(&sampler->common);
}

void stackring_sampler_stop(struct stackring_sampler *sampler)
{
    if (sampler_is_inherited(sampler))
        return;
    sampler->wants_stop = true;
    stackring_events_mute(&sampler->events);
    wake_sampler(&sampler->common);
}

const char *stackring_sampler_counter(struct stackring_sampler *sampler, unsigned index,
                                      uint64_t *value)
{
    return sampler_is_inherited(sampler) ? NULL : stackring_counter_read(sampler, index, value);
}

int stackring_sampler_open_module(struct stackring_sampler *sampler, uint16_t id,
                                  struct stackring_error *error)
{
    return UNLESS_FORKED(sampler, stackring_module_reopen(&sampler->modules, id, error));
}

int stackring_sampler_open_file(struct stackring_sampler *sampler, const char *id,
                                struct stackring_error *error)
{
    return UNLESS_FORKED(sampler, stackring_file_reopen(&sampler->modules, id ?: "", error));
}

int stackring_sampler_open_root(struct stackring_sampler *sampler, uint64_t process,
                                struct stackring_error *error)
{
    return UNLESS_FORKED(sampler, stackring_root_reopen(&sampler->processes, process, error));
}

static int open_module(void *sampler, uint16_t id)
{
    return stackring_sampler_open_module(sampler, id, NULL);
}

static int open_root(void *sampler, uint64_t process)
{
    return stackring_sampler_open_root(sampler, process, NULL);
}

void stackring_sampler_supply_files(struct stackring_sampler *sampler,
                                    struct stackring_symbolizer_options *options)
{
    options->open_module = open_module;
    options->open_root = open_root;
    options->context = sampler;
}
