/* Finds the event that the host names, or makes it: with programs, and with an id in the stream. */
#include "sampler/event/event.h"
#include "sampler/kernel/libbpf_log.h"

#include <inttypes.h>

enum {
    MAX_IDS = 252, /* but for those of cpu and lock. A served ring keeps room for their counts. */
    MOST_DRAINING = 4, /* with more, waiting for one's programs is quicker than loading them */
};

struct loading_job {
    struct job job;
    struct shares shares; /* a copy, as the worker may not change the sampler's */
    runtime_set runtimes;
};

static void load(struct job *header)
{
    struct events *events = header->owner;
    struct loading_job *job = (struct loading_job *)header;
    struct opening *opening = &events->opening;
    struct event *event = opening->event;
    bool is_native = events->common->options.frames == STACKRING_FRAMES_NATIVE;
    struct runtime_plan runtimes = {stackring_plugin_objects,
                                    is_native ? 0 : stackring_plugin_count, event->kind->name,
                                    job->runtimes};

    opening->result =
        WITH_LIBBPF_LOG(logger_of(&events->common->options),
                        stackring_walker_open(events->programs, &job->shares, &event->plan,
                                              runtimes, &event->walker, &opening->error));
    if (opening->result == 0 && event->kind->tick_plan)
        opening->result = WITH_LIBBPF_LOG(
            logger_of(&events->common->options),
            stackring_walker_open_second(events->programs, &event->walker, event->kind->tick_plan,
                                         job->runtimes, &event->ticks, &opening->error));
}

static bool is_first(const struct events *events)
{
    return events->all.count + events->past.count == 0;
}

static void after_loading(struct job *job)
{
    struct events *events = job->owner;

    budget_spend(&events->common->shares.maps, events->opening.event->walker.bytes);
    events->opening.is_loading = false;
    events->opening.is_loaded = true;
    /* Loading is slow. A watermark tells the reader how long nothing could be sampled. */
    if (is_first(events))
        events->opening.loaded_ns = events->timeline->awaited_ns =
            stackring_programs_now(events->programs);
    free(job);
}

static void free_job(struct job *job)
{
    free(job);
}

static int begin_loading(struct events *events, struct stackring_error *error)
{
    struct loading_job *job = malloc(sizeof *job);

    if (!job)
        return fail_no_memory(error);
    *job = (struct loading_job){{load, after_loading, free_job, MEDIUM_JOB},
                                events->common->shares,
                                stackring_runtimes_needed(events->runtimes)};
    events->opening.is_loading = true;
    stackring_workers_submit(events->workers, &job->job, events);
    return -EINPROGRESS;
}

static bool could_take_over(const struct event *event, const struct event *other)
{
    return !other->is_on && other->kind == event->kind && event->kind->is_interchangeable &&
           other->plan.type == event->plan.type && other->plan.probe == event->plan.probe;
}

static void take_over(struct event *event, struct event *other)
{
    event->walker = other->walker;
    event->second = other->second;
    event->second_state = other->second_state;
    event->program_misses = other->program_misses;
    other->walker = other->second = (struct walker){0};
    memset(event->walker.statuses.start, 0, event->walker.statuses.size);
    *event->walker.settings = (struct sr_settings){.rate.period = 1};
}

static size_t count_off(const struct events *events)
{
    size_t count = 0;

    vector_for_each (event, &events->all)
        count += !(*event)->is_on;
    return count;
}

