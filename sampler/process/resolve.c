/* Finds the module behind a mapping, and has its table built. */
#include "base/file.h"
#include "base/remote.h"
#include "sampler/process/process.h"

/* Leaves the file unresolved if memory or ids run out, or its mount does not answer. */
static void open_and_resolve(struct processes *processes, const struct process *process,
                             struct mapping *mapping)
{
    struct elf_file elf = {0};
    struct stat status = {0};
    int fd = stackring_mapping_open(processes, process, mapping, &status);

    if (fd == -ETIMEDOUT) {
        stackring_warn_of_stall(processes->modules, mapping->file->path);
        return;
    }
    /* This process may just have gone. Its relatives get a try of their own. */
    if (fd < 0 && !allocated(processes->common, stackring_mapping_unshare(processes, mapping)))
        return;

    struct mapped_file *file = mapping->file;
    struct module *known =
        stackring_module_find(processes->modules, &file->identity, file->path, fd >= 0);

    if (known && (fd < 0 || stackring_module_is_unchanged(known, &status))) {
        file->module = stackring_module_hold(known);
        stackring_module_keep_file(processes->modules, known, fd);
        return;
    }

    int result = fd < 0 ? fd : open_elf(processes->common, &elf, fd, file->path, NULL);

    if (result == -ETIMEDOUT) {
        stackring_warn_of_stall(processes->modules, file->path);
        stackring_elf_close(&elf);
        close_fd(&fd);
        return;
    }
    if (fd >= 0 && !elf.elf) {
        close_fd(&fd);
        /* It is no ELF file, such as the shared memory of a JIT compiler; or it is past a limit. */
        file->is_resolved = result == -ENOEXEC;
        fd = -EFBIG;
    }
    if (file->is_resolved || !allocated(processes->common, result != -ENOMEM))
        close_fd(&fd);
    else
        file->module = stackring_module_add(processes->modules, &file->identity, file->path, fd,
                                            &status, &elf);
    /* What was read of it before the mount stalled may be only a part. */
    if (file->module && elf.budget.failure == -ETIMEDOUT) {
        stackring_warn_of_stall(processes->modules, file->path);
        stackring_module_uncache(processes->modules, file->module);
        stackring_module_release(processes->modules, file->module);
        file->module = NULL;
    }
    stackring_elf_close(&elf);
}

struct module *stackring_mapping_resolve(struct processes *processes, struct process *process,
                                         struct mapping *mapping)
{
    struct mapped_file *file = mapping->file;
    struct stat status;

    if (file && file->is_supposed && !stackring_verify_copied_code(processes, process, mapping))
        return NULL;
    file = mapping->file;
    if (!file || file->is_resolved)
        return file ? file->module : NULL;

    /* While we hold a file open, no other can have its inode. */
    struct module *known =
        stackring_module_find(processes->modules, &file->identity, file->path, true);

    if (known && known->fd >= 0 && stackring_file_status(known->fd, &status) == 0 &&
        stackring_module_is_unchanged(known, &status) &&
        !stackring_file_is_newer(processes, &file->identity, &status))
        file->module = stackring_module_hold(known);
    else
        open_and_resolve(processes, process, mapping);
    file = mapping->file;
    if (file->module) {
        file->is_resolved = true;
        file->module->used_ns = processes->timeline->synced_ns;
        process->has_remote_files |= file->module->is_remote;
    }
    return file->module;
}

void stackring_mapping_request_table(struct processes *processes, const struct process *process,
                                     const struct mapping *mapping)
{
    struct module *module = mapping->file->module;
    struct stat status;

    if (stackring_is_stalled(module->status.st_dev))
        return;
    if (module->fd < 0 && stackring_files_have_room(processes->modules))
        stackring_module_keep_file(processes->modules, module,
                                   stackring_mapping_open(processes, process, mapping, &status));
    stackring_table_request(processes->modules, module);
}

static bool find_bias(const struct mapping *mapping, const segment_vector *segments, uint64_t *bias)
{
    uint64_t end = mapping->offset + (mapping->end - mapping->start), most = 0;

    /* Segments may share a page of the file, so take the one that overlaps most. */
    *bias = mapping->start - mapping->offset;
    vector_for_each (segment, segments) {
        uint64_t from = segment->offset > mapping->offset ? segment->offset : mapping->offset;
        uint64_t to = segment->offset + segment->size < end ? segment->offset + segment->size : end;

        if (to > from && to - from > most) {
            most = to - from;
            *bias = mapping->start - mapping->offset + segment->offset - segment->address;
        }
    }
    return most;
}

bool stackring_mapping_bias(const struct mapping *mapping, const struct module *module,
                            uint64_t *bias)
{
    return find_bias(mapping, &module->segments, bias) || module->state == MODULE_UNAVAILABLE;
}

bool stackring_mapping_open_elf(struct processes *processes, const struct process *process,
                                const struct mapping *mapping, struct elf_file *file,
                                uint64_t *bias)
{
    struct stat status;

    *file = (struct elf_file){.fd = stackring_mapping_open(processes, process, mapping, &status)};
    return file->fd >= 0 && open_elf(processes->common, file, file->fd, "", NULL) == 0 &&
           find_bias(mapping, &file->code, bias);
}
