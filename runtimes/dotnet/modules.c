/*
 * Gets from CoreCLR's types to their modules, and from those to their images and precompiled
 * methods. Before .NET 10, some fields on the way are in no descriptor. Each is found as the one
 * that leads to what it must, in System.Private.CoreLib.
 */
#include "runtimes/dotnet/clr.h"

enum {
    MOST_GLOBALS = 256,
    LARGEST_MODULE = 2048, /* the bytes that are searched, of each sort of object */
    LARGEST_IMAGE = 256,
    LARGEST_ALLOCATOR = 4096,
    LARGEST_INFO = 1024,
};

/* It alone is as small as a type can be, has no parent, and has four virtual methods. */
static bool is_object_type(struct memory *memory, const struct dotnet_layout *layout, uint64_t type)
{
    return memory_number(memory, type + layout->type_base_size, 4) == 24 &&
           memory_number(memory, type + layout->type_virtuals, 2) == 4 &&
           !memory_word(memory, type + layout->type_parent) &&
           memory_word(memory,
                       memory_word(memory, type + layout->type_class) + layout->class_type) == type;
}

uint64_t stackring_dotnet_find_object_type(struct memory *memory,
                                           const struct dotnet_layout *layout, uint64_t globals)
{
    for (size_t i = 0; i < MOST_GLOBALS; i++) {
        uint64_t type = memory_word(memory, memory_word(memory, globals + 8 * i));

        if (type && is_object_type(memory, layout, type))
            return type;
    }
    return 0;
}

static uint64_t base_of(struct memory *memory, const struct dotnet_layout *layout, uint64_t field)
{
    return memory_word(memory, memory_word(memory, field) + layout->layout_base);
}

/* A PEImage has two layouts side by side: the file as it is, and the one that has been loaded. */
static void find_image_fields(struct memory *memory, struct dotnet_layout *layout, uint64_t module)
{
    const uint16_t signature = 'M' | 'Z' << 8;

    for (uint16_t outer = 8; outer < LARGEST_MODULE && !layout->module_assembly; outer += 8) {
        uint64_t file =
            memory_word(memory, memory_word(memory, module + outer) + layout->assembly_image);

        for (uint16_t inner = 8; file && inner < LARGEST_IMAGE; inner += 8) {
            if (memory_number(memory, base_of(memory, layout, file + inner - 8), 2) == signature &&
                memory_number(memory, base_of(memory, layout, file + inner), 2) == signature) {
                layout->module_assembly = outer;
                layout->image_layout = inner;
            }
        }
    }
}

/* If System.Private.CoreLib has no precompiled code, the runtime has been told to use none. */
static uint16_t find_precompiled_field(struct memory *memory, const struct dotnet_layout *layout,
                                       uint64_t module)
{
    for (unsigned at = 8; at < LARGEST_MODULE; at += 8) {
        uint64_t info = memory_word(memory, module + at);
        uint64_t composite = info ? memory_word(memory, info + layout->precompiled_composite) : 0;

        if (composite &&
            memory_number(memory, memory_word(memory, composite + layout->precompiled_header), 4) ==
                PRECOMPILED_SIGNATURE)
            return (uint16_t)at;
    }
    return 0;
}

/* The allocator that is never unloaded has a count of all ones, and is among the first made. */
static uint16_t find_references_field(struct memory *memory, uint64_t allocator)
{
    for (unsigned at = 8; at < LARGEST_ALLOCATOR; at += 8)
        if (memory_number(memory, allocator + at, 4) == UINT32_MAX &&
            !memory_word(memory, allocator + at + 8) &&
            memory_word(memory, allocator + at + ALLOCATOR_SERIAL) - 1 < 4)
            return (uint16_t)at;
    return 0;
}

