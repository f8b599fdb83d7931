#include "cli/plan.h"

#include "cli/arguments.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char shared_help[] =
    "Targets:\n"
    "  -- COMMAND...           run it, follow its threads and descendants, exit with its status\n"
    "  -p, --pid PIDS          all threads of these processes, as in 1,2 or \"$(pgrep nginx)\"\n"
    "      --descendants       and all processes below it, now and later\n"
    "      --cgroup PATH       a cgroup v2 directory and all below it; may be repeated\n"
    "                          With * or ?, all that match, in cgroup v1 too, as they come and go\n"
    "      --unit PATTERN      the systemd units that match, now and later; may be repeated\n"
    "      --executable PATTERN  the same for processes, by their executable's name or path\n"
    "  -a, --all               everything on the machine\n"
    "      --exclude-pid PID   but not this process; 0 is the idle task\n"
    "      --label KEY=VALUE   give the targets a label, which reaches every export; may be "
    "repeated\n"
    "\n"
    "Sampling:\n"
    "  -e, --event EVENTS      with commas: cpu (the default), offcpu, wall, lock, alloc,\n"
    "                          perf:NAME (such as page-faults or cycles), uprobe:PATH:SYMBOL,\n"
    "                          tracepoint:GROUP:NAME or kprobe:SYMBOL\n"
    "  -F, --frequency HZ      samples a second on each CPU (999 for record and top, else 99)\n"
    "  -c, --count N           events between samples of perf:NAME; by default that adapts\n"
    "      --alloc-period BYTES   between samples of alloc (512K)\n"
    "      --wait-period TIME  shorter waits may be thinned out: offcpu and wall (0.00025),\n"
    "                          lock (0.00005)\n"
    "      --frames MODE       a language runtime's frames (see docs/runtimes.md): mixed with "
    "native\n"
    "                          ones (the default), managed for them alone, or native for none\n"
    "      --no-compiled-method  leave out the method that a JVM's compiler is working on\n"
    "      --variable NAME     note this variable of each process's environment; may be repeated\n"
    "      --duration TIME     stop after this long, as in 10, 500ms or 1m; end the command and\n"
    "                          all that it has started\n"
    "      --max-depth N       user frames in a sample, up to 16384 (2048)\n"
    "      --max-tail-calls N  the kernel walks 512 frames, and 512 more for each of these (32)\n"
    "      --ring-size BYTES   the ring between the kernel and this command (4M or more)\n"
    "      --latency TIME      the longest that a sample waits in that ring (0.1)\n"
    "      --max-memory BYTES  all that this command holds, in the kernel too; from 96M. Without\n"
    "                          it, the sampler has 1G and 4M a CPU, and names --symbol-memory.\n"
    "      --max-processes N   followed at one time (16384)\n"
    "      --max-files N       descriptors held on sampled files (256)\n"
    "      --table-budget BYTES   memory for unwind tables, taken as needed (128M)\n"
    "      --snapshot-size BYTES  stack copied for a sample that the kernel cannot finish (2M)\n"
    "      --burst-size BYTES  the least room for such samples to wait in (4M a CPU; 32M or more\n"
    "                          with an event other than cpu, unless there is --max-memory)\n"
    "      --unsafe-kernel     run even where the kernel is known to crash, or harm the target\n"
    "  -v, --verbose           print what libbpf says, and the verifier's log if it refuses\n"
    "\n" NAMING_HELP;

enum {
    DESCENDANTS = FIRST_PLAN_OPTION,
    CGROUP,
    UNIT,
    EXECUTABLE,
    VARIABLE,
    EXCLUDE_PID,
    LABEL,
    ALLOC_PERIOD,
    WAIT_PERIOD,
    FRAMES,
    NO_COMPILED_METHOD,
    DURATION,
    MAX_DEPTH,
    MAX_TAIL_CALLS,
    RING_SIZE,
    LATENCY,
    MAX_MEMORY,
    MAX_PROCESSES,
    MAX_FILES,
    TABLE_BUDGET,
    SNAPSHOT_SIZE,
    BURST_SIZE,
    UNSAFE_KERNEL,
};

