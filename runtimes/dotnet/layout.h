/*
 * Where one running CoreCLR keeps things. The names are those of its data contracts, in
 * docs/design/datacontracts of dotnet/runtime.
 *
 * The range section map leads from an address to its range section, which is a code heap of the JIT
 * compiler, a precompiled (ReadyToRun) image, or stubs. A method's code has a RUNTIME_FUNCTION for
 * its body and one for each exception handler, with unwind data in the format of Windows. A
 * MethodDesc leads to the method's module and its row in that module's metadata.
 */
#pragma once

#include "bpf/contract/runtime.h"

struct dotnet_layout {
    uint64_t range_map;       /* 0 until the runtime has started */
    struct sr_range reserved; /* addresses that it keeps for itself, and puts its stubs at */
    uint16_t fragment_next, fragment_begin, fragment_end, fragment_section;
    uint16_t section_begin, section_flags, section_heap, section_module;
    uint16_t heap_map_base, heap_nibble_map;
    uint16_t header_method, header_function_count, header_functions, last_stub_kind;
    uint16_t method_chunk_index, method_flags, method_row, method_alignment, method_row_bits;
    uint16_t dynamic_flags, dynamic_name;
    uint16_t chunk_size, chunk_type, chunk_rows;
    uint16_t type_size, type_base_size, type_flags2, type_virtuals, type_parent, type_module;
    uint16_t type_class, type_generics, class_type;
    uint16_t module_allocator, module_flags, module_assembly, module_precompiled, module_emitted;
    uint16_t emitted_size, emitted_bytes;
    uint16_t allocator_references;
    uint16_t assembly_image, image_layout, layout_base;
    uint16_t precompiled_composite, precompiled_header, precompiled_methods, map_buckets;
    uint16_t hijack_return, hijack_frame_size; /* where its call returns to: see hijack.c */
    uint16_t major;                            /* of the version */
};

_Static_assert(sizeof(struct dotnet_layout) <= 8 * SR_LAYOUT_WORDS, "it must fit a runtime");

enum {
    /*
     * A loader allocator owns code that can be unloaded. It has a serial number that no other ever
     * gets, this far behind its count of references: m_nLoaderAllocator in vm/loaderallocator.hpp.
     */
    ALLOCATOR_SERIAL = 16,
    ROW_BITS = 24,
};

/* The offsets are from the start of its range section. */
struct runtime_function {
    uint32_t begin, end, unwind_data;
};

/* The header of a precompiled image, which its sections follow: inc/readytorun.h. */
struct precompiled_header {
    uint32_t signature, version, flags, section_count;
};

struct precompiled_section {
    uint32_t type, offset, size;
};

enum {
    PRECOMPILED_SIGNATURE = 0x525452, /* "RTR" */
    MOST_SECTIONS = 64,
    SECTION_FUNCTIONS = 102,
    SECTION_HANDLERS = 104,
    SECTION_DEBUG_INFO = 105,
};

enum dotnet_function {
    DOTNET_COMPILED,    /* `address` is its code header, and `owner` its type's MethodTable */
    DOTNET_PRECOMPILED, /* `address` is its image, and `owner` the ReadyToRunInfo of that */
    DOTNET_DYNAMIC,     /* it has no metadata, and its one text is its name */
    DOTNET_STUB,
};

/* A function's numbers. A position is an offset in its code. */
union dotnet_numbers {
    struct {
        uint32_t what : 8; /* an enum dotnet_function */
        /* Compiled: its row in the metadata. Precompiled: that of its RUNTIME_FUNCTION. */
        uint32_t row : ROW_BITS;
        union {
            uint32_t serial; /* compiled: that of its loader allocator, if it can be unloaded */
            uint32_t offset; /* precompiled: that of its code in the image */
        };
        uint64_t address, owner;
    };
    uint64_t words[SR_FUNCTION_NUMBERS];
};
