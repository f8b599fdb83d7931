#include "cli/captures.h"

#include "cli/cli.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Fails if the file is no capture. One that is damaged is reported as far as it goes, later. */
static bool read_start(struct capture_file *file)
{
    const struct stackring_record *record;
    struct stackring_reader *reader;

    if (!open_capture(file->path, &reader))
        return false;
    stackring_reader_read(reader, &record, 1, NULL);
    file->wall_ns = stackring_reader_header(reader) ? stackring_reader_header(reader)->wall_ns : 0;
    stackring_reader_close(reader);
    return true;
}

static bool add(struct captures *captures, const char *path)
{
    bool is_standard = strcmp(path, "-") == 0;
    struct capture_file file = {strdup(path)};
    struct capture_file *files = reallocarray(captures->files, captures->count + 1, sizeof *files);
    struct stat status;

    captures->files = files ?: captures->files;
    if (!files || !file.path) {
        free(file.path);
        return say_no_memory();
    }

    bool exists = (is_standard ? fstat(STDIN_FILENO, &status) : stat(path, &status)) == 0;
    bool is_pipe = exists && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode));

    if (exists) {
        file.size = (uint64_t)status.st_size;
        file.device = status.st_dev;
        file.inode = status.st_ino;
    }
    files[captures->count++] = file;
    return is_standard || is_pipe || read_start(&files[captures->count - 1]);
}

/* Such as a report among the captures. A capture that cannot be opened is not one of these. */
static bool is_stray(const char *path)
{
    struct stackring_reader *reader = NULL;
    struct stat status;
    bool is_other =
        stat(path, &status) == 0 &&
        (!S_ISREG(status.st_mode) || stackring_reader_open_path(path, &reader, NULL) == -EBADMSG);

    stackring_reader_close(reader);
    return is_other;
}

static bool add_named(struct captures *captures, const char *name)
{
    char pattern[2 * PATH_MAX + 64], *end = pattern;
    struct stat status;
    glob_t set;
    bool is_added = true, exists = stat(name, &status) == 0;

    if (strcmp(name, "-") == 0 || (exists ? !S_ISDIR(status.st_mode) : errno != ENOENT))
        return add(captures, name);
    for (const char *at = name; *at && at < name + PATH_MAX; *end++ = *at++)
        if (strchr("*?[\\", *at))
            *end++ = '\\';
    stpcpy(end, exists ? "/*" : ".[0-9][0-9][0-9][0-9][0-9]*[0-9]");
    if (glob(pattern, 0, NULL, &set) != 0)
        return add(captures, name);

    size_t before = captures->count, strays = 0;
    const char *stray = NULL;

    for (size_t i = 0; is_added && i < set.gl_pathc; i++) {
        if (is_stray(set.gl_pathv[i]))
            stray = strays++ ? stray : set.gl_pathv[i];
        else
            is_added = add(captures, set.gl_pathv[i]);
    }
    if (strays && captures->count > before)
        say("warning: %s is not a capture, and is left out%s", stray,
            strays > 1 ? ", as are others" : "");
    globfree(&set);
    /* This says what is wrong with a name that stands for nothing. */
    return is_added && (captures->count > before || add(captures, name));
}

static int compare(const void *left, const void *right)
{
    const struct capture_file *a = left, *b = right;

    if (a->wall_ns != b->wall_ns)
        return a->wall_ns < b->wall_ns ? -1 : 1;
    return a->inode != b->inode ? (a->inode < b->inode ? -1 : 1) : strcmp(a->path, b->path);
}

bool captures_list(struct captures *captures, char *const *names, size_t count)
{
    static char *const usual[] = {DEFAULT_CAPTURE};

    if (!count) {
        names = usual;
        count = COUNT(usual);
    }
    for (size_t i = 0; i < count; i++)
        if (!add_named(captures, names[i]))
            return false;
    qsort(captures->files, captures->count, sizeof *captures->files, compare);
    for (size_t i = 0; i < captures->count; i++) {
        const struct capture_file *file = &captures->files[i];

        captures->size += file->size;
        if (i && file[-1].inode == file->inode && file[-1].device == file->device) {
            say("%s is given twice, and its samples would count twice; give it once", file->path);
            return false;
        }
    }

    const char *first = strcmp(names[0], "-") == 0 ? "standard input"
                        : *basename(names[0])      ? basename(names[0])
                                                   : names[0];

    snprintf(captures->title, sizeof captures->title, count > 1 ? "%.255s and %zu more" : "%.255s",
             first, count - 1);
    return true;
}

bool captures_include(const struct captures *captures, int fd)
{
    struct stat status;

    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    for (size_t i = 0; i < captures->count; i++)
        if (captures->files[i].device == status.st_dev && captures->files[i].inode == status.st_ino)
            return true;
    return false;
}

void captures_free(struct captures *captures)
{
    for (size_t i = 0; i < captures->count; i++)
        free(captures->files[i].path);
    free(captures->files);
}
