/* .NET: finds CoreCLR's version, and waits for it to start. */
#include "runtimes/dotnet/clr.h"
#include "runtimes/dotnet/pdb.h"

#include <stdio.h>

/* The versions that have been held against their own stacks. */
enum {
    OLDEST = 8,
    NEWEST = 10,
};

/* Each of its native files has a string for what(1), such as "@(#)Version 8.0.1525.16413". */
static unsigned major_version(struct elf_file *file)
{
    static const char marker[] = "@(#)Version ";
    uint64_t address;
    const Elf_Data *data = stackring_elf_section(file, ".data", &address);
    const char *at = data ? memmem(data->d_buf, data->d_size, marker, strlen(marker)) : NULL;
    char digits[4] = "";

    if (at)
        stackring_elf_read(file, address + (size_t)(at - (char *)data->d_buf) + strlen(marker),
                           digits, sizeof digits - 1);
    return (unsigned)strtoul(digits, NULL, 10);
}

static bool detect(struct elf_file *file, struct runtime_file *found)
{
    struct dotnet_layout *layout = (void *)found->layout;
    unsigned major = major_version(file);
    GElf_Sym descriptor;

    if (stackring_elf_symbol(file, "DotNetRuntimeContractDescriptor", &descriptor))
        found->symbols[DOTNET_DESCRIPTOR] = descriptor.st_value;
    layout->major = (uint16_t)major;
    if (!major)
        snprintf(found->unknown, sizeof found->unknown, "of an unknown version");
    else if (file->header.e_machine != EM_X86_64)
        snprintf(found->unknown, sizeof found->unknown, "%u for arm64", major);
    else if (major < OLDEST || major > NEWEST)
        snprintf(found->unknown, sizeof found->unknown, "%u", major);
    else
        found->shared.code = stackring_dotnet_find_trampoline(file, layout);
    return true;
}

/*
 * The first in the table of globals, which is the range section map. It is 0 until the runtime
 * starts. While the loader is at work, other bytes of the file may be in the table's place.
 */
static uint64_t first_global(const struct attached_runtime *runtime, struct memory *memory)
{
    const uint64_t largest_file = 1 << 30;
    uint64_t address = memory_word(memory, runtime->shared.root);

    return address - runtime->bias < largest_file ? address : 0;
}

/* What cannot be read of a process that has just exited says nothing of its version. */
static enum attach_result refuse(const struct attached_runtime *runtime, struct memory *memory)
{
    memory_refresh(memory, runtime->shared.root, 8);
    return first_global(runtime, memory) ? ATTACH_REFUSED : ATTACH_UNCHANGED;
}

static enum attach_result attach(struct attached_runtime *runtime,
                                 const struct attaching *attaching, struct memory *memory)
{
    struct dotnet_layout *layout = (void *)runtime->layout, learnt = *layout;
    uint64_t descriptor = runtime->file->symbols[DOTNET_DESCRIPTOR];
    struct dotnet_globals globals;

    runtime->version = layout->major;
    if (!first_global(runtime, memory))
        return ATTACH_UNCHANGED;
    if (!stackring_dotnet_read_descriptor(memory, descriptor ? descriptor + runtime->bias : 0,
                                          &learnt, &globals))
        return refuse(runtime, memory);

    uint64_t object_type =
        globals.object_type
            ? memory_word(memory, globals.object_type)
            : stackring_dotnet_find_object_type(memory, &learnt, runtime->shared.root);

    if (!object_type)
        return ATTACH_UNCHANGED;
    if (!stackring_dotnet_find_module_fields(memory, &learnt, object_type))
        return refuse(runtime, memory);
    learnt.range_map = globals.range_map ?: first_global(runtime, memory);
    *layout = learnt;
    runtime->shared.flags |= SR_RUNTIME_IS_READY;
    return ATTACH_CHANGED;
}

/*
 * Its precompiled code is in files that are not ELF. Its compiled code is in shared memory, unless
 * it has been told to keep that writable.
 */
static enum code_treatment treat_code(const struct attached_runtime *runtime, bool is_shared)
{
    if (!dotnet_layout_of(runtime)->range_map)
        return CODE_NOT_YET_KNOWN;
    return is_shared ? CODE_MINE : CODE_MAYBE_MINE;
}

static void detach(const struct attached_runtime *runtime)
{
    stackring_dotnet_pdb_cache_forget(runtime->file->own, runtime->serial);
}

static void release(void *own)
{
    stackring_dotnet_pdb_cache_free(own);
}

const struct runtime stackring_runtime_dotnet = {
    .name = ".NET",
    .language = "dotnet",
    .frame_type = "dotnet",
    .standard_library = "System.*\nInterop.*",
    .flags = SR_RUNTIME_VOUCHES,
    .signature = "g_dacTable",
    .detect = detect,
    .describe = stackring_dotnet_describe,
    .attach = attach,
    .treat_code = treat_code,
    .detach = detach,
    .release = release,
};
