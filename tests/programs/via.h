/* Two ways to call a twin, by which a stack shows which of them was meant. */
#pragma once

#include "spin.h"

typedef void entry(long turns);

static FRAME void via_a(entry *enter, long turns)
{
    enter(turns);
    KEEP_FRAME();
}

static FRAME void via_b(entry *enter, long turns)
{
    enter(turns);
    KEEP_FRAME();
}
