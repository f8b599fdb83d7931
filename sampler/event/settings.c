/* An event's settings: which targets it is on for, at what period and until when. */
#include "base/minmax.h"
#include "sampler/event/event.h"

#include <bpf/bpf.h>

static int periods_map(const struct event *event)
{
    return WALKER_MAP(&event->walker, sr_periods);
}

static struct sr_rate rate_of(const struct setting *setting)
{
    return (struct sr_rate){setting->period, (uint32_t)(setting->wait_period ?: setting->period),
                            setting->frequency != 0};
}

static void tell_kernel(struct event *event)
{
    struct sr_settings *settings = event->walker.settings;

    event->period = event->general.period ?: event->period;
    store_release(&settings->rate.period, event->period);
    if (event->general.period) {
        store_release(&settings->rate.wait_period, rate_of(&event->general).wait_period);
        store_release(&settings->rate.is_adaptive, rate_of(&event->general).is_adaptive);
    }
    store_release(&settings->is_general, event->general.period != 0);
    store_release(&settings->has_periods, event->own.count != 0);
}

static void drop_own(struct events *events, struct event *event, uint64_t target)
{
    bpf_map_delete_elem(periods_map(event), &target);
    free(UNDER_HOST_LOCK(events->common, stackring_map_remove(&event->own, target)));
}

/* A setting without a period drops the one that there is. */
static int put(struct events *events, struct event *event, uint64_t target, struct setting setting)
{
    if (!target) {
        UNDER_HOST_LOCK(events->common, event->general = setting);
        return 0;
    }
    if (!setting.period) {
        drop_own(events, event, target);
        return 0;
    }

    struct setting *old = map_get(&event->own, target), *copy = malloc(sizeof *copy);

    if (!copy)
        return -ENOMEM;
    *copy = setting;
    if (!UNDER_HOST_LOCK(events->common, map_put(&event->own, target, copy))) {
        free(copy);
        return -ENOMEM;
    }
    free(old);
    event->period = setting.period;

    struct sr_rate rate = rate_of(&setting);

    return bpf_map_update_elem(periods_map(event), &target, &rate, BPF_ANY);
}

static struct setting get(const struct event *event, uint64_t target)
{
    const struct setting *setting = target ? map_get(&event->own, target) : &event->general;

    return setting ? *setting : (struct setting){0};
}

int stackring_event_set(struct events *events, struct event *event, uint32_t target,
                        struct setting setting, struct stackring_error *error)
{
    struct setting before = UNDER_HOST_LOCK(events->common, get(event, target));
    int result = put(events, event, target, setting);

    tell_kernel(event);
    result = result < 0 ? fail(error, -result,
                               "cannot give target %u its own setting of %.64s: %m; at most %d "
                               "targets may have one",
                               target, event->name, MAX_OWN_PERIODS)
                        : stackring_event_turn_on(events, event, error);
    if (result < 0) {
        put(events, event, target, before);
        tell_kernel(event);
        if (event->is_on && stackring_event_turn_on(events, event, NULL) < 0)
            stackring_event_turn_off(events, event);
    } else if (setting.until_ns) {
        events->expiry_ns = MIN(events->expiry_ns ?: UINT64_MAX, setting.until_ns);
    }
    return result;
}

void stackring_event_clear_settings(struct events *events, struct event *event)
{
    map_for_each (entry, &event->own)
        bpf_map_delete_elem(periods_map(event), &entry->key);
    pthread_mutex_lock(&events->common->host_lock);
    stackring_map_free(&event->own, free);
    event->general = (struct setting){0};
    event->is_withdrawn = false;
    pthread_mutex_unlock(&events->common->host_lock);
    tell_kernel(event);
}

uint64_t stackring_event_period_for(const struct event *event, uint32_t target)
{
    return get(event, target).period ?: event->general.period;
}

uint64_t stackring_event_least_period(const struct event *event)
{
    uint64_t least = event->general.period ?: UINT64_MAX;

    map_for_each (entry, &event->own)
        least = MIN(least, ((const struct setting *)entry->value)->period);
    return least;
}

