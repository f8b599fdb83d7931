/* Checks and builds single records. */
#pragma once

#include "libring/base/vector.h"

#include <stackring/reader.h>

static inline size_t record_size(const struct stackring_record *record)
{
    return (size_t)record->length + STACKRING_FRAMING_SIZE;
}

/* Its names are a runtime's, and never mangled. */
static inline bool frame_is_managed(const struct stackring_frame *frame)
{
    return frame->kind >= STACKRING_FRAME_PHP && frame->kind <= STACKRING_FRAME_SYNTHETIC;
}

/* What is wrong with a record whose `length` bytes can be read, or NULL if nothing is. */
const char *stackring_record_fault(const struct stackring_record *record);

/* What `check` holds in a capture. */
uint32_t stackring_record_checksum(const struct stackring_record *record);

/* Builds one record at a time in a buffer that it keeps. All zeros is a new one. */
struct encoder {
    byte_vector bytes;
    bool out_of_memory;
};

/* Starts a record from one of the structs in format.h, whose `record` member it fills in. */
void stackring_encode_head(struct encoder *encoder, uint16_t type, const void *head, size_t size);

/* Adds bytes, and pads them to a word. */
void stackring_encode_bytes(struct encoder *encoder, const void *bytes, size_t size);

/* These add nothing for an empty value. */
void stackring_encode_attribute(struct encoder *encoder, uint16_t type, const void *value,
                                size_t size);
void stackring_encode_text(struct encoder *encoder, uint16_t type, const char *text);

/* The record, valid until the next one is started; NULL if memory ran out. */
struct stackring_record *stackring_encoded(struct encoder *encoder);
