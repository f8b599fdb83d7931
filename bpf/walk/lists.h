/* The native walker's side of the interpreters' lists: it marks frames, and merges the lists in. */
#pragma once

#include "bpf/walk/platform.h"

/* The mark of a runtime, if the address is in one of its loops. */
GLOBAL uint64_t sr_loop_mark(sr_handle handle, uint64_t index, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);

    for (int i = 0; walk && i < SR_LOOPS; i++)
        if (range_holds(&walk->runtimes.each[index % SR_RUNTIMES].loops[i], address))
            return SR_MARK(index);
    return 0;
}

/*
 * Returns the mark of a runtime if the stack pointer has just passed its next anchor. Lowers the
 * walk's `anchor` to the one that is next then.
 */
GLOBAL uint64_t sr_pass_anchor(sr_handle handle, uint64_t index, uint64_t sp)
{
    const uint64_t near = 1 << 20; /* any further, and it is on another stack */
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    struct sr_list *list = &walk->lists[index % SR_RUNTIMES];
    uint64_t at = sr_anchors_start(walk_config(walk)) + list->first, mark = 0;

    if (sp && list->anchors_passed < list->groups &&
        sp - *walk_word(walk, at + list->anchors_passed) - 1 < near) {
        list->anchors_passed++;
        mark = SR_MARK(index);
    }
    if (list->anchors_passed < list->groups) {
        uint64_t next = *walk_word(walk, at + list->anchors_passed);

        walk->anchor = next < walk->anchor ? next : walk->anchor;
    }
    return mark;
}

/* The same for all runtimes. A stack pointer of 0 passes none. */
GLOBAL uint64_t sr_pass_anchors(sr_handle handle, uint64_t sp)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t marks = 0;

    if (!walk)
        return 0;
    walk->anchor = SR_NO_ANCHOR;
    for (uint64_t i = 0; i < SR_RUNTIMES && i < READ_ONCE(walk->runtimes.count); i++)
        marks |= sr_pass_anchor(handle, i, sp);
    return marks;
}

/* Takes some more of the native marks from the surplus. */
GLOBAL int sr_count_marks(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_COMPLETE;

    struct sr_merge *merge = &walk->merge;
    const uint64_t *words = walk_word(walk, merge->counted);
    uint64_t left = merge->native_end - merge->counted, mark = merge->mark, marks = 0, at = 0;

    /* A branch on each word would double the paths that the verifier follows. */
    NO_UNROLL
    for (int i = 0; i < SR_MERGE_RUN / 2 && at < left; i++) {
        marks += words[at] & mark;
        at += 1 + (words[at] >> STACKRING_BIT_WIDE & 1);
    }
    merge->surplus -= (int32_t)(marks / mark);
    merge->counted += (uint32_t)at;
    merge->is_in_group = merge->surplus == 1;
    return WALK_ON;
}

/* Moves frames from `*from` on, while there is room, up to `end` or one that has any of `stops`. */
UNWIND_INLINE void move_run(struct sr_walk *walk, uint32_t *from, uint32_t end, uint64_t stops)
{
    struct sr_merge *merge = &walk->merge;
    const uint64_t *source = walk_word(walk, *from);
    uint64_t *target = walk_word(walk, merge->write);
    uint64_t most = end - *from < merge->room ? end - *from : merge->room, count = 0;

    most = AT_MOST(most, SR_MERGE_RUN);
    NO_UNROLL
    for (; count < most && !(source[count] & stops); count++)
        target[count] = source[count];
    WRITE_ONCE(*from, *from + (uint32_t)count);
    WRITE_ONCE(merge->write, merge->write + (uint32_t)count);
    WRITE_ONCE(merge->room, merge->room - (uint32_t)count);
}

/* Moves one frame, without the mark. False if there is no room. */
UNWIND_INLINE bool move_frame(struct sr_walk *walk, uint32_t *from)
{
    struct sr_merge *merge = &walk->merge;
    const uint64_t *source = walk_word(walk, *from);
    uint64_t *target = walk_word(walk, merge->write), word = source[0], second = source[1];
    uint32_t size = 1 + (word >> STACKRING_BIT_WIDE & 1);

    if (merge->room == 0)
        return false;
    /* For a frame of one word, the second store replaces the first. */
    target[size - 1] = second;
    target[0] = word & ~merge->mark;
    merge->room--;
    merge->write += size;
    *from += size;
    return true;
}

