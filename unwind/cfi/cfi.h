/* Call-frame information: DWARF 5, section 6.4, and the LSB's "Exception Frames" for .eh_frame. */
#pragma once

#include "unwind/builder.h"

/* One section of it. Set the first three fields, and zero the rest. */
struct cfi {
    struct builder *builder;
    struct unwind_section section;
    bool is_debug_frame;
    struct map cies;  /* by offset */
    size_t bytes_run; /* of instructions; bounds the work that overlapping entries can cause */
    /* Functions save their registers in the same few ways, so nearly every row has been seen. */
    struct sequel *sequels;
    uint64_t histories;
    VECTOR(struct frame_state) remembered; /* by the instructions that are running */
};

/* Lists the addresses that each FDE describes. `search_table` is .eh_frame_hdr, or NULL. */
void stackring_cfi_list(struct cfi *cfi, const struct unwind_section *search_table, uint32_t source,
                        region_vector *regions);

/* Gives the builder the rows of one of those regions. */
void stackring_cfi_cover(struct cfi *cfi, const struct region *region);

void stackring_cfi_free(struct cfi *cfi);

/* Lists where the header says that FDEs start, as far as the budget goes. */
void stackring_cfi_starts(const struct unwind_section *eh_frame_hdr, struct budget *budget,
                          word_vector *starts);

/* The address of .eh_frame by its header, or 0. */
uint64_t stackring_cfi_locate(const struct unwind_section *eh_frame_hdr);
