#include "libring/symbolize/kernel.h"

#include "base/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool stackring_kallsyms_next(struct kallsym *symbol)
{
    char *rest;

    if (!symbol->file || !fgets(symbol->line, sizeof symbol->line, symbol->file))
        return false;
    symbol->address = strtoull(symbol->line, &rest, 16);
    if (strlen(rest) < 4)
        return false;
    symbol->type = rest[1];
    symbol->name = strtok_r(rest + 3, "\t\n", &rest);
    symbol->module = strtok_r(NULL, "[]\n", &rest);
    return symbol->name;
}

static void close_file(FILE *file)
{
    if (file)
        fclose(file);
}

void stackring_kallsyms_close(struct kallsym *symbol)
{
    close_file(symbol->file);
}

uint64_t stackring_kernel_base(void)
{
    kallsyms_for_each (symbol)
        if (strcmp(symbol.name, "_stext") == 0)
            return symbol.address;
    return 0;
}

const char *stackring_kernel_base_remedy(void)
{
    return stackring_read_number("/proc/sys/kernel/kptr_restrict", 0) >= 2
               ? "run 'sysctl kernel.kptr_restrict=1', and have CAP_SYSLOG"
               : "add CAP_SYSLOG";
}

static bool read_module(FILE *file, struct kernel_module *module)
{
    /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
    return fscanf(file, "%63s %" SCNu64 " %*s %*s %*s %" SCNx64 "%*[^\n]", module->name,
                  &module->size, &module->address) == 3;
}

bool stackring_kernel_modules(kernel_module_vector *modules)
{
    FILE *file = fopen("/proc/modules", "re");
    struct kernel_module module;
    bool fits = true;

    modules->count = 0;
    while (fits && file && read_module(file, &module))
        fits = vector_push(modules, module);
    close_file(file);
    return fits;
}

uint64_t stackring_kernel_module_base(const char *name)
{
    kernel_module_vector modules = {0};
    uint64_t base = 0;

    stackring_kernel_modules(&modules);
    vector_for_each (module, &modules)
        base = strcmp(module->name, name) == 0 ? module->address : base;
    vector_free(&modules);
    return base;
}

void stackring_kernel_boot_id(char id[BOOT_ID_SIZE])
{
    stackring_read_small("/proc/sys/kernel/random/boot_id", id, BOOT_ID_SIZE);
}
