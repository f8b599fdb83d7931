/* What the files of the .NET plug-in's host half share. */
#pragma once

#include "runtimes/dotnet/layout.h"
#include "sampler/runtime/plugin.h"

/* The runtime's `symbols`. Its root is g_dacTable, which lists the addresses of its globals. */
enum {
    DOTNET_DESCRIPTOR
};

/* The addresses of those globals that the descriptor has; else 0. */
struct dotnet_globals {
    uint64_t range_map, object_type;
};

static inline const struct dotnet_layout *dotnet_layout_of(const struct attached_runtime *runtime)
{
    return (const void *)runtime->layout;
}

/*
 * descriptor.c. Fills in what the contract descriptor at an address says, or with 0 what holds for
 * a runtime without one. `major` must be set. False if it is damaged.
 */
bool stackring_dotnet_read_descriptor(struct memory *memory, uint64_t address,
                                      struct dotnet_layout *layout, struct dotnet_globals *globals);

/* modules.c. The type System.Object, among the runtime's globals; 0 until it has been loaded. */
uint64_t stackring_dotnet_find_object_type(struct memory *memory,
                                           const struct dotnet_layout *layout, uint64_t globals);

/* Finds the fields that no descriptor has given, in the module of that type. False on failure. */
bool stackring_dotnet_find_module_fields(struct memory *memory, struct dotnet_layout *layout,
                                         uint64_t object_type);

/* The module whose metadata has a type. */
uint64_t stackring_dotnet_module_of(struct memory *memory, const struct dotnet_layout *layout,
                                    uint64_t type);

/*
 * Finds a module's PE image. `base` is 0 if it has been emitted at run time, and `path` is empty if
 * it has no file. False if it cannot be read.
 */
bool stackring_dotnet_image_of(struct memory *memory, const struct dotnet_layout *layout,
                               uint64_t module, uint64_t *base, char path[SR_MAX_NAME]);

/* The MethodDesc whose precompiled code starts at an address; or 0. */
uint64_t stackring_dotnet_precompiled_method(struct memory *memory,
                                             const struct dotnet_layout *layout, uint64_t info,
                                             uint64_t start);

/* hijack.c. The runtime's range of code is this trampoline. It is empty if that is not found. */
struct sr_range stackring_dotnet_find_trampoline(struct elf_file *file,
                                                 struct dotnet_layout *layout);

/* bounds.c. From an offset on, a method's code is for the IL at another. */
struct bound {
    uint32_t offset, il_offset;
};

typedef VECTOR(struct bound) bound_vector;

/* Lists those of compiled or precompiled code, and last its end. False when out of memory. */
bool stackring_dotnet_bounds(struct memory *memory, const struct dotnet_layout *layout,
                             union dotnet_numbers numbers, bound_vector *bounds);

/* describe.c */
bool stackring_dotnet_describe(const struct attached_runtime *runtime,
                               const struct sr_function *function, struct memory *memory,
                               struct description *description);
