/*
 * What a runtime's walker is built from: the copying of a list, the writing of frames in its own
 * code, and the loops that call its steps.
 */
#pragma once

#include "bpf/walk/functions.h"

/* SR_OWN_WORDS for the runtime's own use. They start as zeros for a list, a witness and a walk. */
UNWIND_INLINE void *own_state(struct sr_walk *walk)
{
    return walk->managed.own[walk->managed.current % SR_RUNTIMES];
}

/* Where the search for this thread's state last succeeded on this CPU, or 0. It proves nothing. */
UNWIND_INLINE uint64_t *thread_hint(struct sr_walk *walk)
{
    uint64_t key = salted(walk, SR_IN_PROCESS, walk->start.thread_pointer, 0);

    return &walk->managed.thread_hints[key % SR_THREAD_HINTS];
}

/* In every C library a pthread_t is the thread pointer, or on arm64 a little below it. */
UNWIND_INLINE bool is_this_thread(const struct sr_walk *walk, uint64_t pthread)
{
    return pthread && walk->start.thread_pointer - pthread < SR_BLOCK;
}

/*
 * For an interpreter without threads, whose state does not say which thread runs it: whether an
 * object that it has put on the stack is on this thread's. The C library puts the thread pointer at
 * the top of each stack but that of the thread which called exec, and that one lies above all
 * others.
 */
UNWIND_INLINE bool is_on_this_stack(const struct sr_walk *walk, uint64_t address)
{
    uint64_t sp = walk->start.frame.registers.value[ARCH.sp],
             top = walk->state.thread.thread_pointer;

    return sp <= address && !(sp < top && top < address);
}

/* For a witness that uses `state.frame`, which the walk has left where it was deferred. */
UNWIND_INLINE void return_to_leaf(struct sr_walk *walk)
{
    __builtin_memcpy((uint64_t *)&walk->state.frame, (const uint64_t *)&walk->start.frame,
                     sizeof walk->state.frame);
}

/*
 * A witness calls this for memory that its code step reads with stack_word(), besides the thread's
 * stack. The deferred sample then has a copy of that too. `which` is below SR_OTHER_STACKS. If the
 * stack pointer is in that memory, then it is the thread's stack, and no more of that is copied.
 */
UNWIND_INLINE void copy_with_stack(struct sr_walk *walk, size_t which, uint64_t start,
                                   uint64_t size)
{
    walk->managed.other_stacks[which] = (struct sr_range){start, size};
}

/* Brent's method. True once `address` has come round again. */
UNWIND_INLINE bool is_cycle(struct sr_managed *managed, uint64_t address)
{
    bool is_again = address == managed->lap;

    managed->laps++;
    if (!(managed->laps & (managed->laps - 1)))
        managed->lap = address;
    return is_again;
}

/*
 * Interpreters mostly stack their frames, callers below callees, and a read costs more than its
 * bytes. So once a frame lies just below the one before, the block that it ends is read whole.
 */
GLOBAL int sr_read_frames(sr_handle handle, uint64_t address, uint64_t size)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;

    struct sr_managed *managed = &walk->managed;
    uint64_t below = 0;

    size %= UINT8_MAX + 1;
    if (managed->block_start + managed->frame_offset - address < SR_FRAME_BLOCK)
        below =
            address % SR_BLOCK < SR_FRAME_BLOCK - size ? address % SR_BLOCK : SR_FRAME_BLOCK - size;
    size = AT_MOST(below + size, SR_FRAME_BLOCK);
    managed->block_start = address - below;
    managed->frame_offset = below;
    managed->block_size =
        read_bytes(walk, managed->frame_block, address - below, (uint32_t)size) ? size : 0;
    return managed->block_size != 0;
}

/* Reads the first bytes of an interpreter's frame. False if they cannot be read. */
UNWIND_INLINE bool read_frame(struct sr_walk *walk, uint64_t address, uint8_t size)
{
    struct sr_managed *managed = &walk->managed;
    uint64_t offset = address - managed->block_start;

    if (offset >= managed->block_size || offset + size > managed->block_size)
        return sr_read_frames(walk->handle, address, size);
    managed->frame_offset = offset;
    return true;
}

/* Those bytes, for SR_FIELD(). */
UNWIND_INLINE const uint8_t *frame_fields(const struct sr_walk *walk)
{
    return walk->managed.frame_block + READ_ONCE(walk->managed.frame_offset) % SR_FRAME_BLOCK;
}

/* How many frames the list may have. */
UNWIND_INLINE uint32_t list_room(const struct sr_walk *walk)
{
    uint32_t left = sr_list_room(walk_config(walk)) - walk->managed.list.first;

    return left < walk_config(walk)->max_depth ? left : walk_config(walk)->max_depth;
}

