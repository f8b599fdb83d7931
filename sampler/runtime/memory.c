#include "libring/base/file.h"
#include "sampler/sampler.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

static size_t read_sent(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    vector_for_each (entry, &memory->pieces) {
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
static void open_live(struct memory *memory)
{
    char path[64];
    int ids[2];

    stackring_process_proc_ids(&memory->sampler->processes, memory->process, ids);
    for (size_t i = 0; i < ARRAY_SIZE(ids) && memory->fd < 0; i++) {
        snprintf(path, sizeof path, "/proc/%d/task/%d/mem", ids[1], ids[i]);
        memory->fd = open(path, O_RDONLY | O_CLOEXEC);
    }
    memory->is_out_of_reach = memory->fd < 0;
}

bool stackring_memory_read(struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    uint8_t *bytes = buffer;
    size_t done = 0;

    for (size_t more = 1; more && done < size; done += more)
        more = read_sent(memory, address + done, bytes + done, size - done);
    if (done == size)
        return true;
    if (memory->fd < 0 && !memory->is_out_of_reach && memory->process->died_ns == UINT64_MAX)
        open_live(memory);
    memset(bytes + done, 0, size - done);
    return pread(memory->fd, bytes + done, size - done, (off_t)(address + done)) ==
           (ssize_t)(size - done);
}

char *stackring_memory_text(struct memory *memory, uint64_t address, char *text, size_t size)
{
    stackring_memory_read(memory, address, text, size - 1);
    text[size - 1] = '\0';
    return text;
}

void stackring_memory_close(struct memory *memory)
{
    close_fd(&memory->fd);
    vector_free(&memory->pieces);
}
