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

bool stackring_kernel_next_module(FILE *modules, struct kernel_module *module)
{
    /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
    return modules && fscanf(modules, "%63s %" SCNu64 " %*s %*s %*s %" SCNx64 "%*[^\n]",
                             module->name, &module->size, &module->address) == 3;
}

uint64_t stackring_kernel_module_base(const char *name)
{
    FILE *modules = fopen("/proc/modules", "re");
    struct kernel_module module;
    bool found = false;

    while (!found && stackring_kernel_next_module(modules, &module))
        found = strcmp(module.name, name) == 0;
    close_file(modules);
    return found ? module.address : 0;
}

void stackring_kernel_boot_id(char id[BOOT_ID_SIZE])
{
    stackring_read_small("/proc/sys/kernel/random/boot_id", id, BOOT_ID_SIZE);
}
