/* Takes the sample of a wait that is going on, without stopping or signalling its thread. */
#include "base/file.h"
#include "base/minmax.h"
#include "sampler/wait/waits.h"

#include <bpf/bpf.h>

struct adopting {
    struct events *events;
    struct event *event;
    const struct listed_wait *listed;
    bool is_last;
    struct deferred_sample sample;
    struct process_memory memory;
    byte_vector blocks;
};

static const struct sr_sleeper *describe(struct events *events, const struct event *event,
                                         int directory, uint64_t since_ns, uint32_t former_target)
{
    int program = bpf_program__fd(walker_program(&event->walker, PROGRAM(sr_on_describe)));
    struct sr_sleeper *sleeper = memset(events->programs->staging.start, 0, sizeof *sleeper);

    return stackring_program_run(program, (uint64_t)directory, since_ns, former_target) == true
               ? sleeper
               : NULL;
}

const struct sr_sleeper *stackring_thread_describe(struct events *events, const struct event *event,
                                                   int directory, uint64_t since_ns)
{
    return describe(events, event, directory, since_ns, 0);
}

static void add_word(struct sr_deferred *record, uint16_t type, uint64_t word)
{
    struct stackring_attribute head = {.type = type, .size = sizeof word};

    memcpy(&record->attributes[record->attribute_words++], &head, sizeof head);
    record->attributes[record->attribute_words++] = word;
}

/*
 * The kernel has described one of the process's threads. The goroutine's own registers are in its
 * wait.
 */
static void move_to_goroutine(struct adopting *adopting)
{
    const struct sr_wait *wait = &adopting->listed->wait;
    struct unwind_frame *frame = &adopting->sample.record.start.frame;
    uint64_t top =
        memory_number(&adopting->memory.memory, wait->goroutine + SR_G_STACK_HIGH, sizeof top);

    *frame = (struct unwind_frame){.exact = true, .interrupted = true};
    frame->registers.value[UNWIND_PC] = wait->pc;
    frame->registers.value[UNWIND_NATIVE.sp] = top - wait->sp;
    frame->registers.known = UNWIND_BIT(UNWIND_PC) | UNWIND_BIT(UNWIND_NATIVE.sp);
}

/* For a sample that has to be parked, as the kernel's copy_stacks() does. */
static void copy_stack(struct adopting *adopting)
{
    const uint64_t margin = 256, most = adopting->events->common->options.snapshot_size;
    struct deferred_sample *sample = &adopting->sample;
    uint64_t sp = sample->record.start.frame.registers.value[UNWIND_NATIVE.sp], at = sp - margin;
    uint64_t top = unwind_stack_top(&sample->record.thread, sp);
    uint64_t end = top ? MIN(top + margin, at + most) : at + most / 8;
    struct sr_block block = {0};

    sample->record.copied_start = at;
    for (; at < end; at += block.size) {
        block.address = at;
        block.size = MIN(end, (at | (SR_BLOCK - 1)) + 1) - at;
        if (memory_read(&adopting->memory.memory, at, block.bytes, block.size))
            allocated(adopting->events->common,
                      vector_append(&adopting->blocks, &block, block_span(&block)));
        else if (at >= sp)
            break;
    }
    sample->record.copied_end = at;
    for (size_t offset = 0; offset < adopting->blocks.count;) {
        const struct sr_block *kept = (const void *)(adopting->blocks.items + offset);

        allocated(adopting->events->common, vector_push(&sample->blocks, kept));
        offset += block_span(kept);
    }
}

/*
 * The kernel ends a wait in sr_threads first, and then tries to delete its key from sr_adopted. So
 * if the wait is still there after the key is, or the key has gone, the kernel sends the
 * completion. The first also shows that the stack has stood still while it was read.
 */
static bool claim(const struct adopting *adopting, uint64_t pair_key)
{
    const struct walker *walker = &adopting->event->walker;
    int adopted = WALKER_MAP(walker, sr_adopted);
    union sr_thread now;

    if (bpf_map_update_elem(adopted, &pair_key, &(uint8_t){0}, BPF_NOEXIST) != 0)
        return false;
    return (bpf_map_lookup_elem(WALKER_MAP(walker, sr_threads), &adopting->listed->key, &now) ==
                0 &&
            now.wait.since_ns == adopting->listed->wait.since_ns) ||
           bpf_map_delete_elem(adopted, &pair_key) != 0;
}

static bool has_user_stack(const struct sr_deferred *record)
{
    return record->sample.end == STACKRING_END_COMPLETE &&
           !(record->sample.flags & STACKRING_SAMPLE_NO_USER_CONTEXT);
}

static bool is_stack_readable(struct adopting *adopting)
{
    uint64_t sp = adopting->sample.record.start.frame.registers.value[UNWIND_NATIVE.sp];

    return memory_read(&adopting->memory.memory, sp, &(uint8_t){0}, 1);
}

static enum adoption take_sample(struct adopting *adopting)
{
    struct events *events = adopting->events;
    const struct sr_wait *wait = &adopting->listed->wait;
    struct deferred_sample *sample = &adopting->sample;
    struct sr_deferred *record = &sample->record;
    uint64_t pair_key = sr_adoption_key(adopting->listed->key, wait->since_ns), lock = 0;

