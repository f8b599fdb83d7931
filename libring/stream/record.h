/* Checks and builds single records. */
#pragma once

#include "base/vector.h"

#include <stackring/reader.h>

static inline size_t record_size(const struct stackring_record *record)
{
    return (size_t)record->length + STACKRING_FRAMING_SIZE;
}

/* Its names are a runtime's, and never mangled. */
static inline bool frame_is_managed(const struct stackring_frame *frame)
{
    return frame->kind >= STACKRING_FRAME_PHP && frame->kind <= STACKRING_FRAME_MANAGED;
}

/* The sampler could not read the frame's function, so its module tells only its language. */
static inline bool frame_is_unread(const struct stackring_frame *frame)
{
    return frame->kind == STACKRING_FRAME_MANAGED && frame->address == 0;
}

/* What is wrong with a record whose `length` bytes can be read, or NULL if nothing is. */
const char *stackring_record_fault(const struct stackring_record *record);

/* A copy from malloc(), or NULL. */
static inline void *record_copy(const struct stackring_record *record)
{
    void *copy = malloc(record_size(record));

    return copy ? memcpy(copy, record, record_size(record)) : NULL;
}

/* The number that an attribute of 8 bytes holds, or `otherwise`. */
static inline uint64_t sample_word(const struct stackring_sample *sample, uint16_t type,
                                   uint64_t otherwise)
{
    size_t size;
    const uint64_t *word = stackring_record_attribute(&sample->record, type, &size);

    return size >= sizeof *word ? *word : otherwise;
}

/* When the wait that a sample stands for began. */
static inline uint64_t sample_since(const struct stackring_sample *sample)
{
    return sample_word(sample, STACKRING_ATTRIBUTE_SINCE, sample->time_ns);
}

/* Those of any record, which may be NULL. */
struct stackring_labels stackring_record_labels(const struct stackring_record *record);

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

/*
 * Encodes a copy of a sample in which the attribute `type` holds `word`, and returns it as
 * stackring_encoded() does. A sample that has no room for one more attribute goes without.
 */
struct stackring_sample *stackring_encode_amended(struct encoder *encoder,
                                                  const struct stackring_sample *sample,
                                                  uint16_t type, uint64_t word);

/* The record, valid until the next one is started; NULL if memory ran out. */
struct stackring_record *stackring_encoded(struct encoder *encoder);
