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
static int create(struct shim *shim)
{
    const char *folders[] = {secure_getenv("TMPDIR") ?: "", "/tmp", "/dev/shm", "/var/tmp"};
    struct statvfs status;
    int fd = -1;

    for (size_t i = 0; i < COUNT(folders) && fd < 0; i++) {
        if (*folders[i] != '/' || strpbrk(folders[i], ": ") || statvfs(folders[i], &status) != 0 ||
            (status.f_flag & ST_NOEXEC))
            continue;
        snprintf(shim->event, sizeof shim->event, PREFIX "%s/stackring-shim-XXXXXX.so", folders[i]);
        fd = mkostemps(shim->event + strlen(PREFIX), strlen(".so"), O_CLOEXEC);
    }
    if (fd < 0) {
        say("there is nowhere to put the shim for alloc; set TMPDIR to a folder that can hold programs");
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
    bool done = succeeded(stackring_shim_write(fd, period, &error), &error) && fchmod(fd, 0444) == 0 &&
                asprintf(&preload, "%s%s%s", shim->event + strlen(PREFIX), others ? ":" : "",
                         others ?: "") > 0 &&
                setenv("LD_PRELOAD", preload, true) == 0;

    free(preload);
    close(fd);
    return done;
}

void shim_remove(struct shim *shim)
{
    if (shim->event[0])
        unlink(shim->event + strlen(PREFIX));
}