    if (!stackring_deferred_identify(events->deferred, sample))
        return ADOPTION_LATER;
    adopting->memory.process = sample->process;
    if (wait->waiter == SR_WAITER_GOROUTINE)
        move_to_goroutine(adopting);
    if (has_user_stack(record) && !adopting->is_last) {
        if (!is_stack_readable(adopting) &&
            (record->wait_kind || adopting->event->walker.settings->can_resume))
            return ADOPTION_DECLINED;
        if (!stackring_runtimes_are_ready(sample->process))
            return ADOPTION_LATER;
    }
    if (has_user_stack(record)) {
        stackring_deferred_copy_lists(events->deferred, sample);
        lock = record->wait_kind ? stackring_deferred_awaited_lock(events->deferred, sample) : 0;
    }
    if (has_user_stack(record) && wait->waiter == SR_WAITER_THREAD)
        allocated(events->common, stackring_thread_context_fetch(sample->process, record,
                                                                 sample->live, &sample->context));
    if (lock)
        record->wait_kind = SR_WAIT_CONTENDED;

    uint8_t end = stackring_deferred_walk(events->deferred, sample);

    if (record->wait_kind == SR_WAIT_IDLE)
        return ADOPTION_IDLE;
    if (sample->awaits && !adopting->is_last)
        return ADOPTION_LATER;
    if (sample->awaits)
        copy_stack(adopting);
    if (!claim(adopting, pair_key))
        return ADOPTION_DECLINED;
    add_word(record, STACKRING_ATTRIBUTE_PAIR_KEY, pair_key);
    add_word(record, STACKRING_ATTRIBUTE_SINCE, wait->since_ns);
    if (record->wait_kind)
        add_word(record, STACKRING_ATTRIBUTE_ADDRESS, lock ?: wait->address);
    stackring_deferred_finish(events->deferred, sample, end);
    stackring_timeline_rouse(events->timeline);
    return ADOPTION_DONE;
}

static void fill_in(struct adopting *adopting, const struct sr_sleeper *sleeper)
{
    const struct sr_wait *wait = &adopting->listed->wait;
    struct sr_deferred *record = &adopting->sample.record;

    *record = sleeper->record;
    record->is_uncounted = true;
    record->sample.event = adopting->event->id;
    record->sample.time_ns = adopting->events->timeline->synced_ns;
    record->sample.cpu = wait->cpu;
    record->sample.flags |=
        STACKRING_SAMPLE_OPEN | (wait->is_preempted ? STACKRING_SAMPLE_PREEMPTED : 0);
    record->futex = wait->futex;
    if (adopting->event->walker.config.classifies_waits)
        record->wait_kind = wait->waiter == SR_WAITER_THREAD && !(wait->futex & SR_FUTEX_INHERITING)
                                ? SR_WAIT_UNKNOWN
                                : SR_WAIT_CONTENDED;
}

static enum adoption adopt_from(struct adopting *adopting, int directory)
{
    const struct sr_wait *wait = &adopting->listed->wait;
    const struct target *target = map_get(&adopting->events->targets->by_id, wait->target);
    bool has_left = target && !target_is_chosen(target, event_targets(adopting->event));
    const struct sr_sleeper *sleeper = describe(adopting->events, adopting->event, directory, 0,
                                                has_left && adopting->is_last ? wait->target : 0);
    bool is_lock = adopting->event->walker.config.classifies_waits;

    if (!sleeper)
        return ADOPTION_STALE;
    if (wait->waiter == SR_WAITER_THREAD && is_lock && sleeper->futex_address != wait->address)
        return ADOPTION_STALE;
    if (wait->waiter == SR_WAITER_THREAD && sleeper->is_running)
        return ADOPTION_LATER;
    fill_in(adopting, sleeper);
    if (!is_lock)
        stackring_kernel_stack_read(adopting->events, directory, &adopting->sample.record);
    return take_sample(adopting);
}

enum adoption stackring_wait_adopt(struct events *events, struct event *event,
                                   const struct listed_wait *listed, bool is_last)
{
    struct adopting adopting = {events, event, listed, is_last,
                                .memory = stackring_memory_of(events->processes, NULL)};
    const struct sr_wait *wait = &listed->wait;
    int directory = stackring_thread_open(events->processes, wait->pid, wait->tid);

    /* The thread that a goroutine last ran on may have exited. */
    if (directory < 0 && wait->waiter == SR_WAITER_GOROUTINE)
        directory = stackring_thread_open(events->processes, wait->pid, wait->pid);
    /* /proc may also hide it. */
    if (directory < 0)
        return stackring_waiter_has_gone(wait) ? ADOPTION_STALE : ADOPTION_DECLINED;
    adopting.sample.live = &adopting.memory.memory;

    enum adoption outcome = adopt_from(&adopting, directory);

    stackring_deferred_forget(events->deferred, &adopting.sample);
    stackring_memory_close(&adopting.memory);
    vector_free(&adopting.sample.blocks);
    vector_free(&adopting.blocks);
    close(directory);
    return outcome;
}

bool stackring_thread_sample_between_ticks(struct events *events, struct event *event,
                                           const struct listed_wait *listed, uint64_t weight)
{
    const struct sr_wait *wait = &listed->wait;
    struct adopting adopting = {events, event, listed};
    struct deferred_sample *sample = &adopting.sample;
    int directory = stackring_thread_open(events->processes, wait->pid, wait->tid);
    const struct sr_sleeper *sleeper =
        directory < 0 ? NULL : describe(events, event, directory, 0, wait->target);

    close_fd(&directory);
    if (!sleeper)
        return false;
    fill_in(&adopting, sleeper);
    sample->record.sample.flags = SR_BETWEEN_TICKS;
    sample->record.sample.end = STACKRING_END_COMPLETE;
    sample->record.sample.weight = weight;

    bool is_identified = stackring_deferred_identify(events->deferred, sample);

    if (is_identified) {
        stackring_deferred_finish(events->deferred, sample,
                                  stackring_deferred_walk(events->deferred, sample));
        stackring_timeline_rouse(events->timeline);
    }
    stackring_deferred_forget(events->deferred, sample);
    return is_identified;
}
