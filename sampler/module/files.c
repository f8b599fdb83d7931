/* The descriptors that modules hold, within their limit. */
#include "base/file.h"
#include "sampler/module/module.h"

#include <fcntl.h>

void stackring_module_close_file(struct modules *modules, struct module *module)
{
    int fd = module->fd;

    modules->open_files -= fd >= 0;
    UNDER_HOST_LOCK(modules->common, module->fd = -1);
    close_fd(&fd);
}

bool stackring_files_close_one(struct modules *modules)
{
    struct module *oldest = NULL;

    vector_for_each (entry, &modules->by_id) {
        struct module *module = *entry;

        if (module && module->fd >= 0 && module->state != MODULE_COMPILING &&
            (!oldest || module->used_ns < oldest->used_ns))
            oldest = module;
    }
    if (oldest)
        stackring_module_close_file(modules, oldest);
    return oldest;
}

bool stackring_files_have_room(const struct modules *modules)
{
    return modules->compiling < modules->common->options.max_files;
}

static void warn_unopened(struct modules *modules, struct module *module, int error)
{
    if (!module->has_failed_to_open)
        stackring_output_warn(modules->output, STACKRING_WARNING_MODULE_UNAVAILABLE, module->id,
                              "cannot open the %.256s that was mapped (%s); "
                              "stacks through it end in module_unavailable",
                              module->path,
                              error == -ESTALE ? "it has been replaced or modified since"
                                               : strerror(-error));
    module->has_failed_to_open = true;
}

void stackring_warn_of_stall(struct modules *modules, const char *path)
{
    const uint64_t pause_ns = 60000000000;
    uint64_t *last = &modules->stall_warned_ns, now = modules->timeline->synced_ns;

    if (*last && now - *last < pause_ns)
        return;
    *last = now;
    stackring_output_warn(modules->output, STACKRING_WARNING_MODULE_UNAVAILABLE, 0,
                          "the mount that holds %.256s does not answer; until it does, stacks "
                          "through its files end in module_unavailable",
                          path);
}

void stackring_module_keep_file(struct modules *modules, struct module *module, int fd)
{
    if (fd == -ETIMEDOUT)
        stackring_warn_of_stall(modules, module->path);
    else if (fd < 0)
        warn_unopened(modules, module, fd);
    if (fd < 0 || module->fd >= 0 || !stackring_files_have_room(modules)) {
        close_fd(&fd);
        return;
    }
    while (modules->open_files >= modules->common->options.max_files &&
           (stackring_modules_evict(modules, false) || stackring_files_close_one(modules)))
        continue;
    UNDER_HOST_LOCK(modules->common, module->fd = fd);
    modules->open_files++;
}

/* A remote file could stall whoever reads it. */
static bool can_lend(const struct module *module)
{
    return module && module->fd >= 0 && !module->is_remote;
}

static int duplicate_by_number(const struct modules *modules, uint16_t id)
{
    const struct module *module = id < modules->by_id.count ? modules->by_id.items[id] : NULL;

    errno = ENOENT;
    return can_lend(module) ? fcntl(module->fd, F_DUPFD_CLOEXEC, 0) : -1;
}

static int duplicate_by_name(const struct modules *modules, const char *id)
{
    vector_for_each (module, &modules->by_id)
        if (can_lend(*module) && *id &&
            (!strcasecmp((*module)->build_id, id) || !strcasecmp((*module)->file_hash, id)))
            return fcntl((*module)->fd, F_DUPFD_CLOEXEC, 0);
    errno = ENOENT;
    return -1;
}

static int fail_to_lend(const char *name, struct stackring_error *error)
{
    if (errno != ENOENT)
        return fail(error, errno, "cannot open the module %.200s: %m; raise ulimit -n", name);
    return fail(error, ENOENT,
                "the sampler holds no file for the module %.200s; ask within a minute of a sample "
                "in it, or raise max_files",
                name);
}

int stackring_module_reopen(struct modules *modules, uint16_t id, struct stackring_error *error)
{
    char name[8];

    snprintf(name, sizeof name, "%u", id);

    int fd = UNDER_HOST_LOCK(modules->common, duplicate_by_number(modules, id));

    return fd < 0 ? fail_to_lend(name, error) : fd;
}

int stackring_file_reopen(struct modules *modules, const char *id, struct stackring_error *error)
{
    int shared = UNDER_HOST_LOCK(modules->common, duplicate_by_name(modules, id));
    /* A duplicate would share its file position with every other. */
    int fd = shared < 0 ? -1 : open(path_of_fd(shared).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    fd = fd < 0 ? fail_to_lend(id, error) : fd;
    close_fd(&shared);
    return fd;
}
