/* The record that lets a reader find a module's file again. */
#include "base/file.h"
#include "base/minmax.h"
#include "base/text.h"
#include "sampler/module/module.h"

static void encode_identity(struct encoder *encoder, struct module *module, struct elf_file *file)
{
    uint8_t hash[FILE_HASH_SIZE];
    struct elf_identity identity;

    stackring_elf_identify(file, &identity);
    stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_GNU_BUILD_ID, identity.gnu_build_id,
                               identity.gnu_build_id_size);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_GO_BUILD_ID, identity.go_build_id);
    stackring_text_hex(identity.gnu_build_id, MIN(identity.gnu_build_id_size, MAX_BUILD_ID),
                       module->build_id);
    if (stackring_file_hash(file->fd, hash)) {
        stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_FILE_HASH, hash, sizeof hash);
        stackring_text_hex(hash, sizeof hash, module->file_hash);
    }
    stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_DEBUG_LINK, identity.debug_link,
                               identity.debug_link_size);
    stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_SEGMENTS, module->segments.items,
                               module->segments.count * sizeof *module->segments.items);
}

bool stackring_module_define(struct modules *modules, struct module *module, struct elf_file *file)
{
    struct encoder *encoder = &modules->output->encoder;
    struct stackring_module head = {
        .id = module->id,
        .kind = module->identity.inode ? STACKRING_MODULE_FILE : STACKRING_MODULE_VDSO,
        .flags = file ? 0 : STACKRING_MODULE_OPAQUE,
        .size = (uint64_t)module->status.st_size,
        .mtime_ns = timespec_ns(module->status.st_mtim),
    };

    stackring_encode_head(encoder, STACKRING_RECORD_MODULE, &head, sizeof head);
    stackring_output_path(modules->output, module->path);
    if (file)
        encode_identity(encoder, module, file);
    return stackring_output_send(modules->output);
}
