#include "sampler/kernel/programs.h"

#include "base/file.h"
#include "base/minmax.h"
#include "sampler/checks/checks.h"

#include "sr_hooks.skel.h"

#include <bpf/bpf.h>
#include <signal.h>
#include <time.h>

static uint64_t power_of_two_above(uint64_t value)
{
    return 1ULL << (64 - __builtin_clzll(value - 1));
}

static struct sr_config configure(const struct stackring_sampler_options *options,
                                  const struct shares *shares, int cpu_count)
{
    uint64_t ring_size = power_of_two_above(MAX(options->ring_size, (uint64_t)getpagesize()));
    uint64_t private_ring_size = (uint64_t)options->snapshot_size * 2 * MIN(MAX(cpu_count, 2), 32);
    long kernel_frames = stackring_read_number("/proc/sys/kernel/perf_event_max_stack", 127);
    /* Every frame of a finished sample may be wide. */
    uint32_t sample_words = SR_KERNEL_FRAMES + 2 * options->max_depth + SR_SPARE_WORDS + 8;
    struct sr_config config = {
        .ring_size = ring_size,
        .ring_headroom = MIN(ring_size / 4, 256 << 10),
        .private_ring_size = power_of_two_above(
            MAX(MIN(private_ring_size, shares->private_ring), options->burst_size)),
        .max_tail_calls = options->max_tail_calls,
        .max_kernel_frames = (uint32_t)MIN(MAX(kernel_frames, 1), SR_KERNEL_FRAMES),
        .stack_copy_size = options->snapshot_size,
        .staging_size = MAX(16 << 10, 8 * sample_words),
        .hides_native = options->frames == STACKRING_FRAMES_MANAGED,
        .finds_runtimes = options->frames != STACKRING_FRAMES_NATIVE,
    };

    sr_set_depth(&config, options->max_depth);
    return config;
}

/* Room for snapshots, by the number of processes. Only those that are being sampled need one. */
static uint32_t arena_words(const struct programs *programs)
{
    const uint32_t least_bytes = 1 << 20, bytes_per_process = 128;

    return (least_bytes + programs->max_processes * bytes_per_process) / 8;
}

static void size_maps(const struct programs *programs,
                      const struct stackring_sampler_options *options)
{
    const struct sr_config *config = &programs->config;
    const struct sr_hooks *hooks = programs->skeleton;

    size_map(hooks->maps.sr_ring, config->ring_size);
    size_map(hooks->maps.sr_private_ring, config->private_ring_size);
    size_map(hooks->maps.sr_arena, arena_words(programs));
    size_map(hooks->maps.sr_answers, SR_ANSWER_SETS + SR_SHORTCUT_SETS);
    size_map(hooks->maps.sr_tables, options->table_budget / 8 / SR_CHUNK_WORDS + 2);
    size_map(hooks->maps.sr_staging, 1);
    bpf_map__set_value_size(hooks->maps.sr_staging, config->staging_size);
    size_map(hooks->maps.sr_pid_targets, programs->max_processes);
    size_map(hooks->maps.sr_spilled, SR_PIDS / 64);
    size_map(hooks->maps.sr_snapshots, programs->max_processes);
    size_map(hooks->maps.sr_cg_targets, 4096);
    size_map(hooks->maps.sr_cgroups, 4096);
    size_map(hooks->maps.sr_matches, programs_match_room(programs));
}

/* Opens the hooks, and sizes their maps. */
static int prepare(struct programs *programs, const struct stackring_sampler_options *options)
{
    struct object *hooks = &programs->hooks;
    struct bpf_program *program;

    sr_hooks__destroy(programs->skeleton);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): libbpf frees a skeleton that has failed. */
    programs->skeleton = sr_hooks__open();

    int result = stackring_object_prepare(
        hooks, programs->skeleton ? programs->skeleton->obj : NULL, &programs->config, NULL, NULL);

    if (result < 0)
        return result;
    size_maps(programs, options);
    bpf_object__for_each_program (program, hooks->bpf)
        bpf_program__set_autoload(program, bpf_program__type(program) != BPF_PROG_TYPE_TRACING ||
                                               programs->mapping_hook == HOOK_FEXIT);
    return 0;
}

