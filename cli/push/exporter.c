#include "cli/push/exporter.h"

#include "cli/cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <time.h>

enum {
    FIRST_BACKOFF_MS = 500,
    LONGEST_BACKOFF_MS = 30000,
};

#define ALL_PROFILES UINT64_MAX

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* From here to the thread's function, the caller holds the lock. */
static struct export *take_oldest(struct exporter *exporter)
{
    struct export *export = STAILQ_FIRST(&exporter->queue);

    STAILQ_REMOVE_HEAD(&exporter->queue, link);
    exporter->queued -= export->size;
    return export;
}

/* Counts its samples, given how many of its profiles did not arrive, and frees it. */
static void settle(struct exporter *exporter, struct export *export, uint64_t rejected)
{
    uint64_t most = 0, least = 0;

    for (size_t i = 0; i < MIN(rejected, export->profiles); i++) {
        most += export->profile_samples[i];
        least += export->profile_samples[export->profiles - 1 - i];
    }
    exporter->counts.exported += export->samples - most;
    exporter->counts.dropped += most;
    exporter->counts.doubtful += most - least;
    free(export->body);
    free(export);
}

static void trim(struct exporter *exporter, size_t limit)
{
    while (exporter->queued > limit)
        settle(exporter, take_oldest(exporter), ALL_PROFILES);
}

/* When the next attempt is due. */
struct schedule {
    int64_t due_ms, backoff_ms;
    bool is_requested; /* by Retry-After */
    bool is_last_round;
};

/*
 * The collector may have come back during a long pause, so the end starts the attempts afresh. Only
 * a pause that the collector has asked for is kept, if there is time for it.
 */
static void begin_last_round(const struct exporter *exporter, struct schedule *schedule)
{
    if (!schedule->is_requested || schedule->due_ms >= exporter->deadline_ms)
        schedule->due_ms = 0;
    schedule->backoff_ms = FIRST_BACKOFF_MS;
    schedule->is_last_round = true;
}

/* Waits until there is a request to send, and it is due. False if the exporter has to end first. */
static bool wait_for_turn(struct exporter *exporter, struct schedule *schedule)
{
    for (;;) {
        if (exporter->deadline_ms != INT64_MAX && !schedule->is_last_round)
            begin_last_round(exporter, schedule);

        int64_t due_ms = schedule->due_ms, now = now_ms();
        struct timespec due = {due_ms / 1000, due_ms % 1000 * 1000000};

        if (schedule->is_last_round &&
            (!exporter->queued || MAX(due_ms, now) >= exporter->deadline_ms))
            return false;
        if (!exporter->queued)
            pthread_cond_wait(&exporter->changed, &exporter->lock);
        else if (now < due_ms)
            pthread_cond_clockwait(&exporter->changed, &exporter->lock, CLOCK_MONOTONIC, &due);
        else
            return true;
    }
}

static int is_past_deadline(void *argument)
{
    struct exporter *exporter = argument;

    pthread_mutex_lock(&exporter->lock);

    bool is_past = now_ms() >= exporter->deadline_ms;

    pthread_mutex_unlock(&exporter->lock);
    return is_past;
}

/* Jitter keeps a fleet from coming back all at once. */
static int64_t jittered(int64_t delay_ms)
{
    uint8_t chance = 0;

    getrandom(&chance, 1, GRND_NONBLOCK);
    return delay_ms / 2 + delay_ms * chance / 256;
}

/* A run of equal problems is said once. */
static void complain(const struct exporter *exporter, const struct answer *answer,
                     const struct answer *previous)
{
    static const char *const consequences[] = {[OUTCOME_ACCEPTED] = "",
                                               [OUTCOME_RETRY] = "; trying again",
                                               [OUTCOME_REJECTED] = "; the profile is dropped"};

    if (*answer->problem && strcmp(answer->problem, previous->problem) != 0)
        say("warning: pushing to %s: %s%s", exporter->settings->shown_url, answer->problem,
            consequences[answer->outcome]);
}

