#include "sampler/perf/names.h"

#include "base/vector.h"

#include <linux/perf_event.h>
#include <stdio.h>

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

/* Linux 5.13 added it, and older headers lack it. */
#define CGROUP_SWITCHES 11

static const struct {
    uint32_t type, config;
    const char *name, *alias;
} plain_events[] = {
    {SOFTWARE(PAGE_FAULTS), "page-faults", "faults"},
    {SOFTWARE(PAGE_FAULTS_MIN), "minor-faults"},
    {SOFTWARE(PAGE_FAULTS_MAJ), "major-faults"},
    {SOFTWARE(ALIGNMENT_FAULTS), "alignment-faults"},
    {SOFTWARE(EMULATION_FAULTS), "emulation-faults"},
    {SOFTWARE(CONTEXT_SWITCHES), "context-switches", "cs"},
    {PERF_TYPE_SOFTWARE, CGROUP_SWITCHES, "cgroup-switches"},
    {SOFTWARE(CPU_MIGRATIONS), "cpu-migrations", "migrations"},
    {SOFTWARE(CPU_CLOCK), "cpu-clock"},
    /* A CPU's clock, sampled only while a task runs, is that task's. */
    {SOFTWARE(CPU_CLOCK), "task-clock"},
    {HARDWARE(CPU_CYCLES), "cycles", "cpu-cycles"},
    {HARDWARE(REF_CPU_CYCLES), "ref-cycles"},
    {HARDWARE(BUS_CYCLES), "bus-cycles"},
    {HARDWARE(STALLED_CYCLES_FRONTEND), "stalled-cycles-frontend", "idle-cycles-frontend"},
    {HARDWARE(STALLED_CYCLES_BACKEND), "stalled-cycles-backend", "idle-cycles-backend"},
    {HARDWARE(INSTRUCTIONS), "instructions"},
    {HARDWARE(BRANCH_INSTRUCTIONS), "branches", "branch-instructions"},
    {HARDWARE(BRANCH_MISSES), "branch-misses"},
    {HARDWARE(CACHE_REFERENCES), "cache-references"},
    {HARDWARE(CACHE_MISSES), "cache-misses"},
};

static const char *const caches[] = {
    [PERF_COUNT_HW_CACHE_L1D] = "L1-dcache", [PERF_COUNT_HW_CACHE_L1I] = "L1-icache",
    [PERF_COUNT_HW_CACHE_LL] = "LLC",        [PERF_COUNT_HW_CACHE_DTLB] = "dTLB",
    [PERF_COUNT_HW_CACHE_ITLB] = "iTLB",     [PERF_COUNT_HW_CACHE_BPU] = "branch",
    [PERF_COUNT_HW_CACHE_NODE] = "node",
};

/* By operation, and then by result: an access or a miss. */
static const char *const operations[][2] = {
    [PERF_COUNT_HW_CACHE_OP_READ] = {"loads", "load-misses"},
    [PERF_COUNT_HW_CACHE_OP_WRITE] = {"stores", "store-misses"},
    [PERF_COUNT_HW_CACHE_OP_PREFETCH] = {"prefetches", "prefetch-misses"},
};

const char stackring_generic_event_names[] =
    "{page,minor,major,alignment,emulation}-faults, {context,cgroup}-switches, cpu-migrations, "
    "{cpu,task}-clock, cycles, {ref,bus}-cycles, stalled-cycles-{frontend,backend}, instructions, "
    "branches, branch-misses, cache-{references,misses} or "
    "{L1-dcache,L1-icache,LLC,dTLB,iTLB,branch,node}-"
    "{loads,stores,prefetches,{load,store,prefetch}-misses}";

/* Not tolower(), which goes by the host's locale. */
static int fold(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter == '_' ? '-' : letter;
}

bool stackring_name_is(const char *typed, size_t length, const char *name)
{
    if (!name || strlen(name) != length)
        return false;
    while (length && fold(typed[length - 1]) == fold(name[length - 1]))
        length--;
    return length == 0;
}

static bool find_cache_event(const char *name, struct generic_event *event)
{
    event->type = PERF_TYPE_HW_CACHE;
    for (uint64_t cache = 0; cache < ARRAY_SIZE(caches); cache++) {
        for (uint64_t i = 0; i < 2 * ARRAY_SIZE(operations); i++) {
            uint64_t operation = i / 2, result = i % 2;

            event->config = cache | operation << 8 | result << 16;
            snprintf(event->name, sizeof event->name, "%s-%s", caches[cache],
                     operations[operation][result]);
            if (stackring_name_is(name, strlen(name), event->name))
                return true;
        }
    }
    return false;
}

bool stackring_generic_event_find(const char *name, struct generic_event *event)
{
    for (size_t i = 0; i < ARRAY_SIZE(plain_events); i++) {
        if (stackring_name_is(name, strlen(name), plain_events[i].name) ||
            stackring_name_is(name, strlen(name), plain_events[i].alias)) {
            *event = (struct generic_event){plain_events[i].type, plain_events[i].config};
            snprintf(event->name, sizeof event->name, "%s", plain_events[i].name);
            return true;
        }
    }
    return find_cache_event(name, event);
}
