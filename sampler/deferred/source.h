/*
 * A deferred sample as the source of a walk. The stack is its copy, and never that of a thread
 * which may have moved on. Mappings are those of its own time.
 */
#pragma once

#include "sampler/deferred/deferred.h"

struct stack_reader {
    struct memory memory;
    const struct deferred_sample *sample;
    size_t recent; /* the block that was read last */
    bool ran_out;  /* the latest failure was outside what the kernel tried to copy */
};

struct sample_source {
    struct walk_source source;
    struct deferred *deferred;
    struct deferred_sample *sample;
    struct stack_reader stack;
    struct process_memory memory;
    bool is_early;      /* see early.c */
    bool has_read_heap; /* of a runtime that has a witness */
};

/* Starts the host's walk on the sample, with its process's runtimes and the lists that it has. */
void stackring_source_open(struct sample_source *source, struct deferred *deferred,
                           struct deferred_sample *sample);
void stackring_source_close(struct sample_source *source);

/* To be called before each walk through the code of a runtime that has a witness. */
void stackring_source_enter_heap(struct sample_source *source);

/* As stackring_walk_frames(). If the heap has changed meanwhile, it walks again without its names.
 */
uint8_t stackring_source_walk(struct sample_source *source, uint32_t kernel_frames);

/*
 * learn.c answers what a walk asks about a process's machine code: see enum sr_question. Each
 * answer is entered for the kernel, so that only the first sample to ask is deferred.
 *
 * A sentinel return address marks a root only if the callee's code has it where its unwind data
 * does.
 */
int stackring_learn_end(struct walk_source *source, struct host_walk *host);
bool stackring_learn_step(struct walk_source *source, struct host_walk *host, uint64_t address);

/* early.c: gives the frames that have been walked early, or else walks them now. */
int stackring_early_hand_over(struct walk_source *source, struct host_walk *host);
