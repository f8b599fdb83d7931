/*
 * Drives the library as an agent would, and writes a capture. Usage: driver CAPTURE [OPTION=N]...
 * Each line of standard input is one of:
 *
 *   pid N TAG | tree N TAG | not N | cgroup PATH TAG | all TAG    add a target
 *   remove TAG      rate HZ (0 is off)      flush      counters      sh COMMAND
 *   run MS          stall MS (polls the sampler, but does not read)      write PATH TEXT
 *   on EVENT FREQUENCY PERIOD TAG (0 for all targets)      off EVENT
 *   await COUNT (runs until the kernel has finished that many more walks)
 */
#include "tests/e2e/agent.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static struct agent agent;
static int target_ids[4096], event_id;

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
    target_ids[target.tag] = check(stackring_sampler_add_target(agent.sampler, &target, &error));
}

static void set_rate(long frequency)
{
    struct stackring_event_options event = {sizeof event, "cpu", (uint32_t)frequency};

    if (frequency)
        event_id = check(stackring_sampler_enable_event(agent.sampler, &event, &error));
    else
        check(stackring_sampler_disable_event(agent.sampler, event_id, &error));
}

/* Events are told apart by the name that has turned them on. */
static int *id_of(const char *name)
{
    static struct {
        char name[64];
        int id;
    } known[16];
    size_t at = 0;

    while (at < 15 && known[at].id && strcmp(known[at].name, name) != 0)
        at++;
    snprintf(known[at].name, sizeof known[at].name, "%s", name);
    return &known[at].id;
}

static void turn_on(char *line)
{
    struct stackring_event_options event = {sizeof event, strsep(&line, " ")};

    event.frequency = (uint32_t)number(strsep(&line, " "));
    event.period = (uint64_t)number(strsep(&line, " "));
    event.target = number(line) ? (uint32_t)target_ids[number(line)] : 0;
    *id_of(event.name) = check(stackring_sampler_enable_event(agent.sampler, &event, &error));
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
            turn(&agent, *verb == 'r');
    } else if (strcmp(verb, "await") == 0) {
        await_walks(&agent, (uint64_t)number(line));
    } else if (strcmp(verb, "write") == 0) {
        FILE *file = fopen(strsep(&line, " "), "we");

        if (!file || fputs(line, file) < 0 || fclose(file) != 0)
            exit(EXIT_FAILURE);
    } else if (strcmp(verb, "flush") == 0) {
        stackring_sampler_flush(agent.sampler);
        while (stackring_reader_watermark(agent.reader) < start)
            turn(&agent, true);
    } else if (strcmp(verb, "counters") == 0) {
        for (unsigned i = 0; (name = stackring_sampler_counter(agent.sampler, i, &value)); i++)
            printf("%s %" PRIu64 "\n", name, value);
    } else if (strcmp(verb, "remove") == 0) {
        check(stackring_sampler_remove_target(agent.sampler, target_ids[number(line)], &error));
    } else if (strcmp(verb, "rate") == 0) {
        set_rate(number(line));
    } else if (strcmp(verb, "on") == 0) {
        turn_on(line);
    } else if (strcmp(verb, "off") == 0) {
        check(stackring_sampler_disable_event(agent.sampler, *id_of(line), &error));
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
        .max_memory = option(argv, "max_memory="),
        .ring_size = option(argv, "ring_size="),
        .latency_ms = (uint32_t)option(argv, "latency_ms="),
        .max_processes = (uint32_t)option(argv, "max_processes="),
        .max_files = (uint32_t)option(argv, "max_files="),
    };
    char line[4096];

    agent = open_agent(&options, open(argv[1], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        obey(line);
    }
    finish_agent(&agent);
    return 0;
}
