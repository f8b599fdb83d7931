/* The runtimes that the build has found in runtimes/, each with both of its halves. */
#pragma once

#include "sampler/kernel/object.h"
#include "sampler/runtime/plugin.h"
#include "sampler/walk/walk.h"

struct plugin {
    const struct runtime *runtime;
    runtime_walker *host_walker;
};

extern const struct plugin stackring_plugins[];
extern const struct runtime_objects stackring_plugin_objects[];
extern const size_t stackring_plugin_count;

/* The number by which the kernel knows a runtime's walker. 0 is the native one. */
static inline uint8_t plugin_walker(const struct plugin *plugin)
{
    return (uint8_t)(plugin - stackring_plugins + 1);
}

static inline const struct plugin *plugin_of(const struct sr_runtime *runtime)
{
    return &stackring_plugins[runtime->walker - 1];
}

/* Lists the runtimes that a file holds, from malloc(). False when out of memory. */
bool stackring_plugins_detect(struct elf_file *file, struct runtime_file **found);
void stackring_runtime_files_free(struct runtime_file *first);

/* Those that it may hold. This reads little of a file that has none. */
runtime_set stackring_plugins_may_be_in(struct elf_file *file);

/* Those that a program is going to start from a library. */
runtime_set stackring_plugins_launched_by(struct elf_file *program);

/* Those that have threads of their own, whose waits their probes follow. */
runtime_set stackring_plugins_with_tasks(void);

/* Those whose walkers every event needs before any process is known to have them. */
runtime_set stackring_plugins_needed_ahead(void);

/* The runtime of a file, as a process has it that has loaded the file with that bias. */
struct attached_runtime stackring_runtime_at(struct runtime_file *file, uint64_t bias);

/*
 * Whether a mapping of these addresses of a runtime's file has nothing but its range of code. A JIT
 * compiler maps that again next to what it generates, to be within reach of a short call.
 */
bool stackring_runtime_is_copied(const struct runtime_file *file, uint64_t address, uint64_t size);