bool stackring_dotnet_find_module_fields(struct memory *memory, struct dotnet_layout *layout,
                                         uint64_t object_type)
{
    uint64_t module = memory_word(memory, object_type + layout->type_module);

    /*
     * The runtime reserves more than a GiB, of which this module's heap gets the second piece,
     * after the write barrier: ExecutableMemoryAllocator in pal/src/map/virtual.cpp.
     */
    layout->reserved = (struct sr_range){module - (128 << 10), 1 << 30};
    find_image_fields(memory, layout, module);
    /* In .NET 8 they come next: m_dwTransientFlags in vm/ceeload.h. */
    layout->module_flags = layout->module_flags ?: layout->module_assembly + 8;
    if (!layout->module_precompiled)
        layout->module_precompiled = find_precompiled_field(memory, layout, module);
    if (!layout->allocator_references)
        layout->allocator_references =
            find_references_field(memory, memory_word(memory, module + layout->module_allocator));
    return layout->module_assembly && layout->allocator_references;
}

/*
 * In .NET 8 a type has the module that has loaded it, which for List<T> may be that of T. The other
 * is then in the last of its optional slots, of which two precede the table of virtual methods:
 * MethodTable::GetModule() in vm/methodtable.cpp.
 */
uint64_t stackring_dotnet_module_of(struct memory *memory, const struct dotnet_layout *layout,
                                    uint64_t type)
{
    const uint64_t has_override = 0x10, earlier_slots = 0xf, is_instance = 3, slots_per_chunk = 8;

    if (layout->major > 8)
        return memory_word(memory, type + layout->type_module);

    uint64_t shared = memory_word(memory, type + layout->type_class);

    type = shared & is_instance ? shared & ~is_instance : type;

    uint64_t flags = memory_number(memory, type + layout->type_flags2, 2);
    uint64_t at =
        layout->type_generics + 8ULL * (unsigned)__builtin_popcountll(flags & earlier_slots);
    uint64_t virtuals = memory_number(memory, type + layout->type_virtuals, 2);

    if (at >= layout->type_size)
        at += 8 * ((virtuals + slots_per_chunk - 1) / slots_per_chunk);
    return memory_word(memory, type + (flags & has_override ? at : layout->type_module));
}

bool stackring_dotnet_image_of(struct memory *memory, const struct dotnet_layout *layout,
                               uint64_t module, uint64_t *base, char path[SR_MAX_NAME])
{
    uint64_t assembly = memory_word(memory, module + layout->module_assembly), file;
    /* A PEImage starts with its path in UTF-16, whose size counts the terminator: inc/sbuffer.h. */
    struct {
        uint32_t size, allocated, flags;
        uint64_t text;
    } string;

    if (!memory_read(memory, assembly + layout->assembly_image, &file, sizeof file))
        return false;
    memory_read(memory, file, &string, sizeof string);
    if (string.size - 2 >= 2 * SR_MAX_NAME ||
        !stackring_read_text(&(struct sr_text){string.text, string.size - 2, 2}, memory, path))
        *path = '\0';
    *base = base_of(memory, layout, file + layout->image_layout);
    return *base || !file;
}

/* HashMap::LookupValue() in vm/hash.cpp. The first bucket has only the number of the others. */
static uint64_t look_up(struct memory *memory, uint64_t buckets, uint64_t key)
{
    const uint64_t has_overflowed = 1ULL << 63, most_probes = 64;
    struct {
        uint64_t keys[4], values[4];
    } bucket;
    uint32_t count = buckets ? (uint32_t)memory_word(memory, buckets) : 0,
             seed = (uint32_t)(key >> 2);

    for (size_t probe = 0; count > 1 && probe < most_probes; probe++) {
        if (!memory_read(memory, buckets + sizeof bucket * (1 + seed % count), &bucket,
                         sizeof bucket))
            break;
        for (size_t i = 0; i < ARRAY_SIZE(bucket.keys); i++)
            if (bucket.keys[i] == key)
                return bucket.values[i] << 1;
        if (!(bucket.values[0] & has_overflowed))
            break;
        seed += 1 + (uint32_t)((key >> 5) + 1) % (count - 1);
    }
    return 0;
}

/* Without a descriptor, the map is the field in which the code is found. */
uint64_t stackring_dotnet_precompiled_method(struct memory *memory,
                                             const struct dotnet_layout *layout, uint64_t info,
                                             uint64_t start)
{
    uint64_t method = 0, last = layout->precompiled_methods ?: LARGEST_INFO;

    for (uint64_t at = layout->precompiled_methods; at <= last && !method; at += 8)
        method = look_up(memory, memory_word(memory, info + at + layout->map_buckets), start);
    return method;
}
