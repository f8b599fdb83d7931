/*
 * Reads the contract descriptor, in which CoreCLR describes its own layout as JSON: see
 * contract-descriptor.md and data_descriptor.md among its data contracts. .NET 9 describes only
 * some of it, and .NET 8 none. What has not moved since is taken from the next version that has it.
 */
#include "runtimes/dotnet/baseline.h"
#include "runtimes/dotnet/clr.h"

#include <json-c/json.h>

struct descriptor {
    char magic[8];
    uint32_t flags, text_size;
    uint64_t text;
    uint32_t pointer_count, padding;
    uint64_t pointers;
};

enum {
    LONGEST_TEXT = 256 << 10
};

/* generate-baseline reads these lines. A field without a type is a global, and "!" is a type's
 * size. */
#define FIELD(member, type, name)                                                                  \
    {                                                                                              \
        offsetof(struct dotnet_layout, member), type, name                                         \
    }
/* One that has moved is 0 unless the runtime gives it. modules.c searches for those it needs. */
#define MOVED(member, type, name)                                                                  \
    {                                                                                              \
        offsetof(struct dotnet_layout, member), type, name, true                                   \
    }

static const struct field {
    size_t at;
    const char *type, *name;
    bool has_moved;
} fields[] = {
    FIELD(fragment_next, "RangeSectionFragment", "Next"),
    FIELD(fragment_begin, "RangeSectionFragment", "RangeBegin"),
    FIELD(fragment_end, "RangeSectionFragment", "RangeEndOpen"),
    FIELD(fragment_section, "RangeSectionFragment", "RangeSection"),
    FIELD(section_begin, "RangeSection", "RangeBegin"),
    FIELD(section_flags, "RangeSection", "Flags"),
    FIELD(section_heap, "RangeSection", "HeapList"),
    FIELD(section_module, "RangeSection", "R2RModule"),
    FIELD(heap_map_base, "CodeHeapListNode", "MapBase"),
    FIELD(heap_nibble_map, "CodeHeapListNode", "HeaderMap"),
    FIELD(header_method, "RealCodeHeader", "MethodDesc"),
    FIELD(header_function_count, "RealCodeHeader", "NumUnwindInfos"),
    FIELD(header_functions, "RealCodeHeader", "UnwindInfos"),
    FIELD(last_stub_kind, "", "StubCodeBlockLast"),
    FIELD(method_chunk_index, "MethodDesc", "ChunkIndex"),
    FIELD(method_flags, "MethodDesc", "Flags"),
    FIELD(method_row, "MethodDesc", "Flags3AndTokenRemainder"),
    FIELD(method_alignment, "", "MethodDescAlignment"),
    FIELD(method_row_bits, "", "MethodDescTokenRemainderBitCount"),
    FIELD(dynamic_flags, "StoredSigMethodDesc", "ExtendedFlags"),
    FIELD(dynamic_name, "DynamicMethodDesc", "MethodName"),
    FIELD(chunk_size, "MethodDescChunk", "!"),
    FIELD(chunk_type, "MethodDescChunk", "MethodTable"),
    FIELD(chunk_rows, "MethodDescChunk", "FlagsAndTokenRange"),
    FIELD(type_size, "MethodTable", "!"),
    FIELD(type_base_size, "MethodTable", "BaseSize"),
    FIELD(type_flags2, "MethodTable", "MTFlags2"),
    FIELD(type_virtuals, "MethodTable", "NumVirtuals"),
    FIELD(type_parent, "MethodTable", "ParentMethodTable"),
    FIELD(type_module, "MethodTable", "Module"),
    FIELD(type_class, "MethodTable", "EEClassOrCanonMT"),
    FIELD(type_generics, "MethodTable", "PerInstInfo"),
    FIELD(class_type, "EEClass", "MethodTable"),
    FIELD(module_allocator, "Module", "LoaderAllocator"),
    MOVED(module_flags, "Module", "Flags"),
    MOVED(module_assembly, "Module", "PEAssembly"),
    MOVED(module_precompiled, "Module", "ReadyToRunInfo"),
    MOVED(module_emitted, "Module", "DynamicMetadata"),
    FIELD(emitted_size, "DynamicMetadata", "Size"),
    FIELD(emitted_bytes, "DynamicMetadata", "Data"),
    MOVED(allocator_references, "LoaderAllocator", "ReferenceCount"),
    FIELD(assembly_image, "PEAssembly", "PEImage"),
    MOVED(image_layout, "PEImage", "LoadedImageLayout"),
    FIELD(layout_base, "PEImageLayout", "Base"),
    FIELD(precompiled_composite, "ReadyToRunInfo", "CompositeInfo"),
    FIELD(precompiled_header, "ReadyToRunInfo", "ReadyToRunHeader"),
    MOVED(precompiled_methods, "ReadyToRunInfo", "EntryPointToMethodDescMap"),
    FIELD(map_buckets, "HashMap", "Buckets"),
};