/* The kernel has to go on following waits until the sampler has given each its sample. */
static void mute(struct event *event)
{
    event->is_withdrawn = true;
    if (!event->waits)
        __atomic_store_n(&event->walker.settings->is_on, false, __ATOMIC_SEQ_CST);
}

static bool withdraw(struct events *events, int id, int target)
{
    struct event *event = stackring_event_find(events, (unsigned)id);

    if (!event || event->id != id || !event->is_on || event->is_withdrawn)
        return false;

    struct setting *own = map_get(&event->own, (uint64_t)target);

    if (target && (!own || own->is_withdrawn))
        return false;
    if (target)
        own->is_withdrawn = true;
    else
        mute(event);
    events->has_withdrawals = true;
    return true;
}

int stackring_event_withdraw(struct events *events, int id, int target,
                             struct stackring_error *error)
{
    if (UNDER_HOST_LOCK(events->common, withdraw(events, id, target))) {
        wake_sampler(events->common);
        return 0;
    }
    if (target)
        return fail(error, ENOENT,
                    "target %d has no setting of its own for event %d; give ids from enabling one",
                    target, id);
    return fail(error, ENOENT, "event %d is not on; give an id from enabling one", id);
}

void stackring_events_mute(struct events *events)
{
    pthread_mutex_lock(&events->common->host_lock);
    vector_for_each (event, &events->all)
        if ((*event)->is_on)
            mute(*event);
    pthread_mutex_unlock(&events->common->host_lock);
}

static bool is_over(struct events *events, const struct setting *setting, uint64_t now)
{
    if (setting->is_withdrawn || (setting->until_ns && setting->until_ns <= now))
        return true;
    if (setting->until_ns)
        events->expiry_ns = MIN(events->expiry_ns ?: UINT64_MAX, setting->until_ns);
    return false;
}

/* Lists the targets whose settings are over, with 0 for the general one. Says whether all are. */
static bool list_over(struct events *events, const struct event *event, word_vector *over)
{
    uint64_t now = stackring_programs_now(events->programs);
    bool has_general = event->general.period != 0;

    if (has_general && is_over(events, &event->general, now))
        allocated(events->common, vector_push(over, 0));
    map_for_each (entry, &event->own)
        if (!target_is_chosen(map_get(&events->targets->by_id, entry->key), event_targets(event)) ||
            is_over(events, entry->value, now))
            allocated(events->common, vector_push(over, entry->key));
    return event->is_withdrawn || over->count == has_general + event->own.count;
}

static void narrow(struct events *events, struct event *event, const word_vector *over)
{
    struct stackring_error error;

    if (event->has_started && event->kind->before_narrowing)
        event->kind->before_narrowing(events, event);
    vector_for_each (target, over)
        put(events, event, *target, (struct setting){0});
    tell_kernel(event);
    if (stackring_event_turn_on(events, event, &error) < 0)
        stackring_output_warn(events->output, STACKRING_WARNING_EVENT_UNAVAILABLE, 0, "%s",
                              error.message);
}

static bool take_withdrawals(struct events *events)
{
    bool has_any = events->has_withdrawals;

    events->has_withdrawals = false;
    return has_any;
}

void stackring_events_end_settings(struct events *events, bool have_targets_gone)
{
    if (!UNDER_HOST_LOCK(events->common, take_withdrawals(events)) && !have_targets_gone &&
        (!events->expiry_ns || stackring_programs_now(events->programs) < events->expiry_ns))
        return;
    events->expiry_ns = 0;
    vector_for_each (entry, &events->all) {
        struct event *event = *entry;
        word_vector over = {0};

        if (event->is_on && UNDER_HOST_LOCK(events->common, list_over(events, event, &over)))
            stackring_event_turn_off(events, event);
        else if (over.count)
            narrow(events, event, &over);
        if (event->is_on && (over.count || have_targets_gone) && event->kind->after_narrowing)
            event->kind->after_narrowing(events, event);
        vector_free(&over);
    }
}