static int connect_maps(struct programs *programs)
{
    const struct sr_hooks *hooks = programs->skeleton;

    programs->request_program = bpf_program__fd(hooks->progs.sr_on_request);
    programs->ring = bpf_map__fd(hooks->maps.sr_ring);
    programs->private_ring = bpf_map__fd(hooks->maps.sr_private_ring);
    programs->sideband = bpf_map__fd(hooks->maps.sr_sideband);
    programs->pid_targets = bpf_map__fd(hooks->maps.sr_pid_targets);
    programs->cgroup_targets = bpf_map__fd(hooks->maps.sr_cg_targets);
    programs->snapshots = bpf_map__fd(hooks->maps.sr_snapshots);
    programs->cgroups = bpf_map__fd(hooks->maps.sr_cgroups);
    programs->matches = bpf_map__fd(hooks->maps.sr_matches);
    programs->tables = bpf_map__fd(hooks->maps.sr_tables);
    programs->traces[0] = bpf_map__fd(hooks->maps.sr_hash_traces);
    programs->traces[1] = bpf_map__fd(hooks->maps.sr_lru_traces);

    int result = stackring_map_shared(hooks->maps.bss, &programs->globals)
                     ?: stackring_map_shared(hooks->maps.sr_arena, &programs->arena)
                     ?: stackring_map_shared(hooks->maps.sr_answers, &programs->answers)
                     ?: stackring_map_shared(hooks->maps.sr_staging, &programs->staging)
                     ?: stackring_map_shared(hooks->maps.sr_spilled, &programs->spilled);

    /* Word 0 stands for none. */
    union sr_span words = {.first = 1, .count = arena_words(programs) - 1};

    programs->control = programs->globals.start;
    return result ?: stackring_arena_init(&programs->arena_space, words) ? 0 : -ENOMEM;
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

/* The skeleton keeps the link. */
#define ATTACH(program)                                                                            \
    ((programs->skeleton->links.program =                                                          \
          bpf_program__attach(programs->skeleton->progs.program)) != NULL)

/*
 * The kernel skips an fexit program that another task has been preempted in. Without the fix, it
 * also frees a detached one under a task whose function sleeps.
 */
static bool is_fexit_best(const struct programs *programs)
{
    return !(programs->features & SR_HAS_LOCK_HOOK) &&
           (programs->features & SR_FEXIT_BEARS_SLEEP) && !stackring_kernel_may_preempt();
}

static bool attach_mapping_hook(struct programs *programs)
{
    if (programs->mapping_hook == HOOK_FEXIT && is_fexit_best(programs) && ATTACH(sr_on_mmap) &&
        ATTACH(sr_on_mremap) && ATTACH(sr_on_prctl))
        return true;
    bpf_link__destroy(programs->skeleton->links.sr_on_mmap);
    bpf_link__destroy(programs->skeleton->links.sr_on_mremap);
    programs->skeleton->links.sr_on_mmap = programs->skeleton->links.sr_on_mremap = NULL;
    programs->mapping_hook =
        programs->features & SR_HAS_LOCK_HOOK ? HOOK_MMAP_LOCK : HOOK_SYSTEM_CALL;
    return (programs->mapping_hook == HOOK_MMAP_LOCK ? ATTACH(sr_on_mmap_lock)
                                                     : ATTACH(sr_on_syscall)) &&
           (!(programs->features & SR_COUNTS_CHANGES) || ATTACH(sr_on_unmapping));
}

static int attach_hooks(struct programs *programs)
{
    struct bpf_program *program;

    /* A kernel without CPU hotplug, or without modules, lacks these. */
    (void)ATTACH(sr_on_hotplug);
    (void)ATTACH(sr_on_insmod);
    if (!attach_mapping_hook(programs) || !ATTACH(sr_on_fork) || !ATTACH(sr_on_exit) ||
        !ATTACH(sr_on_program))
        return -errno;
    /* Those that have a link live on. */
    bpf_object__for_each_program (program, programs->hooks.bpf)
        if (bpf_program__fd(program) != programs->request_program)
            bpf_program__unload(program);
    return 0;
}

static void compare_clocks(struct programs *programs)
{
    uint64_t before = read_clock_ns(CLOCK_MONOTONIC), kernels = stackring_programs_now(programs);

    programs->shares_clock = before <= kernels && kernels <= read_clock_ns(CLOCK_MONOTONIC);
}

/* Saves loading everything twice where policy forbids fexit. Elsewhere this is just invalid. */
static bool is_fexit_forbidden(void)
{
    static const struct bpf_insn nothing[] = {{.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FEXIT);

    return bpf_prog_load(BPF_PROG_TYPE_TRACING, "sr_probe", "GPL", nothing, 1, &options) == -EPERM;
}

/* Without a JIT compiler that supports it, a program cannot mix function calls and tail calls. */
static bool has_tail_calls(void)
{
    int array = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "sr_probe", 4, 4, 1, NULL);
    const struct bpf_insn code[] = {
        {.code = BPF_LD | BPF_DW, /* of an immediate */
         .dst_reg = BPF_REG_2,
         .src_reg = BPF_PSEUDO_MAP_FD,
         .imm = array},
        {0},
        /* The index is out of range, so the kernel keeps no direct jump for it: see call_pass(). */
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3, .imm = 1},
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call},
        {.code = BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_CALL, .imm = 1},
        {.code = BPF_JMP | BPF_EXIT},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0},
        {.code = BPF_JMP | BPF_EXIT},
    };
    int program = array < 0 ? array
                            : bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "sr_probe", "GPL", code,
                                            ARRAY_SIZE(code), NULL);
    bool is_refused = array >= 0 && program == -EINVAL;

    close_fd(&program);
    close_fd(&array);
    return !is_refused;
}