/* Moves native frames, up to the next that runs a group. */
GLOBAL int sr_merge_native(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_COMPLETE;

    struct sr_merge *merge = &walk->merge;

    move_run(walk, &merge->read, merge->native_end, merge->mark | STACKRING_FRAME_WIDE);
    if (READ_ONCE(merge->read) >= merge->native_end)
        return WALK_ON;

    uint64_t *word = walk_word(walk, READ_ONCE(merge->read));

    if (!(*word & merge->mark))
        return move_frame(walk, &merge->read) ? WALK_ON : STACKRING_END_DEPTH_LIMIT;
    /* Of a frame that is left out, the walk has written nothing but the marks. */
    merge->read += *word == merge->mark;
    *word &= ~merge->mark;
    /* More than one spare mark is a stack that was switched. */
    merge->is_in_group = merge->surplus != -1;
    merge->surplus = 0;
    return WALK_ON;
}

/* Moves listed frames, up to the end of their group. */
GLOBAL int sr_merge_listed(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_COMPLETE;

    struct sr_merge *merge = &walk->merge;

    move_run(walk, &merge->next, merge->list_end, merge->mark);
    if (READ_ONCE(merge->next) >= merge->list_end)
        return WALK_ON;
    merge->is_in_group &= !(*walk_word(walk, READ_ONCE(merge->next)) & merge->mark);
    return move_frame(walk, &merge->next) ? WALK_ON : STACKRING_END_DEPTH_LIMIT;
}

/* The marks are counted first. Groups that no native frame runs go at the root. */
GLOBAL int sr_merge_some(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_COMPLETE;

    const struct sr_merge *merge = &walk->merge;
    bool has_native = merge->read < merge->native_end;

    if (merge->counted < merge->native_end)
        return sr_count_marks(handle);
    if (merge->next < merge->list_end && (merge->is_in_group || !has_native))
        return sr_merge_listed(handle);
    return has_native ? sr_merge_native(handle) : STACKRING_END_COMPLETE;
}

GLOBAL int sr_merge_a_while(sr_handle handle)
{
    return UNTIL_OUTCOME(sr_merge_some(handle));
}

/*
 * Merges one runtime's list into the frames, which start at `first` and have ended as `end`. They
 * move down to `to`. Returns how they end now.
 */
GLOBAL int sr_merge_list(sr_handle handle, uint64_t index, uint64_t first, uint64_t to,
                         uint64_t end)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return (int)end;

    const struct sr_runtime *runtime = &walk->runtimes.each[index % SR_RUNTIMES];
    const struct sr_list *list = &walk->lists[index % SR_RUNTIMES];
    uint32_t next = sr_lists_start(walk_config(walk)) + list->first;
    /*
     * An interpreter links a frame a little before or after its native loop starts, so near the
     * leaf a group may lack its mark, or a mark its group. Where both roots are known, count from
     * there.
     */
    bool is_from_root = (runtime->flags & SR_RUNTIME_INTERPRETS) && runtime->loops[0].size &&
                        end == STACKRING_END_COMPLETE && list->end == STACKRING_END_COMPLETE;
    /* In the middle of a switch, the list may be that of either side, or be half overwritten. */
    bool is_switching = end == STACKRING_END_STACK_SWITCH;

    walk->merge = (struct sr_merge){
        .mark = SR_MARK(index),
        .write = (uint32_t)to,
        .read = (uint32_t)first,
        .native_end = walk->words,
        .next = next,
        .list_end = next + (is_switching ? 0 : list->count),
        .counted = is_from_root ? (uint32_t)first : walk->words,
        .room = walk_config(walk)->max_depth,
        .surplus = is_from_root ? (int32_t)list->near_groups : 0,
        .is_in_group = list->is_leaf,
    };

    int outcome = STACKRING_END_COMPLETE;

    if (first != to || runtime->loops[0].size) {
        outcome = UNTIL_OUTCOME(sr_merge_a_while(handle));
        walk->words = walk->merge.write;
    }
    if (outcome != STACKRING_END_COMPLETE)
        return STACKRING_END_DEPTH_LIMIT;
    return list->end == STACKRING_END_COMPLETE || is_switching ? (int)end : list->end;
}

/*
 * Closes the gap before the native frames by merging all lists in, and returns how the whole stack
 * ends. If native frames are hidden, it also writes over the kernel's.
 */
GLOBAL int sr_merge_lists(sr_handle handle, uint64_t end)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return (int)end;

    uint64_t first = walk->user_start + walk->listed;

    if (walk->hides_native)
        walk->user_start = 0;
    for (uint64_t i = 0; i < SR_RUNTIMES && i < READ_ONCE(walk->runtimes.count); i++) {
        walk->listed -= walk->lists[i].count;

        uint64_t to = walk->user_start + walk->listed;

        end = (uint8_t)sr_merge_list(handle, i, first, to, end);
        first = to;
    }
    return (int)end;
}
