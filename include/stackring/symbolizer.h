/*
 * Names the frames of a stream. Links against libdw, libelf, libiberty, liblzma, libzstd, libmd and
 * zlib.
 */
#ifndef STACKRING_SYMBOLIZER_H
#define STACKRING_SYMBOLIZER_H

#include <stackring/reader.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stackring_symbolizer;

enum stackring_symbolizer_flags {
    STACKRING_SYMBOLIZER_MANGLED = 1,  /* leave C++ and Rust names as the linker sees them */
    STACKRING_SYMBOLIZER_NO_LINES = 2, /* functions only: no files, lines or inlined calls */
    STACKRING_SYMBOLIZER_OFFLINE = 4,  /* ignore DEBUGINFOD_URLS; a download can take minutes */
};

struct stackring_symbolizer_options {
    size_t size;    /* of this struct */
    uint32_t flags; /* enum stackring_symbolizer_flags */
    /* Descriptors held between calls, on the maps that JIT compilers write; 64. */
    uint32_t max_files;
    /* Bytes for tables and results; 2 GiB. A module that does not fit gets a shortfall. */
    uint64_t max_memory;
    /* Folders with copies of binaries and debug files, searched before the system's. */
    const char *const *folders;
    size_t folder_count;
    /*
     * On a live stream, these reach what no path here leads to, such as a container's files: see
     * the sampler's calls of the same names. Each returns a descriptor, which the symbolizer then
     * owns, or a negative value.
     */
    int (*open_module)(void *context, uint16_t id);
    int (*open_root)(void *context, uint64_t process);
    void *context;
    /*
     * Called again and again while debuginfod is asked for a file of the module at a path, and then
     * once with `is_over`, whatever the outcome. Sizes are in bytes; `total` is 0 if unknown. It
     * gets `context`, runs inside the call that needs the file, and may not use the symbolizer.
     */
    void (*download_progress)(void *context, const char *module, uint64_t received, uint64_t total,
                              bool is_over);
};

/*
 * A function that was running. A frame has one, and before it one for each call that was inlined
 * there, innermost first. The library may add fields at the end. Unknown text is NULL.
 */
struct stackring_location {
    uint64_t id; /* from 1; no other location of this symbolizer ever has it */
    struct stackring_frame frame;
    const char *module; /* a path */
    const char *function;
    const char *linker_name; /* the function, not demangled */
    const char *file;
    /*
     * Where the function starts, counted as the frame's address is; 0 if unknown or inlined. A
     * function that has no name has a start all the same, if unwind data covers it.
     */
    uint64_t function_address;
    uint32_t line;    /* 0 if unknown */
    bool inlined;     /* into the next location */
    bool approximate; /* its frame's lines and inlined calls are those of an instruction nearby */
    const char *language; /* as stackring_reader_language() gives it */
    /* The ids of its module, for a backend that names frames. Two are in hexadecimal. */
    const char *build_id;
    const char *go_build_id;
    const char *file_hash; /* OpenTelemetry's htlhash */
    uint32_t start_line;   /* where its function is declared; 0 if unknown */
};

struct stackring_stack {
    const struct stackring_sample *sample;
    const struct stackring_location *const *locations; /* leaf first */
    size_t depth;
};

/* Names frames from `reader`, which must outlive the symbolizer. The options are copied. */
int stackring_symbolizer_open(const struct stackring_reader *reader,
                              const struct stackring_symbolizer_options *options,
                              struct stackring_symbolizer **symbolizer,
                              struct stackring_error *error);

/* Frees the symbolizer, and all that it has given. */
void stackring_symbolizer_close(struct stackring_symbolizer *symbolizer);

/*
 * Names the samples among records of the reader's current batch, and returns how many there are.
 * `*stacks` has one element for each, valid until the symbolizer's next use or the reader's next
 * batch. Each distinct address is looked up once, and only in a file of the build that was sampled.
 */
int stackring_symbolize(struct stackring_symbolizer *symbolizer,
                        const struct stackring_record *const *records, size_t count,
                        const struct stackring_stack **stacks, struct stackring_error *error);

/*
 * Names any instruction of a module, whether or not a sample has it. Returns how many locations it
 * has: one for each inlined call, innermost first, and then one for its function. The array is
 * valid until the next such call, and the locations until the next stackring_symbolize() or batch.
 *
 * For this call and the next two, `module` is an id that the reader has now, or the result is
 * -EINVAL; and `address` is counted as a frame's is. They leave the current stacks valid.
 */
int stackring_symbolizer_locate(struct stackring_symbolizer *symbolizer, uint16_t module,
                                uint64_t address,
                                const struct stackring_location *const **locations,
                                struct stackring_error *error);

/*
 * Gives the first address of the function that holds `address`, and the one past its last: by its
 * symbol, or else by its unwind data. -ENOENT if neither is found.
 */
int stackring_symbolizer_bounds(struct stackring_symbolizer *symbolizer, uint16_t module,
                                uint64_t address, uint64_t *start, uint64_t *end,
                                struct stackring_error *error);

/*
 * Copies machine code from the file that was sampled, which each call looks for as for names.
 * Returns how many bytes: `size`, or fewer where the executable segment ends. -ENOENT if the file
 * is not found, -ESTALE if only another build is, -EACCES if it may not be opened, -ERANGE if it
 * has no code at `address`, and -ENOTSUP for a module that is no ELF file, such as the kernel.
 */
int stackring_symbolizer_code(struct stackring_symbolizer *symbolizer, uint16_t module,
                              uint64_t address, void *bytes, size_t size,
                              struct stackring_error *error);

/* A module whose names fall short. The library may add fields at the end. */
struct stackring_shortfall {
    const char *module;   /* a path, or "[jit]" */
    const char *build_id; /* in hexadecimal; NULL if it has none */
    uint64_t unnamed;     /* distinct addresses without a function; 0 if only lines are missing */
    const char *message;  /* one printable line: the cause, then the remedy */
    /* Of all the samples that stackring_symbolize() has named: those whose leaf is one of
     * `unnamed`. */
    uint64_t samples, all_samples;
    bool is_stripped_here; /* its path here leads to the sampled file, which lacks a debug file */
};

/* Those met so far, by index; NULL past the last. Valid until the symbolizer's next use. */
const struct stackring_shortfall *
stackring_symbolizer_shortfall(const struct stackring_symbolizer *symbolizer, size_t index);

#ifdef __cplusplus
}
#endif

#endif
