/* HotSpot's uprobes: on allocations in the Java heap, and on virtual threads that wait for a lock.
 */
#include "bpf/runtime_probes.h"
#include "runtimes/hotspot/locks.h"

/* The state of a virtual thread that waits. */
enum {
    PARKED,
    ENTERING_MONITOR
};

/* A JVM has taken `size` bytes of its heap: for one object, or for a buffer that starts with it. */
UNWIND_INLINE void on_object(void *context, uint64_t class, uint64_t size)
{
    uint64_t label[] = {0x76616a0070616568, 'a'}; /* as little-endian words: heap, java */
    uint64_t period = current_period();
    struct sr_slot *slot = class && period && bpf_get_prandom_u32() % period < size
                               ? begin_sample(size > period ? size : period, FROM_USER_CALLEE)
                               : NULL;

    if (!slot)
        return;
    set_subject(slot, class);
    add_attribute(&slot->record, STACKRING_ATTRIBUTE_LABELS, label, sizeof label);
    pass_to_native(context, slot);
}

/* Asks the JVM about the current thread: see enum hotspot_question. */
GLOBAL uint64_t sr_query_jvm(uint32_t question)
{
    struct hotspot_objects objects;

    return read_own_layout(&objects, sizeof objects)
               ? hotspot_answer(NULL, &objects, arch_thread_pointer(current_task()), question)
               : 0;
}

/* A virtual thread is leaving its carrier. */
UNWIND_INLINE void before_unmount(void *context, uint8_t state)
{
    uint64_t lock = current_period() ? sr_query_jvm(HOTSPOT_LOCK) : 0;
    uint64_t id = lock ? sr_query_jvm(HOTSPOT_VIRTUAL_ID) : 0;

    if (id)
        begin_task_wait(context, id, lock, state);
}

/*
 * A virtual thread is being mounted; or else it has its monitor, or is pinned and has to wait as a
 * thread. One that is mounted only to find the monitor taken again waits on.
 */
UNWIND_INLINE void end_virtual_wait(bool is_mount)
{
    uint64_t id = sr_query_jvm(HOTSPOT_VIRTUAL_ID);
    const struct sr_wait *wait = id ? task_wait(id) : NULL;

    if (wait &&
        !(is_mount && wait->task_state == ENTERING_MONITOR && sr_query_jvm(HOTSPOT_IS_QUEUED)))
        end_task_wait(id, wait);
}

RUNTIME_PROBE(alloc, sr_on_object, on_object(context, context->ARGUMENT_0, context->ARGUMENT_2))
RUNTIME_PROBE(lock, sr_on_unmount, before_unmount(context, PARKED))
RUNTIME_PROBE(lock, sr_on_preempt, before_unmount(context, ENTERING_MONITOR))
RUNTIME_PROBE(lock, sr_on_mount, end_virtual_wait(true))
RUNTIME_PROBE(lock, sr_on_carried, end_virtual_wait(false))
