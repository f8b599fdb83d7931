/* What the parser of entries hands to the interpreter of their instructions. */
#pragma once

#include "base/cfi_syntax.h"
#include "unwind/cfi/cfi.h"

enum location_kind {
    LOCATION_SAME,
    LOCATION_UNDEFINED,
    LOCATION_OFFSET,       /* saved at CFA + offset */
    LOCATION_VALUE_OFFSET, /* is CFA + offset */
    LOCATION_REGISTER,     /* is reg + offset */
    LOCATION_EXPRESSION,   /* saved where the expression says */
    LOCATION_VALUE_EXPRESSION,
};

struct location {
    uint8_t kind, reg;
    uint32_t expression; /* the offset of its block in the section */
    int64_t offset;
};

/* One row of DWARF's table. The return address has the column UNWIND_PC. */
struct frame_state {
    struct location columns[UNWIND_REGISTERS];
    uint64_t changed; /* a bit for each column that may be other than LOCATION_SAME */
    uint64_t history; /* states with the same one have the same columns, the CFA's aside */
};

/* What follows from a history and one column: a longer history or, for the CFA, a rule. */
struct sequel {
    uint64_t history, result;
    struct location location;
    uint8_t column;
    bool is_unsupported, needs_sampler;
};

enum {
    SEQUELS = 4096
};

struct cie {
    bool valid;
    struct cie_header header;
    struct frame_state initial;
};

struct fde {
    const struct cie *cie;
    uint64_t start, size;
    struct cursor instructions;
};

/* Reads a DW_EH_PE_* pointer. `function` is the base of DW_EH_PE_funcrel. */
uint64_t stackring_cfi_pointer(const struct cfi *cfi, struct cursor *cursor, uint8_t encoding,
                               uint64_t function);

/* Parses the FDE at an offset. False if it is damaged. */
bool stackring_cfi_fde(struct cfi *cfi, uint64_t offset, struct fde *fde);

/* Fills in `cie->initial`. False if the instructions are damaged. */
bool stackring_cfi_run_initial(struct cfi *cfi, struct cie *cie, struct cursor instructions);

/* Turns a row into a rule. */
void stackring_cfi_lower(const struct cfi *cfi, const struct cie *cie,
                         const struct frame_state *state, struct sequel *made);
