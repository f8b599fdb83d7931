#include "sampler/kernel/programs.h"

#include "libring/base/file.h"
#include "sampler/doctor/checks.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>

#ifdef __clang_analyzer__
/* It takes functions from system headers to free nothing, and finds a leak in the skeleton. */
#include <bpf/libbpf.h>
void analyzed_destroy_skeleton(struct bpf_object_skeleton *skeleton);
#define bpf_object__destroy_skeleton analyzed_destroy_skeleton
#endif
#include "sr_programs.skel.h"

/* Some kernels log each call of a global function, discard that, and still fail if it did not fit.
 */
enum {
    LOG_SIZE = 2 << 20,
    LOG_STATISTICS = 4
};

/* With LOG_STATISTICS, each program's has only the verifier's complaint and its totals. */
struct logs {
    char text[MAX_PROGRAMS][LOG_SIZE];
};

static uint64_t power_of_two_above(uint64_t value)
{
    return 1ULL << (64 - __builtin_clzll(value - 1));
}

static struct sr_config configure(const struct stackring_sampler_options *options, int cpu_count)
{
    uint64_t ring_size = power_of_two_above(MAX(options->ring_size, (uint64_t)getpagesize()));
    uint64_t late_ring_size = (uint64_t)options->snapshot_size * 2 * MIN(MAX(cpu_count, 4), 32);
    long kernel_frames = stackring_read_number("/proc/sys/kernel/perf_event_max_stack", 127);
    /* Every native frame may be wide, and an interpreter's list is merged into them. */
    uint32_t frame_words = SR_KERNEL_FRAMES + 3 * options->max_depth;

    return (struct sr_config){
        .ring_size = ring_size,
        .ring_headroom = MIN(ring_size / 4, 256 << 10),
        .late_ring_size = power_of_two_above(MAX(late_ring_size, 1 << 20)),
        .max_depth = options->max_depth,
        .max_tail_calls = options->max_tail_calls,
        .max_kernel_frames = (uint32_t)MIN(MAX(kernel_frames, 1), SR_KERNEL_FRAMES),
        .snapshot_size = options->snapshot_size,
        .frame_words = frame_words,
        .staging_size = MAX(16 << 10, 8 * (frame_words + SR_SPARE_WORDS + 8)),
        .has_tail_calls = true,
        .hides_native = options->frames == STACKRING_FRAMES_MANAGED,
        .event = SR_EVENT_CPU,
        .slots_per_cpu = 1, /* its interrupt does not nest */
    };
}

static void size_slots(const struct programs *programs, struct sr_programs *skeleton)
{
    uint32_t count = (uint32_t)programs->cpu_count * skeleton->rodata->config.slots_per_cpu;
    size_t size = sizeof(struct sr_slot) + 8 * (sr_last_word(&programs->config) + (size_t)2);

    bpf_map__set_max_entries(skeleton->maps.sr_statuses, count);
    bpf_map__set_max_entries(skeleton->maps.sr_slots, count);
    bpf_map__set_value_size(skeleton->maps.sr_slots, (uint32_t)roundup(size, 64));
}

static void size_shared_maps(const struct programs *programs)
{
    const struct sr_config *config = &programs->config;
    __typeof__(programs->clock.skeleton->maps) *maps = &programs->clock.skeleton->maps;

    bpf_map__set_max_entries(maps->sr_ring, (uint32_t)config->ring_size);
    bpf_map__set_max_entries(maps->sr_late_ring, (uint32_t)config->late_ring_size);
    bpf_map__set_max_entries(maps->sr_arena, (uint32_t)(programs->arena.size / 8));
    bpf_map__set_max_entries(maps->sr_staging, 1);
    bpf_map__set_value_size(maps->sr_staging, config->staging_size);
    bpf_map__set_max_entries(maps->sr_pid_targets, programs->max_processes);
    bpf_map__set_max_entries(maps->sr_images, programs->max_processes);
    bpf_map__set_max_entries(maps->sr_cg_targets, 4096);
    bpf_map__set_max_entries(maps->sr_cgroups, 4096);
}

static int load_logged(struct sr_programs *skeleton, struct logs *logs)
{
    struct bpf_program *program;

    for (size_t i = 0; i < MAX_PROGRAMS; i++)
        logs->text[i][0] = '\0';

    size_t count = 0;

    bpf_object__for_each_program (program, skeleton->obj) {
        if (bpf_program__autoload(program)) {
            bpf_program__set_log_buf(program, logs->text[count++], LOG_SIZE);
            bpf_program__set_log_level(program, LOG_STATISTICS);
        }
    }
    return sr_programs__load(skeleton);
}