UNWIND_INLINE uint64_t *list_word(struct sr_walk *walk, uint64_t index)
{
    return walk_word(walk, sr_lists_start(walk_config(walk)) + walk->managed.list.first + index);
}

UNWIND_INLINE uint64_t *anchor_word(struct sr_walk *walk, uint64_t index)
{
    return list_word(walk, sr_list_room(walk_config(walk)) + index);
}

/* Adds a frame, unless it is 0. False at the depth limit. */
UNWIND_INLINE bool add_to_list(struct sr_walk *walk, uint64_t frame)
{
    if (!frame)
        return true;
    if (walk->managed.list.count >= list_room(walk))
        return false;
    *list_word(walk, walk->managed.list.count++) = frame;
    return true;
}

/* Makes a group of the frames since the last one, if there are any. */
GLOBAL int sr_end_group(sr_handle handle, uint64_t anchor)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || walk->managed.list.count == walk->managed.grouped)
        return 0;

    struct sr_list *list = &walk->managed.list;

    *list_word(walk, list->count - 1) |= SR_MARK(walk->managed.current);
    *anchor_word(walk, list->groups++) = anchor;
    list->near_groups += !walk->managed.has_switched_stacks;
    walk->managed.grouped = list->count;
    return 0;
}

/* Whether a step may jump over native frames: they are hidden, and no other runtime is among them.
 */
UNWIND_INLINE bool may_skip_native(const struct sr_walk *walk)
{
    return walk->hides_native && walk->runtimes.count == 1;
}

/* Whether frames of a kind are wanted. A runtime's stubs go with the native frames. */
UNWIND_INLINE bool is_shown(const struct sr_walk *walk, uint8_t kind)
{
    return (kind != STACKRING_FRAME_JIT && kind != STACKRING_FRAME_NATIVE) ||
           !walk_config(walk)->hides_native;
}

enum {
    SR_NOT_OWN_CODE,
    SR_GENERATED_CODE,
};

/*
 * Whether an address is in the runtime's range of code, or in a mapping that it has claimed. Where
 * its file holds that code, the result is the native frame for the address, without flags.
 */
GLOBAL uint64_t sr_own_code(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return SR_NOT_OWN_CODE;

    struct sr_managed *managed = &walk->managed;
    struct sr_own_code *generated = &managed->own_code[0], *in_file = &managed->own_code[1];

    if (range_holds(&generated->range, address))
        return SR_GENERATED_CODE;
    if (!range_holds(&in_file->range, address)) {
        union sr_mapping mapping = find_mapping(walk, address);
        struct sr_range range = {mapping.start, mapping.end - mapping.start};

        if (mapping.module && range_holds(&managed->runtime.code, address))
            range = managed->runtime.code;
        else if (mapping.state != SR_MAPPING_RUNTIME || mapping.runtime != managed->current)
            return SR_NOT_OWN_CODE;
        if (!mapping.module) {
            generated->range = range;
            return SR_GENERATED_CODE;
        }
        *in_file =
            (struct sr_own_code){range, STACKRING_FRAME_OF(STACKRING_FRAME_NATIVE, mapping.module) |
                                            ((range.start - mapping.bias) & SR_MAX_ADDRESS)};
    }
    return in_file->frame + (address - in_file->range.start);
}

/* The current frame, from what sr_own_code() has given for a file's code; 0 if it is hidden. */
UNWIND_INLINE uint64_t native_frame(const struct sr_walk *walk, uint64_t own_code)
{
    if (!is_shown(walk, STACKRING_FRAME_NATIVE))
        return 0;
    return walk->state.frame.exact ? own_code | STACKRING_FRAME_EXACT : own_code + 1;
}

/* One of the current frame's registers. */
#define REGISTER(walk, name) (walk)->state.frame.registers.value[name]

/* The address that says whose code the current frame is in. */
UNWIND_INLINE uint64_t frame_address(const struct sr_walk *walk)
{
    return unwind_lookup_address(REGISTER(walk, UNWIND_PC), walk->state.frame.exact);
}

/* Before a step in the runtime's code: WALK_ON if it may be taken. */
UNWIND_INLINE int before_code_step(struct sr_walk *walk)
{
    walk->managed.frame = 0;
    /* Some steps leave no frame. */
    walk->managed.steps += !walk->managed.is_listing;
    return walk->managed.steps <= 2 * walk_config(walk)->max_depth + SR_STEPS_PER_PASS
               ? WALK_ON
               : STACKRING_END_DEPTH_LIMIT;
}

