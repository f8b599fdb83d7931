#include "sampler/process/memory.h"
#include "base/access.h"
#include "base/file.h"
#include "base/minmax.h"
#include "base/remote.h"

#include <fcntl.h>
#include <stdio.h>

enum {
    LINE = SR_BLOCK, /* the call costs more than a page's bytes */
    LINES = 128,
    MAX_BYTES_READ = 32 << 20, /* for one sample: the process chooses the sizes of its tables */
    BYTES_PER_LINE = 512,      /* what a line counts as */
    FILE_BYTES_PER_BYTE = 8,   /* a file counts for less, as a source map is larger than its code */
};

struct memory_cache {
    uint64_t ends[LINES]; /* the address of each line's last byte, or 0 */
    uint8_t lines[LINES][LINE];
};

static size_t read_attached(const struct process_memory *memory, uint64_t address, void *buffer,
                            size_t size)
{
    vector_for_each (entry, &memory->attached) {
        uint64_t offset = address - (*entry)->at;

        if (offset < (*entry)->size) {
            size = MIN(size, (*entry)->size - offset);
            memcpy(buffer, (*entry)->bytes + offset, size);
            return size;
        }
    }
    return 0;
}

/* Through the process, for a stranger may have the thread's number by now. */
static void open_live(struct process_memory *memory)
{
    char path[64];
    int ids[2];

    stackring_process_proc_ids(memory->processes, memory->process, ids);
    for (size_t i = 0; i < ARRAY_SIZE(ids) && memory->fd < 0; i++) {
        snprintf(path, sizeof path, "/proc/%d/task/%d/mem", ids[1], ids[i]);
        memory->fd = open(path, O_RDONLY | O_CLOEXEC);
    }
    memory->error = memory->fd < 0 ? errno : 0;
}

static size_t read_process(struct process_memory *memory, uint64_t address, void *buffer,
                           size_t size)
{
    if (memory->bytes_read > MAX_BYTES_READ)
        return 0;

    /* The kernel would fetch a page that is missing from its file. */
    ssize_t got = memory->process->has_remote_files
                      ? stackring_read_remote_memory(memory->fd, buffer, size, address)
                      : pread(memory->fd, buffer, size, (off_t)address);

    return (size_t)MAX(got, 0);
}

static size_t line_index(uint64_t address)
{
    return map_mix(address / LINE) % LINES;
}

static void refresh(struct memory *base, uint64_t address, size_t size)
{
    struct memory_cache *cache = ((struct process_memory *)base)->cache;

    if (cache && size > LINE)
        memset(cache->ends, 0, sizeof cache->ends);
    else if (cache)
        cache->ends[line_index(address)] = cache->ends[line_index(address + size - 1)] = 0;
}

/* Most reads are of a few bytes, next to others. */
static size_t read_live(struct process_memory *memory, uint64_t address, void *buffer, size_t size)
{
    if (memory->fd < 0 && !memory->error && memory->process->died_ns == UINT64_MAX)
        open_live(memory);
    if (!memory->cache) {
        memory->cache = memory->processes->spare_cache ?: malloc(sizeof *memory->cache);
        memory->processes->spare_cache = NULL;
        refresh(&memory->memory, 0, SIZE_MAX);
    }
    if (!memory->cache || size > LINE) {
        memory->bytes_read += size;
        return read_process(memory, address, buffer, size);
    }

    size_t offset = address % LINE, index = line_index(address);
    uint64_t *end = &memory->cache->ends[index];
    uint8_t *line = memory->cache->lines[index];

    if (*end != (address | (LINE - 1))) {
        memory->bytes_read += BYTES_PER_LINE;
        *end =
            read_process(memory, address - offset, line, LINE) == LINE ? address | (LINE - 1) : 0;
    }
    size = *end ? MIN(size, LINE - offset) : 0;
    memcpy(buffer, line + offset, size);
    return size;
}

static size_t read_some(struct memory *base, uint64_t address, void *buffer, size_t size)
{
    struct process_memory *memory = (struct process_memory *)base;

    return read_attached(memory, address, buffer, size) ?: read_live(memory, address, buffer, size);
}

static int open_as_process(const struct process_memory *memory, const char *path)
{
    char root_path[32];
    int ids[2], root = -ESRCH;

    stackring_process_proc_ids(memory->processes, memory->process, ids);
    for (size_t i = 0; i < ARRAY_SIZE(ids) && root < 0 && memory->process->died_ns == UINT64_MAX;
         i++) {
        snprintf(root_path, sizeof root_path, "/proc/%d/root", ids[i]);
        root = stackring_find_file(AT_FDCWD, root_path, O_DIRECTORY);
    }

    int handle = root < 0 ? root : stackring_find_file(root, path, 0);

    if (handle >= 0 && !stackring_user_may_read(root, handle, memory->process->task.uid))
        close_fd(&handle);
    close_fd(&root);
    return stackring_open_found(handle);
}

static bool read_file(struct memory *base, const char *path, size_t most, byte_vector *bytes)
{
    struct process_memory *memory = (struct process_memory *)base;
    int fd = memory->bytes_read > MAX_BYTES_READ ? -1 : open_as_process(memory, path);
    struct stat status;
    bool is_read = fd >= 0 && stackring_file_status(fd, &status) == 0 &&
                   (uint64_t)status.st_size <= most &&
                   vector_reserve(bytes, (size_t)status.st_size) &&
                   stackring_read_at(fd, bytes->items + bytes->count, (size_t)status.st_size, 0) ==
                       status.st_size;

    if (is_read) {
        bytes->count += (size_t)status.st_size;
        memory->bytes_read += (size_t)status.st_size / FILE_BYTES_PER_BYTE;
    }
    close_fd(&fd);
    return is_read;
}

struct process_memory stackring_memory_of(struct processes *processes, struct process *process)
{
    return (struct process_memory){{read_some, refresh, read_file}, processes, process, -1};
}

void stackring_memory_close(struct process_memory *memory)
{
    close_fd(&memory->fd);
    vector_free(&memory->attached);
    /* Faulting its pages in again would cost the next sample more than its reads. */
    if (memory->cache) {
        free(memory->processes->spare_cache);
        memory->processes->spare_cache = memory->cache;
    }
}