static int load(struct programs *programs, struct logs *logs)
{
    sr_programs__destroy(programs->clock.skeleton);

    struct sr_programs *skeleton = programs->clock.skeleton = sr_programs__open();

    if (!skeleton)
        return -errno;
    skeleton->rodata->config = programs->config;
    size_shared_maps(programs);
    size_slots(programs, skeleton);
    bpf_program__set_autoload(skeleton->progs.sr_on_mmap, programs->uses_fexit);
    bpf_program__set_autoload(skeleton->progs.sr_on_mremap, programs->uses_fexit);
    bpf_program__set_autoload(skeleton->progs.sr_on_cpu_clock, programs->config.has_tail_calls);
    bpf_program__set_autoload(skeleton->progs.sr_next_pass, programs->config.has_tail_calls);
    bpf_program__set_autoload(skeleton->progs.sr_on_lone_tick, !programs->config.has_tail_calls);
    return load_logged(skeleton, logs);
}

/* Programs are loaded in order, so the last log is that of the one that failed. */
static const char *last_log(const struct logs *logs)
{
    size_t index = MAX_PROGRAMS - 1;

    while (index && !logs->text[index][0])
        index--;
    return logs->text[index];
}

static void note_verified(struct programs *programs, const struct logs *logs)
{
    struct verified *verified = programs->verified;
    struct bpf_program *program;
    size_t index = 0;

    bpf_object__for_each_program (program, programs->clock.skeleton->obj) {
        const char *totals =
            bpf_program__autoload(program) ? strstr(logs->text[index++], "processed ") : NULL;

        /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
        if (totals && sscanf(totals, "processed %u", &verified->processed) == 1)
            snprintf(verified++->name, sizeof verified->name, "%s", bpf_program__name(program));
    }
}

/* Tries the programs with all that they can use, and then without what the kernel may lack. */
static int load_best(struct programs *programs, struct logs *logs)
{
    int result;

    while ((result = load(programs, logs)) < 0) {
        /* Without a JIT that supports it, a program cannot mix function calls and tail calls. */
        if (programs->config.has_tail_calls && strstr(last_log(logs), "tail_call"))
            programs->config.has_tail_calls = programs->config.max_tail_calls = 0;
        else if (programs->uses_fexit)
            programs->uses_fexit = false;
        else
            break;
    }
    return result;
}

static bool map_shared(struct shared_memory *memory, const struct bpf_map *map)
{
    size_t size = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

    *memory = (struct shared_memory){start == MAP_FAILED ? NULL : start, size};
    return memory->start;
}

static int connect_walker(struct walker *walker)
{
    struct sr_programs *skeleton = walker->skeleton;
    int zero = 0, next_pass = bpf_program__fd(skeleton->progs.sr_next_pass);

    walker->settings = &skeleton->data->settings;
    walker->threads = bpf_map__fd(skeleton->maps.sr_threads);
    if (!map_shared(&walker->statuses, skeleton->maps.sr_statuses))
        return -errno;
    if (!bpf_program__autoload(skeleton->progs.sr_next_pass))
        return 0;
    return bpf_map_update_elem(bpf_map__fd(skeleton->maps.sr_passes), &zero, &next_pass, BPF_ANY);
}

static int connect_maps(struct programs *programs)
{
    struct sr_programs *skeleton = programs->clock.skeleton;

    programs->clock_program =
        bpf_program__fd(programs->config.has_tail_calls ? skeleton->progs.sr_on_cpu_clock
                                                        : skeleton->progs.sr_on_lone_tick);
    programs->request_program = bpf_program__fd(skeleton->progs.sr_on_request);
    programs->ring = bpf_map__fd(skeleton->maps.sr_ring);
    programs->late_ring = bpf_map__fd(skeleton->maps.sr_late_ring);
    programs->sideband = bpf_map__fd(skeleton->maps.sr_sideband);
    programs->pid_targets = bpf_map__fd(skeleton->maps.sr_pid_targets);
    programs->cgroup_targets = bpf_map__fd(skeleton->maps.sr_cg_targets);
    programs->images = bpf_map__fd(skeleton->maps.sr_images);
    programs->cgroups = bpf_map__fd(skeleton->maps.sr_cgroups);
    programs->traces[0] = bpf_map__fd(skeleton->maps.sr_hash_traces);
    programs->traces[1] = bpf_map__fd(skeleton->maps.sr_lru_traces);
    programs->control = &skeleton->bss->control;
    if (!map_shared(&programs->arena, skeleton->maps.sr_arena) ||
        !map_shared(&programs->staging, skeleton->maps.sr_staging))
        return -errno;
    return connect_walker(&programs->clock);
}

