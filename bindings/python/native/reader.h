/* A reader, with all that it takes to hand its stream to Python. */
#pragma once

#include "digest.h"

struct reader {
    struct stackring_reader *stream;
    struct stackring_symbolizer *symbolizer;
    struct digest digest;
};

/* What takes samples in Python's place. A report's and a writer's objects start with this. */
struct sink {
    /* stackring_reader_read(), or its joined form. */
    int (*read)(struct stackring_reader *stream, const struct stackring_record **records,
                size_t capacity, struct stackring_error *error);
    /* Returns 1 if Python should have a turn before the next batch, 0, or an error. */
    int (*add)(struct sink *sink, const struct stackring_record *const *records, size_t count,
               struct stackring_error *error);
};
