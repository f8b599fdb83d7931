/*
 * For a runtime with SR_RUNTIME_REACHES_LIST, whose list only its frames on the native stack lead
 * to. Where its code step meets a frame that is not listed yet, it begins a *listing*: from then on
 * its steps are those of a list step, until it ends the listing. A stack may take several. Each
 * may have groups for frames further out, in the order of their anchors.
 *
 * A deferred sample brings along what has been listed, and the sampler's code step only leaves the
 * frames. Where a caller's stack pointer is its group's anchor, the unwind data must be right for
 * it: the native walker may leave it without a hand-over.
 */
#pragma once

#include "bpf/walk/jobs.h"
#include "bpf/walk/lists.h"

/* The runtime's list, as the last listing has left it. */
UNWIND_INLINE struct sr_list *reached_list(struct sr_walk *walk)
{
    return &walk->lists[walk->managed.current % SR_RUNTIMES];
}

/* The anchor of the next group that the walk has yet to pass, or SR_NO_ANCHOR. */
UNWIND_INLINE uint64_t next_anchor(struct sr_walk *walk)
{
    const struct sr_list *list = reached_list(walk);

    if (list->anchors_passed >= list->groups)
        return SR_NO_ANCHOR;
    return *walk_word(walk,
                      sr_anchors_start(walk_config(walk)) + list->first + list->anchors_passed);
}

UNWIND_INLINE bool is_listed(struct sr_walk *walk)
{
    uint64_t sp = REGISTER(walk, ARCH.sp);

    return sp <= reached_list(walk)->reach || sp == next_anchor(walk);
}

/* The list must still be as it was sampled, and only the last of a sample's lists can grow. */
UNWIND_INLINE bool may_list(struct sr_walk *walk)
{
    const struct sr_list *list = reached_list(walk);

    return walk->managed.heap == SR_HEAP_AS_SAMPLED &&
           (!list->count || list->first + list->count == walk->listed);
}

/* Begins a listing, or begins it anew. */
UNWIND_INLINE void begin_listing(struct sr_walk *walk)
{
    struct sr_managed *managed = &walk->managed;

    managed->list = *reached_list(walk);
    managed->list.root = managed->runtime.root;
    if (!managed->list.count)
        managed->list.first = (uint32_t)walk->listed;
    managed->grouped = managed->list.count;
    managed->is_listing = true;
}

/* Moves the outermost of the native frames' words that have yet to make room for a listing. */
GLOBAL int sr_move_word_out(sr_handle handle, uint64_t distance)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || walk->managed.cursor <= walk->user_start + walk->listed)
        return STACKRING_END_COMPLETE;
    walk->managed.cursor--;
    *walk_word(walk, walk->managed.cursor + distance) = *walk_word(walk, walk->managed.cursor);
    return WALK_ON;
}

GLOBAL int sr_move_words_out(sr_handle handle, uint64_t distance)
{
    return UNTIL_OUTCOME(sr_move_word_out(handle, distance));
}

/* Takes one step in the merge of a listing's groups with the earlier ones, from copies of both. */
GLOBAL int sr_interleave_word(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_COMPLETE;

    struct sr_interleaving *state = &walk->managed.interleaving;
    const struct sr_list *list = &walk->managed.list;
    uint32_t copy = walk_config(walk)->max_depth;

    if (state->copied < list->count) {
        *list_word(walk, copy + state->copied) = *list_word(walk, state->copied);
        *anchor_word(walk, copy + state->copied) = *anchor_word(walk, state->copied);
        state->copied++;
        return WALK_ON;
    }
    if (state->written == list->count)
        return STACKRING_END_COMPLETE;
    if (!state->is_in_group) {
        state->side =
            state->group[0] == reached_list(walk)->groups ||
            (state->group[1] < list->groups && *anchor_word(walk, copy + state->group[1]) <
                                                   *anchor_word(walk, copy + state->group[0]));
        *anchor_word(walk, state->groups_written++) =
            *anchor_word(walk, copy + state->group[state->side % 2]++);
    }

    uint64_t word = *list_word(walk, copy + state->frame[state->side % 2]++);

    *list_word(walk, state->written++) = word;
    state->is_in_group = !(word & SR_MARKS);
    return WALK_ON;
}

GLOBAL int sr_interleave_words(sr_handle handle)
{
    return UNTIL_OUTCOME(sr_interleave_word(handle));
}

/*
 * Puts a listing's groups in their place, if it has begun between two frames that an earlier one
 * has covered. The copies go to the second half of the lists' room. False if they do not fit there.
 */
UNWIND_INLINE bool interleave(sr_handle handle, struct sr_walk *walk)
{
    const struct sr_list *earlier = reached_list(walk), *list = &walk->managed.list;

    if (earlier->anchors_passed >= earlier->groups || list->groups == earlier->groups)
        return true;
    if (list->first + list->count > walk_config(walk)->max_depth)
        return false;
    walk->managed.interleaving =
        (struct sr_interleaving){.frame[1] = earlier->count, .group[1] = earlier->groups};
    UNTIL_OUTCOME(sr_interleave_words(handle));
    return true;
}

/* Ends a listing, whose last group must have been ended. None follows unless `end` is complete. */
GLOBAL int sr_end_listing(sr_handle handle, uint64_t end)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    struct sr_managed *managed = &walk->managed;

    if (!interleave(handle, walk)) {
        managed->list = *reached_list(walk);
        end = STACKRING_END_DEPTH_LIMIT;
    }

    uint32_t added = managed->list.count - reached_list(walk)->count;

    if (added && walk_config(walk)->hides_native) {
        start_hiding_native(walk);
        walk->hides_from_start = true;
    }
    managed->cursor = added ? walk->words : 0;
    UNTIL_OUTCOME(sr_move_words_out(handle, added));
    walk->words += added;
    walk->listed += added;
    managed->list.reach = end == STACKRING_END_COMPLETE ? REGISTER(walk, ARCH.sp) : UINT64_MAX;
    managed->list.end = (uint16_t)end;
    managed->is_listing = false;
    *reached_list(walk) = managed->list;
    sr_pass_anchors(handle, 0);
    return 0;
}

/* What to leave in `managed.frame` for a native frame, once `state.frame` is its caller. */
UNWIND_INLINE uint64_t with_marks(struct sr_walk *walk, uint64_t frame)
{
    uint64_t sp = REGISTER(walk, ARCH.sp);

    return sp > walk->anchor ? frame | sr_pass_anchors(walk->handle, sp) : frame;
}