/* The saved registers end near the top of the kernel stack, whose size depends on the build. */
static bool find_saved_registers(const struct programs *programs)
{
    uint64_t sp = (uintptr_t)__builtin_frame_address(0);

    for (uint64_t size = 16 << 10; size <= 256 << 10; size *= 2)
        for (uint64_t below_top = 168; below_top <= 512; below_top += 8)
            if (stackring_programs_request(programs, SR_PROBE, size - below_top, sp) == 1)
                return true;
    return false;
}

static int attach_hooks(struct programs *programs)
{
    __typeof__(programs->clock.skeleton->progs) *progs = &programs->clock.skeleton->progs;
    __typeof__(programs->clock.skeleton->links) *links = &programs->clock.skeleton->links;

    if (programs->uses_fexit && (links->sr_on_mmap = bpf_program__attach(progs->sr_on_mmap)))
        links->sr_on_mremap = bpf_program__attach(progs->sr_on_mremap);
    programs->uses_fexit = links->sr_on_mremap;
    if (!programs->uses_fexit) {
        bpf_link__destroy(links->sr_on_mmap);
        links->sr_on_mmap = NULL;
        links->sr_on_syscall = bpf_program__attach(progs->sr_on_syscall);
        if (!links->sr_on_syscall)
            return -errno;
    }
    /* A kernel without CPU hotplug may lack this one. */
    links->sr_on_hotplug = bpf_program__attach(progs->sr_on_hotplug);
    links->sr_on_fork = bpf_program__attach(progs->sr_on_fork);
    return links->sr_on_fork ? 0 : -errno;
}

