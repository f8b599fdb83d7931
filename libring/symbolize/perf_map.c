#include "libring/symbolize/perf_map.h"
#include "base/minmax.h"
#include "base/remote.h"

#include "base/access.h"
#include "base/file.h"
#include "base/map.h"

#include <stdio.h>
#include <time.h>

enum {
    MAX_BYTES_READ = 1 << 30, /* in all: a file can be written anew without end */
    MAX_REPLACEMENTS = 4096,  /* that a look-up goes through */
    MAX_LINE = 16 << 10,
    FILE_TIME_SLACK_NS = 10000000, /* a file's time is that of the last tick */
};

int stackring_perf_map_open(int root, const struct stackring_process *process, uint64_t started_ns)
{
    char path[32];
    struct stat status;

    snprintf(path, sizeof path, "/tmp/perf-%u.map", process->inner_pid);

    int handle = stackring_find_file(root, path, O_NOFOLLOW);

    /* A server may have made the file before it gave up root. An older one is another process's. */
    if (handle >= 0 && (stackring_file_status(handle, &status) != 0 || status.st_nlink != 1 ||
                        (status.st_uid != process->uid && status.st_uid != 0) ||
                        timespec_ns(status.st_mtim) + FILE_TIME_SLACK_NS < started_ns ||
                        !stackring_user_may_read(root, handle, process->uid)))
        close_fd(&handle);
    return stackring_open_found(handle);
}

static bool add_line(struct perf_map *map, const char *line, uint64_t latest_ns)
{
    char *size_text, *name;
    struct range range = {strtoull(line, &size_text, 16)};

    range.size = strtoull(size_text, &name, 16);
    if (*size_text != ' ' || *name != ' ' || !range_is_valid(range))
        return true;
    name += strspn(name, " ");

    size_t length = strcspn(name, "\r");
    struct jit_code *code = calloc(1, sizeof *code + length + 1);

    if (!code || !vector_push(&map->all, code)) {
        free(code);
        return false;
    }
    *code = (struct jit_code){range, map->read_ns, latest_ns};
    memcpy(code->name, name, length);
    map->bytes += 2 * sizeof *code + 32 + length;
    for (struct jit_code *old; (old = stackring_ranges_take(&map->live, range));) {
        old->next = code->replaced;
        code->replaced = old;
    }
    return stackring_ranges_add(&map->live, &code->range);
}

static uint64_t hash_before_offset(const struct perf_map *map)
{
    char bytes[256];
    off_t wanted = MIN(map->offset, (off_t)sizeof bytes);
    ssize_t size = stackring_read_at(map->fd, bytes, (size_t)wanted, map->offset - wanted);

    return stackring_map_hash(bytes, (size_t)MAX(size, 0));
}

bool stackring_perf_map_read(struct perf_map *map, size_t limit)
{
    char text[MAX_LINE];
    uint64_t now_ns = read_clock_ns(CLOCK_REALTIME);
    struct stat status;

    if (map->fd < 0 || stackring_file_status(map->fd, &status) != 0)
        return true;
    /* A JVM writes the whole file anew. */
    if (hash_before_offset(map) != map->last_hash)
        map->offset = 0;
    while (map->offset < status.st_size && !map->is_refused) {
        ssize_t size = stackring_read_at(
            map->fd, text, MIN(sizeof text, (size_t)(status.st_size - map->offset)), map->offset);
        char *line = text;

        map->bytes_read += (uint64_t)MAX(size, 0);
        /* The old lines may be wrong without the new ones. Zeros are a hole, or no text. */
        map->is_refused =
            map->bytes > limit ||
            map->bytes_read + (uint64_t)(status.st_size - map->offset) > MAX_BYTES_READ ||
            (size > 0 && memchr(text, 0, (size_t)size));
        for (char *end; size > 0 && (end = memchr(line, '\n', (size_t)(text + size - line)));
             line = end + 1) {
            *end = '\0';
            if (!add_line(map, line, timespec_ns(status.st_mtim) + FILE_TIME_SLACK_NS))
                return false;
        }
        /* The last line is not whole yet, or is past the limit. */
        if (line == text && size < MAX_LINE)
            break;
        map->offset += line == text ? size : line - text;
    }
    map->last_hash = hash_before_offset(map);
    map->read_ns = now_ns;
    return true;
}

const struct jit_code *stackring_perf_map_find(const struct perf_map *map, uint64_t address,
                                               uint64_t wall_ns)
{
    const struct jit_code *found = map->is_refused ? NULL : ranges_at(&map->live, address);
    unsigned steps = 0;

    for (const struct jit_code *code = found; code && wall_ns < code->latest_ns;) {
        const struct jit_code *older = code->replaced;

        while (++steps < MAX_REPLACEMENTS && older && !range_has(&older->range, address))
            older = older->next;
        if (steps >= MAX_REPLACEMENTS)
            return NULL;
        /* With no other candidate, a line may well come after its code has run. */
        if (older && wall_ns < code->earliest_ns)
            found = older;
        else if (older && strcmp(older->name, code->name) != 0)
            return NULL;
        code = older;
    }
    return found;
}

void stackring_perf_map_free(struct perf_map *map)
{
    close_fd(&map->fd);
    stackring_ranges_free(&map->live, NULL);
    vector_for_each (code, &map->all)
        free(*code);
    vector_free(&map->all);
}
