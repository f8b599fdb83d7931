/* Names the frames of a stream. Links against libelf and libiberty. */
#ifndef STACKRING_SYMBOLIZER_H
#define STACKRING_SYMBOLIZER_H

#include <stackring/reader.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stackring_symbolizer;

struct stackring_symbolizer_options {
    size_t size;  /* of this struct */
    bool mangled; /* leave C++ and Rust names as the linker sees them */
};

/* A named frame. The library owns it and may add fields at its end. Unknown text is NULL. */
struct stackring_location {
    uint64_t id; /* from 1; no other location of this symbolizer has it */
    struct stackring_frame frame;
    const char *module; /* a path */
    const char *function;
    const char *file;
    uint32_t line; /* 0 if unknown */
    bool inlined;
};

/* Names frames from `reader`, which must outlive the symbolizer. */
int stackring_symbolizer_open(const struct stackring_reader *reader,
                              const struct stackring_symbolizer_options *options,
                              struct stackring_symbolizer **symbolizer,
                              struct stackring_error *error);

void stackring_symbolizer_close(struct stackring_symbolizer *symbolizer);

/*
 * Names a sample of the reader's current batch. Points `locations` at its stack, leaf first, and
 * returns the depth. The stack is valid until the next call. Each distinct address is looked up
 * once, and a file is used only if it is still the one that was sampled.
 */
int stackring_symbolize(struct stackring_symbolizer *symbolizer,
                        const struct stackring_sample *sample,
                        const struct stackring_location *const **locations,
                        struct stackring_error *error);

/* "kernel", "native" and so on, for an enum stackring_frame_kind; NULL for an unknown one. */
const char *stackring_frame_kind_name(unsigned kind);

#ifdef __cplusplus
}
#endif

#endif
