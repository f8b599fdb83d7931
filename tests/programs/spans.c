/*
 * spans SECONDS: two threads switch between two spans, through stackring/context.h.
 *
 * in_first() runs under the trace 11..., the span aa... and route=/first. in_second() runs under
 * 22..., bb..., route=/second and user=7. in_none() has no span. Half way through, the service
 * "before" becomes "after", and gains the key "late", which in_last() has besides those of the
 * first. With "sleep" in place of SECONDS, it sleeps under the first span.
 */
#include "spin.h"

#include <stackring/context.h>

#include <pthread.h>
#include <sys/resource.h>

enum {
    ROUTE,
    USER,
    LATE
};

static const char *const keys[] = {"route", "user", "late"};
static volatile bool has_late_key;

#define WORK(name)                                                                                 \
    FRAME static void name(void)                                                                   \
    {                                                                                              \
        BURN(50000);                                                                               \
    }

WORK(in_first)
WORK(in_second)
WORK(in_none)
WORK(in_last)

static void begin(struct stackring_span *span, int trace, int id, const char *route)
{
    uint8_t trace_id[16], span_id[8];

    stackring_span_init(span, memset(trace_id, trace, 16), memset(span_id, id, 8), 1);
    stackring_span_set(span, ROUTE, "/replaced");
    stackring_span_set(span, UINT8_MAX, "has no key");
    stackring_span_set(span, ROUTE, route);
}

static void *serve(void *unused)
{
    struct stackring_span first, second, last;

    begin(&first, 0x11, 0xaa, "/first");
    begin(&second, 0x22, 0xbb, "/second");
    begin(&last, 0x11, 0xaa, "/first");
    stackring_span_set(&second, USER, "7");
    stackring_span_set(&last, LATE, "yes");
    while (!time_is_up) {
        stackring_span_attach(&first);
        in_first();
        stackring_span_attach(&second);
        in_second();
        stackring_span_attach(&last);
        if (has_late_key)
            in_last();
        stackring_span_attach(NULL);
        in_none();
    }
    return unused;
}

static long switches(void)
{
    struct rusage usage;

    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

int main(int argc, char **argv)
{
    struct stackring_span first;
    pthread_t other;

    if (stackring_context_publish((const char *[]){"service.name=before", "a=b=c"}, 2, keys, 2) !=
        0)
        return 1;
    /* On arm64, the kernel learns the main thread's thread pointer at a context switch. */
    for (long before = switches(); switches() == before;)
        usleep(1000);
    if (strcmp(argv[1], "sleep") == 0) {
        begin(&first, 0x11, 0xaa, "/first");
        stackring_span_attach(&first);
        return (int)sleep(60);
    }
    for (int half = 0; half < 2; half++) {
        time_is_up = 0;
        start_clock(argv[1]);
        pthread_create(&other, NULL, serve, NULL);
        serve(NULL);
        pthread_join(other, NULL);
        has_late_key =
            stackring_context_publish((const char *[]){"service.name=after"}, 1, keys, 3) == 0;
    }
    return 0;
}