/* Gives the new event its programs: those of one like it that has drained, or else its own. */
static int get_programs(struct events *events, struct event *event, struct stackring_error *error)
{
    struct opening *opening = &events->opening;
    bool will_have_some = false;

    if (opening->is_loaded && opening->result == -E2BIG && count_off(events)) {
        /* Those that are off hold memory. */
        stackring_events_retire(events, true);
        if (count_off(events))
            return -EINPROGRESS;
        budget_give(&events->common->shares.maps, event->walker.bytes);
        stackring_walker_close(&event->walker);
        event->walker = (struct walker){0};
        opening->is_loaded = false;
    }
    if (opening->loaded_ns > events->timeline->watermark_ns)
        return -EINPROGRESS;
    if (opening->is_loaded && opening->result < 0 && error)
        *error = opening->error;
    if (opening->is_loaded)
        return opening->result;
    vector_for_each (entry, &events->all) {
        struct event *other = *entry;

        if (!could_take_over(event, other))
            continue;
        will_have_some = true;
        if (stackring_event_is_drained(events, other) && stackring_event_retire(events, other)) {
            take_over(event, other);
            stackring_event_destroy(events, other);
            opening->is_loaded = true;
            return opening->result = 0;
        }
    }
    if (will_have_some && count_off(events) >= MOST_DRAINING)
        return -EINPROGRESS;
    return begin_loading(events, error);
}

/* A runtime may have appeared since the event's programs were loaded, or while they were. */
static int await_runtimes(struct events *events, struct event *event)
{
    stackring_event_load_runtimes(events, event);
    return event->runtime_loads ? -EINPROGRESS : 0;
}

static bool has_own_id(const struct event_kind *kind)
{
    return kind == &stackring_event_cpu || kind->second_name;
}

/* Its own from before; or, once all ids have been given out, the one that has been free longest. */
static struct past_event *find_past(const struct events *events, const struct event *event)
{
    vector_for_each (past, &events->past)
        if (past->kind == event->kind && strcmp(past->name, event->name) == 0)
            return past;
    vector_for_each (past, &events->past)
        if (events->ids >= MAX_IDS && !has_own_id(event->kind) && !has_own_id(past->kind))
            return past;
    return NULL;
}

static int check_id(struct events *events, const struct event *event, struct stackring_error *error)
{
    if (events->ids < MAX_IDS || has_own_id(event->kind) || find_past(events, event))
        return 0;
    stackring_events_retire(events, true);
    if (find_past(events, event))
        return 0;
    return count_off(events)
               ? -EINPROGRESS
               : fail(error, E2BIG, "%zu events are on already; disable some", events->all.count);
}

static bool enlist(struct events *events, struct event *event)
{
    struct past_event *past = find_past(events, event);

    if (!vector_push(&events->all, event))
        return false;
    if (past) {
        event->id = past->id;
        memcpy(event->finished, past->counts, sizeof event->finished);
        event->inherited_misses = past->counts[0].lost[STACKRING_LOSS_NESTED];
        free(past->name);
        vector_remove(&events->past, (size_t)(past - events->past.items), 1);
    } else if (event->kind == &stackring_event_cpu) {
        event->id = SR_EVENT_CPU;
    } else {
        event->id = (uint16_t)(SR_EVENT_CPU + 1 + events->ids);
        events->ids += event_id_count(event);
    }
    return true;
}

static int create(struct events *events, const struct event_kind *kind, const char *name,
                  const struct walker_plan *plan, struct stackring_error *error)
{
    if (stackring_event_name_check(name, error) < 0)
        return -E2BIG;

    struct event *event = events->opening.event = calloc(1, sizeof *event + strlen(name) + 1);

    if (!event)
        return fail_no_memory(error);
    memcpy(event->name, name, strlen(name) + 1);
    event->argument = strchr(name, ':') ? strchr(event->name, ':') + 1 : NULL;
    event->kind = kind;
    event->plan = *plan;
    return kind->plan ? kind->plan(event, &event->plan, error) : 0;
}

static void warn_of_depth(struct events *events)
{
    if (programs_reach(events->programs) < events->common->options.max_depth)
        stackring_output_warn(
            events->output, STACKRING_WARNING_DEPTH_UNREACHABLE, 0,
            "the kernel can walk only %u of the %u frames asked for; " DEPTH_REMEDY,
            programs_reach(events->programs), events->common->options.max_depth);
}

/* Goes on with making an event, which is off. It takes over the result of any earlier check. */
static int open_event(struct events *events, int checked, const struct event_kind *kind,
                      const char *name, const struct walker_plan *plan, struct event **opened,
                      struct stackring_error *error)
{
    struct opening *opening = &events->opening;

