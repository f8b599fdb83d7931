/*
 * Frames in a runtime's code make sense only with the live process, and a sample may wait for a
 * table for longer than that lasts: objects move, and programs exit. So when a sample is parked, it
 * is walked early, by frame pointers where a table is missing. Only the stretches of a runtime's
 * code are kept. The true walk takes one of them if it gets to the same frame.
 */
#include "sampler/deferred/source.h"

/* Its frames follow it. */
struct stretch {
    uint64_t pc, fp;
    uint64_t frames;
    uint64_t caller_pc, caller_sp, caller_fp;
};

enum {
    STRETCH_WORDS = sizeof(struct stretch) / 8
};

/* Code that was on a stack is not replaced at once, but nothing else vouches for it. */
static bool is_code_current(struct sample_source *source, const struct sr_runtime *runtime)
{
    const uint64_t oldest_ns = 5000000000;

    return source->deferred->timeline->synced_ns <=
               source->sample->record.sample.time_ns + oldest_ns &&
           memory_read(source->source.memory, runtime->root, &(uint8_t){0}, 1);
}

static int repeat(struct host_walk *host, const struct stretch *stretch)
{
    const uint64_t *frames = (const uint64_t *)(stretch + 1);

    for (size_t i = 0; i < stretch->frames; i++)
        if (stackring_walk_add_frame(host, frames[i]) != WALK_ON)
            return STACKRING_END_DEPTH_LIMIT;
    host->walk.state.frame.guessed = false;
    unwind_quick_arrive(&host->arch, &host->walk.state.frame, stretch->caller_pc,
                        stretch->caller_sp, stretch->caller_fp);
    return WALK_ON;
}

static int walk_and_keep(struct sample_source *source, struct host_walk *host)
{
    struct sr_walk *walk = &host->walk;
    const uint64_t *registers = walk->state.frame.registers.value;
    struct stretch stretch = {registers[UNWIND_PC], registers[host->arch.fp]};
    word_vector *early = &source->sample->early;
    uint32_t first = walk->words, hid_native = walk->hides_native;
    int outcome = stackring_walk_code(host);

    /* The first frame that is kept replaces those that are hidden. */
    first = walk->hides_native == hid_native ? first : walk->user_start + (uint32_t)walk->listed;
    stretch.frames = walk->words - first;
    stretch.caller_pc = registers[UNWIND_PC];
    stretch.caller_sp = registers[host->arch.sp];
    stretch.caller_fp = registers[host->arch.fp];
    if (outcome == WALK_ON && stretch.frames &&
        allocated(source->deferred->common,
                  vector_reserve(early, STRETCH_WORDS + stretch.frames))) {
        memcpy(early->items + early->count, &stretch, sizeof stretch);
        memcpy(early->items + early->count + STRETCH_WORDS, walk->frames + first,
               8 * stretch.frames);
        early->count += STRETCH_WORDS + stretch.frames;
    }
    return outcome;
}

int stackring_early_hand_over(struct walk_source *base, struct host_walk *host)
{
    struct sample_source *source = (struct sample_source *)base;
    const uint64_t *registers = host->walk.state.frame.registers.value;
    const struct sr_runtime *runtime = &host->walk.runtimes.each[host->walk.managed.current];
    const word_vector *early = &source->sample->early;

    /* All that its step needs has come with the sample. */
    if (runtime->flags & SR_RUNTIME_REACHES_LIST)
        return stackring_walk_code(host);
    for (size_t at = 0; at < early->count;) {
        const struct stretch *stretch = (const void *)(early->items + at);

        if (stretch->pc == registers[UNWIND_PC] && stretch->fp == registers[host->arch.fp])
            return repeat(host, stretch);
        at += STRETCH_WORDS + stretch->frames;
    }
    if (!is_code_current(source, runtime))
        return STACKRING_END_RUNTIME_NOT_READY;
    if (runtime->flags & SR_RUNTIME_HAS_WITNESS)
        stackring_source_enter_heap(source);
    return source->is_early ? walk_and_keep(source, host) : stackring_walk_code(host);
}

void stackring_deferred_walk_early(struct deferred *deferred, struct deferred_sample *sample)
{
    const struct process *process = sample->process;
    struct sample_source source;
    bool has_code = false;

    for (size_t i = 0; i < process->runtime_count; i++)
        has_code |= !(process->runtimes[i]->shared.flags &
                      (SR_RUNTIME_INTERPRETS | SR_RUNTIME_REACHES_LIST));
    if (!has_code || sample->record.is_walked)
        return;
    stackring_source_open(&source, deferred, sample);
    source.is_early = true;
    stackring_source_walk(&source, 0);
    stackring_source_close(&source);
}
