#include "base/remote.h"

#include "base/file.h"
#include "base/minmax.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

enum {
    PATIENCE_SECONDS = 1,
    MOST_STALLED = 64,
    LARGEST_READ = 256 << 10, /* in one call, so that a slow mount is not taken for a stalled one */
};

struct call {
    enum {
        OPEN,
        OPEN_AND_READ,
        READ,
        FILESYSTEM_TYPE
    } kind;
    int fd;
    struct open_how how;
    uint64_t offset, size;
    uint64_t device; /* 0 for a path, whose device is not known */
    long result;
    bool has_begun, is_done, is_given_up;
    pthread_cond_t changed;
    struct call *next;
    char bytes[]; /* the path, or what is read */
};

static _Thread_local bool waits_are_limited;

/* A mount is stalled for the whole process, so all of it shares the calls that were given up on. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct call *stalled;

bool stackring_limit_waits(bool are_limited)
{
    bool before = waits_are_limited;

    waits_are_limited = are_limited;
    return before;
}

int stackring_file_status(int fd, struct stat *status)
{
    struct statx cached;

    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &cached) != 0)
        return -errno;
    *status = (struct stat){
        .st_dev = makedev(cached.stx_dev_major, cached.stx_dev_minor),
        .st_ino = cached.stx_ino,
        .st_mode = cached.stx_mode,
        .st_nlink = cached.stx_nlink,
        .st_uid = cached.stx_uid,
        .st_size = (off_t)cached.stx_size,
        .st_mtim = {cached.stx_mtime.tv_sec, cached.stx_mtime.tv_nsec},
        .st_ctim = {cached.stx_ctime.tv_sec, cached.stx_ctime.tv_nsec},
    };
    return 0;
}

/* The file's device, if a call on it is to be watched; else 0. No disk has the major number 0. */
static uint64_t device_to_watch(int fd)
{
    struct stat status = {0};

    return waits_are_limited && stackring_file_status(fd, &status) == 0 && major(status.st_dev) == 0
               ? status.st_dev
               : 0;
}

static long open_now(int folder, const char *path, const struct open_how *how)
{
    return how->resolve ? syscall(SYS_openat2, folder, path, how, sizeof *how)
                        : openat(folder, path, (int)how->flags);
}

