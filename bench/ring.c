/*
 * The output path by itself. Each line has three times in nanoseconds: to write a record of 400
 * bytes from one CPU, the same while a second does too, and between the empty records of two.
 */
#include "baseline.skel.h"
#include "bench/clock.h"

#include <bpf/bpf.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ROUNDS = 21,
    CALLS = 32,
    RECORDS_A_CALL = 256 /* as in baseline.bpf.c */
};

struct writer {
    int program, cpu;
    uint64_t size, time_ns;
    unsigned *waiting;
};

static void *write_records(void *argument)
{
    struct writer *writer = argument;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &writer->size,
                .ctx_size_in = sizeof writer->size);
    cpu_set_t cpus = {0};

    CPU_SET(writer->cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    __atomic_sub_fetch(writer->waiting, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(writer->waiting, __ATOMIC_SEQ_CST))
        continue;

    uint64_t start = clock_ns(CLOCK_MONOTONIC);

    for (int call = 0; call < CALLS; call++)
        if (bpf_prog_test_run_opts(writer->program, &run) != 0 || run.retval != RECORDS_A_CALL)
            errx(EXIT_FAILURE, "the ring refused a record");
    writer->time_ns = clock_ns(CLOCK_MONOTONIC) - start;
    return NULL;
}

/* One writer's time for one record. */
static double measure(const struct baseline *skeleton, unsigned count, uint64_t size)
{
    size_t page = (size_t)getpagesize();
    int ring = bpf_map__fd(skeleton->maps.ring);
    uint64_t *consumer = mmap(NULL, page, PROT_WRITE, MAP_SHARED, ring, 0);
    uint64_t *producer = mmap(NULL, page, PROT_READ, MAP_SHARED, ring, (off_t)page);
    struct writer writers[2];
    pthread_t threads[2];
    unsigned waiting = count;

    *consumer = *producer;
    munmap(consumer, page);
    munmap(producer, page);
    for (unsigned i = 0; i < count; i++) {
        writers[i] =
            (struct writer){bpf_program__fd(skeleton->progs.flood), (int)i, size, 0, &waiting};
        pthread_create(&threads[i], NULL, write_records, &writers[i]);
    }
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return (double)writers[0].time_ns / CALLS / RECORDS_A_CALL;
}

int main(void)
{
    static struct baseline *skeleton;

    skeleton = baseline__open_and_load();
    if (!skeleton)
        err(EXIT_FAILURE, "cannot load the program; run as root");
    for (int round = 0; round < ROUNDS; round++)
        printf("%f %f %f\n", measure(skeleton, 1, 400), measure(skeleton, 2, 400),
               measure(skeleton, 2, 0) / 2);
    return 0;
}