/* Drops the native frames so far, now that the stack is known to have managed ones. */
UNWIND_INLINE void start_hiding_native(struct sr_walk *walk)
{
    if (walk->hides_native)
        return;
    walk->hides_native = true;
    walk->words = walk->user_start + (uint32_t)walk->listed;
    walk->depth = 0;
}

/* After a step: writes the frame that it has left, if any. */
UNWIND_INLINE int after_code_step(struct sr_walk *walk, int outcome)
{
    if (outcome == WALK_DECLINED) {
        walk->managed.declined = frame_address(walk);
        return WALK_HAND_OVER;
    }
    if (!walk->managed.frame)
        return outcome;
    if (walk_config(walk)->hides_native)
        start_hiding_native(walk);

    uint64_t *word = next_word(walk);

    if (walk->depth >= walk_config(walk)->max_depth || !word)
        return STACKRING_END_DEPTH_LIMIT;
    *word = walk->managed.frame;
    walk->words++;
    walk->depth++;
    return outcome;
}

GLOBAL int sr_begin_job(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    struct sr_managed *managed = &walk->managed;

    managed->jobs++;
    managed->block_start = managed->block_size = managed->frame_offset = 0;
    managed->runtime = walk->runtimes.each[managed->current % SR_RUNTIMES];
    managed->own_code[0].range.size = managed->own_code[1].range.size = 0;
    load_layout(walk);
    walk->callee.frame = 0;
    if (managed->job == SR_JOB_LIST) {
        managed->list = (struct sr_list){managed->runtime.root, (uint32_t)walk->listed};
        managed->cursor = managed->lap = managed->laps = 0;
        managed->grouped = managed->has_switched_stacks = 0;
    }
    if (managed->job == SR_JOB_LIST || managed->job == SR_JOB_WITNESS)
        __builtin_memset(__builtin_assume_aligned(own_state(walk), 8), 0, sizeof managed->own[0]);
    return 0;
}

GLOBAL int sr_end_list(sr_handle handle, uint64_t outcome)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return WALK_ON;
    walk->managed.list.end = outcome == WALK_ON ? STACKRING_END_NO_PROGRESS : (uint16_t)outcome;
    sr_end_group(handle, SR_NO_ANCHOR);
    walk->lists[walk->managed.current % SR_RUNTIMES] = walk->managed.list;
    walk->listed += walk->managed.list.count;
    return WALK_ON;
}

/* Stands in for a step that a runtime does not have. */
#define NO_STEP(handle) STACKRING_END_COMPLETE

/* Defines sr_do_job() from a runtime's steps. It leaves the outcome for the native walker. */
#define DEFINE_JOBS(list_step, code_step, awaited_lock, witness)                                   \
    GLOBAL int sr_list_a_while(sr_handle handle)                                                   \
    {                                                                                              \
        OPAQUE(handle); /* The verifier wants even an unused argument to be passed. */             \
        return UNTIL_OUTCOME(list_step(handle));                                                   \
    }                                                                                              \
                                                                                                   \
    GLOBAL int sr_step_in_code(sr_handle handle)                                                   \
    {                                                                                              \
        struct sr_walk *walk = walk_of(handle);                                                    \
        int outcome = walk ? before_code_step(walk) : WALK_DEFER;                                  \
                                                                                                   \
        return walk && outcome == WALK_ON ? after_code_step(walk, code_step(handle)) : outcome;    \
    }                                                                                              \
                                                                                                   \
    GLOBAL int sr_walk_a_while(sr_handle handle)                                                   \
    {                                                                                              \
        return UNTIL_OUTCOME(sr_step_in_code(handle));                                             \
    }                                                                                              \
                                                                                                   \
    UNWIND_INLINE void sr_do_job(struct sr_walk *walk)                                             \
    {                                                                                              \
        sr_handle handle = walk->handle;                                                           \
        uint32_t job = walk->managed.job;                                                          \
        int outcome = WALK_ON;                                                                     \
                                                                                                   \
        sr_begin_job(handle);                                                                      \
        if (job == SR_JOB_LOCK)                                                                    \
            walk->managed.answer = awaited_lock(handle);                                           \
        if (job == SR_JOB_WITNESS)                                                                 \
            walk->managed.answer = witness(handle);                                                \
        if (job == SR_JOB_LIST)                                                                    \
            sr_end_list(handle, (uint64_t)UNTIL_OUTCOME(sr_list_a_while(handle)));                 \
        if (job == SR_JOB_FRAMES)                                                                  \
            outcome = UNTIL_OUTCOME(sr_walk_a_while(handle));                                      \
        walk->managed.outcome = outcome == WALK_HAND_OVER ? WALK_ON : (uint32_t)outcome;           \
    }
