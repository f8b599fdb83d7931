/*
 * The lines of a portable PDB, as dotnet/runtime's PortablePdb-Metadata.md defines them. Most of a
 * PDB is variables, scopes and embedded sources. So the documents' names and the sequence points
 * are copied out of it, and a method's points are decoded when they are asked for.
 */
#pragma once

#include "base/budget.h"
#include "runtimes/dotnet/image.h"

struct sequence_point {
    uint32_t il_offset, line;
    uint32_t file; /* from stackring_description_text() */
};

typedef VECTOR(struct sequence_point) sequence_point_vector;

struct pdb_method {
    uint32_t document;    /* 0 if it has several */
    uint32_t start, size; /* of its sequence points in `bytes` */
};

/* All zeros has no lines. */
struct pdb_lines {
    VECTOR(struct pdb_method) methods;
    VECTOR(uint32_t) documents; /* where each one's name starts in `bytes` */
    byte_vector bytes;
};

/* Fills in empty `lines`. False, and empty, if the file is bad, has another id or overspends. */
bool stackring_dotnet_extract_lines(const byte_vector *file, const uint8_t id[PDB_ID_SIZE],
                                    struct budget *budget, struct pdb_lines *lines);

/* Appends a method's points that are not hidden. False, with none added, if it has none to give. */
bool stackring_dotnet_decode_points(const struct pdb_lines *lines, uint32_t row,
                                    struct description *description, sequence_point_vector *points);

void stackring_dotnet_lines_free(struct pdb_lines *lines);
