#include "cli/shim.h"

#include "cli/cli.h"

#include <stackring/sampler.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define PREFIX "alloc:"

/* The loader has to be able to run it, and splits LD_PRELOAD at colons and spaces. */
static bool suits(const char *folder, bool may_be_shared)
{
    struct statvfs filesystem;
    struct stat status;

    return folder && *folder == '/' && !strpbrk(folder, ": ") &&
           statvfs(folder, &filesystem) == 0 && !(filesystem.f_flag & ST_NOEXEC) &&
           stat(folder, &status) == 0 && (status.st_uid == 0 || status.st_uid == geteuid()) &&
           (!(status.st_mode & (S_IWGRP | S_IWOTH)) ||
            (may_be_shared && (status.st_mode & S_ISVTX)));
}

/*
 * A descendant may outlive us with the path in its environment. So where another user could put a
 * library of their own at that path, the file has to stay.
 */
static int create(struct shim *shim)
{
    const char *folders[] = {"/var/cache", "/run", secure_getenv("XDG_RUNTIME_DIR"),
                             secure_getenv("TMPDIR"), "/tmp"};
    int fd = -1;

    for (size_t i = 0; i < 2 * COUNT(folders) && fd < 0; i++) {
        const char *folder = folders[i % COUNT(folders)];

        shim->must_stay = i >= COUNT(folders);
        if (!suits(folder, shim->must_stay))
            continue;
        snprintf(shim->event, sizeof shim->event, PREFIX "%s/stackring-shim-XXXXXX.so", folder);
        fd = mkostemps(shim->event + strlen(PREFIX), strlen(".so"), O_CLOEXEC);
    }
    if (fd < 0) {
        say("there is nowhere to put the shim for alloc; set TMPDIR to a folder that can hold "
            "programs");
        shim->event[0] = '\0';
    }
    return fd;
}

bool shim_install(struct shim *shim, uint64_t period)
{
    const char *others = getenv("LD_PRELOAD");
    struct stackring_error error;
    char *preload = NULL;
    int fd = create(shim);

    if (fd < 0)
        return false;

    /* The command may change its user. */
    bool done = succeeded(stackring_shim_write(fd, period, &error), &error) &&
                fchmod(fd, 0444) == 0 &&
                asprintf(&preload, "%s%s%s", shim->event + strlen(PREFIX), others ? ":" : "",
                         others ?: "") > 0 &&
                setenv("LD_PRELOAD", preload, true) == 0;

    free(preload);
    close(fd);
    return done;
}

void shim_remove(struct shim *shim)
{
    if (shim->event[0] && !shim->must_stay)
        unlink(shim->event + strlen(PREFIX));
}
