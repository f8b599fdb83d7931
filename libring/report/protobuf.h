/*
 * Encodes a large message in parts. Encodings that follow one another read as one message with the
 * fields of all, so a table can be written an element at a time.
 */
#pragma once

#include "libring/report/format.h"

#include <protobuf-c/protobuf-c.h>

/* Appends the encoding. A failure sets the profile's `out_of_memory`. */
void stackring_pack(struct profile *profile, byte_vector *out, const ProtobufCMessage *message);

/* Appends a message whose repeated `field` has just one element. `init` initializes its type. */
#define PACK_ELEMENT(profile, out, type, init, field, ...)                                         \
    do {                                                                                           \
        type whole_ = init;                                                                        \
        __typeof__(*whole_.field) only_ = (__VA_ARGS__);                                           \
        whole_.n_##field = 1;                                                                      \
        whole_.field = &only_;                                                                     \
        stackring_pack(profile, out, &whole_.base);                                                \
    } while (0)

/* Writes the bytes to the report's output and frees them. False if memory has run out. */
bool stackring_report_emit(struct stackring_report *report, byte_vector *bytes, bool gzip);
