/*
 * The PE image of an assembly, in the memory of a process: where its metadata is, and what it says
 * of its PDB. The format is that of ECMA-335 II.25 and of dotnet/runtime's PE-COFF.md.
 */
#pragma once

#include "sampler/runtime/plugin.h"

enum {
    METADATA_SIGNATURE = 0x424a5342, /* "BSJB" */
    PDB_ID_SIZE = 20,
};

/* Some bytes of a `struct memory`. */
struct extent {
    uint64_t address;
    uint32_t size;
};

/* A part of an image, as its headers give it. */
struct image_directory {
    uint32_t rva, size;
};

struct image {
    struct memory *memory;
    uint64_t base;
    struct extent metadata;
    struct image_directory debug;
    uint64_t sections; /* the address of their headers */
    uint16_t section_count;
    bool may_be_flat, may_be_by_sections; /* both, if the metadata is to be found either way */
};

/* What the debug directory says of a portable PDB. */
struct pdb_reference {
    uint8_t id[PDB_ID_SIZE];
    struct extent path;     /* where the compiler wrote it */
    struct extent embedded; /* the data of that entry; empty if there is none */
};

/* False unless a PE image with a CLI header is at `base`. */
bool stackring_dotnet_open_image(struct memory *memory, uint64_t base, struct image *image);

/* False unless the image has a CodeView entry for a portable PDB. */
bool stackring_dotnet_pdb_reference(const struct image *image, struct pdb_reference *reference);
