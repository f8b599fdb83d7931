/*
 * The names of the running kernel's functions. Printing all of /proc/kallsyms takes the kernel a
 * tenth of a second, and samples reach a hundredth of those functions. So where a BPF program can
 * be loaded, it has the kernel name one address at a time. Elsewhere the list is read, once for the
 * core and all modules.
 */
#pragma once

#include "libring/symbolize/kernel.h"
#include "libring/symbolize/symbols.h"

/* All zeros is one that is not yet ready. */
struct kernel_names {
    bool has_tried_program;
    int program;
    char *answer; /* the program's, or NULL if there is none */

    struct symbol_table listed;   /* by address in memory */
    kernel_module_vector modules; /* that were loaded when the list was read */
};

/*
 * Reads the list, unless it has the module at that base already. `module` is NULL for the core.
 * False when out of memory, or if the list takes more than `listed.limit`.
 */
bool stackring_kernel_names_list(struct kernel_names *names, const char *module, uint64_t base);

/*
 * Has the program name the function at an offset from the module's base. The name lasts until the
 * next call. False if only the list can tell: the program takes Linux 5.13 and a sampler's
 * privileges.
 */
bool stackring_kernel_names_ask(struct kernel_names *names, const char *module, uint64_t base,
                                uint64_t offset, struct function *found);

/* The same from the list, as it was last read. */
struct function stackring_kernel_names_find(const struct kernel_names *names, uint64_t base,
                                            uint64_t offset);

void stackring_kernel_names_free(struct kernel_names *names);
