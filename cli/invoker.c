#include "cli/invoker.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_GROUPS = 1024
};

/* What the kernel checks a thread's access to files against. */
struct identity {
    uid_t uid;
    gid_t gid;
    int group_count;
    gid_t groups[MAX_GROUPS];
};

static bool read_id(const char *variable, uint32_t *id)
{
    const char *text = secure_getenv(variable) ?: "";
    char *end;
    unsigned long long value = strtoull(text, &end, 10);

    *id = (uint32_t)value;
    return end != text && !*end && value < UINT32_MAX;
}

static bool find_invoker(struct identity *invoker)
{
    if (geteuid() != 0 || !read_id("SUDO_UID", &invoker->uid) ||
        !read_id("SUDO_GID", &invoker->gid) || invoker->uid == 0)
        return false;

    const struct passwd *user = getpwuid(invoker->uid);

    invoker->group_count = MAX_GROUPS;
    if (!user ||
        getgrouplist(user->pw_name, invoker->gid, invoker->groups, &invoker->group_count) < 0)
        invoker->group_count = 0;
    return true;
}

/* For this thread alone: glibc's setgroups() would change the sampler's threads too. */
static bool assume(const struct identity *identity)
{
    bool has_groups = syscall(SYS_setgroups, identity->group_count, identity->groups) == 0;

    setfsgid(identity->gid);
    setfsuid(identity->uid);
    return has_groups && (uid_t)setfsuid((uid_t)-1) == identity->uid;
}

int invoker_open(const char *path, int flags, mode_t mode)
{
    struct identity invoker, own = {geteuid(), getegid()};
    int is_dumpable = prctl(PR_GET_DUMPABLE), death_signal = 0;

    own.group_count = getgroups(MAX_GROUPS, own.groups);
    if (own.group_count < 0 || !find_invoker(&invoker))
        return open(path, flags, mode);
    prctl(PR_GET_PDEATHSIG, &death_signal);
    errno = EPERM;

    int fd = assume(&invoker) ? open(path, flags, mode) : -1, cause = errno;

    assume(&own);
    /* The kernel resets these two whenever the identity changes. */
    prctl(PR_SET_DUMPABLE, is_dumpable);
    prctl(PR_SET_PDEATHSIG, death_signal);
    errno = cause;
    return fd < 0 && (cause == EACCES || cause == EPERM) ? open(path, flags, mode) : fd;
}
