/* Names a .NET method from its assembly's metadata, and gives it lines from that one's PDB. */
#include "runtimes/dotnet/clr.h"
#include "runtimes/dotnet/metadata.h"
#include "runtimes/dotnet/pdb.h"

#include <stdio.h>

enum {
    IS_EDITABLE = 8 /* IS_EDIT_AND_CONTINUE, among a module's flags */
};

struct method {
    uint64_t type;
    uint32_t row;
};

/* The walker does the same for compiled code: see names.h. */
static struct method read_method(struct memory *memory, const struct dotnet_layout *layout,
                                 uint64_t method)
{
    uint32_t bits = layout->method_row_bits % ROW_BITS;
    uint64_t index = memory_number(memory, method + layout->method_chunk_index, 1);
    uint64_t chunk = method - layout->chunk_size - layout->method_alignment * index;
    uint64_t row = memory_number(memory, method + layout->method_row, 2) % (1U << bits) |
                   memory_number(memory, chunk + layout->chunk_rows, 2) << bits;

    return (struct method){memory_word(memory, chunk + layout->chunk_type), row % (1U << ROW_BITS)};
}

/* The last that is not after an offset, or else the first. There must be one. */
static const struct sequence_point *point_at(const sequence_point_vector *points,
                                             uint32_t il_offset)
{
    size_t low = 0;

    for (size_t high = points->count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;

        *(points->items[middle].il_offset <= il_offset ? &low : &high) = middle;
    }
    return &points->items[low];
}

static void describe_lines(struct description *description, const sequence_point_vector *points,
                           const bound_vector *bounds)
{
    for (size_t i = 0; i + 1 < bounds->count; i++) {
        const struct sequence_point *point = point_at(points, bounds->items[i].il_offset);
        uint32_t end = bounds->items[i + 1].offset;

        if (end > bounds->items[i].offset)
            stackring_describe_positions(
                description, end - 1,
                stackring_description_scope(description,
                                            (struct stackring_scope){0, point->file, point->line}));
    }
}

/* From .NET 9 an emitted module has a copy of its metadata, which each new type replaces. */
static struct extent emitted_metadata(struct memory *memory, const struct dotnet_layout *layout,
                                      uint64_t module)
{
    uint64_t copy =
        layout->module_emitted ? memory_word(memory, module + layout->module_emitted) : 0;

    return (struct extent){copy + layout->emitted_bytes,
                           (uint32_t)memory_number(memory, copy + layout->emitted_size, 4)};
}

static bool describe_emitted(struct memory *memory, const struct dotnet_layout *layout,
                             uint64_t module, uint32_t row, struct description *description)
{
    struct extent before = emitted_metadata(memory, layout, module);
    char name[SR_MAX_NAME];

    if (!stackring_dotnet_method_name(memory, before, row, name))
        snprintf(name, sizeof name, "(emitted method %u)", row);
    stackring_describe_function(description, name, "", 0);
    memory_refresh(memory, 0, SIZE_MAX);

    struct extent after = emitted_metadata(memory, layout, module);

    return after.address == before.address && after.size == before.size;
}

static bool describe_method(const struct attached_runtime *runtime, union dotnet_numbers numbers,
                            struct method method, struct memory *memory,
                            struct description *description)
{
    const struct dotnet_layout *layout = dotnet_layout_of(runtime);
    uint64_t module = stackring_dotnet_module_of(memory, layout, method.type);
    char name[SR_MAX_NAME], path[SR_MAX_NAME];
    struct image image;
    uint64_t base;

    if (!stackring_dotnet_image_of(memory, layout, module, &base, path))
        return false;
    if (!base)
        return describe_emitted(memory, layout, module, method.row, description);
    if (!stackring_dotnet_open_image(memory, base, &image) ||
        !stackring_dotnet_method_name(memory, image.metadata, method.row, name))
        return false;

    struct pdb_cache *cache = runtime->file->own;
    sequence_point_vector points = {0};
    bound_vector bounds = {0};

    /* Hot reload may have given the method other IL than the PDB is for. */
    if (!(memory_number(memory, module + layout->module_flags, 4) & IS_EDITABLE))
        stackring_dotnet_sequence_points(&cache, runtime->serial, &image, path, method.row,
                                         description, &points);
    runtime->file->own = cache;
    if (points.count) {
        snprintf(path, sizeof path, "%s", description_text(description, points.items->file));
        stackring_describe_function(description, name, path, points.items->line);
        description->is_out_of_memory |= !stackring_dotnet_bounds(memory, layout, numbers, &bounds);
        describe_lines(description, &points, &bounds);
    } else {
        stackring_describe_function(description, name, "", 0);
    }
    vector_free(&bounds);
    vector_free(&points);
    return true;
}

/* Nothing of a module is freed while its loader allocator has references. */
static bool is_still_loaded(struct memory *memory, const struct dotnet_layout *layout,
                            union dotnet_numbers numbers)
{
    memory_refresh(memory, 0, SIZE_MAX);

    uint64_t module = memory_word(memory, numbers.owner + layout->type_module);
    uint64_t references =
        memory_word(memory, module + layout->module_allocator) + layout->allocator_references;

    return memory_number(memory, references, 4) &&
           memory_number(memory, references + ALLOCATOR_SERIAL, 4) == numbers.serial;
}

bool stackring_dotnet_describe(const struct attached_runtime *runtime,
                               const struct sr_function *function, struct memory *memory,
                               struct description *description)
{
    const struct dotnet_layout *layout = dotnet_layout_of(runtime);
    char name[SR_MAX_NAME] = "dotnet_stub";
    union dotnet_numbers numbers;

    memcpy(numbers.words, function->numbers, sizeof numbers.words);
    if (numbers.what == DOTNET_COMPILED)
        return describe_method(runtime, numbers, (struct method){numbers.owner, numbers.row},
                               memory, description) &&
               (!numbers.serial || is_still_loaded(memory, layout, numbers));
    if (numbers.what == DOTNET_PRECOMPILED) {
        uint64_t method = stackring_dotnet_precompiled_method(memory, layout, numbers.owner,
                                                              numbers.address + numbers.offset);

        return method && describe_method(runtime, numbers, read_method(memory, layout, method),
                                         memory, description);
    }
    if (numbers.what == DOTNET_DYNAMIC && !stackring_function_text(function, 0, memory, name))
        return false;
    stackring_describe_function(description, name, "", 0);
    return true;
}
