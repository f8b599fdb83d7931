/*
 * Drives the library as an agent would, and writes a capture. Usage: driver CAPTURE [OPTION=N]...
 * Each line of standard input is one of:
 *
 *   pid N TAG | tree N TAG | not N | cgroup PATH TAG | all TAG    add a target
 *   remove TAG      rate HZ (0 is off)      flush      counters      sh COMMAND
 *   run MS          stall MS (polls the sampler, but does not read)      write PATH TEXT
 *   await COUNT (runs until the kernel has finished that many more walks)
 */
#include <stackring/sampler.h>
#include <stackring/writer.h>

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static struct stackring_sampler *sampler;
static struct stackring_reader *reader;
static struct stackring_writer *writer;
static struct stackring_error error;
static uint64_t watermark_ns, walked_in_kernel;
static int target_ids[4096], event_id;

static int check(int result)
{
    if (result < 0) {
        fprintf(stderr, "driver: %s\n", error.message);
        exit(EXIT_FAILURE);
    }
    return result;
}

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void turn(bool reads)
{
    struct pollfd waits[] = {{stackring_sampler_fd(sampler), POLLIN},
                             {stackring_reader_fd(reader), POLLIN}};
    struct stackring_totals totals = {.size = sizeof totals};
    const struct stackring_record *batch[64];

    poll(waits, 1 + reads, 5);
    if (waits[0].revents)
        check(stackring_sampler_poll(sampler, 0, &error));
    if (!waits[1].revents)
        return;

    int count = check(stackring_reader_read(reader, batch, 64, &error));

    for (int i = 0; i < count; i++)
        if (batch[i]->type == STACKRING_RECORD_WATERMARK)
            watermark_ns = ((const struct stackring_watermark *)batch[i])->time_ns;
    stackring_reader_totals(reader, &totals);
    walked_in_kernel = totals.delivered - totals.late;
    check(stackring_writer_write(writer, batch, (size_t)count, &error));
}

static long number(const char *text)
{
    return text ? strtol(text, NULL, 10) : 0;
}

static void add_target(const char *kind, const char *what, const char *tag)
{
    struct stackring_target_options target = {
        .size = sizeof target, .kind = STACKRING_TARGET_PID, .tag = (uint64_t)number(tag)};

    if (strcmp(kind, "all") == 0) {
        target.kind = STACKRING_TARGET_ALL;
        target.tag = (uint64_t)number(what);
    } else if (strcmp(kind, "cgroup") == 0) {
        target.kind = STACKRING_TARGET_CGROUP;
        target.cgroup = what;
    } else {
        target.pid = (int32_t)number(what);
        target.flags = (strcmp(kind, "tree") == 0 ? STACKRING_TARGET_DESCENDANTS : 0) |
                       (strcmp(kind, "not") == 0 ? STACKRING_TARGET_EXCLUDE : 0);
    }
    target_ids[target.tag] = check(stackring_sampler_add_target(sampler, &target, &error));
}

static void set_rate(long frequency)
{
    struct stackring_event_options event = {sizeof event, "cpu", (uint32_t)frequency};

    if (frequency)
        event_id = check(stackring_sampler_enable_event(sampler, &event, &error));
    else
        check(stackring_sampler_disable_event(sampler, event_id, &error));
}

static void obey(char *line)
{
    const char *verb = strsep(&line, " "), *name;
    uint64_t start = now_ns(), value;

    if (strcmp(verb, "sh") == 0) {
        /* NOLINTNEXTLINE(cert-env33-c): running the test's own commands is the point. */
        if (system(line) != 0)
            exit(EXIT_FAILURE);
    } else if (strcmp(verb, "run") == 0 || strcmp(verb, "stall") == 0) {
        while (now_ns() < start + (uint64_t)number(line) * 1000000)
            turn(*verb == 'r');
    } else if (strcmp(verb, "await") == 0) {
        for (value = walked_in_kernel + (uint64_t)number(line); walked_in_kernel < value;)
            turn(true);
    } else if (strcmp(verb, "write") == 0) {
        FILE *file = fopen(strsep(&line, " "), "we");

        if (!file || fputs(line, file) < 0 || fclose(file) != 0)
            exit(EXIT_FAILURE);
    } else if (strcmp(verb, "flush") == 0) {
        stackring_sampler_flush(sampler);
        while (watermark_ns < start)
            turn(true);
    } else if (strcmp(verb, "counters") == 0) {
        for (unsigned i = 0; (name = stackring_sampler_counter(sampler, i, &value)); i++)
            printf("%s %" PRIu64 "\n", name, value);
    } else if (strcmp(verb, "remove") == 0) {
        check(stackring_sampler_remove_target(sampler, target_ids[number(line)], &error));
    } else if (strcmp(verb, "rate") == 0) {
        set_rate(number(line));
    } else {
        const char *what = strsep(&line, " ");

        add_target(verb, what, line);
    }
}

static uint64_t option(char **arguments, const char *name)
{
    for (; *arguments; arguments++)
        if (strncmp(*arguments, name, strlen(name)) == 0)
            return (uint64_t)number(*arguments + strlen(name));
    return 0;
}

int main(int argc, char **argv)
{
    struct stackring_sampler_options options = {
        .size = sizeof options,
        .ring_size = option(argv, "ring_size="),
        .latency_ms = (uint32_t)option(argv, "latency_ms="),
        .max_files = (uint32_t)option(argv, "max_files="),
    };
    struct stackring_ring ring = {.size = sizeof ring};
    FILE *capture = fopen(argv[1], "we");
    char line[4096];

    check(stackring_sampler_open(&options, &sampler, &error));
    stackring_sampler_ring(sampler, &ring);
    check(stackring_reader_open_ring(&ring, &reader, &error));
    check(stackring_writer_open(fileno(capture), reader, NULL, &writer, &error));
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        obey(line);
    }
    stackring_sampler_stop(sampler);
    while (!stackring_reader_finished(reader))
        turn(true);
    check(stackring_writer_close(writer, &error));
    stackring_reader_close(reader);
    stackring_sampler_close(sampler);
    return fclose(capture);
}
