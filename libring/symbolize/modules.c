#include "libring/symbolize/modules.h"

#include "libring/base/file.h"
#include "libring/symbolize/kernel.h"

static void empty(const struct module_cache *cache, struct cached_module *module)
{
    stackring_symbols_free(&module->symbols);
    stackring_map_free(&module->addresses, cache->release_result);
    *module = (struct cached_module){0};
}

struct cached_module *stackring_module_cache_get(struct module_cache *cache, uint16_t id)
{
    const struct definition *definition =
        definitions_find(stackring_reader_definitions(cache->reader), STACKRING_RECORD_MODULE, id);
    uint64_t serial = definition ? definition->serial : 0;

    while (cache->by_id.count <= id)
        if (!vector_push(&cache->by_id, (struct cached_module){0}))
            return NULL;

    struct cached_module *module = &cache->by_id.items[id];

    if (module->serial != serial) {
        empty(cache, module);
        module->definition = definition;
        module->serial = serial;
    }
    return module;
}

/* By its build ids; only without any, by its size and time. */
static bool is_sampled_file(const struct stackring_module *record, const struct elf_file *file)
{
    struct elf_identity identity;
    struct stat status;
    size_t size;
    const void *gnu =
        stackring_record_attribute(&record->record, STACKRING_ATTRIBUTE_GNU_BUILD_ID, &size);
    const char *go = stackring_record_text(&record->record, STACKRING_ATTRIBUTE_GO_BUILD_ID);

    stackring_elf_identify(file, &identity);
    if (size)
        return size == identity.gnu_build_id_size && memcmp(gnu, identity.gnu_build_id, size) == 0;
    if (go)
        return strcmp(go, identity.go_build_id) == 0;
    return fstat(file->fd, &status) == 0 && (uint64_t)status.st_size == record->size &&
           timespec_ns(status.st_mtim) == record->mtime_ns;
}

static bool add_file_symbols(const struct module_cache *cache,
                             const struct stackring_module *record, const char *path,
                             struct symbol_table *table)
{
    int fd = cache->open_module ? cache->open_module(cache->context, record->id) : -1;
    struct elf_file file = {0};

    if (fd < 0)
        fd = record->kind == STACKRING_MODULE_VDSO ? stackring_elf_open_vdso()
                                                   : stackring_open_regular("%s", path);

    bool added = fd >= 0 && stackring_elf_open(&file, fd, path, NULL) == 0 &&
                 is_sampled_file(record, &file) && stackring_symbols_add_elf(table, &file);

    stackring_elf_close(&file);
    close_fd(&fd);
    return added;
}

static bool is_sampled_boot(const struct stackring_reader *reader)
{
    const struct stackring_header *header = stackring_reader_header(reader);
    const char *sampled =
        header ? stackring_record_text(&header->record, STACKRING_ATTRIBUTE_BOOT_ID) : NULL;
    char now[BOOT_ID_SIZE];

    stackring_kernel_boot_id(now);
    return sampled && strcmp(sampled, now) == 0;
}

static bool add_symbols(const struct module_cache *cache, const struct stackring_module *record,
                        struct symbol_table *table)
{
    const char *path = stackring_record_text(&record->record, STACKRING_ATTRIBUTE_PATH);
    const char *name = stackring_record_text(&record->record, STACKRING_ATTRIBUTE_NAME);

    if (!path || (record->flags & STACKRING_MODULE_OPAQUE))
        return false;
    switch (record->kind) {
    case STACKRING_MODULE_FILE:
    case STACKRING_MODULE_VDSO:
        return add_file_symbols(cache, record, path, table);
    case STACKRING_MODULE_KERNEL:
        return is_sampled_boot(cache->reader) && stackring_symbols_add_kernel(table, NULL);
    case STACKRING_MODULE_KERNEL_MODULE:
        return name && is_sampled_boot(cache->reader) && stackring_symbols_add_kernel(table, name);
    default:
        return false;
    }
}

struct symbol *stackring_module_symbol(const struct module_cache *cache,
                                       struct cached_module *module, uint64_t address)
{
    if (!module->loaded && module->definition) {
        module->loaded = true;
        if (!add_symbols(cache, (const void *)definition_record(module->definition),
                         &module->symbols) ||
            !stackring_symbols_settle(&module->symbols))
            stackring_symbols_free(&module->symbols);
    }
    return stackring_symbols_find(&module->symbols, address);
}

void stackring_module_cache_free(struct module_cache *cache)
{
    vector_for_each (module, &cache->by_id)
        empty(cache, module);
    vector_free(&cache->by_id);
}
