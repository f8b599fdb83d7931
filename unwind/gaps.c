#include "unwind/gaps.h"

/* The dynamic loader's entry point has no FDE. */
void stackring_gaps_fill(struct builder *builder)
{
    uint64_t entry = builder->input->entry;
    size_t rank = vector_rank(&builder->rows, address, entry);

    if (rank == 0 || rank == builder->rows.count || builder->rows.items[rank - 1].rule != RULE_NONE)
        return;

    struct row row = {entry, stackring_builder_plain_rule(builder, UNWIND_RULE_ENTRY)};
    bool replaces = builder->rows.items[rank - 1].address == entry;

    builder->out_of_memory |= !vector_splice(&builder->rows, rank - replaces, replaces, &row, 1);
}
