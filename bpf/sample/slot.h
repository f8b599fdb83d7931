/*
 * A slot is the scratch memory of one sample. Samples overlap: an interrupt can come during any but
 * the clock's, and a probe's can be preempted. So each event has slots of its own, several for each
 * CPU, and a sample claims one. A slot's id is also the handle of its walk.
 */
#pragma once

#include "bpf/kernel/event_maps.h"
#include "bpf/walk/state.h"

/* How far the native walker has got. It may hand over to runtimes' walkers at any stage. */
enum stage {
    STAGE_NEW,
    STAGE_LOCKS,
    STAGE_LISTS,
    STAGE_FRAMES,
    STAGE_WITNESS, /* only on the way to a deferral */
};

/* While `epoch` is the control's, all of this is as the last sample found it. */
struct known_process {
    union sr_snapshot snapshot;
    uint64_t epoch, cgroup, cgroup_set, cgroup_id;
};

/* How far a sample has got with its thread context: see thread_context.h. */
enum context_state {
    CONTEXT_DONE,        /* there is none, or it has no labels */
    CONTEXT_HAS_ENTRIES, /* which have been read, and are to become labels */
    CONTEXT_HAS_LABELS,  /* which take the place of a goroutine's */
    CONTEXT_UNREAD,      /* only the sampler can make sense of it */
};

enum {
    CONTEXT_ENTRY_BYTES = 1024
};

struct context_scratch {
    uint32_t state;
    uint32_t keys, key_count; /* where they are in the arena */
    uint32_t labels;          /* that have been added */
    struct sr_thread_record record;
    /* A read of a value may start at the last entry. */
    uint8_t entries[CONTEXT_ENTRY_BYTES + 2 + UINT8_MAX + 1];
    uint16_t last_entries[SR_CONTEXT_KEYS]; /* for each key that the record has */
    uint64_t words[32];                     /* of thread-local storage */
};

struct sr_slot {
    /* What is too large for the BPF stack, and lasts only for one call. */
    union {
        struct sr_attachment attachment;
        struct sr_block block;
        union sr_snapshot parents_snapshot;
        char string[SR_MAX_NAME];
    } scratch;
    uint32_t id, origin, stage;
    uint32_t next_runtime;       /* to get the stage's job */
    uint32_t tail_calls, passes; /* the second counts those that only go on with the native walk */
    uint32_t is_urgent;          /* if the sample is deferred, the sampler is to be woken */
    uint32_t only_lists;         /* it will be deferred, and is walked only to reach its lists */
    uint32_t address_word;   /* of lock: the index of the attribute word with the lock's address */
    uint64_t passing_thread; /* whose tail call is under way, plus one */
    uint64_t leaf;           /* in place of the pc, if not 0 */
    uint64_t cgroup, cgroup_set; /* the kernel's pointers */
    uint64_t pairs;
    uint64_t label_start, label_end; /* of their text, among the attributes; 0 if there are none */
    uint64_t number;                 /* see as_number() */
    struct known_process known;
    struct {
        uint64_t at, end, holes_below;
    } copy;
    struct saved_registers saved;
    struct context_scratch context;
    struct sr_deferred record; /* any sample keeps its attributes and kernel frames here */
    struct sr_walk walk;
};

/* A per-CPU map's value stops at 32 KiB. Being mappable aligns the cache to its lines. */
ARRAY_MAP(sr_slots, sizeof(struct sr_slot));

#define NO_SLOT (-1)

UNWIND_INLINE void count(uint64_t *counter)
{
    if (NEVER_OVERLAPS)
        WRITE_ONCE(*counter, *counter + 1);
    else
        __sync_fetch_and_add(counter, 1);
}

/*
 * 5.10 has no compare-and-swap. But only this CPU touches `claims`, and whoever sees it at 1 after
 * raising it has no rival that can see the same.
 */
