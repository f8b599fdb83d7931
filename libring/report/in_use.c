/* Takes a held sample out of the profile again when it is released. */
#include "libring/report/format.h"
#include "libring/stream/join.h"

/* The half of a pair that has come first. */
struct held {
    bool is_released;
    uint8_t end;
    uint32_t row;
    uint64_t weight, time_ns;
    uint64_t process;  /* its identity */
    struct held *next; /* of that process, once its stream has ended */
};

static bool keep(struct stackring_report *report, uint64_t pair, struct held held)
{
    struct held *copy = malloc(sizeof *copy);

    if (copy && map_put(&report->in_use.held, pair, copy)) {
        *copy = held;
        return true;
    }
    free(copy);
    return false;
}

static void take_out(struct stackring_report *report, uint32_t row, uint64_t weight, uint8_t end)
{
    report->profile.counts.items[row]--;
    report->profile.weights.items[row] -= weight;
    report->coverage.samples--;
    report->coverage.ends[end]--;
}

/* The same in each capture that has the process, which its key need not be. */
static uint64_t identity_of(const struct stackring_process *process)
{
    return process ? map_mix(process->start_ns) ^ process->pid : 0;
}

static void free_list(void *list)
{
    for (struct held *held = list, *next; held; held = next) {
        next = held->next;
        free(held);
    }
}

/* A capture starts with all the blocks that its processes hold, and so replaces earlier ones. */
static void supersede(struct stackring_report *report, const struct stackring_process *process)
{
    struct held *list = stackring_map_remove(&report->in_use.earlier, identity_of(process));

    for (const struct held *held = list; held; held = held->next)
        take_out(report, held->row, held->weight, held->end);
    free_list(list);
}

bool stackring_in_use_end_stream(struct stackring_report *report)
{
    struct in_use *in_use = &report->in_use;
    bool fits = true;

    map_for_each (entry, &in_use->held) {
        struct held *held = entry->value;

        held->next = map_get(&in_use->earlier, held->process);
        fits = fits && (held->is_released || map_put(&in_use->earlier, held->process, held));
        if (held->is_released || !fits)
            free(held);
    }
    stackring_map_free(&in_use->held, NULL);
    in_use->early.count = 0;
    return fits;
}

void stackring_in_use_free(struct in_use *in_use)
{
    stackring_map_free(&in_use->held, free);
    stackring_map_free(&in_use->earlier, free_list);
    vector_free(&in_use->early);
}

bool stackring_in_use_hold(struct stackring_report *report, const struct stackring_sample *sample)
{
    const struct stackring_reader *reader = (report->whole ?: report)->reader;
    uint64_t pair, process = identity_of(stackring_reader_process(reader, sample->process));

    if (!stackring_sample_pair(sample, &pair))
        return true;

    struct held *other = stackring_map_remove(&report->in_use.held, pair);
    bool is_released = other && other->is_released;

    free(other);
    if (is_released)
        take_out(report, report->profile.last_row, sample->weight, sample->end);
    return is_released || keep(report, pair,
                               (struct held){false, sample->end, report->profile.last_row,
                                             sample->weight, .process = process});
}

/* By a watermark, the sample of an earlier release has come, or has been lost or filtered out. */
static void drop_stale(struct stackring_report *report, uint64_t watermark_ns)
{
    size_t kept = 0;

    vector_for_each (pair, &report->in_use.early) {
        const struct held *held = map_get(&report->in_use.held, *pair);

        if (held && held->time_ns >= watermark_ns)
            report->in_use.early.items[kept++] = *pair;
        else if (held && held->is_released)
            free(stackring_map_remove(&report->in_use.held, *pair));
    }
    report->in_use.early.count = kept;
}

bool stackring_in_use_note(struct stackring_report *report, const struct stackring_record *record)
{
    const struct stackring_report *whole = report->whole ?: report;
    const struct stackring_release *release = (const void *)record;

    if (record->type == STACKRING_RECORD_PROCESS && !whole->stream.is_too_late)
        supersede(report, (const void *)record);
    if (record->type == STACKRING_RECORD_WATERMARK)
        drop_stale(report, ((const struct stackring_watermark *)record)->time_ns);
    if (record->type != STACKRING_RECORD_RELEASE ||
        release->time_ns + whole->stream.shift_ns >= stackring_report_until(whole))
        return true;

    uint64_t pair = pair_of(release->event, release->pair_key);
    struct held *held = stackring_map_remove(&report->in_use.held, pair);
    bool is_early = !held || held->is_released;

    if (!is_early)
        take_out(report, held->row, held->weight, held->end);
    free(held);
    return !is_early || (keep(report, pair, (struct held){true, .time_ns = release->time_ns}) &&
                         vector_push(&report->in_use.early, pair));
}
