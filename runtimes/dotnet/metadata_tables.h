/*
 * The streams and tables of ECMA-335 II.24, which assemblies and portable PDBs both consist of.
 * Only the headers are read at first. A cell is read when it is asked for.
 */
#pragma once

#include "runtimes/dotnet/image.h"

/* The numbers of II.22, and of dotnet/runtime's PortablePdb-Metadata.md. */
enum metadata_table {
    MD_MODULE,
    MD_TYPE_REF,
    MD_TYPE_DEF,
    MD_FIELD_PTR,
    MD_FIELD,
    MD_METHOD_PTR,
    MD_METHOD_DEF,
    MD_PARAM_PTR,
    MD_PARAM,
    MD_INTERFACE_IMPL,
    MD_MEMBER_REF,
    MD_CONSTANT,
    MD_CUSTOM_ATTRIBUTE,
    MD_FIELD_MARSHAL,
    MD_DECL_SECURITY,
    MD_CLASS_LAYOUT,
    MD_FIELD_LAYOUT,
    MD_STAND_ALONE_SIG,
    MD_EVENT_MAP,
    MD_EVENT_PTR,
    MD_EVENT,
    MD_PROPERTY_MAP,
    MD_PROPERTY_PTR,
    MD_PROPERTY,
    MD_METHOD_SEMANTICS,
    MD_METHOD_IMPL,
    MD_MODULE_REF,
    MD_TYPE_SPEC,
    MD_IMPL_MAP,
    MD_FIELD_RVA,
    MD_ENC_LOG,
    MD_ENC_MAP,
    MD_ASSEMBLY,
    MD_ASSEMBLY_PROCESSOR,
    MD_ASSEMBLY_OS,
    MD_ASSEMBLY_REF,
    MD_ASSEMBLY_REF_PROCESSOR,
    MD_ASSEMBLY_REF_OS,
    MD_FILE,
    MD_EXPORTED_TYPE,
    MD_MANIFEST_RESOURCE,
    MD_NESTED_CLASS,
    MD_GENERIC_PARAM,
    MD_METHOD_SPEC,
    MD_GENERIC_PARAM_CONSTRAINT,
    MD_DOCUMENT = 0x30,
    MD_METHOD_DEBUG_INFORMATION,
    MD_TABLES, /* any further ones lie behind all that is needed */
};

enum {
    MD_MOST_COLUMNS = 9
};

/* All of the tables and heaps lie within the extent that it was opened with. */
struct metadata {
    struct memory *memory;
    struct extent strings, blobs, pdb;
    struct {
        uint64_t address;
        uint32_t rows;
        uint8_t offsets[MD_MOST_COLUMNS + 1]; /* of its columns; the last is the size of a row */
    } tables[MD_TABLES];
};

/* False if it is malformed, or has the indirect or unsorted tables of an edited module. */
bool stackring_dotnet_open_metadata(struct memory *memory, struct extent extent,
                                    struct metadata *metadata);

/* Rows count from 1, and columns from 0. False if there is no such row, or it cannot be read. */
bool stackring_dotnet_cell(const struct metadata *metadata, enum metadata_table table, uint32_t row,
                           size_t column, uint32_t *value);
