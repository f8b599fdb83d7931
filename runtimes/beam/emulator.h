/* What the files of BEAM's host half share. From OTP 29, the emulator exports only its C API. */
#pragma once

#include "runtimes/beam/layout.h"
#include "sampler/runtime/plugin.h"

/* The runtime's `symbols`. All but the release are addresses in the file. */
enum {
    BEAM_RELEASE,
    BEAM_VARIABLES_START, /* .bss */
    BEAM_VARIABLES_END,
};

/* variables.c. Fills in the layout from the emulator's global variables, and from its stubs. */
enum attach_result stackring_beam_learn(const struct attached_runtime *runtime,
                                        struct memory *memory, struct beam_layout *layout);

/* Whether a term is the atom of a short name. */
bool stackring_beam_is_named(const struct beam_layout *layout, struct memory *memory, uint64_t term,
                             const char *name);

/* stubs.c. Fills in what the stubs tell, if they lie just below that module. */
bool stackring_beam_read_stubs(struct beam_layout *layout, struct memory *memory, uint64_t module);

#define DIRTY_LOOP "erts_dirty_process_main"

/* dirty_loop.c. The code of that function; empty if it cannot be found. */
struct sr_range stackring_beam_find_dirty_loop(struct elf_file *file);