static const struct option shared_options[] = {
    {"pid", required_argument, NULL, 'p'},
    {"descendants", no_argument, NULL, DESCENDANTS},
    {"cgroup", required_argument, NULL, CGROUP},
    {"unit", required_argument, NULL, UNIT},
    {"executable", required_argument, NULL, EXECUTABLE},
    {"variable", required_argument, NULL, VARIABLE},
    {"all", no_argument, NULL, 'a'},
    {"exclude-pid", required_argument, NULL, EXCLUDE_PID},
    {"label", required_argument, NULL, LABEL},
    {"event", required_argument, NULL, 'e'},
    {"frequency", required_argument, NULL, 'F'},
    {"count", required_argument, NULL, 'c'},
    {"alloc-period", required_argument, NULL, ALLOC_PERIOD},
    {"wait-period", required_argument, NULL, WAIT_PERIOD},
    {"frames", required_argument, NULL, FRAMES},
    {"no-compiled-method", no_argument, NULL, NO_COMPILED_METHOD},
    {"duration", required_argument, NULL, DURATION},
    {"max-depth", required_argument, NULL, MAX_DEPTH},
    {"max-tail-calls", required_argument, NULL, MAX_TAIL_CALLS},
    {"ring-size", required_argument, NULL, RING_SIZE},
    {"latency", required_argument, NULL, LATENCY},
    {"max-memory", required_argument, NULL, MAX_MEMORY},
    {"max-processes", required_argument, NULL, MAX_PROCESSES},
    {"max-files", required_argument, NULL, MAX_FILES},
    {"table-budget", required_argument, NULL, TABLE_BUDGET},
    {"snapshot-size", required_argument, NULL, SNAPSHOT_SIZE},
    {"burst-size", required_argument, NULL, BURST_SIZE},
    {"unsafe-kernel", no_argument, NULL, UNSAFE_KERNEL},
    {"verbose", no_argument, NULL, 'v'},
    NAMING_OPTIONS,
    {"help", no_argument, NULL, 'h'},
};

static void add_target(struct plan *plan, struct stackring_target_options target)
{
    if (plan->target_count == MAX_PLANNED)
        usage_error("there are more than %d targets; use a cgroup that holds them", MAX_PLANNED);
    /* A list from pgrep may overlap another. */
    for (size_t i = 0; target.pid && i < plan->target_count; i++)
        if (plan->targets[i].pid == target.pid && plan->targets[i].flags == target.flags)
            return;
    target.size = sizeof target;
    plan->targets[plan->target_count++] = target;
}

static void add_pid(struct plan *plan, const char *option, uint64_t least, uint32_t flags)
{
    add_target(plan, (struct stackring_target_options){
                         .kind = STACKRING_TARGET_PID,
                         .flags = flags,
                         .pid = (int32_t)number_argument(option, least, INT32_MAX)});
}

static void add_pattern(struct plan *plan, uint32_t kind)
{
    add_target(plan, (struct stackring_target_options){.kind = kind, .pattern = optarg});
}

/* A cgroup's own name may have those characters in it. */
static void add_cgroup(struct plan *plan)
{
    if (strpbrk(optarg, "*?[") && access(optarg, F_OK) != 0)
        add_pattern(plan, STACKRING_TARGET_CGROUP_PATTERN);
    else
        add_target(plan, (struct stackring_target_options){.kind = STACKRING_TARGET_CGROUP,
                                                           .cgroup = optarg});
}

static void add_event(struct plan *plan)
{
    plan->events[next_place(&plan->event_count, COUNT(plan->events), "events")] = optarg;
}

static uint64_t frames_argument(void)
{
    static const char *const modes[] = {[STACKRING_FRAMES_MIXED] = "mixed",
                                        [STACKRING_FRAMES_MANAGED] = "managed",
                                        [STACKRING_FRAMES_NATIVE] = "native"};

    return choice_argument("--frames", modes, COUNT(modes));
}

static uint32_t latency_argument(void)
{
    uint64_t milliseconds = nanoseconds_argument("--latency", false) / 1000000;

    if (milliseconds < 1 || milliseconds > 60000)
        usage_error("--latency is %s; use 0.001 to 60 seconds", optarg);
    return (uint32_t)milliseconds;
}

/* Warnings reach the user through the stream. */
static void print_detail(void *context, uint32_t level, const char *message)
{
    for (size_t length; level == STACKRING_LOG_DETAIL && *message;
         message += length + (message[length] == '\n')) {
        length = strcspn(message, "\n");
        say("%.*s", (int)length, message);
    }
}

