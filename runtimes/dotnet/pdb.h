/*
 * Finds the portable PDB that the runtime's own stack traces would use, and keeps its lines. That
 * is the file beside the assembly, or else the one that is embedded in it. Either counts only if it
 * has the id that the assembly asks for.
 */
#pragma once

#include "runtimes/dotnet/sequence_points.h"

struct pdb_cache;

/*
 * Appends a method's sequence points, by IL offset, leaving hidden ones out. False if there is no
 * PDB or it has none for the method. `*cache` starts as NULL. `owner` tells the process from all
 * others. `path` is the assembly's file as the process sees it, or empty.
 */
bool stackring_dotnet_sequence_points(struct pdb_cache **cache, uint64_t owner,
                                      const struct image *image, const char *path, uint32_t row,
                                      struct description *description,
                                      sequence_point_vector *points);

/* For both of these, the cache may be NULL. */
void stackring_dotnet_pdb_cache_forget(struct pdb_cache *cache, uint64_t owner);
void stackring_dotnet_pdb_cache_free(struct pdb_cache *cache);
