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
    MAX_REQUEST = 64 << 20,
};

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

static void settle(struct export *export, uint64_t *count)
{
    *count += export->samples;
    free(export->body);
    free(export);
}

static void trim(struct exporter *exporter, size_t limit)
{
    while (exporter->queued > limit)
        settle(take_oldest(exporter), &exporter->counts.dropped);
}

/* False if the exporter would have to end first. */
static bool wait_until(struct exporter *exporter, int64_t time_ms)
{
    struct timespec until = {time_ms / 1000, time_ms % 1000 * 1000000};

    while (time_ms < exporter->deadline_ms && now_ms() < time_ms)
        pthread_cond_clockwait(&exporter->changed, &exporter->lock, CLOCK_MONOTONIC, &until);
    return time_ms < exporter->deadline_ms;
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

/* A run of equal complaints is said once. */
static void complain(const struct exporter *exporter, const struct answer *answer,
                     const struct answer *previous)
{
    static const char *const consequences[] = {[OUTCOME_ACCEPTED] = "",
                                               [OUTCOME_RETRY] = "; trying again",
                                               [OUTCOME_REJECTED] = "; the profile is dropped"};

    if (*answer->complaint && strcmp(answer->complaint, previous->complaint) != 0)
        say("warning: pushing to %s: %s%s", exporter->settings->shown_url, answer->complaint,
            consequences[answer->outcome]);
}

static void *keep_sending(void *argument)
{
    struct exporter *exporter = argument;
    struct answer previous = {0};
    int64_t backoff_ms = FIRST_BACKOFF_MS, due_ms = 0;

    pthread_mutex_lock(&exporter->lock);
    while (wait_until(exporter, MAX(due_ms, now_ms())) &&
           (exporter->queued || exporter->deadline_ms == INT64_MAX)) {
        if (!exporter->queued) {
            pthread_cond_wait(&exporter->changed, &exporter->lock);
            continue;
        }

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
            due_ms = now_ms() + (answer.retry_after_ms ?: jittered(backoff_ms));
            backoff_ms = MIN(2 * backoff_ms, LONGEST_BACKOFF_MS);
        } else {
            settle(export, answer.outcome == OUTCOME_ACCEPTED ? &exporter->counts.exported
                                                              : &exporter->counts.dropped);
            backoff_ms = FIRST_BACKOFF_MS;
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

struct export_counts exporter_add(struct exporter *exporter, char *body, size_t size,
                                  uint64_t samples)
{
    bool fits = size <= MIN(exporter->limit, MAX_REQUEST);
    struct export *export = fits ? malloc(sizeof *export) : NULL;

    if (!fits)
        say("warning: a profile of %zu bytes is too large to send, and is dropped; "
            "lower --interval, or raise --queue-size",
            size);
    pthread_mutex_lock(&exporter->lock);
    if (export) {
        *export = (struct export){.body = body, .size = size, .samples = samples};
        STAILQ_INSERT_TAIL(&exporter->queue, export, link);
        exporter->queued += size;
        trim(exporter, exporter->limit);
    } else {
        exporter->counts.dropped += samples;
        free(body);
    }

    struct export_counts counts = exporter->counts;

    pthread_cond_signal(&exporter->changed);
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
