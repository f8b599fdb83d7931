/* The checks that explain a failed start, with the more specific causes first. */
#include "base/file.h"
#include "sampler/checks/checks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define OK STACKRING_HEALTH_OK
#define BROKEN STACKRING_HEALTH_BROKEN

struct check_result stackring_check_result(enum stackring_health health, const char *remedy,
                                           const char *format, ...)
{
    struct check_result result = {.health = health, .remedy = health == OK ? NULL : remedy};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(result.detail, sizeof result.detail, format, arguments);
    va_end(arguments);
    return result;
}

bool stackring_has_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

static struct check_result check_capabilities(void)
{
    char ids[128];
    bool is_admin = stackring_has_capability(CAP_SYS_ADMIN);
    bool has_bpf = is_admin || stackring_has_capability(CAP_BPF);
    bool has_perfmon = is_admin || stackring_has_capability(CAP_PERFMON);

    if (!has_bpf || !has_perfmon)
        return stackring_check_result(
            BROKEN, "run it with sudo, or run 'sudo setcap cap_bpf,cap_perfmon+ep' on the program",
            "this process lacks %s%s%s", has_bpf ? "" : "CAP_BPF",
            has_bpf || has_perfmon ? "" : " and ", has_perfmon ? "" : "CAP_PERFMON");
    if (stackring_read_small("/proc/self/uid_map", ids, sizeof ids) > 0 &&
        !strstr(ids, "4294967295"))
        return stackring_check_result(
            BROKEN, "run it in the host's user namespace (--userns=host)",
            "CAP_BPF and CAP_PERFMON count for nothing in a user namespace");
    return stackring_check_result(OK, NULL, "has CAP_BPF and CAP_PERFMON, or CAP_SYS_ADMIN");
}

/* The kernel itself answers these calls with EINVAL or EFAULT; a filter with something else. */
static struct check_result check_system_calls(void)
{
    const char *blocked = NULL;

    if (syscall(SYS_perf_event_open, NULL, 0, -1, -1, ~0UL) < 0 && errno != EINVAL)
        blocked = "perf_event_open";
    /* Older kernels refuse the unprivileged before they look at the command. */
    if (syscall(SYS_bpf, -1, NULL, 0) < 0 && errno != EINVAL && check_capabilities().health == OK)
        blocked = "bpf";
    if (blocked)
        return stackring_check_result(
            BROKEN,
            "allow bpf and perf_event_open in the seccomp profile, as Docker "
            "does with --cap-add BPF --cap-add PERFMON",
            "the %s system call is blocked by seccomp, or not built in", blocked);
    return stackring_check_result(OK, NULL, "bpf and perf_event_open are not filtered");
}

static struct check_result check_btf(void)
{
    if (access("/sys/kernel/btf/vmlinux", R_OK) != 0)
        return stackring_check_result(
            BROKEN, "use a kernel built with CONFIG_DEBUG_INFO_BTF=y, and mount sysfs",
            "the kernel's BTF is not at /sys/kernel/btf/vmlinux");
    return stackring_check_result(OK, NULL, "the kernel describes its types");
}

static bool loads(const struct bpf_insn *code, size_t count)
{
    int fd = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "sr_probe", "GPL", code, count, NULL);
    bool is_loaded = fd >= 0;

    close_fd(&fd);
    return is_loaded;
}

/* libbpf's own probe goes by the verifier's words, which later kernels have changed. */
static bool lacks_kernel_reads(void)
{
    static const struct bpf_insn code[] = {
        {BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, BPF_REG_10},
        {BPF_ALU64 | BPF_ADD, BPF_REG_1, .imm = -8},
        {BPF_ALU64 | BPF_MOV, BPF_REG_2, .imm = 8},
        {BPF_ALU64 | BPF_MOV, BPF_REG_3},
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
        {BPF_ALU64 | BPF_MOV, BPF_REG_0},
        {BPF_JMP | BPF_EXIT},
    };

    /* The last two alone load wherever any program does. */
    return !loads(code, ARRAY_SIZE(code)) && loads(code + ARRAY_SIZE(code) - 2, 2);
}

