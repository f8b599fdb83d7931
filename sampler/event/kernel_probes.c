/* tracepoint:GROUP:NAME and kprobe:SYMBOL. */
#include "base/file.h"
#include "sampler/event/event.h"
#include "sampler/kernel/tracefs.h"

#include <bpf/libbpf.h>
#include <dirent.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct {
    const char *name;
    uint32_t number;
} system_calls[] = {
#include "system_calls.h"
    /* The kernel names a tracepoint after the function behind the call. */
    {"newfstat", SYS_fstat},      {"newuname", SYS_uname},
    {"sendfile64", SYS_sendfile}, {"umount", SYS_umount2},
#ifdef __x86_64__
    {"newstat", SYS_stat},        {"newlstat", SYS_lstat},
#else
    {"fadvise64_64", SYS_fadvise64},
#endif
};

static const char *after(const char *prefix, const char *text)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool find_system_call(const char *name, uint32_t *number)
{
    for (size_t i = 0; i < ARRAY_SIZE(system_calls); i++) {
        if (strcmp(system_calls[i].name, name) == 0) {
            *number = system_calls[i].number;
            return true;
        }
    }
    return false;
}

/*
 * The id of the tracepoint of one system call; negative if the kernel has none, or does not tell.
 */
static long system_call_tracepoint(const char *name)
{
    int tracefs = stackring_tracefs_open();
    long id = tracefs < 0 ? tracefs : stackring_tracefs_event_id(tracefs, "syscalls", name);

    close_fd(&tracefs);
    return id;
}

/* A raw tracepoint has only a name. A few are in no group, so only another group is an error. */
static int check_group(const struct event *event, const char *name, struct stackring_error *error)
{
    char group[NAME_MAX + 1], path[64];
    int tracefs = stackring_tracefs_open(), result = 0;

    snprintf(group, sizeof group, "%.*s", (int)(name - 1 - event->argument), event->argument);
    snprintf(path, sizeof path, "%s/events", path_of_fd(tracefs).text);

    DIR *groups =
        tracefs >= 0 && stackring_tracefs_event_id(tracefs, group, name) < 0 ? opendir(path) : NULL;

    for (const struct dirent *other; groups && result == 0 && (other = readdir(groups));)
        if (stackring_tracefs_event_id(tracefs, other->d_name, name) >= 0)
            result =
                fail(error, ENOENT,
                     "the group '%.64s' has no tracepoint %.128s; write tracepoint:%.64s:%.128s",
                     group, name, other->d_name, name);
    if (groups)
        closedir(groups);
    close_fd(&tracefs);
    return result;
}

/*
 * Raw tracepoints need no tracefs. There is one for all system calls, which are told apart by
 * number. A call that is newer than this library has to go by the kernel's own tracepoint for it.
 */
static int plan_tracepoint(struct event *event, struct walker_plan *plan,
                           struct stackring_error *error)
{
    const char *argument = event->argument ?: "", *name = strchr(argument, ':');
    const char *call =
        after("syscalls:sys_enter_", argument) ?: after("syscalls:sys_exit_", argument);

    *plan = (struct walker_plan){BPF_PROG_TYPE_RAW_TRACEPOINT,
                                 {PROGRAM(sr_on_probe)},
                                 .probe = SR_PROBE_TRACEPOINT,
                                 .probes_kernel = !call};
    if (!name || name == argument || !name[1])
        return fail(error, EINVAL, "'%.64s' is not whole; write %s", event->name,
                    event->kind->usage);
    if (!call)
        return check_group(event, name + 1, error);
    if (find_system_call(call, &plan->system_call))
        plan->probe = SR_PROBE_SYSTEM_CALL;
    else if (system_call_tracepoint(name + 1) >= 0)
        plan->type = BPF_PROG_TYPE_TRACEPOINT;
    else
        return fail(error, ENOENT,
                    "there is no system call '%.64s'; see /sys/kernel/tracing/events/syscalls",
                    call);
    return 0;
}

/* Its program runs on every CPU, whichever the event is opened on. */
static int attach_by_id(struct event *event, long id, struct stackring_error *error)
{
    struct perf_event_attr attr = {
        .size = sizeof attr, .type = PERF_TYPE_TRACEPOINT, .config = (uint64_t)id};
    int fd = (int)syscall(SYS_perf_event_open, &attr, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);
    struct bpf_link *link = fd < 0 ? NULL
                                   : bpf_program__attach_perf_event(
                                         walker_program(&event->walker, PROGRAM(sr_on_probe)), fd);
    int result = stackring_event_keep(event, link, event->name, error);

    if (!link)
        close_fd(&fd);
    return result;
}

static int attach_tracepoint(struct events *events, struct event *event,
                             struct stackring_error *error)
{
    const char *name = strchr(event->argument, ':') + 1;

    if (event->walker.type == BPF_PROG_TYPE_TRACEPOINT)
        return attach_by_id(event, system_call_tracepoint(name), error);
    if (event->walker.config.probe == SR_PROBE_SYSTEM_CALL)
        name = after("sys_enter", name) ? "sys_enter" : "sys_exit";
    return stackring_event_attach_tracepoint(event, PROGRAM(sr_on_probe), name, error);
}

const struct event_kind stackring_event_tracepoint = {"tracepoint",
                                                      "tracepoint:GROUP:NAME",
                                                      .unit = STACKRING_UNIT_COUNT,
                                                      .period = 1,
                                                      .plan = plan_tracepoint,
                                                      .attach = attach_tracepoint,
                                                      .is_interchangeable = true};

/* Without this, libbpf would make a kprobe in tracefs, which outlives a sampler that is killed. */
bool stackring_has_kprobes(void)
{
    return access("/sys/bus/event_source/devices/kprobe/type", R_OK) == 0;
}

static int plan_kprobe(struct event *event, struct walker_plan *plan, struct stackring_error *error)
{
    *plan =
        (struct walker_plan){BPF_PROG_TYPE_KPROBE, {PROGRAM(sr_on_probe)}, .probes_kernel = true};
    if (!event->argument || !*event->argument)
        return fail(error, EINVAL, "'%s' is not whole; write %s", event->name, event->kind->usage);
    if (!stackring_has_kprobes())
        return fail(error, EOPNOTSUPP, "this kernel has no kprobes; use a tracepoint");
    return 0;
}

static int attach_kprobe(struct events *events, struct event *event, struct stackring_error *error)
{
    struct bpf_program *program = walker_program(&event->walker, PROGRAM(sr_on_probe));

    return stackring_event_keep(event, bpf_program__attach_kprobe(program, false, event->argument),
                                event->name, error);
}

const struct event_kind stackring_event_kprobe = {"kprobe",
                                                  "kprobe:SYMBOL",
                                                  .unit = STACKRING_UNIT_COUNT,
                                                  .period = 1,
                                                  .plan = plan_kprobe,
                                                  .attach = attach_kprobe,
                                                  .is_interchangeable = true};
