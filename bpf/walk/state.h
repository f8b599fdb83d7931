/* The memory of one walk. Each page that a walk touches is likely to miss the TLB. */
#pragma once

#include "bpf/contract/answers.h"
#include "bpf/contract/config.h"
#include "bpf/contract/records.h"
#include "bpf/contract/snapshot.h"
#include "unwind/table.h"

enum {
    SR_WINDOW = 2 * SR_BLOCK,
    SR_CACHE_ENTRIES = 4096,
    SR_CACHE_HINTS = 2 * SR_CACHE_ENTRIES,
    SR_MEMOS = 32,
    SR_RECENT_ANSWERS = 256,
    SR_FRAME_BLOCK = 1024,
    SR_DIGEST_CHUNK = 1024,
    SR_DIGEST_STRIDE = 32,
    SR_THREAD_HINTS = 256,
    SR_OWN_WORDS = 27,
    SR_OTHER_STACKS = 4,
};

/* Stands for a walk where no pointer may be passed. */
typedef uint64_t sr_handle;

/* The outcome of a step is an enum stackring_end, or one of these. */
enum {
    WALK_ON = 0x100,
    WALK_DEFER,     /* only the sampler can finish this walk */
    WALK_HAND_OVER, /* between the native walker and that of the runtime `managed.current` */
    WALK_RESTARTED, /* within a step: the walk is back at the leaf */
    WALK_BY_TABLE,  /* within a step: the table's rule is yet to be run */
    WALK_DECLINED,  /* from a code step: the native walker is to leave this frame after all */
};

/* What a runtime's walker is to do. */
enum sr_job {
    SR_JOB_LOCK,    /* say which of the runtime's locks the thread waits for */
    SR_JOB_LIST,    /* copy its list */
    SR_JOB_FRAMES,  /* walk on, for as long as the frames are in its code */
    SR_JOB_WITNESS, /* hash the functions on the stack: see contract/runtime.h */
};

/* How the process's memory stands to the stack that is walked. */
enum sr_heap {
    SR_HEAP_AS_SAMPLED,
    SR_HEAP_LATER,
    SR_HEAP_CHANGED, /* it may have other functions where the frames point */
};

/* The part of the stack that was read last. One read serves dozens of frames. */
struct sr_window {
    uint64_t start;
    uint64_t words_end; /* a word at a lower offset than this is whole */
};

/* What is known of an address: its rule and its frame. */
struct sr_cache_entry {
    uint64_t address;
    uint32_t serial, rule;
    union unwind_quick quick;
    uint64_t frame;
};

/* The mapping of the address that was looked up last. */
struct sr_code {
    uint64_t serial; /* of the mapping snapshot; 0 unless the mapping has a table */
    union sr_mapping mapping;
    union unwind_table_header header;
};

/* The frame that the walk has just left by a table's rule. Its registers are the state's `before`.
 */
struct sr_callee {
    uint64_t frame; /* for its look-up address; 0 if the last step was of another sort */
    uint64_t was_interrupted;
};

/* A merge of one list. The numbers are indexes into the walk's array. */
struct sr_merge {
    uint64_t mark;
    uint32_t write, read, native_end, next, list_end;
    uint32_t counted; /* how far the native marks have been counted */
    uint32_t room;    /* in frames */
    int32_t surplus;  /* of groups over marks */
    uint32_t is_in_group;
};

/* A merge of two runs of groups within one list: see reached_list.h. */
struct sr_interleaving {
    uint32_t copied, written, groups_written;
    uint32_t frame[2], group[2]; /* the next of the earlier run, and of the later */
    uint32_t side, is_in_group;
};

/* Within one job an address keeps its meaning, so recursion and shared strings cost no reads. */
struct sr_memo {
    uint64_t job, first, second, value;
};

struct sr_recent {
    uint64_t key, value;
};

struct sr_text_memo {
    uint64_t job, object, digest;
    struct sr_text text;
};

/* A mapping, as far as it has a runtime's code: see sr_own_code(). */
struct sr_own_code {
    struct sr_range range;
    uint64_t frame; /* for its first address; 0 if no file holds it */
};

