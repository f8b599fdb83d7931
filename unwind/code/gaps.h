/* Rules for the code that the unwind data leaves out. A gap never borrows a neighbour's rule. */
#pragma once

#include "unwind/builder.h"

/* Call it once the builder has all other rows. */
void stackring_gaps_fill(struct builder *builder);
