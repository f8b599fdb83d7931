#include "libring/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>

/* Takes the result of opening with O_PATH. */
static int reopen_regular(int handle)
{
    char path[48];
    struct stat status;
    int fd = -ENOEXEC;

    if (handle < 0)
        return -errno;
    if (fstat(handle, &status) == 0 && S_ISREG(status.st_mode)) {
        snprintf(path, sizeof path, "/proc/thread-self/fd/%d", handle);
        /* Without O_NONBLOCK, the holder of a lease on the file could make us wait. */
        fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd < 0)
            fd = -errno;
    }
    close(handle);
    return fd;
}

int stackring_open_regular(const char *format, ...)
{
    char path[PATH_MAX + 64];
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof path)
        return -ENAMETOOLONG;
    return reopen_regular(open(path, O_PATH | O_CLOEXEC));
}

int stackring_open_inside(int root, const char *path, bool follow_last_link)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC | (follow_last_link ? 0 : O_NOFOLLOW),
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};

    return reopen_regular((int)syscall(SYS_openat2, root, path, &how, sizeof how));
}

ssize_t stackring_read_small(const char *path, char *buffer, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, buffer, size - 1);

    buffer[length < 0 ? 0 : length] = '\0';
    if (length < 0)
        length = -errno;
    close_fd(&fd);
    return length;
}

long stackring_read_number(const char *path, long otherwise)
{
    char text[32];

    return stackring_read_small(path, text, sizeof text) > 0 ? strtol(text, NULL, 10) : otherwise;
}
