/* What /proc says about the running kernel's code. Hidden addresses read as 0. */
#pragma once

#include "base/vector.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* The address of _stext, from which the core kernel's frames count; or 0. */
uint64_t stackring_kernel_base(void);

/* What to do if it is 0. */
const char *stackring_kernel_base_remedy(void);

/* A line of /proc/kallsyms: "ADDRESS TYPE NAME", then "\t[MODULE]" outside the core. */
struct kallsym {
    uint64_t address;
    char type;
    const char *name, *module;
    char line[1024];
    FILE *file;
};

bool stackring_kallsyms_next(struct kallsym *symbol);
void stackring_kallsyms_close(struct kallsym *symbol);

/* Runs a statement for each line. The file is closed however the loop is left. */
#define kallsyms_for_each(symbol)                                                                  \
    for (struct kallsym symbol __attribute__((                                                     \
             cleanup(stackring_kallsyms_close))) = {.file = fopen("/proc/kallsyms", "re")};        \
         stackring_kallsyms_next(&(symbol));)

/* A line of /proc/modules. */
struct kernel_module {
    char name[64];
    uint64_t address, size;
};

typedef VECTOR(struct kernel_module) kernel_module_vector;

/* Replaces the list by the modules that are loaded now. False when out of memory. */
bool stackring_kernel_modules(kernel_module_vector *modules);

/* Where a loadable module is now; or 0. */
uint64_t stackring_kernel_module_base(const char *name);

enum {
    BOOT_ID_SIZE = 37
};
void stackring_kernel_boot_id(char id[BOOT_ID_SIZE]);