/* Without O_NONBLOCK, the holder of a lease on the file could make us wait. */
static int open_to_read(int handle)
{
    return open(path_of_fd(handle).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static long open_and_read(struct call *call)
{
    int fd = open_to_read(call->fd);
    long result = fd < 0 ? -1 : pread(fd, call->bytes, call->size, (off_t)call->offset);
    int failure = errno;

    close_fd(&fd);
    errno = failure;
    return result;
}

static long run(struct call *call)
{
    struct statfs filesystem;
    long result = -1;

    if (call->kind == OPEN)
        result = open_now(call->fd, call->bytes, &call->how);
    else if (call->kind == READ)
        result = pread(call->fd, call->bytes, call->size, (off_t)call->offset);
    else if (call->kind == OPEN_AND_READ)
        result = open_and_read(call);
    else if (fstatfs(call->fd, &filesystem) == 0)
        result = (uint32_t)filesystem.f_type;
    return result < 0 ? -errno : result;
}

static void *run_apart(void *argument)
{
    struct call *call = argument, **link = &stalled;

    pthread_mutex_lock(&lock);
    call->has_begun = true;
    pthread_cond_signal(&call->changed);
    pthread_mutex_unlock(&lock);
    call->result = run(call);
    pthread_mutex_lock(&lock);

    bool is_given_up = call->is_given_up;

    while (is_given_up && *link != call)
        link = &(*link)->next;
    if (is_given_up)
        *link = call->next;
    call->is_done = true;
    pthread_cond_signal(&call->changed);
    pthread_mutex_unlock(&lock);
    if (is_given_up && call->kind == OPEN && call->result >= 0)
        close((int)call->result);
    if (is_given_up)
        free(call);
    return NULL;
}

static bool is_behind_a_stall(uint64_t device, const char *path)
{
    size_t count = 0;
    bool found = false;

    pthread_mutex_lock(&lock);
    for (const struct call *call = stalled; call && !found; call = call->next) {
        size_t folder = call->device ? 0 : (size_t)(basename(call->bytes) - call->bytes);

        found =
            ++count == MOST_STALLED ||
            (device ? call->device == device : folder > 1 && !strncmp(call->bytes, path, folder));
    }
    pthread_mutex_unlock(&lock);
    return found;
}

bool stackring_is_stalled(uint64_t device)
{
    return device && major(device) == 0 && is_behind_a_stall(device, NULL);
}

/* False if the call has been given up on, and so belongs to its thread. */
static bool await(struct call *call, pthread_t thread)
{
    struct timespec deadline;

    pthread_mutex_lock(&lock);
    /* On a busy machine, the time that the thread takes to start says nothing of the mount. */
    while (!call->has_begun)
        pthread_cond_wait(&call->changed, &lock);
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    while (!call->is_done &&
           pthread_cond_clockwait(&call->changed, &lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;

    bool is_done = call->is_done;

    if (!is_done) {
        call->is_given_up = true;
        call->next = stalled;
        stalled = call;
    }
    pthread_mutex_unlock(&lock);
    if (is_done)
        pthread_join(thread, NULL);
    else
        pthread_detach(thread);
    return is_done;
}

/* `bytes` is the path to open, or the buffer to read into. Without a thread, it just waits. */
static long watch(struct call wanted, char *bytes)
{
    if (is_behind_a_stall(wanted.device, bytes))
        return -ETIMEDOUT;

    struct call *call = malloc(sizeof *call + wanted.size);
    pthread_t thread;

    if (!call)
        return -ENOMEM;
    *call = wanted;
    pthread_cond_init(&call->changed, NULL);
    if (call->kind == OPEN)
        memcpy(call->bytes, bytes, call->size);
    if (stackring_thread_start(&thread, "stackring-file", run_apart, call, NULL) < 0)
        call->result = run(call);
    else if (!await(call, thread))
        return -ETIMEDOUT;

    long result = call->result;

    if (call->kind != OPEN && call->size && result > 0)
        memcpy(bytes, call->bytes, (size_t)result);
    free(call);
    return result;
}

long stackring_filesystem_type(int fd)
{
    struct call call = {FILESYSTEM_TYPE, fd, .device = device_to_watch(fd)};

    return call.device ? watch(call, "") : run(&call);
}

static bool is_remote_type(long type)
{
    /* virtiofs has FUSE's. The last two are Lustre and GPFS. */
    static const long types[] = {
        FUSE_SUPER_MAGIC, NFS_SUPER_MAGIC,  V9FS_MAGIC,       CEPH_SUPER_MAGIC, AFS_FS_MAGIC,
        AFS_SUPER_MAGIC,  CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, 0x0bd00bd0,       0x47504653};

    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (type == types[i])
            return true;
    return false;
}

bool stackring_is_remote(int fd)
{
    return fd >= 0 && (fcntl(fd, F_GETFL) & O_PATH);
}

static int open_unwatched(int folder, const char *path, struct open_how how)
{
    long fd = open_now(folder, path, &how);

    return fd < 0 ? -errno : (int)fd;
}

int stackring_open_at(int folder, const char *path, uint64_t flags, uint64_t resolve)
{
    struct open_how how = {flags, .resolve = resolve}, cached = how;

    if (!waits_are_limited)
        return open_unwatched(folder, path, how);
    /* Most look-ups need only the kernel's cache. Linux 5.12 is the first to be asked for that. */
    cached.resolve |= RESOLVE_CACHED;

    int fd = open_unwatched(folder, path, cached);

    return fd >= 0 || fd == -ENOENT
               ? fd
               : (int)watch((struct call){OPEN, folder, how, .size = strlen(path) + 1},
                            (char *)path);
}

int stackring_find_cached(const char *path)
{
    return open_unwatched(AT_FDCWD, path,
                          (struct open_how){O_PATH | O_CLOEXEC, .resolve = RESOLVE_CACHED});
}

int stackring_reopen(int handle)
{
    uint64_t device = device_to_watch(handle);
    long type = device ? stackring_filesystem_type(handle) : 0;
    long failure = is_remote_type(type)
                       ? watch((struct call){OPEN_AND_READ, handle, .device = device}, "")
                       : 0;

    if (type == -ETIMEDOUT || failure)
        return (int)(failure ?: type);

    int fd = is_remote_type(type) ? fcntl(handle, F_DUPFD_CLOEXEC, 0) : open_to_read(handle);

    return fd < 0 ? -errno : fd;
}

static ssize_t read_watched(struct call call, char *buffer, size_t size, uint64_t offset)
{
    struct stat status = {0};
    size_t done = 0;

    stackring_file_status(call.fd, &status);
    call.device = status.st_dev;
    for (long got = 1; done < size && got > 0; done += (size_t)MAX(got, 0)) {
        call.offset = offset + done;
        call.size = MIN(size - done, LARGEST_READ);
        got = call.device ? watch(call, buffer + done) : -EBADF;
        if (got == -ETIMEDOUT || (got < 0 && !done))
            return got;
    }
    return (ssize_t)done;
}

ssize_t stackring_read_at(int fd, void *buffer, size_t size, uint64_t offset)
{
    ssize_t got = pread(fd, buffer, size, (off_t)offset);

    if (got < 0 && errno == EBADF && stackring_is_remote(fd))
        return read_watched((struct call){OPEN_AND_READ, fd}, buffer, size, offset);
    return got < 0 ? -errno : got;
}

ssize_t stackring_read_remote_memory(int fd, void *buffer, size_t size, uint64_t address)
{
    return read_watched((struct call){READ, fd}, buffer, size, address);
}
