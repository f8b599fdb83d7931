#include "sampler/module/module.h"
#include "base/file.h"
#include "base/minmax.h"
#include "base/remote.h"

#include <fcntl.h>

#define MODULE_IDLE_NS 60000000000ULL

int stackring_modules_open(struct modules *modules, struct stackring_error *error)
{
    /* Id 0 means no module. */
    if (!vector_push(&modules->by_id, NULL) || !stackring_kernel_code_open(modules))
        return fail_no_memory(error);
    return 0;
}

void stackring_module_uncache(struct modules *modules, const struct module *module)
{
    if (map_get(&modules->by_identity, module->key) == module)
        stackring_map_remove(&modules->by_identity, module->key);
}

static size_t module_bytes(const char *path)
{
    return sizeof(struct module) + strlen(path) + 512; /* its segments, table and runtime */
}

static void destroy(struct modules *modules, struct module *module)
{
    stackring_module_uncache(modules, module);
    UNDER_HOST_LOCK(modules->common, modules->by_id.items[module->id] = NULL);
    modules->count--;
    modules->bytes -= module_bytes(module->path);
    stackring_module_close_file(modules, module);
    vector_free(&module->segments);
    if (module->table && --module->table->references == 0)
        free(module->table);
    modules->observer.on_free(module);
    free(module);
}

void stackring_modules_free(struct modules *modules)
{
    vector_for_each (module, &modules->by_id)
        if (*module)
            destroy(modules, *module);
    vector_free(&modules->by_id);
    stackring_map_free(&modules->by_identity, NULL);
    stackring_kernel_code_free(&modules->kernel);
}

void stackring_module_retire(struct modules *modules, struct module *module)
{
    modules->observer.on_retire(modules->observer.context, module);
    stackring_table_release(modules, module);
    stackring_output_retire(modules->output, STACKRING_RECORD_MODULE, module->id);
    destroy(modules, module);
}

bool stackring_modules_evict(struct modules *modules, bool with_table)
{
    struct module *oldest = NULL;

    vector_for_each (entry, &modules->by_id) {
        struct module *module = *entry;

        if (module && !module->references && (module->table || !with_table) &&
            (!oldest || module->used_ns < oldest->used_ns))
            oldest = module;
    }
    if (oldest)
        stackring_module_retire(modules, oldest);
    return oldest;
}

void stackring_modules_expire(struct modules *modules)
{
    uint64_t now = modules->timeline->synced_ns;

    vector_for_each (module, &modules->by_id)
        if (*module && !(*module)->references && (*module)->used_ns + MODULE_IDLE_NS < now)
            stackring_module_retire(modules, *module);
    stackring_tables_sweep(modules);
}

struct module *stackring_module_hold(struct module *module)
{
    if (module)
        module->references++;
    return module;
}

void stackring_module_release(struct modules *modules, struct module *module)
{
    if (module && --module->references == 0)
        module->used_ns = modules->timeline->synced_ns;
}

static void release(void *owner, union free_argument module)
{
    struct modules *modules = owner;
    stackring_module_release(modules, module.pointer);
}

void stackring_module_release_later(struct modules *modules, struct module *module)
{
    stackring_defer_free(modules->timeline, release, modules, (union free_argument){module});
}

/* The lowest one, so that a reader can index an array by it. 0 if there is none. */
static uint16_t free_id(struct modules *modules)
{
    size_t id = 1;

    while (modules->bytes > modules->common->shares.modules &&
           stackring_modules_evict(modules, false))
        continue;
    if (modules->count == UINT16_MAX && !stackring_modules_evict(modules, false))
        return 0;
    while (id < modules->by_id.count && modules->by_id.items[id])
        id++;
    if (id == modules->by_id.count &&
        !allocated(modules->common,
                   UNDER_HOST_LOCK(modules->common, vector_push(&modules->by_id, NULL))))
        return 0;
    return (uint16_t)id;
}

struct module *stackring_module_create(struct modules *modules, const char *path)
{
    uint16_t id = free_id(modules);
    struct module *module = id ? malloc(sizeof *module + strlen(path) + 1) : NULL;

    if (!id || !allocated(modules->common, module))
        return NULL;
    *module = (struct module){.id = id, .references = 1, .fd = -1, .state = MODULE_UNAVAILABLE};
    memcpy(module->path, path, strlen(path) + 1);
    UNDER_HOST_LOCK(modules->common, modules->by_id.items[id] = module);
    modules->count++;
    modules->bytes += module_bytes(path);
    return module;
}

static uint64_t key_of(const struct file_identity *identity, const char *path, bool is_available)
{
    uint64_t parts[] = {identity->device, identity->inode, is_available,
                        stackring_map_hash(path, strlen(path))};

    return stackring_map_hash(parts, sizeof parts);
}

struct module *stackring_module_find(const struct modules *modules,
                                     const struct file_identity *wanted, const char *path,
                                     bool is_available)
{
    struct module *module = map_get(&modules->by_identity, key_of(wanted, path, is_available));

    if (!module || module->identity.device != wanted->device ||
        module->identity.inode != wanted->inode || strcmp(module->path, path) != 0)
        return NULL;
    /* A new file often gets the inode number of one that has just been deleted. */
    if (is_available && wanted->generation && module->identity.generation &&
        wanted->generation != module->identity.generation)
        return NULL;
    return module;
}

bool stackring_module_is_unchanged(const struct module *module, const struct stat *now)
{
    return now->st_size == module->status.st_size &&
           timespec_ns(now->st_mtim) == timespec_ns(module->status.st_mtim);
}

static void inspect(struct modules *modules, struct module *module, struct elf_file *elf)
{
    modules->observer.on_open(modules->observer.context, module, elf);
    if (allocated(modules->common, elf->budget.failure != -ENOMEM) && elf->budget.failure == -E2BIG)
        stackring_output_warn(modules->output, STACKRING_WARNING_RUNTIME_UNKNOWN, module->id,
                              "the symbols of %.256s take over %zu MiB, so any runtime or "
                              "allocator in it is missed; if it has one, raise the memory cap",
                              module->path,
                              work_room(&modules->common->shares, WORK_INSPECT) >> 20);
}

struct module *stackring_module_add(struct modules *modules, const struct file_identity *identity,
                                    const char *path, int fd, const struct stat *status,
                                    struct elf_file *elf)
{
    struct module *module = stackring_module_create(modules, path);

    if (!module) {
        close_fd(&fd);
        return NULL;
    }
    module->identity = *identity;
    module->key = key_of(identity, path, fd >= 0);
    if (fd >= 0) {
        module->state = MODULE_NO_TABLE;
        module->status = *status;
        module->is_remote = elf->is_remote;
        module->is_static = !stackring_elf_segment(elf, PT_INTERP);
        module->weight = stackring_compile_weight(elf);
        module->segments = elf->code;
        elf->code = (segment_vector){0};
        module->is_hidden =
            status->st_ino == modules->shim_inode && status->st_dev == modules->shim_device;
    }
    if (!allocated(modules->common, map_put(&modules->by_identity, module->key, module)) ||
        !stackring_module_define(modules, module, fd >= 0 ? elf : NULL)) {
        destroy(modules, module);
        close_fd(&fd);
        return NULL;
    }
    if (fd >= 0)
        inspect(modules, module, elf);
    stackring_module_keep_file(modules, module, fd);
    return module;
}
