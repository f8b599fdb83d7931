/* What the parts of Perl's walker share. */
#pragma once

#include "bpf/runtime.h"
#include "runtimes/perl/layout.h"

/* The first stage comes once, and the others for each frame. */
enum perl_stage {
    PERL_FINDS_INTERPRETER,
    PERL_FINDS_CALL,
    PERL_FINDS_LINE,
    PERL_ADDS_FRAME,
};

/* The managed `cursor` is the current stack of contexts. The frame's context is the one that
 * read_frame() has read last. */
struct perl_walk {
    uint64_t contexts;          /* those of the current stack */
    uint64_t statement, target; /* the frame is in this statement: at that op if it is the leaf,
                                   else just before it */
    uint64_t op, site; /* the search for its line: where that is, and the key for its result */
    int32_t call;      /* the index of the frame's context; -1 past the stack's first */
    uint32_t line;
    uint16_t searched; /* words for the interpreter, or ops for the line */
    uint16_t depth, blocks;
    uint8_t stage;
    uint8_t is_leaf, is_sorting, is_in_main, has_passed_loop;
};

_Static_assert(sizeof(struct perl_walk) <= 8 * SR_OWN_WORDS, "it must fit a walk");

#define PERL(walk)                                                                                 \
    __attribute__((unused)) struct sr_managed *managed = &(walk)->managed;                         \
    __attribute__((unused)) struct perl_walk *own = own_state(walk);                               \
    const struct perl_layout *layout = (const void *)(walk)->managed.layout

UNWIND_INLINE uint16_t type_of_op(struct sr_walk *walk, uint64_t op)
{
    PERL(walk);

    return (uint16_t)peek(walk, op + layout->op_bits) & layout->op_type_mask;
}