/* False if the option is the subcommand's own. */
static bool take_option(struct plan *plan, int option)
{
    struct stackring_sampler_options *sampler = &plan->sampler;

    switch (option) {
    case 'p':
        for_each_item ("-p")
            add_pid(plan, "-p", 1, 0);
        break;
    case EXCLUDE_PID:
        for_each_item ("--exclude-pid")
            add_pid(plan, "--exclude-pid", 0, STACKRING_TARGET_EXCLUDE);
        break;
    case CGROUP:
        add_cgroup(plan);
        break;
    case UNIT:
        add_pattern(plan, STACKRING_TARGET_UNIT);
        break;
    case EXECUTABLE:
        add_pattern(plan, STACKRING_TARGET_EXECUTABLE);
        break;
    case VARIABLE:
        plan->variables[next_place(&sampler->variable_count, COUNT(plan->variables), "variables")] =
            optarg;
        sampler->variables = plan->variables;
        break;
    case 'a':
        add_target(plan, (struct stackring_target_options){.kind = STACKRING_TARGET_ALL});
        break;
    case LABEL:
        plan->labels[next_place(&plan->label_count, COUNT(plan->labels), "labels")] =
            label_argument();
        break;
    case 'v':
        sampler->log = print_detail;
        break;
    case 'e':
        for_each_item ("-e")
            add_event(plan);
        break;
    case 'F':
        plan->frequency = (uint32_t)number_argument("-F", 1, 100000);
        break;
    case 'c':
        plan->count = number_argument("-c", 1, UINT32_MAX);
        break;
    case ALLOC_PERIOD:
        plan->alloc_period = size_argument("--alloc-period", 1, 1 << 30);
        break;
    case WAIT_PERIOD:
        plan->wait_period_ns = nanoseconds_argument("--wait-period", false);
        break;
    case FRAMES:
        sampler->frames = frames_argument();
        break;
    case NO_COMPILED_METHOD:
        sampler->flags |= STACKRING_SAMPLER_NO_COMPILED_METHOD;
        break;
    case DURATION:
        plan->duration_ns = nanoseconds_argument("--duration", false);
        break;
    case MAX_DEPTH:
        sampler->max_depth = (uint32_t)number_argument("--max-depth", 1, STACKRING_MAX_DEPTH);
        break;
    case MAX_TAIL_CALLS:
        sampler->max_tail_calls =
            (uint32_t)number_argument("--max-tail-calls", 0, STACKRING_MAX_TAIL_CALLS)
                ?: STACKRING_NO_TAIL_CALLS;
        break;
    case RING_SIZE:
        sampler->ring_size = size_argument("--ring-size", 1, 1 << 30);
        break;
    case LATENCY:
        sampler->latency_ms = latency_argument();
        break;
    case MAX_MEMORY:
        plan->max_memory = size_argument("--max-memory", 96 << 20, 1ULL << 40);
        break;
    case MAX_PROCESSES:
        sampler->max_processes = (uint32_t)number_argument("--max-processes", 16, 1 << 22);
        break;
    case MAX_FILES:
        sampler->max_files = (uint32_t)number_argument("--max-files", 1, 1 << 16);
        break;
    case TABLE_BUDGET:
        sampler->table_budget = size_argument("--table-budget", 4096, 1U << 31);
        break;
    case SNAPSHOT_SIZE:
        sampler->snapshot_size = (uint32_t)size_argument("--snapshot-size", 4096, 2 << 20);
        break;
    case BURST_SIZE:
        sampler->burst_size = size_argument("--burst-size", 1 << 20, 1 << 30);
        break;
    case UNSAFE_KERNEL:
        sampler->flags |= STACKRING_SAMPLER_UNSAFE_KERNEL;
        break;
    default:
        return naming_take_option(&plan->naming, option);
    }
    return true;
}

/* In sixteenths: eleven for the sampler, four for names, and one for output that has to wait. */
static void share_memory(struct plan *plan)
{
    uint64_t part = plan->max_memory / 16, *names = &plan->naming.options.max_memory;

    plan->output_memory = part;
    *names = *names ?: 4 * part;
    if (*names + part + (64 << 20) > plan->max_memory)
        usage_error("--symbol-memory leaves the sampler under 64M; raise --max-memory");
    plan->sampler.max_memory = plan->max_memory - *names - part;
}

/* Only the clock has a set rate. A probe can be hit 10,000 times while one table is built. */
static uint64_t default_burst_size(const struct plan *plan)
{
    for (size_t i = 0; i < plan->event_count && !plan->max_memory; i++)
        if (strcasecmp(plan->events[i], "cpu") != 0)
            return 32 << 20;
    return 0;
}

