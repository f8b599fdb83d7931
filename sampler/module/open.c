/* Opens the file behind a mapping. A path proves nothing, so every candidate is verified. */
#include "libring/base/file.h"
#include "sampler/sampler.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

static bool is_after_mapping(const struct stackring_sampler *sampler,
                             const struct file_identity *identity, struct timespec time)
{
    return identity->mapped_ns && identity->inode &&
           timespec_ns(time) > identity->mapped_ns + sampler->progress.wall_offset_ns;
}

bool stackring_file_is_newer(const struct stackring_sampler *sampler,
                             const struct file_identity *identity, const struct stat *status)
{
    /* Unlinking changes only the first of these, and anyone can set the second. */
    return is_after_mapping(sampler, identity, status->st_ctim) &&
           is_after_mapping(sampler, identity, status->st_mtim);
}

static bool is_same_inode(int fd, const struct file_identity *identity, const struct stat *status)
{
    /* overlayfs may put the number of a layer in the top bits. */
    const uint64_t inode_mask = (1ULL << 48) - 1;
    struct statfs filesystem;
    long generation = 0;

    if (((status->st_ino ^ identity->inode) & inode_mask) || fstatfs(fd, &filesystem) != 0)
        return false;
    /* For these two, stat() reports another device than the kernel logs. */
    if (status->st_dev != identity->device && filesystem.f_type != OVERLAYFS_SUPER_MAGIC &&
        filesystem.f_type != BTRFS_SUPER_MAGIC)
        return false;
    /* These two reuse inode numbers at once. On others the generation may mean something else. */
    return !identity->generation ||
           (filesystem.f_type != EXT4_SUPER_MAGIC && filesystem.f_type != XFS_SUPER_MAGIC) ||
           ioctl(fd, FS_IOC_GETVERSION, &generation) != 0 ||
           (uint32_t)generation == identity->generation;
}

/* A JIT compiler's shared memory is a file too, and is written to all the time. */
static bool is_elf(int fd)
{
    char magic[SELFMAG];

    return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

struct search {
    const struct stackring_sampler *sampler;
    const struct file_identity *identity;
    struct stat *status;
    int result; /* a descriptor; until then, the most telling error */
};

static bool try_candidate(struct search *search, int fd)
{
    if (fd < 0) {
        if (search->result == -ENOENT && fd != -EPERM)
            search->result = fd;
        return false;
    }
    if (fstat(fd, search->status) == 0 && is_same_inode(fd, search->identity, search->status) &&
        !(stackring_file_is_newer(search->sampler, search->identity, search->status) &&
          is_elf(fd))) {
        search->result = fd;
        return true;
    }
    close(fd);
    search->result = -ESTALE;
    return false;
}

int stackring_mapping_open(struct stackring_sampler *sampler, const struct process *process,
                           const struct mapping *mapping, struct stat *status)
{
    const char *path = mapping->file->path;
    struct search search = {sampler, &mapping->file->identity, status, -ENOENT};
    int ids[2];

    if (!search.identity->inode) {
        int fd = stackring_elf_open_vdso();

        if (fd >= 0)
            fstat(fd, status);
        return fd;
    }

    /* map_files reaches any file, but takes a capability that the others do not. */
    stackring_process_proc_ids(&sampler->processes, process, ids);
    for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
        if (try_candidate(&search, stackring_open_regular("/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                                                          ids[i], mapping->start, mapping->end)) ||
            try_candidate(&search, stackring_open_regular("/proc/%d/root%s", ids[i], path)))
            return search.result;

        int result = search.result;

        if (try_candidate(&search, stackring_open_regular("/proc/%d/exe", ids[i])))
            return search.result;
        search.result = result;
    }
    if (try_candidate(&search, stackring_open_regular("%s", path)))
        return search.result;
    for (size_t i = sampler->modules.roots.count; i--;)
        if (try_candidate(&search,
                          stackring_open_regular("/proc/thread-self/fd/%d%s",
                                                 sampler->modules.roots.items[i].fd, path)))
            break;
    return search.result;
}