static int start(struct programs *programs, const struct stackring_sampler_options *options,
                 struct shares *shares, struct stackring_error *error)
{
    if (!(options->flags & STACKRING_SAMPLER_UNSAFE_KERNEL)) {
        struct check_result kernel = stackring_check_kernel();

        if (kernel.health == STACKRING_HEALTH_BROKEN)
            return fail(error, EOPNOTSUPP, "%s; %s", kernel.detail, kernel.remedy);
    }

    int result = prepare(programs, options);

    if (result == 0 && stackring_shares_take(shares, stackring_object_bytes(&programs->hooks),
                                             "the rings and maps", error) < 0)
        return -E2BIG;
    result = result ?: stackring_object_load(&programs->hooks);
    if (result < 0 && programs->mapping_hook == HOOK_FEXIT) {
        programs->mapping_hook = HOOK_SYSTEM_CALL;
        result = prepare(programs, options) ?: stackring_object_load(&programs->hooks);
    }
    if (result < 0)
        return stackring_diagnose("load the BPF programs", -result, programs->hooks.verifier_log,
                                  error);
    result = connect_maps(programs);
    if (result < 0)
        return stackring_diagnose("map the BPF programs' memory", -result, "", error);
    if (!find_saved_registers(programs))
        return stackring_diagnose("read the kernel's memory from BPF", EOPNOTSUPP, "", error);
    result = stackring_programs_request(programs, SR_FEATURES, 0, 0);
    programs->features = (uint32_t)MAX(result, 0);
    programs_raise_epoch(programs);
    compare_clocks(programs);
    result = attach_hooks(programs);
    return result < 0 ? stackring_diagnose("attach to a tracepoint", -result, "", error) : 0;
}

int stackring_programs_open(struct programs *programs,
                            const struct stackring_sampler_options *options, struct shares *shares,
                            struct stackring_error *error)
{
    programs->cpu_count = libbpf_num_possible_cpus();
    if (programs->cpu_count < 0)
        return fail(error, -programs->cpu_count, "cannot list the CPUs: %m; mount sysfs on /sys");
    programs->config = configure(options, shares, programs->cpu_count);
    programs->max_processes = options->max_processes;
    programs->has_tail_calls = has_tail_calls();
    if (!programs->has_tail_calls)
        programs->config.max_tail_calls = 0;
    programs->mapping_hook = is_fexit_forbidden() ? HOOK_SYSTEM_CALL : HOOK_FEXIT;
    return start(programs, options, shares, error);
}

void stackring_programs_close(struct programs *programs)
{
    stackring_unmap_shared(&programs->globals);
    stackring_unmap_shared(&programs->arena);
    stackring_unmap_shared(&programs->staging);
    stackring_unmap_shared(&programs->spilled);
    stackring_unmap_shared(&programs->answers);
    sr_hooks__destroy(programs->skeleton);
    vector_free(&programs->arena_space.free);
}

int stackring_program_run(int program, uint64_t first, uint64_t second, uint64_t third)
{
    uint64_t arguments[] = {first, second, third};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof arguments);
    int result = bpf_prog_test_run_opts(program, &run);

    return result < 0 ? result : (int)run.retval;
}

int stackring_programs_request(const struct programs *programs, enum sr_request request,
                               uint64_t first, uint64_t second)
{
    return stackring_program_run(programs->request_program, request, first, second);
}

uint64_t stackring_programs_now(const struct programs *programs)
{
    if (programs->shares_clock)
        return read_clock_ns(CLOCK_MONOTONIC);
    stackring_programs_request(programs, SR_NOW, 0, 0);
    return programs->control->answer;
}

bool stackring_programs_forget_if_dead(const struct programs *programs, uint32_t pid)
{
    uint64_t key = pid;

    if (kill((pid_t)pid, 0) == 0 || errno != ESRCH)
        return false;
    bpf_map_delete_elem(programs->pid_targets, &key);
    return true;
}