/* A value stands by itself, or in an array before its type. NULL if there is none. */
static json_object *value_of(json_object *root, const char *type, const char *name)
{
    json_object *owner = *type ? json_object_object_get(json_object_object_get(root, "types"), type)
                               : json_object_object_get(root, "globals");
    json_object *value = json_object_object_get(owner, name);

    return json_object_is_type(value, json_type_array) ? json_object_array_get_idx(value, 0)
                                                       : value;
}

/* A global whose value is known only at run time has an index into the pointers, in an array. */
static uint64_t address_of(struct memory *memory, const struct descriptor *descriptor,
                           json_object *root, const char *name)
{
    json_object *value = value_of(root, "", name);
    uint64_t index = json_object_is_type(value, json_type_array)
                         ? json_object_get_uint64(json_object_array_get_idx(value, 0))
                         : UINT64_MAX;

    return index < descriptor->pointer_count ? memory_word(memory, descriptor->pointers + 8 * index)
                                             : 0;
}

static json_object *parse(struct memory *memory, uint64_t address, struct descriptor *descriptor)
{
    if (!memory_read(memory, address, descriptor, sizeof *descriptor) ||
        memcmp(descriptor->magic, "DNCCDAC", sizeof descriptor->magic) != 0 ||
        descriptor->text_size > LONGEST_TEXT)
        return NULL;

    char *text = malloc(descriptor->text_size + 1);
    json_object *root = text ? json_tokener_parse(memory_text(memory, descriptor->text, text,
                                                              descriptor->text_size + 1))
                             : NULL;

    free(text);
    return root;
}

bool stackring_dotnet_read_descriptor(struct memory *memory, uint64_t address,
                                      struct dotnet_layout *layout, struct dotnet_globals *globals)
{
    struct descriptor descriptor = {0};
    json_object *own = address ? parse(memory, address, &descriptor) : NULL;
    json_object *baseline = json_tokener_parse(dotnet_baseline);
    bool is_whole = own || !address;

    for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
        json_object *value =
            value_of(own, field->type, field->name) ?: value_of(baseline, field->type, field->name);
        /* A number may be written as a string, in hexadecimal. */
        uint64_t number = value ? strtoull(json_object_get_string(value) ?: "", NULL, 0) : 0;

        is_whole &= (value || field->has_moved) && number <= UINT16_MAX;
        memcpy((uint8_t *)layout + field->at, &number, sizeof(uint16_t));
    }
    /* .NET 9 has put a pointer at the end of each MethodDesc: m_codeData in vm/method.hpp. */
    if (layout->major < 9) {
        layout->dynamic_flags -= 8;
        layout->dynamic_name -= 8;
    }
    *globals = (struct dotnet_globals){
        address_of(memory, &descriptor, own, "ExecutionManagerCodeRangeMapAddress"),
        address_of(memory, &descriptor, own, "ObjectMethodTable")};
    json_object_put(baseline);
    json_object_put(own);
    return is_whole;
}