static void *keep_sending(void *argument)
{
    struct exporter *exporter = argument;
    struct answer previous = {0};
    struct schedule schedule = {.backoff_ms = FIRST_BACKOFF_MS};

    pthread_mutex_lock(&exporter->lock);
    while (wait_for_turn(exporter, &schedule)) {
        struct export *export = take_oldest(exporter);

        pthread_mutex_unlock(&exporter->lock);

        struct answer answer = request_post(exporter->curl, exporter->settings, export->body,
                                            export->size, is_past_deadline, exporter);

        complain(exporter, &answer, &previous);
        previous = answer;
        pthread_mutex_lock(&exporter->lock);
        if (answer.outcome == OUTCOME_RETRY) {
            STAILQ_INSERT_HEAD(&exporter->queue, export, link);
            exporter->queued += export->size;
            trim(exporter, exporter->limit);
            schedule.is_requested = answer.retry_after_ms;
            schedule.due_ms = now_ms() + (answer.retry_after_ms ?: jittered(schedule.backoff_ms));
            schedule.backoff_ms = MIN(2 * schedule.backoff_ms, LONGEST_BACKOFF_MS);
        } else {
            settle(exporter, export,
                   answer.outcome == OUTCOME_ACCEPTED ? (uint64_t)answer.rejected : ALL_PROFILES);
            schedule.backoff_ms = FIRST_BACKOFF_MS;
        }
    }
    trim(exporter, 0);
    pthread_mutex_unlock(&exporter->lock);
    return NULL;
}

bool exporter_start(struct exporter *exporter, const struct settings *settings, size_t limit)
{
    *exporter = (struct exporter){settings,
                                  limit,
                                  libcurl.easy_init(),
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .changed = PTHREAD_COND_INITIALIZER,
                                  .deadline_ms = INT64_MAX};
    STAILQ_INIT(&exporter->queue);
    if (exporter->curl &&
        (errno = pthread_create(&exporter->thread, NULL, keep_sending, exporter)) == 0)
        return true;
    say("cannot start the exporter: %m; raise ulimit -u");
    libcurl.easy_cleanup(exporter->curl);
    exporter->curl = NULL;
    return false;
}

static int compare_descending(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a < b) - (a > b);
}

/* `first` is the index of its first profile in the report. NULL when out of memory. */
static struct export *describe(const struct stackring_report *report,
                               const struct stackring_report_part *request, size_t first)
{
    size_t profiles = request->profiles;
    struct export *export = malloc(sizeof *export + profiles * sizeof *export->profile_samples);
    char *body = export ? malloc(request->size) : NULL;

    if (!body) {
        free(export);
        return NULL;
    }
    *export = (struct export){.body = memcpy(body, request->bytes, request->size),
                              .size = request->size,
                              .samples = request->samples,
                              .profiles = profiles};
    for (size_t i = 0; i < profiles; i++)
        export->profile_samples[i] = stackring_report_profile_samples(report, first + i);
    qsort(export->profile_samples, profiles, sizeof *export->profile_samples, compare_descending);
    return export;
}

static bool may_send(const struct exporter *exporter, const struct stackring_report_part *request,
                     size_t most)
{
    if (request->request_size > most)
        say("warning: one stack takes a request of %zu bytes, and is dropped; raise --request-size",
            request->request_size);
    else if (request->size > exporter->limit)
        say("warning: a request of %zu bytes is too large to wait, and is dropped; "
            "lower --request-size, or raise --queue-size",
            request->size);
    return request->request_size <= most && request->size <= exporter->limit;
}

struct export_counts exporter_add(struct exporter *exporter, const struct stackring_report *report,
                                  size_t most)
{
    const struct stackring_report_part *request;

    for (size_t i = 0, first = 0; (request = stackring_report_part(report, i)); i++) {
        struct export *export =
            may_send(exporter, request, most) ? describe(report, request, first) : NULL;

        first += request->profiles;
        pthread_mutex_lock(&exporter->lock);
        if (export) {
            STAILQ_INSERT_TAIL(&exporter->queue, export, link);
            exporter->queued += export->size;
            trim(exporter, exporter->limit);
        } else {
            exporter->counts.dropped += request->samples;
        }
        pthread_cond_signal(&exporter->changed);
        pthread_mutex_unlock(&exporter->lock);
    }
    pthread_mutex_lock(&exporter->lock);

    struct export_counts counts = exporter->counts;

    pthread_mutex_unlock(&exporter->lock);
    return counts;
}

struct export_counts exporter_finish(struct exporter *exporter, int64_t patience_ms)
{
    if (exporter->curl) {
        pthread_mutex_lock(&exporter->lock);
        exporter->deadline_ms = now_ms() + patience_ms;
        pthread_cond_signal(&exporter->changed);
        pthread_mutex_unlock(&exporter->lock);
        pthread_join(exporter->thread, NULL);
        libcurl.easy_cleanup(exporter->curl);
        exporter->curl = NULL;
    }
    return exporter->counts;
}
