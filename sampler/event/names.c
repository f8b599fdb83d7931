/* Events' names, from how people type them to how the stream has them. */
#include "sampler/perf/names.h"
#include "sampler/event/event.h"

static const struct {
    const struct event_kind *kind;
    const char *alias;
} kinds[] = {
    {&stackring_event_cpu},    {&stackring_event_offcpu, "off-cpu"},
    {&stackring_event_wall},   {&stackring_event_lock},
    {&stackring_event_alloc},  {&stackring_event_perf},
    {&stackring_event_uprobe}, {&stackring_event_tracepoint},
    {&stackring_event_kprobe},
};

int stackring_event_name_check(const char *name, struct stackring_error *error)
{
    return strlen(name) > MAX_EVENT_NAME
               ? fail(error, E2BIG, "an event's name has over %d bytes; shorten it", MAX_EVENT_NAME)
               : 0;
}

static const struct event_kind *find_kind(const char *typed, size_t length)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if ((stackring_name_is(typed, length, kinds[i].kind->name) ||
             stackring_name_is(typed, length, kinds[i].alias)) &&
            (kinds[i].kind->usage || !typed[length]))
            return kinds[i].kind;
    return NULL;
}

static bool parse_generic(const char *typed, struct event_name *name)
{
    struct generic_event event;

    if (!stackring_generic_event_find(typed, &event))
        return false;
    name->kind = event.type == PERF_TYPE_SOFTWARE && event.config == PERF_COUNT_SW_CPU_CLOCK
                     ? &stackring_event_perf_clock
                     : &stackring_event_perf;
    snprintf(name->text, sizeof name->text, "%s:%s", name->kind->name, event.name);
    return true;
}

int stackring_event_name_parse(const char *typed, struct event_name *name,
                               struct stackring_error *error)
{
    const char *rest = typed + strcspn(typed, ":"), *argument = *rest ? rest + 1 : rest;
    const struct event_kind *kind = find_kind(typed, (size_t)(rest - typed));

    if (kind == &stackring_event_perf && !parse_generic(argument, name))
        return fail(error, EINVAL, "perf has no event '%.48s'; use %s", argument,
                    stackring_generic_event_names);
    if (!kind && !parse_generic(typed, name))
        return fail(error, EINVAL,
                    "there is no event '%.64s'; use cpu, offcpu, wall, lock, alloc, perf:NAME, "
                    "uprobe:PATH:SYMBOL, tracepoint:GROUP:NAME or kprobe:SYMBOL",
                    typed);
    if (!kind || kind == &stackring_event_perf)
        return 0;
    /* What follows the kind is a path or a symbol, whose case matters. */
    name->kind = kind;
    snprintf(name->text, sizeof name->text, "%s%s", kind->name, rest);
    return stackring_event_name_check(typed, error);
}
