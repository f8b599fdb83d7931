/*
 * Finds the function and the lines behind a frame: in the stream, then in the module's files, the
 * kernel's table or a JIT compiler's map. Tables are loaded when a frame first needs them.
 */
#pragma once

#include "libring/stream/definitions.h"
#include "libring/symbolize/failure.h"
#include "libring/symbolize/fde_ranges.h"
#include "libring/symbolize/go_lines.h"
#include "libring/symbolize/kernel_names.h"
#include "libring/symbolize/perf_map.h"
#include "libring/symbolize/symbols.h"

/* One part in this many of the memory is for results, and the rest for tables. */
enum {
    RESULTS_SHARE = 4
};

struct module_tables {
    uint64_t serial;  /* of the definition; 0 if the id names nothing */
    uint64_t used_ns; /* on the stream's clock */
    uint64_t process; /* the last one that was seen to have the module mapped, or 0 */
    uint32_t uid;     /* of that process, which may have been retired since */
    bool tried_symbols, tried_fdes, tried_lines, tried_kernel_list;
    bool has_binary;        /* it was found when the symbols were loaded */
    bool has_skipped_lines; /* as they are not fleeting */
    bool is_fleeting;       /* no path here leads to its debug data */
    bool is_over_budget;    /* so it is worth another try when others have gone */
    struct symbol_table symbols;
    fde_ranges fdes;      /* read when an address first has no symbol */
    uint64_t kernel_base; /* of the kernel's code, which has no `symbols`; 0 if it has no names */
    struct debug_info *debug;
    struct go_lines *go; /* only without `debug` */
    size_t bytes;
    enum failure_cause cause; /* of any address without a name */
};

/* Set `reader`, and the options and folders of `places`. */
struct finder {
    const struct stackring_reader *reader;
    struct search_places places;
    struct symbolization_failures failures;
    VECTOR(struct module_tables) modules; /* by id */
    struct map perf_maps;                 /* by process */
    struct kernel_names kernel;
    size_t open_files;
    size_t bytes;
    uint64_t batch, swept_ns;
    bool out_of_memory;
};

/* Call it before each batch. Lets go of what has been retired. */
void stackring_finder_begin(struct finder *finder);

/* What these two return is valid until the next call of either. */
struct function stackring_find_function(struct finder *finder,
                                        const struct stackring_sample *sample,
                                        const struct stackring_frame *frame);

enum lines_effort {
    LINES_IN_STREAM,
    LINES_IF_FLEETING,
    LINES_ANYWHERE,
};

void stackring_find_lines(struct finder *finder, const struct stackring_sample *sample,
                          const struct stackring_frame *frame, enum lines_effort effort,
                          struct source_lines *lines);

/* Opens the file that was sampled. If that fails, `search` says why, unless memory has run out. */
bool stackring_find_binary(struct finder *finder, const struct stackring_sample *sample,
                           uint16_t id, struct search *search, struct found_file *binary);

/*
 * Makes the sample and the frame by which to look up an address that no sample need have. Fails if
 * the id names nothing.
 */
int stackring_finder_stand_in(struct finder *finder, uint16_t id, uint64_t address,
                              struct stackring_sample *sample, struct stackring_frame *frame,
                              struct stackring_error *error);

/* The range that the stream gives to the function of a frame; empty if it gives none. */
static inline struct range kept_function_range(const struct finder *finder,
                                               const struct stackring_frame *frame)
{
    const struct stackring_function_range *kept =
        stackring_reader_function_range(finder->reader, frame);

    return kept ? (struct range){kept->address, kept->size} : (struct range){0};
}

/* Whether its addresses are those of an ELF file. */
static inline bool module_is_elf(const struct stackring_module *module)
{
    return (module->kind == STACKRING_MODULE_FILE || module->kind == STACKRING_MODULE_VDSO) &&
           !(module->flags & STACKRING_MODULE_OPAQUE);
}

static inline const struct definition *finder_module(const struct finder *finder, size_t id)
{
    return definitions_find(stackring_reader_definitions(finder->reader), STACKRING_RECORD_MODULE,
                            id);
}

/* The serial of a module's definition; 0 if the id names nothing. */
static inline uint64_t finder_serial(const struct finder *finder, size_t id)
{
    return finder_module(finder, id) ? finder_module(finder, id)->serial : 0;
}

/* Takes note that an address has no name. Returns as stackring_failure_note() does. */
uint32_t stackring_finder_miss(struct finder *finder, const struct stackring_frame *frame);

void stackring_finder_free(struct finder *finder);

struct finder *stackring_symbolizer_finder(struct stackring_symbolizer *symbolizer);

/* Whether the stream is from the kernel that is running now. */
bool stackring_is_this_boot(const struct stackring_reader *reader);

/* The bytes that more tables may take. */
static inline size_t finder_room(const struct finder *finder)
{
    uint64_t most = finder->places.options.max_memory / RESULTS_SHARE * (RESULTS_SHARE - 1);

    return finder->bytes < most ? most - finder->bytes : 0;
}

/* load.c. These leave `tables` as it is if there is nothing to load. */
void stackring_load_symbols(struct finder *finder, struct search *search,
                            struct module_tables *tables);
void stackring_load_fdes(struct finder *finder, struct search *search,
                         struct module_tables *tables);
void stackring_load_lines(struct finder *finder, struct search *search, bool only_if_fleeting,
                          struct module_tables *tables);

/* For a module whose tables have a `kernel_base`. */
struct function stackring_find_kernel_function(struct finder *finder, const struct search *search,
                                               struct module_tables *tables, uint64_t address);

/* Takes note of what a result of dwarf.h means for a module, and of the memory that it took. */
void stackring_account_lines(struct finder *finder, const struct search *search, int result,
                             const struct budget *budget, struct module_tables *tables);

/* jit.c */
struct function stackring_find_jit_function(struct finder *finder,
                                            const struct stackring_sample *sample,
                                            uint64_t address);
void stackring_perf_maps_sweep(struct finder *finder, bool all);
