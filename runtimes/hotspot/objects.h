/* Reads the fields of Java objects. */
#pragma once

#include "bpf/runtime.h"
#include "runtimes/hotspot/layout.h"

/* The word at a field of an object. The JVM keeps its offset at `field`. */
UNWIND_INLINE uint64_t java_field(struct sr_walk *walk, uint64_t object, uint64_t field)
{
    return object ? peek(walk, object + peek_32(walk, field)) : 0;
}

/*
 * On x86-64, ZGC shifts an address up past the one of bits 12 to 15 that is set: see its
 * zAddress_x86.hpp. On arm64 it is always past all of them. If the object has moved since, its old
 * bytes last until the page is reused.
 */
UNWIND_INLINE uint64_t object_at(const struct hotspot_objects *objects, uint64_t pointer)
{
    if (!objects->has_colored_pointers)
        return pointer;
    if (ARCH.has_link_register)
        return pointer >> 16;
    return pointer >> (pointer & 1 << 12   ? 13
                       : pointer & 1 << 13 ? 14
                       : pointer & 1 << 14 ? 15
                                           : 16);
}

UNWIND_INLINE uint64_t follow_field(struct sr_walk *walk, const struct hotspot_objects *objects,
                                    uint64_t object, uint64_t field)
{
    uint64_t found = java_field(walk, object, field), narrow = (uint32_t)found;

    if (!objects->has_narrow_objects)
        return object_at(objects, found);
    return narrow ? objects->object_base + (narrow << objects->object_shift % 64) : 0;
}
