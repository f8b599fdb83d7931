#include "cli/plan.h"

#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: stackring record [OPTION]... (-p PID | --cgroup PATH | -a | -- COMMAND...)\n"
    "Samples call stacks into a capture, until the target exits or SIGINT or SIGTERM comes.\n"
    "\n"
    "Targets:\n"
    "  -- COMMAND...           run it, follow its threads and descendants, exit with its status\n"
    "  -p, --pid PID           all threads of a process; may be repeated\n"
    "      --descendants       and the processes that it forks from now on\n"
    "      --cgroup PATH       a cgroup v2 directory and all below it; may be repeated\n"
    "  -a, --all               everything on the machine\n"
    "      --exclude-pid PID   but not this process; 0 is the idle task\n"
    "\n"
    "Options:\n"
    "  -o, --output FILE       the capture (" DEFAULT_CAPTURE "); - is standard output\n"
    "  -e, --event EVENT       cpu (the default)\n"
    "  -F, --frequency HZ      samples a second on each CPU (999)\n"
    "      --duration SECONDS  stop after this long, and end the command\n"
    "      --max-depth N       user frames in a sample, up to 16384 (2048)\n"
    "      --max-tail-calls N  the kernel walks 512 frames, and 512 more for each of these (32)\n"
    "      --ring-size BYTES   the ring between the kernel and the capture (8M)\n"
    "      --table-budget BYTES   memory for unwind tables (32M)\n"
    "      --snapshot-size BYTES  stack copied for a sample that the kernel cannot finish (2M)\n"
    "      --no-fexit          watch for new code from the system call tracepoint\n"
    "      --unsafe-kernel     run even on a kernel that sampling is known to lock up\n"
    "\n"
    "Examples:\n"
    "  sudo stackring record -- make -j8\n"
    "  sudo stackring record -p $(pgrep -o nginx) --duration 10 -o nginx.capture\n"
    "  sudo stackring record --cgroup /sys/fs/cgroup/system.slice -F 99\n";

enum {
    DESCENDANTS = 256,
    CGROUP,
    EXCLUDE_PID,
    DURATION,
    MAX_DEPTH,
    MAX_TAIL_CALLS,
    RING_SIZE,
    TABLE_BUDGET,
    SNAPSHOT_SIZE,
    NO_FEXIT,
    UNSAFE_KERNEL,
};

static const struct option options[] = {
    {"pid", required_argument, NULL, 'p'},
    {"descendants", no_argument, NULL, DESCENDANTS},
    {"cgroup", required_argument, NULL, CGROUP},
    {"all", no_argument, NULL, 'a'},
    {"exclude-pid", required_argument, NULL, EXCLUDE_PID},
    {"output", required_argument, NULL, 'o'},
    {"event", required_argument, NULL, 'e'},
    {"frequency", required_argument, NULL, 'F'},
    {"duration", required_argument, NULL, DURATION},
    {"max-depth", required_argument, NULL, MAX_DEPTH},
    {"max-tail-calls", required_argument, NULL, MAX_TAIL_CALLS},
    {"ring-size", required_argument, NULL, RING_SIZE},
    {"table-budget", required_argument, NULL, TABLE_BUDGET},
    {"snapshot-size", required_argument, NULL, SNAPSHOT_SIZE},
    {"no-fexit", no_argument, NULL, NO_FEXIT},
    {"unsafe-kernel", no_argument, NULL, UNSAFE_KERNEL},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static void add_target(struct plan *plan, struct stackring_target_options target)
{
    if (plan->target_count == MAX_PLANNED)
        usage_error("there are more than %d targets; use a cgroup that holds them", MAX_PLANNED);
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

static void take_option(struct plan *plan, int option)
{
    struct stackring_sampler_options *sampler = &plan->sampler;

    switch (option) {
    case 'p':
        add_pid(plan, "-p", 1, 0);
        break;
    case EXCLUDE_PID:
        add_pid(plan, "--exclude-pid", 0, STACKRING_TARGET_EXCLUDE);
        break;
    case CGROUP:
        add_target(plan, (struct stackring_target_options){.kind = STACKRING_TARGET_CGROUP,
                                                           .cgroup = optarg});
        break;
    case 'a':
        add_target(plan, (struct stackring_target_options){.kind = STACKRING_TARGET_ALL});
        break;
    case 'o':
        plan->output = optarg;
        break;
    case 'e':
        if (plan->event_count == MAX_PLANNED)
            usage_error("there are more than %d events; give fewer", MAX_PLANNED);
        plan->events[plan->event_count++] = optarg;
        break;
    case 'F':
        plan->frequency = (uint32_t)number_argument("-F", 1, 100000);
        break;
    case DURATION:
        plan->duration = seconds_argument("--duration");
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
    case TABLE_BUDGET:
        sampler->table_budget = size_argument("--table-budget", 4096, 1U << 31);
        break;
    case SNAPSHOT_SIZE:
        sampler->snapshot_size = (uint32_t)size_argument("--snapshot-size", 4096, 2 << 20);
        break;
    default:
        sampler->flags |=
            option == NO_FEXIT ? STACKRING_SAMPLER_NO_FEXIT : STACKRING_SAMPLER_UNSAFE_KERNEL;
    }
}

void plan_parse(struct plan *plan, int argc, char **argv)
{
    bool descendants = false, has_target = false;

    *plan = (struct plan){
        .output = DEFAULT_CAPTURE, .sampler.size = sizeof plan->sampler, .frequency = 999};
    for (int option; (option = next_option(argc, argv, "+:hp:ao:e:F:", options, help)) != -1;) {
        if (option == DESCENDANTS)
            descendants = true;
        else
            take_option(plan, option);
    }
    plan->command = optind < argc ? argv + optind : NULL;
    if (plan->event_count == 0)
        plan->events[plan->event_count++] = "cpu";

    for (size_t i = 0; i < plan->target_count; i++) {
        has_target |= !(plan->targets[i].flags & STACKRING_TARGET_EXCLUDE);
        if (descendants && plan->targets[i].pid)
            plan->targets[i].flags |= STACKRING_TARGET_DESCENDANTS;
    }
    if (!has_target && !plan->command)
        usage_error("there is nothing to sample; give -p PID, --cgroup PATH, -a or -- COMMAND");
    if (has_target && plan->command)
        usage_error("'%s' is a command, and there is another target too; give only one, "
                    "and --duration to limit the time",
                    plan->command[0]);
}

bool plan_start(const struct plan *plan, pid_t command_pid, struct stackring_sampler **sampler)
{
    struct stackring_target_options command = {
        .size = sizeof command,
        .kind = STACKRING_TARGET_PID,
        .flags = STACKRING_TARGET_DESCENDANTS | STACKRING_TARGET_AFTER_EXEC,
        .pid = command_pid,
    };
    struct stackring_error error;
    int result = stackring_sampler_open(&plan->sampler, sampler, &error);

    if (result >= 0 && command_pid)
        result = stackring_sampler_add_target(*sampler, &command, &error);
    for (size_t i = 0; result >= 0 && i < plan->target_count; i++)
        result = stackring_sampler_add_target(*sampler, &plan->targets[i], &error);
    for (size_t i = 0; result >= 0 && i < plan->event_count; i++) {
        struct stackring_event_options event = {sizeof event, plan->events[i], plan->frequency};

        result = stackring_sampler_enable_event(*sampler, &event, &error);
    }
    return succeeded(result, &error);
}