/* Saves loading everything twice where policy forbids fexit. Elsewhere this is just invalid. */
static bool is_fexit_forbidden(void)
{
    static const struct bpf_insn nothing[] = {{.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FEXIT);

    return bpf_prog_load(BPF_PROG_TYPE_TRACING, "sr_probe", "GPL", nothing, 1, &options) == -EPERM;
}

static int start(struct programs *programs, const struct stackring_sampler_options *options,
                 struct logs *logs, struct stackring_error *error)
{
    if (!(options->flags & STACKRING_SAMPLER_UNSAFE_KERNEL)) {
        struct verdict kernel = stackring_check_lockup();

        if (kernel.health == STACKRING_HEALTH_BROKEN)
            return fail(error, EOPNOTSUPP, "%s; %s", kernel.detail, kernel.remedy);
    }

    int result = load_best(programs, logs);

    if (result < 0)
        return stackring_diagnose("load the BPF programs", -result, last_log(logs), error);
    note_verified(programs, logs);
    result = connect_maps(programs);
    if (result < 0)
        return stackring_diagnose("map the BPF programs' memory", -result, "", error);
    if (!find_saved_registers(programs))
        return stackring_diagnose("read the kernel's memory from BPF", EOPNOTSUPP, "", error);
    result = attach_hooks(programs);
    return result < 0 ? stackring_diagnose("attach to a tracepoint", -result, "", error) : 0;
}

int stackring_programs_open(struct programs *programs,
                            const struct stackring_sampler_options *options, size_t arena_size,
                            struct stackring_error *error)
{
    struct logs *logs = calloc(1, sizeof *logs);

    if (!logs)
        return fail_no_memory(error);

    /* libbpf prints to standard error, and only this process-wide setting stops it. */
    libbpf_print_fn_t print = libbpf_set_print(NULL);
    int result = programs->cpu_count = libbpf_num_possible_cpus();

    if (result < 0) {
        result = fail(error, -result, "cannot list the CPUs: %m; mount sysfs on /sys");
    } else {
        programs->config = configure(options, programs->cpu_count);
        programs->arena.size = arena_size;
        programs->max_processes = options->max_processes;
        programs->uses_fexit =
            !(options->flags & STACKRING_SAMPLER_NO_FEXIT) && !is_fexit_forbidden();
        result = start(programs, options, logs, error);
    }
    libbpf_set_print(print);
    free(logs);
    return result;
}

static void unmap_shared(const struct shared_memory *memory)
{
    if (memory->start)
        munmap(memory->start, memory->size);
}

void stackring_programs_close(struct programs *programs)
{
    unmap_shared(&programs->arena);
    unmap_shared(&programs->staging);
    stackring_walker_close(&programs->clock);
}

static bool is_own(const struct sr_programs *skeleton, const struct bpf_map *map)
{
    const __typeof__(skeleton->maps) *maps = &skeleton->maps;

    return map == maps->sr_statuses || map == maps->sr_slots || map == maps->sr_passes ||
           map == maps->sr_threads || map == maps->sr_blocks || map == maps->sr_asked ||
           map == maps->rodata || map == maps->data;
}

static int prepare_maps(const struct programs *programs, const struct walker_plan *plan,
                        struct sr_programs *skeleton)
{
    const uint32_t most_blocks = 1 << 16;
    struct bpf_map *map, *shared = NULL;
    int result = plan->is_asked ? bpf_map__reuse_fd(skeleton->maps.sr_asked, plan->asked_fd) : 0;

    size_slots(programs, skeleton);
    bpf_map__set_max_entries(skeleton->maps.sr_threads,
                             plan->has_threads ? 2 * programs->max_processes : 1);
    bpf_map__set_max_entries(skeleton->maps.sr_blocks, plan->has_blocks ? most_blocks : 1);
    bpf_object__for_each_map(map, skeleton->obj)
    {
        shared = bpf_object__next_map(programs->clock.skeleton->obj, shared);
        if (result == 0 && !is_own(skeleton, map))
            result = bpf_map__reuse_fd(map, bpf_map__fd(shared));
    }
    return result;
}

static void prepare_programs(const struct walker_plan *plan, struct sr_programs *skeleton)
{
    struct bpf_program *program;

    bpf_object__for_each_program (program, skeleton->obj) {
        bool is_wanted = program == skeleton->progs.sr_next_pass;

        for (size_t i = 0; i < ARRAY_SIZE(plan->programs) && plan->programs[i]; i++)
            is_wanted |= strcmp(plan->programs[i], bpf_program__name(program)) == 0;
        bpf_program__set_autoload(program, is_wanted);
        if (is_wanted) {
            bpf_program__set_type(program, plan->type);
            bpf_program__set_expected_attach_type(program, plan->attach_type);
        }
    }
}

int stackring_walker_open(const struct programs *programs, const struct walker_plan *plan,
                          struct walker *walker, struct stackring_error *error)
{
    struct sr_config config = programs->config;

    if (!config.has_tail_calls)
        return fail(error, EOPNOTSUPP,
                    "this kernel has no tail calls, which all events but cpu need; "
                    "turn the BPF JIT on and, on arm64, use Linux 6.0 or later");

    struct logs *logs = calloc(1, sizeof *logs);

    *walker = (struct walker){sr_programs__open()};
    if (!logs || !walker->skeleton) {
        free(logs);
        return fail_no_memory(error);
    }
    config.event = plan->event;
    config.slots_per_cpu =
        plan->never_overlaps ? 1 : SR_MAX_SLOTS / (programs->cpu_count > 16 ? 2 : 1);
    config.probe = plan->probe;
    config.is_asked = plan->is_asked;
    config.system_call = plan->system_call;
    walker->skeleton->rodata->config = config;
    prepare_programs(plan, walker->skeleton);

    int result = prepare_maps(programs, plan, walker->skeleton) ?: load_logged(walker->skeleton, logs)
                                                                       ?: connect_walker(walker);

    if (result < 0)
        result = stackring_diagnose("load an event's BPF programs", -result, last_log(logs), error);
    free(logs);
    return result;
}

void stackring_walker_close(struct walker *walker)
{
    unmap_shared(&walker->statuses);
    sr_programs__destroy(walker->skeleton);
}

struct bpf_program *stackring_walker_program(const struct walker *walker, const char *name)
{
    return bpf_object__find_program_by_name(walker->skeleton->obj, name);
}

int stackring_programs_request(const struct programs *programs, enum sr_request request,
                               uint64_t first, uint64_t second)
{
    uint64_t arguments[] = {request, first, second};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof arguments);
    int result = bpf_prog_test_run_opts(programs->request_program, &run);

    return result < 0 ? result : (int)run.retval;
}

uint64_t stackring_programs_now(const struct programs *programs)
{
    stackring_programs_request(programs, SR_NOW, 0, 0);
    return programs->control->answer;
}
