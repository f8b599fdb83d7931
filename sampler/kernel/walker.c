#include "sampler/kernel/walker.h"

#include "base/minmax.h"
#include "base/thread.h"
#include "sampler/checks/checks.h"
#include "sampler/kernel/libbpf_log.h"
#include "sampler/kernel/uprobes.h"

#include "sr_event_maps.skel.h"

#include <bpf/bpf.h>
#include <sys/resource.h>

enum {
    PROGRAM_BYTES = 1 << 20, /* of an event, once it has the walkers of all runtimes */
    MOST_WALKERS = 64,
    LEAST_BLOCKS = 1 << 14,
};

void stackring_walker_choose(const struct walker *walker, struct bpf_program *program)
{
    bpf_program__set_autoload(program, true);
    bpf_program__set_type(program, walker->type);
    bpf_program__set_expected_attach_type(program, walker->attach_type);
}

static void size_maps(const struct programs *programs, const struct walker_plan *plan,
                      const struct sr_config *config, const struct sr_event_maps *own)
{
    const uint32_t threads = 2 * programs->max_processes;
    size_t slots = (size_t)programs->cpu_count * config->slots_per_cpu;
    size_t size = bpf_map__value_size(own->maps.sr_slots) + sr_array_size(config);

    size_map(own->maps.sr_passes, MOST_WALKERS);
    size_map(own->maps.sr_statuses, slots);
    size_map(own->maps.sr_slots, slots);
    bpf_map__set_value_size(own->maps.sr_slots, (uint32_t)roundup(size, 64));
    size_map(own->maps.sr_periods, MAX_OWN_PERIODS);
    size_map(own->maps.sr_threads, plan->has_threads ? threads : 1);
    size_map(own->maps.sr_adopted, plan->has_waits ? threads : 1);
    size_map(own->maps.sr_wait_kinds, plan->classifies_waits ? threads / 2 : 1);
    size_map(own->maps.sr_blocks, config->max_blocks ?: 1);
}

static int open_skeleton(struct walker *walker, const struct object *sharer, bool has_own_passes)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): libbpf frees a skeleton that has failed. */
    struct sr_events *skeleton = walker->skeleton = sr_events__open();

    if (!skeleton)
        return -errno;
    size_map(skeleton->maps.sr_passes, MOST_WALKERS);
    return stackring_object_prepare(&walker->native, skeleton->obj, &walker->config, sharer,
                                    has_own_passes ? skeleton->maps.sr_passes : NULL);
}

static struct sr_config config_for(const struct programs *programs, const struct walker_plan *plan)
{
    struct sr_config config = programs->config;

    config.follows_clock = plan->follows_clock;
    config.may_be_in_nmi = plan->may_be_in_nmi;
    config.counts_running = plan->counts_running;
    config.slots_per_cpu =
        plan->never_overlaps ? 1 : SR_MAX_SLOTS / (programs->cpu_count > 16 ? 2 : 1);
    config.probe = plan->probe;
    config.probes_kernel = plan->probes_kernel;
    config.takes_requests = plan->takes_requests;
    config.classifies_waits = plan->classifies_waits;
    config.max_blocks = plan->has_blocks ? MAX(4 * programs->max_processes, LEAST_BLOCKS) : 0;
    return config;
}

static int load(const struct walker_plan *plan, struct walker *walker)
{
    for (size_t i = 0; i < ARRAY_SIZE(plan->companions) && plan->companions[i]; i++)
        bpf_program__set_autoload(walker_program(walker, plan->companions[i]), true);
    if (!walker->has_tail_calls) {
        stackring_walker_choose(walker, walker_program(walker, plan->lone_program));
        return stackring_object_load(&walker->native);
    }
    for (size_t i = 0; i < ARRAY_SIZE(plan->programs) && plan->programs[i]; i++)
        stackring_walker_choose(walker, walker_program(walker, plan->programs[i]));
    stackring_walker_choose(walker, walker->skeleton->progs.sr_walk_native);

    int result = stackring_object_load(&walker->native),
        fd = bpf_program__fd(walker->skeleton->progs.sr_walk_native);

    return result
               ?: bpf_map_update_elem(WALKER_MAP(walker, sr_passes), &(uint32_t){0}, &fd, BPF_ANY);
}

int stackring_fail_no_tail_calls(struct stackring_error *error)
{
    return fail(error, EOPNOTSUPP,
                "this kernel has no tail calls, which all but the native stacks of cpu need; "
                "turn the BPF JIT on and, on arm64, use Linux 6.0 or later");
}

static struct walker unopened(const struct programs *programs, const struct walker_plan *plan,
                              struct runtime_plan runtimes)
{
    bool uses_links = plan->is_uprobe && (programs->features & SR_HAS_PROCESS_UPROBES);

