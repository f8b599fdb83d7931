#include "sampler/runtime/registry.h"

/* It defines RUNTIMES(X), which has X(name, walker's object file, probes' object file) for each. */
#include "runtime_list.h"

#define EMBED(name, path)                                                                          \
    __asm__(".section .rodata; .balign 8; " #name "_start: .incbin \"" path "\"; " #name           \
            "_end: .previous");                                                                    \
    __attribute__((visibility("hidden"))) extern const uint8_t name##_start[], name##_end[];

#define DECLARE(name, walker, probes)                                                              \
    extern const struct runtime stackring_runtime_##name;                                          \
    runtime_walker stackring_walk_##name;                                                          \
    EMBED(name##_walker, walker) EMBED(name##_probes, probes)
RUNTIMES(DECLARE)

#define LIST(name, walker, probes) {&stackring_runtime_##name, stackring_walk_##name},
#define LIST_OBJECTS(name, walker, probes)                                                         \
    {{name##_walker_start, name##_walker_end}, {name##_probes_start, name##_probes_end}},

const struct plugin stackring_plugins[] = {RUNTIMES(LIST)};
const struct runtime_objects stackring_plugin_objects[] = {RUNTIMES(LIST_OBJECTS)};
const size_t stackring_plugin_count = ARRAY_SIZE(stackring_plugins);

runtime_set stackring_plugins_may_be_in(struct elf_file *file)
{
    runtime_set found = 0;

    for (size_t i = 0; i < stackring_plugin_count; i++)
        if (stackring_elf_may_export(file, stackring_plugins[i].runtime->signature))
            found |= runtime_bit(plugin_walker(&stackring_plugins[i]));
    return found;
}

runtime_set stackring_plugins_launched_by(struct elf_file *program)
{
    runtime_set found = 0;

    for (size_t i = 0; i < stackring_plugin_count; i++) {
        const char *launcher = stackring_plugins[i].runtime->launcher;

        if (launcher && stackring_elf_imports(program, launcher))
            found |= runtime_bit(plugin_walker(&stackring_plugins[i]));
    }
    return found;
}

runtime_set stackring_plugins_with_tasks(void)
{
    runtime_set found = 0;

    for (size_t i = 0; i < stackring_plugin_count; i++)
        if (stackring_plugins[i].runtime->tasks)
            found |= runtime_bit(plugin_walker(&stackring_plugins[i]));
    return found;
}

/*
 * The sampler can take a code step for the kernel, on a copy of the stack. But a list and the lock
 * that a thread waits for have changed by the time that it reads them, and a probe that is not in
 * place takes no sample at all.
 */
runtime_set stackring_plugins_needed_ahead(void)
{
    const unsigned fleeting = SR_RUNTIME_HAS_LIST | SR_RUNTIME_INTERPRETS | SR_RUNTIME_HAS_LOCKS;
    runtime_set needed = 0;

    for (size_t i = 0; i < stackring_plugin_count; i++) {
        const struct object_file *probes = &stackring_plugin_objects[i].probes;

        if ((stackring_plugins[i].runtime->flags & fleeting) || probes->start != probes->end)
            needed |= runtime_bit(plugin_walker(&stackring_plugins[i]));
    }
    return needed;
}

bool stackring_plugins_detect(struct elf_file *file, struct runtime_file **found)
{
    for (const struct plugin *plugin = stackring_plugins;
         plugin < stackring_plugins + stackring_plugin_count; plugin++) {
        const struct runtime *runtime = plugin->runtime;
        struct runtime_file own = {runtime,
                                   {plugin_walker(plugin), runtime->kind ?: STACKRING_FRAME_MANAGED,
                                    runtime->flags | (runtime->attach ? 0 : SR_RUNTIME_IS_READY)}};
        GElf_Sym signature;

        if (!stackring_elf_may_export(file, runtime->signature) ||
            !stackring_elf_symbol(file, runtime->signature, &signature))
            continue;
        /* Its root also tells it from another copy in the same process. */
        own.shared.root = signature.st_value;
        if (!runtime->detect(file, &own))
            continue;
        *found = malloc(sizeof own);
        if (!*found) {
            if (own.own)
                runtime->release(own.own);
            return false;
        }
        **found = own;
        found = &(*found)->next;
    }
    return true;
}

void stackring_runtime_files_free(struct runtime_file *first)
{
    for (struct runtime_file *next; first; first = next) {
        next = first->next;
        if (first->own)
            first->runtime->release(first->own);
        free(first);
    }
}

struct attached_runtime stackring_runtime_at(struct runtime_file *file, uint64_t bias)
{
    struct attached_runtime runtime = {file, bias, ++file->attached, file->shared};

    memcpy(runtime.layout, file->layout, sizeof runtime.layout);
    runtime.shared.root += bias;
    runtime.shared.callers.start += bias;
    runtime.shared.code.start += runtime.shared.code.size ? bias : 0;
    for (size_t i = 0; i < SR_LOOPS; i++)
        runtime.shared.loops[i].start += bias;
    return runtime;
}

bool stackring_runtime_is_copied(const struct runtime_file *file, uint64_t address, uint64_t size)
{
    const uint64_t largest_page = 64 << 10;
    const struct sr_range *code = &file->shared.code;

    return address - code->start < code->size &&
           address + size - code->start < code->size + largest_page;
}
