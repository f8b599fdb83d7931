/*
 * All that a runtime's walk.bpf.c includes. That file is compiled twice, like the frame loop: into
 * a BPF program of its own, and into the sampler. docs/adding-a-runtime.md shows how to write one.
 *
 * A walker has up to four functions, each of which takes the walk's handle.
 *
 * - The list step takes one step along an interpreter's list of frames, and returns WALK_ON or how
 *   the list ends. It keeps its place in `managed.cursor` and own_state(), and calls add_to_list()
 *   and sr_end_group(). It may give the sample a label, as walk/label.h says.
 * - The code step is first called for a frame in the runtime's code. It leaves that frame in
 *   `managed.frame`, or 0; moves `state.frame` to the caller; and returns WALK_ON or how the walk
 *   ends. For a frame that is not in its code it returns WALK_HAND_OVER. It can also copy a list,
 *   as walk/reached_list.h says.
 * - The third returns the address of the runtime's own lock that the thread waits for, or 0.
 * - The fourth returns the witness of the stack, from `start.frame`; 0 if it finds no function. A
 *   runtime that has one names no frame while `managed.heap` is SR_HEAP_CHANGED. One with
 *   SR_RUNTIME_VOUCHES returns 0, and calls vouch_for_code() instead.
 *
 * They read memory with read_frame(), and with read_bytes(), peek() and stack_word() from
 * walk/platform.h. They make frames with walk/functions.h. All that they read is untrusted, and may
 * be half changed. The depth limit, the bound on steps and the merge with the native frames are not
 * their concern.
 */
#pragma once

#ifdef __bpf__
#include "bpf/sample/platform.h"

#define WALKER_ENTRY(name)                                                                         \
    SEC("perf_event") int sr_walk_##name(void *context)                                            \
    {                                                                                              \
        struct sr_slot *slot = passed_slot();                                                      \
                                                                                                   \
        if (slot) {                                                                                \
            sr_do_job(&slot->walk);                                                                \
            pass_to_native(context, slot);                                                         \
        }                                                                                          \
        return 0;                                                                                  \
    }

/*
 * This stands in for a walker that is still being loaded, and has the sampler walk the frames. It
 * links only the witness's functions, so the verifier is done with it much sooner.
 */
#define WITNESS_ENTRY(name, witness)                                                               \
    SEC("perf_event") int sr_witness_##name(void *context)                                         \
    {                                                                                              \
        struct sr_slot *slot = passed_slot();                                                      \
                                                                                                   \
        if (!slot)                                                                                 \
            return 0;                                                                              \
        if (slot->walk.managed.job == SR_JOB_WITNESS) {                                            \
            sr_begin_job(slot->walk.handle);                                                       \
            slot->walk.managed.answer = witness(slot->walk.handle);                                \
        }                                                                                          \
        slot->walk.managed.outcome = WALK_DEFER;                                                   \
        pass_to_native(context, slot);                                                             \
        return 0;                                                                                  \
    }
#else
#define WITNESS_ENTRY(name, witness)

/* The build has included the host's platform. */
#define WALKER_ENTRY(name)                                                                         \
    void stackring_walk_##name(struct sr_walk *walk);                                              \
    void stackring_walk_##name(struct sr_walk *walk)                                               \
    {                                                                                              \
        sr_do_job(walk);                                                                           \
    }
#endif

#include "bpf/walk/label.h"
#include "bpf/walk/reached_list.h"

/* Ends the file. `name` is that of the folder; a function that the runtime lacks is NO_STEP. */
#define RUNTIME_WALKER(name, list_step, code_step, awaited_lock, witness)                          \
    DEFINE_JOBS(list_step, code_step, awaited_lock, witness)                                       \
    WALKER_ENTRY(name)                                                                             \
    WITNESS_ENTRY(name, witness)
