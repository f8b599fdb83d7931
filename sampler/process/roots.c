/* The root directories of sampled processes. They outlast the short-lived ones in a container. */
#include "base/file.h"
#include "base/remote.h"
#include "sampler/process/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_ROOTS = 16,
    MAX_USERS = 4096, /* of one root; the oldest half is then forgotten */
};

static void release(struct root *root)
{
    close_fd(&root->fd);
    vector_free(&root->users);
}

static void close_unused(struct processes *processes, uint64_t unused_since_ns)
{
    for (size_t i = processes->roots.count; i--;) {
        if (processes->roots.items[i].used_ns <= unused_since_ns) {
            release(&processes->roots.items[i]);
            vector_remove(&processes->roots, i, 1);
        }
    }
}

void stackring_roots_close(struct processes *processes, uint64_t unused_since_ns)
{
    pthread_mutex_lock(&processes->common->host_lock);
    close_unused(processes, unused_since_ns);
    pthread_mutex_unlock(&processes->common->host_lock);
}

/* A thread of a process and its main thread, as /proc numbers them. It is never all zeros. */
union proc_ids {
    int each[2];
    uintptr_t number;
};

static int open_root(union proc_ids ids)
{
    char path[32];
    int fd = -1;

    for (size_t i = 0; i < ARRAY_SIZE(ids.each) && fd < 0; i++) {
        snprintf(path, sizeof path, "/proc/%d/root", ids.each[i]);
        fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    return fd;
}

/* Takes `fd`, which is negative if the process has gone. */
static void remember(struct processes *processes, const struct process *process, int fd)
{
    struct root root = {.fd = fd,
                        .mount_namespace = process->task.mount_namespace,
                        .used_ns = processes->timeline->synced_ns};
    struct stat status = {0};

    if (root.fd >= 0)
        stackring_file_status(root.fd, &status);
    root.device = status.st_dev;
    root.inode = status.st_ino;

    /* One that has gone already most likely had the root of the latest in its namespace. */
    for (size_t i = processes->roots.count; i--;) {
        struct root *known = &processes->roots.items[i];

        if (known->mount_namespace == root.mount_namespace &&
            (root.fd < 0 || (known->device == root.device && known->inode == root.inode))) {
            close_fd(&root.fd);
            known->used_ns = root.used_ns;
            root = *known;
            vector_remove(&processes->roots, i, 1);
            break;
        }
    }
    if (root.fd < 0)
        return;
    if (root.users.count == MAX_USERS)
        vector_remove(&root.users, 0, MAX_USERS / 2);
    if (processes->roots.count == MAX_ROOTS)
        close_unused(processes, processes->roots.items[0].used_ns);
    if (!allocated(processes->common,
                   vector_push(&root.users, process->key) && vector_push(&processes->roots, root)))
        release(&root);
}

void stackring_roots_remember(struct processes *processes, const struct process *process)
{
    union proc_ids ids;

    stackring_process_proc_ids(processes, process, ids.each);

    int fd = open_root(ids);

    pthread_mutex_lock(&processes->common->host_lock);
    remember(processes, process, fd);
    if (fd >= 0 && process->died_ns == UINT64_MAX)
        allocated(processes->common,
                  stackring_map_put_number(&processes->living, process->key, ids.number));
    pthread_mutex_unlock(&processes->common->host_lock);
}

void stackring_roots_forget(struct processes *processes, const struct process *process)
{
    if (process->key)
        UNDER_HOST_LOCK(processes->common, stackring_map_remove(&processes->living, process->key));
}

int stackring_root_reopen(struct processes *processes, uint64_t key, struct stackring_error *error)
{
    int fd = -1;

    pthread_mutex_lock(&processes->common->host_lock);
    vector_for_each (root, &processes->roots)
        vector_for_each (user, &root->users)
            if (*user == key && fd < 0)
                fd = fcntl(root->fd, F_DUPFD_CLOEXEC, 0);

    union proc_ids ids = {.number = map_get_number(&processes->living, key)};

    pthread_mutex_unlock(&processes->common->host_lock);
    if (fd < 0 && ids.number)
        fd = open_root(ids);
    if (fd < 0)
        return fail(error, ENOENT,
                    "the root of process %" PRIu64 " is out of reach; ask when it is defined", key);
    return fd;
}
