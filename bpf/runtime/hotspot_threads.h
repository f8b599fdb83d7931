/* What a JVM's thread is busy with, which only the kernel can see in time. */
#pragma once

#include "bpf/runtime/hotspot_methods.h"
#include "bpf/runtime/list.h"

/* The Thread, or 0 in a thread that the JVM does not know. */
UNWIND_INLINE uint64_t java_thread(const struct hotspot_objects *objects)
{
    const uint64_t most_local_storage = 1 << 20;
    uint64_t pointer = arch_thread_pointer(current_task());
    uint64_t thread = objects->thread_slot ? user_word(pointer + objects->thread_slot) : 0;

    return thread && user_word(thread + objects->thread_stack_base) - pointer < most_local_storage
               ? thread
               : 0;
}

/* The list has at most one synthetic frame: an allocated class, or a method being compiled. */
GLOBAL int sr_hotspot_list(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return STACKRING_END_COMPLETE;
    HOTSPOT(slot);

    uint64_t anchor = SR_NO_ANCHOR, sp = slot->late.frame.registers.value[ARCH.sp];

    if (slot->allocated_class) {
        begin_java_place(slot, STACKRING_FRAME_SYNTHETIC, HOTSPOT_ALLOCATED, 0,
                         slot->allocated_class);
        managed->is_unreadable = !layout->objects.class_name;
        if (layout->objects.class_name)
            sr_hotspot_add_symbol(slot_id, HOTSPOT_CLASS_NAME,
                                  user_word(slot->allocated_class + layout->objects.class_name));
        slot->late.list.is_leaf = true;
    } else {
        uint64_t thread = layout->shows_compiled_method ? java_thread(&layout->objects) : 0;

        /* Only a compiler's thread has this field. It points into the frame that runs a task. */
        anchor = thread ? user_word(thread + layout->objects.thread_environment) : 0;
        if (anchor <= sp || anchor >= managed->thread_pointer ||
            !sr_hotspot_method(
                slot_id, HOTSPOT_COMPILING,
                user_word(user_word(anchor + layout->environment_task) + layout->task_method), 0,
                0))
            return STACKRING_END_COMPLETE;
    }
    find_place(slot_id);
    add_to_list(slot);
    sr_end_group(slot_id, anchor);
    return STACKRING_END_COMPLETE;
}

UNWIND_INLINE uint64_t class_of(const struct hotspot_objects *objects, uint64_t object)
{
    const unsigned class_in_header = 42;
    uint64_t class =
        objects->has_compact_headers ? user_word(object) >> class_in_header : user_word(object + 8);

    return objects->has_narrow_classes
               ? objects->class_base + ((uint64_t)(uint32_t) class << objects->class_shift % 64)
               : class;
}

/*
 * The monitor or the lock that the thread is waiting for, or 0. A parked thread names what blocks
 * it: the locks' own classes count, and their conditions do not.
 */
UNWIND_INLINE uint64_t hotspot_contended(const struct hotspot_objects *objects)
{
    uint64_t thread = java_thread(objects), name[4];
    uint64_t top = user_word(thread + objects->thread_stack_base);

    /* The JVM's own threads lack the fields that follow. One that runs Java has its last frame. */
    if (!thread || top - user_word(thread + objects->thread_last_sp) >=
                       user_word(thread + objects->thread_stack_size))
        return 0;

    uint64_t monitor = user_word(thread + objects->thread_monitor);

    if (monitor || !objects->blocker_field)
        return monitor;

    uint64_t object = user_word(thread + objects->thread_object);
    uint64_t blocker = follow_field(
        NULL, objects, objects->has_handles ? user_word(object) : object, objects->blocker_field);

    if (!blocker)
        return 0;
    bpf_probe_read_user(name, sizeof name,
                        (const void *)(user_word(class_of(objects, blocker) + objects->class_name) +
                                       objects->symbol_text));

    /* As little-endian words: "java/util/concurrent/locks/", and then R or S. */
    uint32_t last = (uint32_t)name[3];

    return name[0] == 0x6974752f6176616a && name[1] == 0x7275636e6f632f6c &&
                   name[2] == 0x636f6c2f746e6572 && (last == 0x522f736b || last == 0x532f736b)
               ? blocker
               : 0;
}
