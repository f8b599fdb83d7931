#include "libring/stream/ring.h"
#include "base/minmax.h"

#include <linux/bpf.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* BPF_F_RB_OVERWRITE, which is newer than some linux/bpf.h. */
#define MAP_FLAG_OVERWRITE (1U << 19)

static bool is_overwrite_ring(int fd)
{
    struct bpf_map_info info = {0};
    union bpf_attr attr = {
        .info = {.bpf_fd = (uint32_t)fd, .info_len = sizeof info, .info = (uintptr_t)&info}};

    return syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &attr, sizeof attr.info) == 0 &&
           (info.map_flags & MAP_FLAG_OVERWRITE);
}

static bool map_part(uint8_t *at, size_t size, int protection, int fd, size_t offset)
{
    return mmap(at, size, protection, MAP_SHARED | MAP_FIXED, fd, (off_t)offset) != MAP_FAILED;
}

int stackring_ring_map(struct ring *ring, const struct stackring_ring *description,
                       bool is_producer, struct stackring_error *error)
{
    size_t page = description->page_size, size = description->data_size;
    int fd = description->fd, protection = PROT_READ | (is_producer ? PROT_WRITE : 0);

    if (page != (size_t)getpagesize() || size < page || size > 1UL << 32 || (size & (size - 1)))
        return fail(error, EINVAL,
                    "a ring of %zu bytes in pages of %zu is impossible here; "
                    "pass the sizes that the sampler gave",
                    size, page);
    if (is_overwrite_ring(fd))
        return fail(error, EINVAL, "the ring overwrites unread records; use one that does not");

    uint8_t *base = mmap(NULL, 2 * (page + size), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (base == MAP_FAILED)
        return fail_no_memory(error);
    *ring = (struct ring){.mapping = base,
                          .mapping_size = 2 * (page + size),
                          .consumer = (void *)base,
                          .producer = (void *)(base + page),
                          .data = base + 2 * page,
                          .size = size};
    if (!map_part(base, page, PROT_READ | PROT_WRITE, fd, 0) ||
        !map_part(base + page, page + size, protection, fd, page) ||
        !map_part(base + 2 * page + size, MIN(size, STACKRING_MAX_RECORD), protection, fd,
                  2 * page)) {
        int result = fail(error, errno, "cannot map the ring: %m; pass the sampler's descriptor");

        stackring_ring_unmap(ring);
        return result;
    }
    ring->position = ring->released = load_acquire(ring->consumer) & ~7ULL;
    return 0;
}

void stackring_ring_unmap(struct ring *ring)
{
    if (ring->mapping)
        munmap(ring->mapping, ring->mapping_size);
    ring->mapping = NULL;
}
