/* MiniDebugInfo: the local symbols that Fedora and its relatives leave in a stripped file. */
#include "base/file.h"
#include "base/minmax.h"
#include "libring/elf/elf.h"

#include <lzma.h>
#include <sys/mman.h>

enum {
    MAX_SIZE = 256 << 20 /* of the result, and of the decoder's memory */
};

int stackring_elf_open_minidebug(struct elf_file *file)
{
    const Elf_Data *packed = stackring_elf_section(file, ".gnu_debugdata", NULL);
    lzma_stream stream = LZMA_STREAM_INIT;
    uint8_t bytes[32 << 10];

    if (!packed)
        return -1;

    int fd = memfd_create("minidebug", MFD_CLOEXEC);
    size_t most = MIN(MAX_SIZE, file->budget.left / 2);
    lzma_ret state = lzma_stream_decoder(&stream, most, 0);

    stream.next_in = packed->d_buf;
    stream.avail_in = packed->d_size;
    while (state == LZMA_OK && stream.total_out < most) {
        stream.next_out = bytes;
        stream.avail_out = sizeof bytes;
        state = lzma_code(&stream, LZMA_FINISH);

        size_t size = sizeof bytes - stream.avail_out;

        if (write(fd, bytes, size) != (ssize_t)size)
            state = LZMA_BUF_ERROR;
    }
    if (state == LZMA_OK || state == LZMA_MEMLIMIT_ERROR)
        budget_exceed(&file->budget);
    budget_check(&file->budget, state != LZMA_MEM_ERROR);
    budget_take(&file->budget, stream.total_out);
    lzma_end(&stream);
    if (state != LZMA_STREAM_END)
        close_fd(&fd);
    return fd;
}
