#include "sampler/progress.h"
#include "base/file.h"
#include "base/minmax.h"
#include "libring/symbolize/kernel.h"

#include <sys/utsname.h>
#include <time.h>

enum {
    MILLISECOND = 1000000,
    /* A walk's mark may still be in its CPU's store buffer; clocks are read without a lock. */
    MARGIN_NS = MILLISECOND,
    RETRY_NS = 2 * MILLISECOND,
    EXPIRY_NS = 1000 * MILLISECOND,
    BACK_OFF_NS = 1000 * MILLISECOND,
};

static uint64_t read_clocks(struct progress *progress)
{
    uint64_t now = stackring_programs_now(progress->programs);

    progress->timeline->wall_offset_ns = read_clock_ns(CLOCK_REALTIME) - now;
    return now;
}

bool stackring_progress_begin(struct progress *progress)
{
    struct encoder *encoder = &progress->output->encoder;
    uint64_t now = read_clocks(progress);
    struct stackring_header head = {
        .version = STACKRING_FORMAT_VERSION,
        .machine = UNWIND_NATIVE.machine,
        .time_ns = now,
        .wall_ns = now + progress->timeline->wall_offset_ns,
        .clock = CLOCK_MONOTONIC,
        .max_depth = progress->common->options.max_depth,
    };
    struct utsname system;
    char boot_id[BOOT_ID_SIZE];

    uname(&system);
    stackring_kernel_boot_id(boot_id);
    stackring_encode_head(encoder, STACKRING_RECORD_HEADER, &head, sizeof head);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_HOST, system.nodename);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_KERNEL_RELEASE, system.release);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_BOOT_ID, boot_id);
    return stackring_output_send(progress->output);
}

static bool is_urgent(const struct progress *progress)
{
    const struct timeline *timeline = progress->timeline;

    return timeline->is_stopped ||
           MAX(progress->flush_ns, timeline->awaited_ns) >= timeline->watermark_ns;
}

/* The time until the next periodic watermark. */
static uint64_t begin_period(struct progress *progress)
{
    struct sr_control *control = progress->programs->control;
    uint64_t latency_ns = (uint64_t)progress->common->options.latency_ms * MILLISECOND;

    if (!progress->may_back_off)
        return latency_ns;

    /*
     * On a busy machine some process has always just gone, so deferred frees can wait. But once the
     * tables have been short of room, the next one may need what those frees give back.
     */
    bool awaits_room = progress->modules->tables.sweep_ns && progress->timeline->frees.count;

    progress->timeline->is_backed_off = load_acquire(&control->is_quiet) && !awaits_room &&
                                        !progress->deferred->parked.count &&
                                        !control->watches_threads;
    store_release(&control->is_backed_off, progress->timeline->is_backed_off);
    store_release(&control->is_quiet, true);
    return progress->timeline->is_backed_off ? MAX(latency_ns, BACK_OFF_NS) : latency_ns;
}

bool stackring_progress_have_walks_ended(const struct progress *progress, uint64_t begun_by_ns)
{
    return stackring_programs_now(progress->programs) - MARGIN_NS > begun_by_ns &&
           stackring_events_oldest_walk_ns(progress->events) > begun_by_ns;
}

void stackring_progress_aim(struct progress *progress)
{
    uint64_t now = read_clocks(progress);

    if (progress->timeline->is_backed_off &&
        !load_acquire(&progress->programs->control->is_backed_off))
        progress->due_ns = 0;
    if (progress->horizon_ns || (now < progress->due_ns && !is_urgent(progress)))
        return;
    progress->is_due = now >= progress->due_ns;
    if (progress->is_due)
        progress->due_ns = now + begin_period(progress);

    stackring_processes_reap(progress->processes);
    stackring_targets_check(progress->targets);
    stackring_targets_audit(progress->targets);
    if (now >= progress->expiry_ns) {
        progress->expiry_ns = now + EXPIRY_NS;
        stackring_modules_expire(progress->modules);
        stackring_cgroups_expire(progress->cgroups);
    }

    now = stackring_programs_now(progress->programs);
    stackring_timeline_stamp(progress->timeline, now);

    progress->horizon_ns = MIN(progress->timeline->is_stopped ? now + 1 : now - MARGIN_NS,
                               stackring_events_oldest_walk_ns(progress->events));
    progress->horizon_position = ring_end(&progress->deferred->ring);
}

static void send_watermark(struct progress *progress, bool is_last)
{
    struct encoder *encoder = &progress->output->encoder;
    struct stackring_watermark head = {.time_ns = progress->timeline->watermark_ns,
                                       .wall_ns = progress->timeline->watermark_ns +
                                                  progress->timeline->wall_offset_ns};
    struct stackring_finish finish = {.time_ns = progress->timeline->watermark_ns};

    vector_for_each (event, &progress->events->all)
        stackring_event_send_counts(progress->events, *event);
    stackring_encode_head(encoder, STACKRING_RECORD_WATERMARK, &head, sizeof head);
    stackring_output_send(progress->output);
    if (is_last) {
        stackring_encode_head(encoder, STACKRING_RECORD_FINISH, &finish, sizeof finish);
        progress->is_finished = stackring_output_send(progress->output);
    }
}

void stackring_progress_advance(struct progress *progress)
{
    if (!progress->horizon_ns || progress->deferred->ring.position < progress->horizon_position)
        return;

    uint64_t oldest = stackring_deferred_oldest(progress->deferred);
    uint64_t watermark = MIN(progress->horizon_ns, oldest);
    bool is_last = progress->timeline->is_stopped && oldest == UINT64_MAX &&
                   progress->deferred->ring.position == ring_end(&progress->deferred->ring) &&
                   watermark > progress->flush_ns;

    /* Watermarks are not worth queueing for a reader that has stalled, unless one was asked for. */
    bool is_wanted =
        output_is_idle(progress->output) ||
        (progress->flush_ns >= progress->timeline->watermark_ns && watermark > progress->flush_ns);

    progress->horizon_ns = 0;
    /* A parked sample holds it back. It is repeated all the same, as it wakes the reader. */
    if (watermark <= progress->timeline->watermark_ns && !is_last && !progress->is_due)
        return;
    progress->is_due = false;
    progress->timeline->watermark_ns = MAX(watermark, progress->timeline->watermark_ns);
    stackring_timeline_free(progress->timeline);
    stackring_events_retire(progress->events, false);
    if (is_wanted || is_last)
        send_watermark(progress, is_last);
}

uint64_t stackring_progress_delay_ns(const struct progress *progress)
{
    uint64_t now = progress->timeline->synced_ns;

    if (!output_is_idle(progress->output))
        return RETRY_NS;
    if (progress->is_finished)
        return 0;
    if (is_urgent(progress) || progress->horizon_ns || progress->due_ns <= now)
        return RETRY_NS;
    return progress->due_ns - now;
}
