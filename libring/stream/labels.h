/* Turns a caller's labels, each "KEY=VALUE", into the value of STACKRING_ATTRIBUTE_LABELS. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

/* Appends them in the order of their keys, so that equal sets give equal bytes. */
int stackring_labels_encode(const char *const *pairs, size_t count, byte_vector *encoded,
                            struct stackring_error *error);
