/*
 * BEAM is the virtual machine of Erlang and Elixir. Its JIT compiler turns each module into one
 * stretch of machine code, with a header before it and a line table after it. All modules share
 * some *stubs*, which BEAM calls fragments.
 *
 * Each Erlang process has a stack of its own, at the end of its heap. That holds terms and return
 * addresses, and no term is a multiple of 4. A thread that runs processes is a *scheduler*. A
 * *dirty* one runs only slow native functions and collections.
 *
 * File names are those of OTP's erts/emulator/beam.
 */
#pragma once

#include "bpf/contract/runtime.h"

/* What differs from one release or process to the next. `attach` learns it all from the process. */
struct beam_layout {
    uint64_t module_lists; /* `r` of beam_ranges.c: BEAM_MODULE_LISTS of struct module_list */
    uint64_t active_list;  /* the_active_code_index, which says which of them is in use */
    uint64_t atom_pages;   /* the atom table's seg_table */
    struct sr_range stubs; /* and some more below them */
    struct sr_range scheduler_loop; /* process_main, among the stubs */
    struct sr_range raising;        /* the stubs that raise an exception, which come next */
    struct sr_range nif_call;       /* the stub's code that calls a NIF, a user's native function */
    uint64_t stack_bottom;          /* beam_normal_exit: the first return address of each process */
    uint16_t module_functions;      /* of BeamCodeHeader: its last field, the table of functions */
    uint16_t process_stack, process_resume, process_current; /* of Process: stop, i and current */
    uint8_t are_names_terms;                                 /* an atom's name is a binary */
};

_Static_assert(sizeof(struct beam_layout) <= 8 * SR_LAYOUT_WORDS, "it must fit a walk");

/* All that follows is the same in OTP 25 to 29, on x86-64 and arm64. */

/* Range and struct ranges, in beam_ranges.c. A list is sorted by address. */
struct module_range {
    uint64_t start, end; /* they are equal once the module has been purged */
};

struct module_list {
    uint64_t ranges, count, allocated, middle;
};

/* ErtsCodeMFA, in code_ix.h. It ends the ErtsCodeInfo, with which each function's code begins. */
struct mfa {
    uint64_t module, function, arity;
};

/* BeamCodeLineTab, in beam_code.h. For each function it goes on with a pointer to its first row. */
struct line_table {
    uint64_t files; /* each is a list of characters */
    uint32_t location_size, padding;
    uint64_t locations; /* one for each row: a file's index in the top byte, and a line */
    uint64_t rows;      /* each is the address at which its code starts */
};

struct list_cell {
    uint64_t head, tail;
};

enum {
    BEAM_MODULE_LISTS = 3,
    FUNCTION_HEADER_SIZE = 16 + sizeof(struct mfa),
    MODULE_LINE_TABLE = 72, /* of BeamCodeHeader, which starts with the number of functions */
    LINE_BITS = 24,
    PROCESS_SIZE = 768,       /* of the part that is read */
    LARGEST_FRAME = 1024 + 8, /* in words: MAX_REG, and what a stub may push */

    /* ErtsSchedulerData, in erl_process.h. It starts with a pointer to the top of the C stack. */
    SCHEDULER_THREAD = 32,
    SCHEDULER_PROCESS = 168,
    SCHEDULER_SORT = 176,

    /* Atom, in atom.h; and index.h. */
    ATOM_LENGTH = 24,
    ATOM_NAME = 32,
    ATOMS_PER_PAGE = 1024,

    /* erl_term.h. An atom's number and a small integer's value are above their tags. */
    ATOM_TAG = 0xb,
    ATOM_TAG_BITS = 6,
    INTEGER_TAG_BITS = 4,
    EMPTY_LIST = 0x3b,
};

UNWIND_INLINE bool is_atom(uint64_t term)
{
    return term % (1 << ATOM_TAG_BITS) == ATOM_TAG;
}

/* What a list or a boxed term points to. */
UNWIND_INLINE uint64_t untagged(uint64_t term)
{
    return term & ~7ULL;
}

/* Where the pointer to an atom's page is, and where in that page the pointer to the atom. */
UNWIND_INLINE uint64_t page_of_atom(const struct beam_layout *layout, uint64_t term)
{
    return layout->atom_pages + 8 * ((term >> ATOM_TAG_BITS) / ATOMS_PER_PAGE);
}

UNWIND_INLINE uint64_t offset_in_atom_page(uint64_t term)
{
    return 8 * ((term >> ATOM_TAG_BITS) % ATOMS_PER_PAGE);
}

/* ErlHeapBits, in erl_bits.h, has up to 64 bytes itself. A longer binary points to its bytes. */
enum {
    LONGEST_HEAP_BINARY = 64,
    HEAP_BINARY_BYTES = 16,
    SUB_BINARY_BASE = 8, /* with two flags */
};

/* The first number of a function's request. The second is a hash of its file's name. */
union beam_numbers {
    struct {
        uint32_t line_block;
        uint8_t arity;
        uint8_t what; /* an enum beam_function */
        uint8_t is_approximate;
    };
    uint64_t word;
};

enum beam_function {
    BEAM_FUNCTION,
    BEAM_STUB,
    BEAM_SCHEDULER_LOOP,
};

/* The file is a stretch of list cells, with the last character first. */
enum beam_text {
    BEAM_MODULE_NAME,
    BEAM_FUNCTION_NAME,
    BEAM_FILE_NAME,
};
