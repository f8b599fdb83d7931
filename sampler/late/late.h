/* Finishes the samples that the kernel could not, from their registers and stack copies. */
#pragma once

#include "libring/stream/ring.h"
#include "sampler/late/copy.h"
#include "sampler/module/module.h"

typedef VECTOR(struct sr_block) block_vector;

struct late_sample {
    struct sr_late late;
    stack_copy blocks;
    struct process *process;
    struct cgroup *cgroup;       /* held */
    const struct module *awaits; /* whose table is being compiled */
};

struct late_samples {
    struct ring ring;
    struct map arriving; /* by lane, a block_vector: the blocks of the sample that comes next */
    VECTOR(struct late_sample *) parked;
    struct block_store store;
    stack_copy view; /* of the blocks that have just arrived */
    word_vector frames;
};

static inline size_t late_parked_bytes(const struct late_samples *late)
{
    return late->parked.count * sizeof(struct late_sample) + late->store.bytes;
}

int stackring_late_open(struct stackring_sampler *sampler, struct stackring_error *error);
void stackring_late_free(struct stackring_sampler *sampler);

/* Handles a bounded number of samples. Returns whether more are ready. */
bool stackring_late_work(struct stackring_sampler *sampler);

/* The time of the oldest parked sample, or UINT64_MAX. */
uint64_t stackring_late_oldest(const struct late_samples *late);

/*
 * walk.c: leaves the sample's frames in `frames`, and returns how the walk ended. It sets `awaits`
 * if it is worth walking again later.
 */
uint8_t stackring_late_walk(struct stackring_sampler *sampler, struct late_sample *sample);