/* Lockdown takes that helper away, whether or not securityfs is mounted to say so. */
static struct check_result check_lockdown(void)
{
    char mode[128];

    stackring_read_small("/sys/kernel/security/lockdown", mode, sizeof mode);
    if (strstr(mode, "[confidentiality]") ||
        (check_capabilities().health == OK && lacks_kernel_reads()))
        return stackring_check_result(BROKEN, "boot with lockdown=integrity, not confidentiality",
                                      "kernel lockdown forbids BPF to read kernel memory");
    return stackring_check_result(OK, NULL, "no lockdown forbids BPF to read kernel memory");
}

/* Before 5.11 a map counts against RLIMIT_MEMLOCK, which libbpf raises if it may. */
static struct check_result check_locked_memory(void)
{
    const uint32_t needed = 160 << 20;
    struct rlimit limit;

    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur >= needed || stackring_has_capability(CAP_SYS_RESOURCE) ||
        check_capabilities().health != OK || check_system_calls().health != OK)
        return stackring_check_result(OK, NULL, "RLIMIT_MEMLOCK is not in the way");

    int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "sr_probe", 4, 4096,
                            (uint32_t)(limit.rlim_cur / 4096 + 1), NULL);

    if (fd == -EPERM)
        return stackring_check_result(
            BROKEN, "run 'ulimit -l unlimited' first, or add CAP_SYS_RESOURCE",
            "this kernel charges BPF maps to RLIMIT_MEMLOCK, which is %lu KiB",
            (unsigned long)(limit.rlim_cur >> 10));
    close_fd(&fd);
    return stackring_check_result(OK, NULL, "BPF maps do not count against RLIMIT_MEMLOCK");
}

static struct check_result check_perf_events(void)
{
    struct perf_event_attr attr = {
        .size = sizeof attr, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
    int fd = (int)syscall(SYS_perf_event_open, &attr, -1, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);
    int failure = errno;
    long paranoia = stackring_read_number("/proc/sys/kernel/perf_event_paranoid", 2);

    if (fd >= 0) {
        close(fd);
        return stackring_check_result(OK, NULL, "may watch whole CPUs");
    }
    /* Levels above 2 are Debian's and Ubuntu's own. */
    if (paranoia > 2)
        return stackring_check_result(
            BROKEN, "run 'sysctl kernel.perf_event_paranoid=2', or add CAP_SYS_ADMIN",
            "kernel.perf_event_paranoid=%ld forbids perf events", paranoia);
    return stackring_check_result(BROKEN, "add CAP_PERFMON, and check the security policy",
                                  "cannot watch a whole CPU: %s", strerror(failure));
}

const struct check stackring_required_checks[] = {
    {"capabilities", check_capabilities},
    {"system_calls", check_system_calls},
    {"btf", check_btf},
    {"locked_memory", check_locked_memory},
    {"lockdown", check_lockdown},
    {"perf_events", check_perf_events},
    {NULL},
};

int stackring_diagnose(const char *action, int code, const char *log, struct stackring_error *error)
{
    if (code == ENOMEM || code == EMFILE)
        return fail(error, code, "cannot %s: %m; %s", action,
                    code == ENOMEM ? "free some, or lower the sizes" : "raise ulimit -n");
    /* The verifier gives up when a signal is pending, and libbpf has tried five times by now. */
    if (code == EAGAIN)
        return fail(error, code,
                    "cannot %s: this process was stopped or frozen again and again meanwhile; let "
                    "it run for a few seconds",
                    action);
    for (const struct check *check = stackring_required_checks; check->name; check++) {
        struct check_result result = check->run();

        if (result.health == BROKEN)
            return fail(error, code, "cannot %s: %s; %s", action, result.detail, result.remedy);
    }
    return fail(error, code, "cannot %s: %m%s%.*s; stackring needs Linux 5.10, and 6.0 on arm64",
                action, *log ? ", as the verifier says: " : "", (int)strcspn(log, "\n"), log);
}
