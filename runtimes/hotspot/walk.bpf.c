/* HotSpot. Its frames are on the native stack, and its list only says what a thread is busy with.
 */
#include "bpf/runtime.h"
#include "runtimes/hotspot/frames.h"
#include "runtimes/hotspot/locks.h"

/* The class of an allocation is the leaf. */
UNWIND_INLINE void list_allocated(sr_handle handle, struct sr_walk *walk)
{
    HOTSPOT(walk);
    uint64_t class = walk->start.subject;

    begin_java_function(walk, STACKRING_FRAME_SYNTHETIC, HOTSPOT_ALLOCATED, class);
    sr_hotspot_add_symbol(handle, HOTSPOT_CLASS_NAME,
                          peek(walk, class + layout->objects.class_name));
    add_to_list(walk, sr_frame_at(sr_find_function(handle), SR_NO_POSITION));
    managed->list.is_leaf = true;
}

/* The method that is being compiled goes next to the compiler's entry. */
UNWIND_INLINE void list_compiling(sr_handle handle, struct sr_walk *walk)
{
    HOTSPOT(walk);
    uint64_t thread = java_thread(walk, &layout->objects, walk->start.thread_pointer);
    /* Only a compiler's thread has this field. It points into the frame that runs a task. */
    uint64_t anchor = thread ? peek(walk, thread + layout->objects.thread_environment) : 0;

    if (anchor <= walk->start.frame.registers.value[ARCH.sp] ||
        anchor >= walk->start.thread_pointer)
        return;

    uint64_t method =
        peek(walk, peek(walk, anchor + layout->environment_task) + layout->task_method);

    add_to_list(walk, sr_hotspot_method(handle, HOTSPOT_COMPILING, method, 0, 0));
    sr_end_group(handle, anchor);
}

/* The list has at most one frame, which is synthetic. */
GLOBAL int sr_hotspot_list(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_COMPLETE;
    HOTSPOT(walk);

    if (walk->start.subject && walk->start.subject_walker == managed->runtime.walker)
        list_allocated(handle, walk);
    else if (layout->shows_compiled_method)
        list_compiling(handle, walk);
    return STACKRING_END_COMPLETE;
}

GLOBAL uint64_t sr_hotspot_lock(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    HOTSPOT(walk);

    return hotspot_answer(walk, &layout->objects, walk->start.thread_pointer, HOTSPOT_LOCK);
}

RUNTIME_WALKER(hotspot, sr_hotspot_list, hotspot_step, sr_hotspot_lock, NO_STEP)
