/* Rules for Go code, from its own table of functions. */
#pragma once

#include "unwind/builder.h"

/* As stackring_cfi_list() and stackring_cfi_cover(). */
void stackring_go_list(struct builder *builder, uint32_t source, region_vector *regions);
void stackring_go_cover(struct builder *builder, const struct region *region);
