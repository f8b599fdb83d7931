/* What the reports call code that no symbol names. */
#pragma once

#include "libring/stream/record.h"

#include <stackring/symbolizer.h>

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
    UNNAMED_SIZE = NAME_MAX + 32
};

/* Whether only unwind data says which function the location is in. */
static inline bool is_unnamed_function(const struct stackring_location *location)
{
    return !location->function && location->function_address && location->module;
}

/* FILE+0xSTART for a location that has a module; its own address if its function is not known. */
static inline const char *unnamed_label(const struct stackring_location *location,
                                        char buffer[UNNAMED_SIZE])
{
    snprintf(buffer, UNNAMED_SIZE, "%.255s+0x%" PRIx64, basename(location->module),
             location->function_address ?: location->frame.address);
    return buffer;
}

/* What any location is called. */
static inline const char *location_name(const struct stackring_location *location,
                                        char buffer[UNNAMED_SIZE])
{
    if (location->function)
        return location->function;
    if (location->module && !frame_is_unread(&location->frame))
        return unnamed_label(location, buffer);
    snprintf(buffer, UNNAMED_SIZE, "[unknown %.255s]", location->language ?: "frame");
    return buffer;
}
