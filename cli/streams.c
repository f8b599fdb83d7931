#include "cli/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

static ssize_t write_waiting(void *context, const char *bytes, size_t size)
{
    struct sink *sink = context;
    struct pollfd room = {sink->fd, POLLOUT};
    size_t written = 0;

    while (written < size) {
        ssize_t result = write(room.fd, bytes + written, size - written);

        if (result > 0)
            written += (size_t)result;
        else if (errno == EAGAIN)
            poll(&room, 1, -1);
        else if (errno != EINTR)
            break;
    }
    if (written < size)
        sink->error = errno;
    return (ssize_t)written;
}

FILE *streams_open(struct sink *sink)
{
    return fopencookie(sink, "w", (cookie_io_functions_t){.write = write_waiting});
}

static FILE *waiting(FILE *stream, int buffering)
{
    static struct sink sinks[] = {{STDIN_FILENO}, {STDOUT_FILENO}, {STDERR_FILENO}};
    FILE *wrapper = streams_open(&sinks[fileno(stream)]);

    if (wrapper)
        setvbuf(wrapper, NULL, buffering, BUFSIZ);
    return wrapper ?: stream;
}

void streams_prepare(void)
{
    /* A file must not take the place of a closed standard stream, and get our messages. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY | O_CLOEXEC);
    stdout = waiting(stdout, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF);
    stderr = waiting(stderr, _IONBF);
}