    return (struct walker){.runtime_plan = runtimes,
                           .tried = runtimes.chosen,
                           .has_tail_calls = programs->has_tail_calls,
                           .type = plan->type,
                           .is_uprobe = plan->is_uprobe,
                           .attach_type = uses_links ? ATTACH_UPROBE_MULTI : plan->attach_type};
}

struct loading {
    struct walker *walker;
    struct logger logger;
    struct object maps;
};

static void *load_runtimes(void *argument)
{
    struct loading *loading = argument;
    const struct logger *outer = stackring_libbpf_log_begin(&loading->logger);

    stackring_walker_load_runtimes(loading->walker, &loading->maps);
    stackring_libbpf_log_end(outer);
    return NULL;
}

/* The verifier takes about as long for the runtimes' walkers as for the native one, so they go side
 * by side. */
static int load_all(const struct walker_plan *plan, struct loading *loading)
{
    const rlim_t enough_descriptors = 256;
    struct walker *walker = loading->walker;
    struct rlimit limit;
    pthread_t thread;
    bool is_beside =
        walker->runtime_plan.count && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
        limit.rlim_cur >= enough_descriptors &&
        stackring_thread_start(&thread, "stackring-load", load_runtimes, loading, NULL) == 0;
    int result = open_skeleton(walker, &loading->maps, false);

    /* This renames the map, so it is not done where others look for it. */
    if (result == 0 && plan->takes_requests)
        result = bpf_map__reuse_fd(walker->skeleton->maps.sr_requests, plan->requests_fd);
    result = result ?: load(plan, walker);
    if (is_beside)
        pthread_join(thread, NULL);
    else if (result == 0)
        load_runtimes(loading);
    return result;
}

static int load_with_maps(const struct programs *programs, struct shares *shares,
                          const struct walker_plan *plan, const struct sr_event_maps *own,
                          struct walker *walker, struct stackring_error *error)
{
    struct loading loading = {walker, stackring_libbpf_logger()};
    int result =
        stackring_object_prepare(&loading.maps, own ? own->obj : NULL, &walker->config, NULL, NULL);

    if (result == 0) {
        size_maps(programs, plan, &walker->config, own);
        stackring_object_borrow(&loading.maps, &programs->hooks);

        size_t bytes = PROGRAM_BYTES + stackring_object_bytes(&loading.maps);

        if (stackring_shares_take(shares, bytes, "the event's maps", error) < 0)
            return -E2BIG;
        walker->bytes = bytes;
    }
    result = result ?: stackring_object_load(&loading.maps) ?: load_all(plan, &loading);
    return result < 0 ? stackring_diagnose("load the BPF programs", -result,
                                           walker->native.verifier_log, error)
                      : 0;
}

int stackring_walker_open(const struct programs *programs, struct shares *shares,
                          const struct walker_plan *plan, struct runtime_plan runtimes,
                          struct walker *walker, struct stackring_error *error)
{
    *walker = unopened(programs, plan, runtimes);
    if (!programs->has_tail_calls && !plan->lone_program)
        return stackring_fail_no_tail_calls(error);
    walker->config = config_for(programs, plan);

    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): libbpf frees a skeleton that has failed. */
    struct sr_event_maps *own = sr_event_maps__open();
    int result = load_with_maps(programs, shares, plan, own, walker, error);

    /* The native walker's object has descriptors of its own for them. */
    sr_event_maps__destroy(own);
    if (result < 0)
        return result;
    result = stackring_map_shared(walker->skeleton->maps.sr_statuses, &walker->statuses)
                 ?: stackring_map_shared(walker->skeleton->maps.data_settings, &walker->globals);
    walker->settings = walker->globals.start;
    return result < 0 ? stackring_diagnose("map the BPF programs' memory", -result, "", error) : 0;
}

int stackring_walker_open_second(const struct programs *programs, const struct walker *first,
                                 const struct walker_plan *plan, runtime_set chosen,
                                 struct walker *walker, struct stackring_error *error)
{
    struct runtime_plan runtimes = first->runtime_plan;

    runtimes.chosen = chosen;
    *walker = unopened(programs, plan, runtimes);
    walker->config = first->config;
    walker->config.probe = plan->probe;

    int result = open_skeleton(walker, &first->native, true) ?: load(plan, walker);

    if (result < 0)
        return stackring_diagnose("load the BPF programs", -result, walker->native.verifier_log,
                                  error);
    stackring_walker_load_runtimes(walker, &walker->native);
    return 0;
}

void stackring_walker_close(struct walker *walker)
{
    vector_for_each (runtime, &walker->runtimes)
        bpf_object__close(runtime->probes.bpf);
    vector_free(&walker->runtimes);
    stackring_unmap_shared(&walker->statuses);
    stackring_unmap_shared(&walker->globals);
    sr_events__destroy(walker->skeleton);
}