/* The part of a walk that the runtimes' walkers use. */
struct sr_managed {
    uint32_t current, job; /* the index of a runtime, and an enum sr_job */
    uint32_t outcome;
    uint32_t steps;                 /* in the code of all runtimes */
    uint32_t heap;                  /* an enum sr_heap */
    uint64_t answer;                /* of SR_JOB_LOCK or SR_JOB_WITNESS */
    uint64_t voucher;               /* the key that is being sent: see vouch_for_code() */
    uint64_t declined;              /* the address at which a step has last said WALK_DECLINED */
    uint64_t offered;               /* see sr_offer_unknown_code() */
    struct sr_own_code own_code[2]; /* the last that this job has found without a file, and with */
    uint64_t salts[2];
    uint64_t jobs; /* counts them, so that no memo outlives its own */
    struct sr_runtime runtime;
    uint64_t layout[SR_LAYOUT_WORDS];
    uint64_t own[SR_RUNTIMES][SR_OWN_WORDS];
    struct sr_range other_stacks[SR_OTHER_STACKS]; /* see copy_with_stack() */

    /* The list that is being copied. */
    struct sr_list list;
    uint64_t cursor, lap, laps;
    uint32_t grouped, has_switched_stacks;
    uint64_t is_listing; /* within a code step: see reached_list.h */
    struct sr_interleaving interleaving;

    /* The function that is being looked up, and the frame that a step leaves. */
    struct sr_function function;
    uint64_t shortcut, digest, text_left, frame;
    uint32_t is_unreadable, is_too_large;

    /* A stretch of the interpreter's frames, and where in it the one that was read last is. */
    uint64_t block_start, block_size, frame_offset;
    _Alignas(8) uint8_t frame_block[SR_FRAME_BLOCK + SR_OBJECT_SIZE];

    /* Copies of the runtime's objects. `head` has `head_size` bytes from `head_address`. */
    uint64_t head_address, head_size;
    uint8_t code_object[SR_OBJECT_SIZE];
    uint8_t head[SR_OBJECT_SIZE + SR_DIGEST_CHUNK + SR_DIGEST_STRIDE];
    uint8_t large_object[SR_LARGE_OBJECT_SIZE + 8];

    struct sr_memo memos[SR_MEMOS];
    struct sr_text_memo text_memos[SR_MEMOS / 2];
    struct sr_recent recent[SR_RECENT_ANSWERS];
    uint64_t thread_hints[SR_THREAD_HINTS];
};

struct sr_walk {
    sr_handle handle;
    struct unwind_state state;
    struct sr_window window;
    struct sr_cache_entry found; /* for the frame that is being left */
    uint64_t bias;               /* of its mapping, if its frame is wide */
    struct sr_code code;
    struct sr_callee callee;
    uint32_t serial, fallback_rule; /* of the mapping snapshot */
    uint32_t words, user_start, depth, steps_left, returns_used;
    uint32_t keeps_all_registers; /* a rule has needed one that the quick form drops */
    uint32_t hides_native, hides_from_start;
    uint32_t is_short;            /* see sr_walk_to_classify() */
    uint64_t cache_end, cache_at; /* the newest entry, and the one that the walk used last */
    uint64_t run_length, run_limit;
    uint64_t anchor;     /* the lowest of those that the walk has yet to pass */
    uint64_t blocked_at; /* where it met what only the sampler knows, or 0 */
    uint64_t untracked;  /* see the function of that name */
    struct sr_start start;
    uint64_t listed; /* the frames of all lists, for which the native frames leave a gap */
    struct sr_runtimes runtimes;
    struct sr_list lists[SR_RUNTIMES];
    struct sr_merge merge;
    struct sr_label label;
    _Alignas(64) uint8_t stack[SR_WINDOW + 8];
    struct sr_managed managed;
    uint16_t cache_hints[SR_CACHE_HINTS];
    _Alignas(64) struct sr_cache_entry cache[SR_CACHE_ENTRIES];
    struct stackring_sample sample; /* the kernel sends it and the frames as one record */
    uint64_t frames[];              /* see contract/config.h */
};

/*
 * The owner is the user and the cgroup. So forked workers and later runs share what is known, and
 * no process can choose the names of a stranger's.
 */
UNWIND_INLINE void sr_set_salts(struct sr_walk *walk, uint64_t salt, const struct sr_task *task)
{
    walk->managed.salts[SR_IN_PROCESS] =
        sr_mix(sr_mix(sr_mix(salt, task->pid), task->start_time), task->exec_id);
    walk->managed.salts[SR_SHARED] = sr_mix(sr_mix(~salt, task->uid), task->cgroup);
}