GLOBAL int sr_claim(uint32_t slot_id)
{
    struct sr_status *status = array_at(&sr_statuses, slot_id);

    if (!status)
        return false;
    count(&status->claims);
    if (READ_ONCE(status->claims) == 1)
        return true;
    __sync_fetch_and_add(&status->claims, -1);
    return false;
}

UNWIND_INLINE void release_slot(struct sr_status *status)
{
    WRITE_ONCE(status->walking_since, 0);
    if (!NEVER_OVERLAPS)
        __sync_fetch_and_add(&status->claims, -1);
}

UNWIND_INLINE uint32_t first_slot(void)
{
    return bpf_get_smp_processor_id() * config.slots_per_cpu;
}

/* For a sample that cannot even be begun. */
UNWIND_INLINE void count_loss(enum stackring_loss cause)
{
    struct sr_status *status = array_at(&sr_statuses, first_slot());

    if (status && READ_ONCE(settings.is_on)) {
        count(&status->counts[0].taken);
        count(&status->counts[0].lost[cause]);
    }
}

UNWIND_INLINE int claim_slot(void)
{
    if (NEVER_OVERLAPS)
        return (int)first_slot();
    for (uint32_t i = 0; i < SR_MAX_SLOTS && i < config.slots_per_cpu; i++)
        if (sr_claim(first_slot() + i))
            return (int)(first_slot() + i);
    count_loss(STACKRING_LOSS_NO_SLOT);
    return NO_SLOT;
}

/* A tail call takes no argument. Of this thread's walks that wait for one, ours began last. */
GLOBAL int sr_find_slot(void)
{
    uint64_t thread = bpf_get_current_pid_tgid() + 1, latest = 0;
    int found = NO_SLOT;

    for (uint32_t i = 0; i < SR_MAX_SLOTS && i < config.slots_per_cpu; i++) {
        const struct sr_slot *slot = array_at(&sr_slots, first_slot() + i);

        if (slot && slot->passing_thread == thread && slot->walk.sample.time_ns >= latest) {
            latest = slot->walk.sample.time_ns;
            found = (int)slot->id;
        }
    }
    return found;
}

/*
 * For an index that it knows, the kernel patches a direct jump into its own code whenever the array
 * changes. That uses freed memory before 5.10.53, and races with unloading before 6.1.70.
 */
UNWIND_INLINE void call_pass(void *context, uint32_t index)
{
    bpf_tail_call(context, &sr_passes, index + READ_ONCE(settings.zero));
}

/* The slot of the sample that has just been passed to this program. */
UNWIND_INLINE struct sr_slot *passed_slot(void)
{
    struct sr_slot *slot =
        array_at(&sr_slots, NEVER_OVERLAPS ? first_slot() : (uint32_t)sr_find_slot());

    if (slot)
        slot->passing_thread = 0;
    return slot;
}

/* Returns only if that walker is not loaded, or the kernel has run out of tail calls. */
UNWIND_INLINE void pass_on(void *context, struct sr_slot *slot, uint32_t walker)
{
    if (!NEVER_OVERLAPS)
        slot->passing_thread = bpf_get_current_pid_tgid() + 1;
    slot->tail_calls++;
    call_pass(context, walker);
    slot->passing_thread = 0;
}

/*
 * Only the native walker can send a sample. It is a program of its own because before 6.8 the
 * verifier checks every function that a program links. If it cannot be reached, the sample is lost.
 */
UNWIND_INLINE void pass_to_native(void *context, struct sr_slot *slot)
{
    struct sr_status *status = array_at(&sr_statuses, slot->id);

    pass_on(context, slot, 0);
    if (status) {
        if (config.classifies_waits)
            count(&status->counts[0].taken);
        count(&status->counts[0].lost[STACKRING_LOSS_NO_SLOT]);
        release_slot(status);
    }
}

/*
 * From 6.13, a program without a tail call may get a stack that it shares with all its runs on that
 * CPU, although a probe can be preempted. A call that leads nowhere keeps it on the thread's own.
 */
UNWIND_INLINE void keep_own_stack(void *context)
{
    call_pass(context, UINT16_MAX);
}
