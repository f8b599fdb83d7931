/* The host's side of bpf/walk/frames.h, and what stands in for the kernel's passes. */
#include "base/minmax.h"
#include "sampler/walk/platform.h"

#define WALK_ENV(walk) (&host_of(walk)->env)

#include "bpf/walk/frames.h"
#include "bpf/walk/jobs.h"

#include <stdlib.h>

/* A sample comes with all that is known of its thread. */
UNWIND_INLINE void find_goroutine(struct sr_walk *walk)
{
}

UNWIND_INLINE void find_stacks(struct sr_walk *walk)
{
}

UNWIND_INLINE int judge_sentinel(struct sr_walk *walk)
{
    struct host_walk *host = host_of(walk);
    int outcome = host->source->judge_sentinel(host->source, host);

    return outcome == WALK_RESTARTED ? restart_with_all_registers(walk) : outcome;
}

UNWIND_INLINE int step_in_jit_code(struct sr_walk *walk)
{
    struct host_walk *host = host_of(walk);

    return host->source->step_in_jit_code(host->source, host, walk->found.address) ? WALK_ON
                                                                                   : WALK_BY_TABLE;
}

bool stackring_walk_step_as_learnt(struct host_walk *host, union unwind_quick rule)
{
    return sr_step_as_learnt(&host->env, &ARCH, rule, &host->walk.state);
}

static bool read_stack(void *walk, uint64_t address, uint64_t *word)
{
    return stack_word(walk, address, word);
}

struct host_walk *stackring_walk_new(const struct sr_config *config, struct sr_answer_set *answers)
{
    size_t size = sizeof(struct host_walk) + sr_array_size(config);
    struct host_walk *host =
        aligned_alloc(_Alignof(struct host_walk), roundup(size, _Alignof(struct host_walk)));

    if (!host)
        return NULL;
    memset(host, 0, sizeof *host);
    host->config = *config;
    host->arch = UNWIND_NATIVE;
    host->answers = answers;
    host->walk.handle = (uintptr_t)&host->walk;
    return host;
}

void stackring_walk_start(struct host_walk *host, struct walk_source *source,
                          const struct sr_deferred *record)
{
    struct sr_walk *walk = &host->walk;

    host->source = source;
    host->env =
        (struct unwind_env){&host->arch, source->tables, source->table_words, read_stack, walk};
    walk->start = record->start;
    walk->sample.tid = record->sample.tid;
    walk->sample.time_ns = record->sample.time_ns;
    walk->state.thread = record->thread;
    walk->window.words_end = walk->runtimes.count = walk->listed = walk->user_start = 0;
    walk->fallback_rule = walk->label.size = 0;
    walk->managed.heap = SR_HEAP_AS_SAMPLED;
    /* The next sample may have other mappings, so its cache starts empty. */
    if (++walk->serial == 0) {
        memset(walk->cache, 0, sizeof walk->cache);
        walk->serial = 1;
    }
    memset(walk->lists, 0, sizeof walk->lists);
    sr_set_salts(walk, source->salt, &record->task);
}

void stackring_walk_add_runtime(struct host_walk *host, const struct sr_runtime *runtime,
                                const uint64_t *layout, runtime_walker *walker)
{
    size_t index = host->walk.runtimes.count++;

    host->walk.runtimes.each[index] = *runtime;
    host->runtimes[index].layout = layout;
    host->runtimes[index].walker = walker;
}

void stackring_walk_set_list(struct host_walk *host, size_t index, const struct sr_list *list,
                             const uint64_t *frames, const uint64_t *anchors)
{
    struct sr_walk *walk = &host->walk;
    uint64_t *own = walk->frames + sr_lists_start(&host->config) + walk->listed;

    for (size_t i = 0; i < list->count; i++)
        own[i] = (frames[i] & ~SR_MARKS) | (frames[i] & SR_MARKS ? SR_MARK(index) : 0);
    for (size_t i = 0; i < list->groups; i++)
        own[sr_list_room(&host->config) + i] = anchors[i];
    walk->lists[index] = *list;
    walk->lists[index].first = (uint32_t)walk->listed;
    walk->listed += list->count;
}

void stackring_walk_job(struct host_walk *host, size_t index, enum sr_job job)
{
    host->walk.managed.current = (uint32_t)index;
    host->walk.managed.job = job;
    host->runtimes[index].walker(&host->walk);
}

int stackring_walk_code(struct host_walk *host)
{
    stackring_walk_job(host, host->walk.managed.current, SR_JOB_FRAMES);
    return (int)host->walk.managed.outcome;
}

int stackring_walk_add_frame(struct host_walk *host, uint64_t frame)
{
    host->walk.managed.frame = frame;
    return after_code_step(&host->walk, WALK_ON);
}

/* There is no one to defer to, so the register that a rule needs is lost for good. */
static uint8_t end_of(int outcome)
{
    if (outcome == WALK_DEFER)
        return STACKRING_END_UNSUPPORTED_RULE;
    return outcome == WALK_ON ? STACKRING_END_DEPTH_LIMIT : (uint8_t)outcome;
}

uint8_t stackring_walk_frames(struct host_walk *host, uint32_t kernel_frames)
{
    /* Hidden frames do not count towards the depth, and a walk may start again. */
    const uint32_t most_steps = 4 * STACKRING_MAX_DEPTH;
    struct sr_walk *walk = &host->walk;

    walk->user_start = kernel_frames;

    int outcome = sr_begin_walk(walk->handle);

    for (uint32_t steps = 0; outcome == WALK_ON && steps < most_steps;) {
        outcome = sr_walk(walk->handle);
        steps += SR_STEPS_PER_PASS - walk->steps_left;
        if (outcome == WALK_HAND_OVER)
            outcome = host->source->hand_over(host->source, host);
    }
    return (uint8_t)sr_merge_lists(walk->handle, end_of(outcome));
}

uint8_t stackring_walk_to_classify(struct host_walk *host)
{
    struct sr_walk *walk = &host->walk;
    uint64_t listed = walk->listed;

    walk->user_start = walk->listed = 0;

    uint8_t end = end_of(sr_walk_to_classify(walk->handle));

    for (size_t i = 0; i < walk->words; i += walk->frames[i] & STACKRING_FRAME_WIDE ? 2 : 1)
        walk->frames[i] &= ~SR_MARKS;
    walk->listed = listed;
    return end;
}