    if (opening->is_loading || (opening->event && opening->event->runtime_loads))
        return -EINPROGRESS;

    int result = checked ?: opening->event ? 0 : create(events, kind, name, plan, error);
    struct event *event = opening->event;

    result = result ?: check_id(events, event, error) ?: get_programs(events, event, error);
    result = result ?: await_runtimes(events, event);
    if (result == -EINPROGRESS)
        return result;
    *opening = (struct opening){0};
    if (result == 0 && is_first(events))
        warn_of_depth(events);
    if (result == 0 && !UNDER_HOST_LOCK(events->common, enlist(events, event)))
        result = fail_no_memory(error);
    if (result < 0) {
        if (event)
            stackring_event_destroy(events, event);
        return result;
    }
    event->walker.settings->event = event->id;
    event->walker.settings->system_call = event->plan.system_call;
    if (event->plan.probe != SR_PROBE_REGISTERS)
        stackring_tracing_code_publish(events);
    *opened = event;
    return 0;
}

static int check_running(const struct events *events, struct stackring_error *error)
{
    return events->timeline->is_stopped
               ? fail(error, ESHUTDOWN, "this sampler has been stopped; open another")
               : 0;
}

int stackring_event_add(struct events *events, const struct event_kind *kind, const char *name,
                        const struct walker_plan *plan, struct stackring_error *error)
{
    struct event *event = NULL;

    return open_event(events, check_running(events, error), kind, name, plan, &event, error)
               ?: stackring_event_set(events, event, 0, (struct setting){.period = 1}, error)
               ?: event->id;
}

int stackring_event_choose_period(const struct event_kind *kind,
                                  const struct stackring_event_options *options,
                                  struct setting *setting, struct stackring_error *error)
{
    const uint64_t longest_period = UINT32_MAX;
    uint64_t period = kind->least_period && options->period ? options->period : kind->period;

    if (period < kind->least_period || period > longest_period)
        return fail(error, ERANGE,
                    "the period of %s is %" PRIu64 "%s%s; use %" PRIu64 " to %" PRIu64, kind->name,
                    period, kind->unit == STACKRING_UNIT_COUNT ? "" : " ",
                    kind->unit == STACKRING_UNIT_COUNT ? "" : stackring_unit_name(kind->unit),
                    kind->least_period, longest_period);
    setting->period = period;
    return 0;
}

static int check(const struct events *events, const struct stackring_event_options *options,
                 const struct event_kind *kind, struct setting *setting,
                 struct stackring_error *error)
{
    if (options->target && !target_is_chosen(map_get(&events->targets->by_id, options->target),
                                             (struct target_choice){.has_all = true}))
        return fail(error, ENOENT, "no target %u is being sampled; give an id from adding one",
                    options->target);
    return (kind->choose_rate ?: stackring_event_choose_period)(kind, options, setting, error);
}

int stackring_event_enable(struct events *events, const struct stackring_event_options *options,
                           struct stackring_error *error)
{
    struct event_name name = {0};
    struct setting setting = {0};
    struct event *event = NULL;
    int result = check_running(events, error)
                     ?: stackring_event_name_parse(options->name ?: "cpu", &name, error)
                     ?: check(events, options, name.kind, &setting, error);

    vector_for_each (loaded, &events->all)
        if ((*loaded)->kind == name.kind && strcmp((*loaded)->name, name.text) == 0)
            event = *loaded;
    if (!event)
        result = open_event(events, result, name.kind, name.text, &(struct walker_plan){0}, &event,
                            error);
    if (result < 0)
        return result;
    /* Its old links and uprobes would run its programs too, and each hit would count twice. */
    if (event->closings)
        return -EINPROGRESS;
    if ((result = await_runtimes(events, event)) < 0)
        return result;
    if (options->duration_ms)
        setting.until_ns =
            stackring_programs_now(events->programs) + options->duration_ms * 1000000ULL;
    return stackring_event_set(events, event, options->target, setting, error) ?: event->id;
}
