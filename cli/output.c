#include "cli/output.h"

#include "cli/cli.h"
#include "cli/draft.h"
#include "cli/invoker.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_standard(const struct output *output)
{
    return strcmp(output->path, "-") == 0;
}

bool output_open(struct output *output, const char *path, mode_t mode)
{
    *output = (struct output){.path = path, .mode = mode};
    if (is_standard(output)) {
        output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    } else {
        output->fd = invoker_open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        output->is_provisional = output->fd >= 0;
        if (output->fd < 0 && errno == EEXIST)
            output->fd = invoker_open(path, O_WRONLY | O_CREAT | O_CLOEXEC, mode);
    }
    if (output->fd < 0)
        say("cannot write to %s: %m; give another file with -o", path);
    return output->fd >= 0;
}

bool output_commit(struct output *output)
{
    struct stat status;

    output->is_provisional = false;
    if (is_standard(output) || fstat(output->fd, &status) != 0 || !S_ISREG(status.st_mode))
        return true;
    /* An older file may be open to more users than a new one would be. It may not be ours. */
    fchmod(output->fd, status.st_mode & output->mode);
    if (ftruncate(output->fd, 0) == 0)
        return true;
    say("cannot replace %s: %m; give another file with -o", output->path);
    return false;
}

bool output_is_whole(int result)
{
    return result >= 0 || result == -ENODATA || result == -EBADMSG;
}

/* A path such as /dev/stdout names a file that someone else has opened, and will read. */
static bool has_contents_to_keep(const struct output *output)
{
    struct stat status;

    return !output_is(output, STDOUT_FILENO) && fstat(output->fd, &status) == 0 &&
           S_ISREG(status.st_mode) && status.st_size && status.st_nlink;
}

bool output_convert(struct output *output, int (*convert)(void *context, int fd), void *context)
{
    struct draft draft;

    if (!has_contents_to_keep(output))
        return output_commit(output) && convert(context, output->fd) >= 0;

    int result = draft_open(&draft, output->path) ? convert(context, draft.fd) : -EIO;
    bool is_replaced = output_is_whole(result) && draft_accept(&draft, output->mode, false);

    draft_close(&draft);
    return is_replaced && result >= 0;
}

bool output_is(const struct output *output, int fd)
{
    struct stat ours, other;

    return fstat(output->fd, &ours) == 0 && fstat(fd, &other) == 0 && S_ISREG(ours.st_mode) &&
           ours.st_dev == other.st_dev && ours.st_ino == other.st_ino;
}

void output_close(struct output *output)
{
    if (output->is_provisional)
        unlink(output->path);
    if (output->fd >= 0)
        close(output->fd);
    output->fd = -1;
    output->is_provisional = false;
}
