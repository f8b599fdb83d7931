/* Where a Go program keeps a goroutine's pprof labels. It has no table of this, so its code is
 * read. */
#include "base/minmax.h"
#include "sampler/module/elf_table.h"

#include "libring/elf/elf.h"

/* The function's one store of its argument, which is into the goroutine. */
static uint32_t stored_at(const uint8_t *code, size_t size, bool is_arm64)
{
    for (size_t at = 0; at < size; at += is_arm64 ? 4 : 1) {
        struct cursor cursor = cursor_over(code + at, size - at);
        uint64_t instruction = cursor_unsigned(&cursor, is_arm64 ? 4 : 3);
        uint64_t offset = is_arm64 ? (instruction >> 10 & 0xfff) * 8 : cursor_unsigned(&cursor, 4);
        /* str x0, [REGISTER, OFFSET]; mov %rax, OFFSET(REGISTER) */
        bool is_store = is_arm64 ? (instruction & 0xffc0001f) == 0xf9000000
                                 : (instruction & 0xf8fffe) == 0x808948;

        if (is_store && !cursor.failed && offset >= 256 && offset < 1024 && offset % 8 == 0)
            return (uint32_t)offset;
    }
    return 0;
}

static bool is_from_1_24(struct elf_file *file)
{
    const size_t version_at = 33; /* after the header, and a byte of length */
    const Elf_Data *info = stackring_elf_section(file, ".go.buildinfo", NULL);
    char version[16] = "";

    if (info && info->d_size > version_at + sizeof version)
        memcpy(version, (const char *)info->d_buf + version_at, sizeof version - 1);
    return strncmp(version, "go1.", 4) != 0 || strtol(version + 4, NULL, 10) >= 24;
}

struct go_labels stackring_find_go_labels(struct elf_file *file, const struct pclntab *table)
{
    struct go_labels labels = {0};
    struct go_function function;
    uint8_t code[256];

    for (uint64_t i = 0; i < table->function_count; i++) {
        if (stackring_pclntab_function(table, i, &function) &&
            go_function_is(&function, "runtime/pprof.runtime_setProfLabel")) {
            size_t size = stackring_elf_read(file, function.start, code,
                                             MIN(function.end - function.start, sizeof code));

            labels.offset = stored_at(code, size, file->header.e_machine == EM_AARCH64);
            break;
        }
    }
    labels.are_listed = labels.offset && is_from_1_24(file);
    return labels;
}
