/*
 * Reads the source files that a capture names. A profiled process chooses those names, and a
 * listing is often passed on, so a private file is read only from a folder that the user has given.
 */
#include "cli/annotate/annotate.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_SOURCE_SIZE = 64 << 20,
    MAX_SOURCE_BYTES = 256 << 20, /* of all files, which a capture may name under many spellings */
    MAX_SOURCE_FILES = 4096,
};

/* Opening a device may act on it, so the file's type is looked at first. */
static FILE *open_regular(const char *path, struct stat *status)
{
    if (stat(path, status) != 0)
        return NULL;
    errno = S_ISREG(status->st_mode) ? EFBIG : EINVAL;
    if (!S_ISREG(status->st_mode) || status->st_size > MAX_SOURCE_SIZE)
        return NULL;

    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    return fd < 0 || fstat(fd, status) != 0 ? NULL : fdopen(fd, "r");
}

/* Tries the whole path below the folder, and then ever less of its start. */
static FILE *open_below(const char *folder, const char *path, struct stat *status)
{
    char root[PATH_MAX], joined[2 * PATH_MAX], found[PATH_MAX];
    size_t length = realpath(folder, root) ? strlen(root) : 0;
    FILE *file = NULL;

    for (; length && path && !file; path = strchr(path + 1, '/')) {
        snprintf(joined, sizeof joined, "%s/%s", root, path);
        if (realpath(joined, found) && strncmp(found, root, length) == 0 &&
            (length == 1 || found[length] == '/'))
            file = open_regular(found, status);
    }
    return file;
}

/* The folders that lead to the current one do not count, as a user's home is often private. */
static bool is_public(FILE *file, const struct stat *status)
{
    char link[32], path[PATH_MAX], here[PATH_MAX + 1] = "";
    struct stat folder;

    snprintf(link, sizeof link, "/proc/self/fd/%d", fileno(file));
    if (!(status->st_mode & S_IROTH) || !realpath(link, path))
        return false;
    if (getcwd(here, PATH_MAX))
        here[strlen(here)] = '/';
    for (char *slash;
         (slash = strrchr(path, '/')) && strncmp(path, here, (size_t)(slash + 1 - path)) != 0;) {
        *slash = '\0';
        if (*path && (stat(path, &folder) != 0 || !(folder.st_mode & S_IXOTH)))
            return false;
    }
    return true;
}

static FILE *open_source(const struct annotation *annotation, const char *path, struct stat *status)
{
    FILE *file = NULL;

    for (size_t i = 0; i < annotation->folder_count && !file; i++)
        file = open_below(annotation->folders[i], path, status);
    if (file)
        return file;
    file = open_regular(path, status);
    if (!file) {
        say("warning: cannot show %s: %m; give its folder with --source", path);
    } else if (!is_public(file, status)) {
        say("warning: %s is private, and is not shown; give its folder with --source", path);
        fclose(file);
        return NULL;
    }
    return file;
}

/* A line ends as it does for a compiler: in LF, CR LF or CR. False when out of memory. */
static bool read_lines(struct source_file *source, FILE *file, size_t size, size_t *bytes)
{
    size_t most_lines = 1;

    if (!(source->text = calloc(size + 1, 1)))
        return false;
    size = fread(source->text, 1, size, file);
    for (size_t i = 0; i < size; i++)
        most_lines += source->text[i] == '\n' || source->text[i] == '\r';
    *bytes += size + most_lines * sizeof *source->lines;
    source->lines = calloc(most_lines, sizeof *source->lines);
    for (char *line = source->text, *end; source->lines && *line; *end = '\0') {
        source->lines[source->line_count++] = line;
        end = line + strcspn(line, "\r\n");
        line = end + (*end != '\0') + (*end == '\r' && end[1] == '\n');
    }
    return source->lines;
}

static struct source_file *load(struct annotation *annotation, const char *path)
{
    const struct captures *captures = &annotation->analysis.captures;
    struct source_file *source = calloc(1, sizeof *source);
    struct stat status;

    if (!source || !(source->path = strdup(path))) {
        free(source);
        return NULL;
    }
    source->next = annotation->files;
    annotation->files = source;
    annotation->file_count++;
    fflush(annotation->out);

    FILE *file = open_source(annotation, path, &status);

    if (!file)
        return source;
    if (!read_lines(source, file, (size_t)status.st_size, &annotation->file_bytes))
        say("warning: there is no memory to show %s", path);
    fclose(file);

    uint64_t began_ns = captures->files[0].wall_ns;

    if (began_ns &&
        (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec > began_ns)
        say("warning: %s is newer than the capture, so its lines may have moved", path);
    return source;
}

const char *source_line(struct annotation *annotation, const char *path, uint32_t line)
{
    struct source_file *source = annotation->files;

    if (!path || !*path || !line)
        return NULL;
    while (source && strcmp(source->path, path) != 0)
        source = source->next;
    if (!source && annotation->file_count < MAX_SOURCE_FILES &&
        annotation->file_bytes < MAX_SOURCE_BYTES) {
        source = load(annotation, path);
        if (annotation->file_count == MAX_SOURCE_FILES ||
            annotation->file_bytes >= MAX_SOURCE_BYTES)
            say("warning: the function has too much source, so no further file is shown");
    }
    return source && line <= source->line_count ? source->lines[line - 1] : NULL;
}

void source_files_free(struct annotation *annotation)
{
    for (struct source_file *source; (source = annotation->files); free(source)) {
        annotation->files = source->next;
        free(source->text);
        free(source->lines);
        free(source->path);
    }
}
