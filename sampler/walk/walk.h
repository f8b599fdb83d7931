/*
 * Runs the walk of bpf/walk/ in user space, on whatever source of stack, memory and mappings it is
 * given. The sampler's source is a deferred sample; a test's is a recording.
 */
#pragma once

#include "bpf/walk/state.h"
#include "sampler/common/memory.h"
#include "unwind/host.h"

struct host_walk;

/* The first member of what implements it. */
struct walk_source {
    struct memory *stack;  /* as it was sampled */
    struct memory *memory; /* all else */
    const uint64_t *tables;
    size_t table_words;
    uint64_t salt; /* of the table of answers */

    /* As find_mapping() in bpf/walk/platform.h, but it is never pending. It sets the walk's
     * `fallback_rule`. */
    union sr_mapping (*find_mapping)(struct walk_source *source, uint64_t address);
    /* As judge_sentinel() in frames.h. WALK_RESTARTED asks for a walk that keeps all registers. */
    int (*judge_sentinel)(struct walk_source *source, struct host_walk *host);
    /* Leaves the frame at an address that no file holds. If it cannot, nothing changes. */
    bool (*step_in_jit_code)(struct walk_source *source, struct host_walk *host, uint64_t address);
    /* The range of a function that the table of answers lacks. */
    uint64_t (*describe)(struct walk_source *source, const struct sr_function *function);
    /* Walks on through the code of the runtime `managed.current`, as stackring_walk_code() does. */
    int (*hand_over)(struct walk_source *source, struct host_walk *host);

    const uint64_t *vouchers; /* pairs of an address and its key, by address: see vouched_key() */
    size_t voucher_count;
};

typedef void runtime_walker(struct sr_walk *walk);

struct host_walk {
    struct sr_config config;
    struct sr_answer_set *answers;
    struct walk_source *source;
    struct unwind_arch arch;
    struct unwind_env env;
    struct {
        runtime_walker *walker; /* NULL for a runtime of which only the list is left */
        const uint64_t *layout;
    } runtimes[SR_RUNTIMES];
    struct sr_walk walk;
};

/* Release it with free(). NULL when out of memory. */
struct host_walk *stackring_walk_new(const struct sr_config *config, struct sr_answer_set *answers);

/* Forgets the last walk, and takes a sample's registers and thread. No runtime has been added yet.
 */
void stackring_walk_start(struct host_walk *host, struct walk_source *source,
                          const struct sr_deferred *record);

/* Up to SR_RUNTIMES times. */
void stackring_walk_add_runtime(struct host_walk *host, const struct sr_runtime *runtime,
                                const uint64_t *layout, runtime_walker *walker);

/* Gives a runtime the list that has been copied for it, whatever index it had then. */
void stackring_walk_set_list(struct host_walk *host, size_t index, const struct sr_list *list,
                             const uint64_t *frames, const uint64_t *anchors);

/* Has a runtime's walker do a job. The thread must be standing still for a list or a lock. */
void stackring_walk_job(struct host_walk *host, size_t index, enum sr_job job);

/* Has the runtime `managed.current` walk its code. Returns WALK_ON or how the stack ends. */
int stackring_walk_code(struct host_walk *host);

/* Writes a frame as a runtime's code step would. Returns WALK_ON, or the depth limit's end. */
int stackring_walk_add_frame(struct host_walk *host, uint64_t frame);

/* These two leave `walk.words` frames, from `walk.user_start` on, and return how the stack ends. */
uint8_t stackring_walk_frames(struct host_walk *host, uint32_t kernel_frames);
uint8_t stackring_walk_to_classify(struct host_walk *host);

/* Leaves a frame by a rule that has been learnt for its code. */
bool stackring_walk_step_as_learnt(struct host_walk *host, union unwind_quick rule);
