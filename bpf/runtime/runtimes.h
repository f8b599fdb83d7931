/* The runtimes that there are, and where a sample's life meets them. */
#pragma once

#include "bpf/runtime/hotspot_threads.h"
#include "bpf/runtime/php.h"
#include "bpf/runtime/python.h"

#ifdef __TARGET_ARCH_arm64
#define hotspot_step(slot_id, slot) STACKRING_END_UNSUPPORTED_RULE
#else
#include "bpf/runtime/hotspot.h"
#endif

#define UNTIL_VERDICT(call)                                                                        \
    ({                                                                                             \
        int verdict_ = WALK_ON;                                                                    \
                                                                                                   \
        _Pragma("nounroll") for (int i_ = 0; i_ < 256 && verdict_ == WALK_ON; i_++) verdict_ =     \
            (call);                                                                                \
        verdict_;                                                                                  \
    })

/* Two such loops reach further than the verifier would follow one. Calls nest at most 8 deep. */
GLOBAL int sr_list_a_while(uint32_t slot_id, uint64_t kind)
{
    switch (kind) {
    case STACKRING_FRAME_PHP:
        return UNTIL_VERDICT(sr_php_step(slot_id));
    case STACKRING_FRAME_PYTHON:
        return UNTIL_VERDICT(sr_python_step(slot_id));
    case STACKRING_FRAME_JAVA:
        return sr_hotspot_list(slot_id);
    default:
        return STACKRING_END_COMPLETE;
    }
}

/* A child that has not called exec has its parent's runtime, and need not wait for the sampler. */
UNWIND_INLINE uint32_t inherited_runtime(struct sr_slot *slot)
{
    struct task_struct *task = current_task();
    struct task_struct *parent = BPF_CORE_READ(task, group_leader, real_parent, group_leader);
    const uint32_t *published = hash_at(&sr_images, tid_in_view(parent));
    const void *first = published ? array_at(&sr_arena, READ_ONCE(*published)) : NULL;
    union sr_image *image = (void *)slot->window;

    if (!first || !(BPF_CORE_READ(task, group_leader, flags) & PF_FORKNOEXEC) ||
        bpf_probe_read_kernel(image, sizeof *image, first) != 0)
        return 0;
    return image->start_time == BPF_CORE_READ(parent, start_time) &&
                   image->exec_id == slot->late.task.exec_id
               ? image->runtime
               : 0;
}

/* Loads the process's runtime, if it has one, and copies an interpreter's list. */
GLOBAL int sr_enter_runtime(uint32_t slot_id, uint32_t is_known)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return 0;

    struct sr_managed *managed = &slot->managed;
    const struct sr_task *task = &slot->late.task;
    uint32_t index = slot->image.runtime ?: is_known ? 0 : inherited_runtime(slot);
    const void *first = index ? array_at(&sr_arena, index) : NULL;

    if (!first && !slot->allocated_class)
        return 0;
    /* Without one, this leaves zeros. */
    bpf_probe_read_kernel(&slot->runtime, sizeof slot->runtime, first);
    if (!first)
        slot->runtime.kind = STACKRING_FRAME_JAVA;
    slot->late.runtime = index;
    __builtin_memset(managed, 0, __builtin_offsetof(struct sr_managed, walks));
    managed->walks++;
    managed->salt = sr_mix(
        sr_mix(sr_mix(READ_ONCE(control.places_salt), task->pid), task->start_time), task->exec_id);
    managed->thread_pointer = arch_thread_pointer(current_task());

    int end = UNTIL_VERDICT(sr_list_a_while(slot_id, slot->runtime.kind));

    slot->late.list.end = end == WALK_ON ? STACKRING_END_NO_PROGRESS : (uint16_t)end;
    sr_end_group(slot_id, SR_NO_ANCHOR);
    slot->window_words_end = 0;
    return 0;
}

/* Emits the frame that the runtime's own step leaves, and moves to its caller. */
GLOBAL int sr_step_in_runtime(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return WALK_DEFER;

    struct sr_managed *managed = &slot->managed;

    managed->frame = managed->place.kind = managed->pending.walk = 0;

    int verdict = hotspot_step(slot_id, slot);

    if (!managed->frame && sr_is_shown(managed->place.kind, config.hides_native)) {
        /* Recursion repeats a key, and one that is unknown should be sent only once. */
        if (managed->pending.walk || !recalls_place(slot, managed->place.key, 0))
            find_place(slot_id);
        remember_frame(slot, managed->pending.function, managed->pending.position);
    }
    if (!managed->frame)
        return verdict;
    if (config.hides_native && !slot->hides_native) {
        slot->hides_native = true;
        slot->words = slot->user_start + slot->late.list.count;
        slot->depth = 0;
    }

    uint64_t *word = next_word(slot);

    if (slot->depth >= config.max_depth || !word)
        return STACKRING_END_DEPTH_LIMIT;
    *word = managed->frame;
    slot->words++;
    slot->depth++;
    return verdict;
}

/* The lock that the current thread waits for, as far as its runtime knows; or 0. */
GLOBAL uint64_t sr_contended_in_runtime(uint32_t runtime)
{
    const void *first =
        array_at(&sr_arena, runtime + __builtin_offsetof(struct sr_runtime, layout) / 8);
    struct hotspot_objects objects;

    return bpf_probe_read_kernel(&objects, sizeof objects, first) == 0 ? hotspot_contended(&objects)
                                                                       : 0;
}

GLOBAL int sr_merge_one(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return SR_MERGE_DONE;

    enum sr_merge_status status =
        sr_merge_step(&slot->managed.merge, slot->frames, sr_last_word(&config));

    return status == SR_MERGE_GOES_ON ? WALK_ON : (int)status;
}

GLOBAL int sr_merge_a_while(uint32_t slot_id)
{
    return UNTIL_VERDICT(sr_merge_one(slot_id));
}

/* Puts the list among the native frames, and returns how the whole has ended. */
GLOBAL int sr_leave_runtime(uint32_t slot_id, uint32_t end)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return (int)end;
    slot->managed.merge = sr_merge_begin(&slot->runtime, &slot->late.list, end, slot->user_start,
                                         slot->words, sr_list_start(&config), config.max_depth);
    if (slot->hides_native)
        slot->managed.merge.write = slot->user_start = slot->late.kernel_frames =
            slot->late.kernel_is_cut = 0;

    enum sr_merge_status status = (enum sr_merge_status)UNTIL_VERDICT(sr_merge_a_while(slot_id));

    slot->words = slot->managed.merge.write;
    return (int)sr_merged_end(status, &slot->late.list, end);
}