void plan_parse(struct plan *plan, const struct plan_extension *own, int argc, char **argv)
{
    struct option options[COUNT(shared_options) + COUNT(own->options) + 1] = {0};
    bool descendants = false, has_target = false;
    char letters[32], help[8192];

    memcpy(mempcpy(options, shared_options, sizeof shared_options), own->options,
           sizeof own->options);
    snprintf(letters, sizeof letters, "+:hp:ae:F:c:v%s", own->letters ?: "");
    snprintf(help, sizeof help, "%s\n%s\nExamples:\n%s", own->help, shared_help, own->examples);
    *plan = (struct plan){.sampler = {sizeof plan->sampler, .timeout_ms = UINT64_MAX},
                          .frequency = own->frequency};
    for (int option; (option = next_option(argc, argv, letters, options, help)) != -1;) {
        if (option == DESCENDANTS)
            descendants = true;
        else if (!take_option(plan, option))
            own->take_option(own->context, option);
        /* Without its quotes, -p $(pgrep NAME) gives each pid as an argument. */
        while (option == 'p' && optind < argc && *argv[optind] &&
               !argv[optind][strspn(argv[optind], "0123456789")]) {
            optarg = argv[optind++];
            add_pid(plan, "-p", 1, 0);
        }
    }
    if (plan->max_memory)
        share_memory(plan);
    plan->command = optind < argc ? argv + optind : NULL;
    if (plan->event_count == 0)
        plan->events[plan->event_count++] = "cpu";
    plan->sampler.burst_size = plan->sampler.burst_size ?: default_burst_size(plan);

    for (size_t i = 0; i < plan->target_count; i++) {
        has_target |= !(plan->targets[i].flags & STACKRING_TARGET_EXCLUDE);
        if (descendants && plan->targets[i].pid)
            plan->targets[i].flags |= STACKRING_TARGET_DESCENDANTS;
    }
    if (!has_target && !plan->command && !own->may_have_no_target)
        usage_error("there is nothing to sample; give -p PID, --cgroup PATH, --unit PATTERN, "
                    "--executable PATTERN, -a or -- COMMAND");
    if (has_target && plan->command)
        usage_error("'%s' is a command, and there is another target too; give only one, "
                    "and --duration to limit the time",
                    plan->command[0]);
}

static bool is_alloc(const char *event)
{
    return strcasecmp(event, "alloc") == 0;
}

/* perf's events have many names, and the events that have no period ignore it. */
static uint64_t period_of(const struct plan *plan, const char *event)
{
    static const char *const with_waits[] = {"offcpu", "off-cpu", "off_cpu", "wall", "lock"};

    for (size_t i = 0; i < COUNT(with_waits); i++)
        if (strcasecmp(event, with_waits[i]) == 0)
            return plan->wait_period_ns;
    return strncasecmp(event, "alloc", strlen("alloc")) == 0 ? plan->alloc_period : plan->count;
}

/* Finds the command's file as execvp() will. */
static void find_program(struct plan *plan)
{
    const char *name = plan->command[0];
    const char *folders = strchr(name, '/') ? "" : getenv("PATH") ?: "/bin:/usr/bin";
    size_t length;

    do {
        length = strcspn(folders, ":");
        snprintf(plan->program, sizeof plan->program, "%.*s%s%s", (int)length, folders,
                 length ? "/" : "", name);
        if (access(plan->program, X_OK) == 0)
            return;
        folders += length;
    } while (*folders++);
    plan->program[0] = '\0';
}

bool plan_prepare_command(struct plan *plan)
{
    find_program(plan);
    for (size_t i = 0; i < plan->event_count; i++) {
        if (is_alloc(plan->events[i]) && !plan->shim.event[0] &&
            !shim_install(&plan->shim, plan->alloc_period))
            return false;
        if (is_alloc(plan->events[i]))
            plan->events[i] = plan->shim.event;
    }
    return true;
}

void plan_keep_watermarks_punctual(struct plan *plan)
{
    plan->sampler.latency_ms = plan->sampler.latency_ms ?: 100;
}

static int add_labelled(const struct plan *plan, struct stackring_sampler *sampler,
                        struct stackring_target_options target, struct stackring_error *error)
{
    target.labels = plan->labels;
    target.label_count = plan->label_count;
    return stackring_sampler_add_target(sampler, &target, error);
}

bool plan_start(const struct plan *plan, pid_t command_pid, struct stackring_sampler **sampler)
{
    struct stackring_target_options command = {
        .size = sizeof command,
        .kind = STACKRING_TARGET_PID,
        .flags = STACKRING_TARGET_DESCENDANTS | STACKRING_TARGET_AFTER_EXEC,
        .pid = command_pid,
        .program = plan->program,
    };
    struct stackring_error error;
    int result = stackring_sampler_open(&plan->sampler, sampler, &error);

    if (result >= 0 && command_pid)
        result = add_labelled(plan, *sampler, command, &error);
    for (size_t i = 0; result >= 0 && i < plan->target_count; i++)
        result = add_labelled(plan, *sampler, plan->targets[i], &error);
    for (size_t i = 0; result >= 0 && i < plan->event_count; i++) {
        struct stackring_event_options event = {sizeof event, plan->events[i], plan->frequency,
                                                period_of(plan, plan->events[i])};

        result = stackring_sampler_enable_event(*sampler, &event, &error);
    }
    return succeeded(result, &error);
}
