/*
 * Hosts that do what agents do. Each exits with 0 if all was as it should be.
 *
 *   host two PID PID     two samplers, into the captures `first` and `second`; the first ends early
 *   host cycles PID N    opens and closes N samplers, on four threads
 *   host fork PID        forks children that close what they have inherited; the capture is `out`
 *   host trickle PID     prints the longest delay of a few samples, in milliseconds
 *   host churn PID N     adds and removes N distinct probes of $PROBE and ten times as many
 * targets; prints its descriptors and its KiB, its own and the kernel's, five times host late PID
 * reads only after it has stopped, and never polls
 */
#include "tests/e2e/agent.h"

#include <stackring/client.h>
#include <stackring/server.h>

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int target, other;

static int create(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

static void two(void)
{
    struct agent first = open_agent(NULL, create("first")),
                 second = open_agent(NULL, create("second"));

    sample_pid(&first, target, 0, 499);
    sample_pid(&second, other, 0, 997);
    while (totals_of(&first).delivered < 200 || totals_of(&second).delivered < 200) {
        turn(&first, true);
        turn(&second, true);
    }
    finish_agent(&first);
    await_walks(&second, 200);
    finish_agent(&second);
}

static int count_shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4096];
    int count = 0;

    while (fgets(line, sizeof line, maps))
        count += strstr(line, "anon_inode:") != NULL;
    fclose(maps);
    return count;
}

/* Now and then with an event, and closed at any point of its work. */
static void *cycle(void *count)
{
    for (long i = 0; i < (long)count; i++) {
        struct stackring_sampler_options options = {sizeof options, .max_memory = 64 << 20,
                                                    .snapshot_size = 64 << 10,
                                                    .ring_size = 64 << 10};
        struct agent agent = open_agent(&options, -1);

        if (i % 25 == 0)
            sample_pid(&agent, target, 0, 997);
        for (long turns = i % 25 ? 0 : i % 7; turns; turns--)
            turn(&agent, true);
        close_agent(&agent);
    }
    return NULL;
}

static void cycles(void)
{
    int descriptors = count_entries("/proc/self/fd"), threads = count_entries("/proc/self/task");
    pthread_t runners[4];

    for (size_t i = 0; i < 4; i++)
        pthread_create(&runners[i], NULL, cycle, (void *)(other / 4L));
    for (size_t i = 0; i < 4; i++)
        pthread_join(runners[i], NULL);
    /* A thread that has been joined is listed a moment longer. */
    usleep(100000);
    REQUIRE(count_entries("/proc/self/fd") == descriptors);
    REQUIRE(count_entries("/proc/self/task") == threads && count_shared_mappings() == 0);
}

static void be_child(struct agent *agent, struct stackring_server *server, bool opens_its_own)
{
    REQUIRE(stackring_sampler_poll(agent->sampler, 0, &error) == -ECHILD);
    REQUIRE(stackring_sampler_enable_event(agent->sampler, NULL, &error) == -ECHILD);
    REQUIRE(stackring_writer_write(agent->writer, NULL, 0, &error) == -ECHILD);
    stackring_sampler_stop(agent->sampler);
    stackring_server_close(server);
    close_agent(agent);
    if (opens_its_own) {
        struct agent own = open_agent(NULL, -1);

        sample_pid(&own, target, 0, 997);
        await_walks(&own, 10);
        finish_agent(&own);
    }
    _exit(0);
}

/* The last child outlives the parent's sampler, and touches nothing. */
static void forks(void)
{
    struct stackring_event_options probe = {sizeof probe, getenv("PROBE")};
    struct agent agent = open_agent(NULL, create("out"));
    struct stackring_server *server;
    struct stackring_client *client;
    int status, gate[2];

    check(stackring_server_open(&(struct stackring_server_options){sizeof(size_t) * 2, "socket"},
                                &server, &error));
    sample_pid(&agent, target, 0, 997);
    check(stackring_sampler_enable_event(agent.sampler, &probe, &error));
    await_walks(&agent, 20);
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();

        if (child == 0)
            be_child(&agent, server, i == 0);
        while (waitpid(child, &status, WNOHANG) == 0)
            turn(&agent, true);
        REQUIRE(status == 0);
    }
    printf("%" PRIu64 "\n", now_ns());
    await_walks(&agent, 200);
    check(stackring_client_open("socket", &client, &error));
    stackring_client_close(client);
    stackring_server_close(server);
    REQUIRE(fflush(stdout) == 0 && pipe(gate) == 0);
    if (fork() == 0)
        _exit(close(gate[1]) || read(gate[0], &status, 1));
    finish_agent(&agent);
    close(gate[1]);
    REQUIRE(wait(&status) > 0 && status == 0);
}

static void trickle(void)
{
    struct agent agent =
        open_agent(&(struct stackring_sampler_options){sizeof(struct stackring_sampler_options),
                                                       .latency_ms = 20},
                   -1);

    sample_pid(&agent, target, 0, 5);
    await_walks(&agent, 1);
    agent.longest_delay_ns = 0;
    await_walks(&agent, 5);
    printf("%" PRIu64 "\n", agent.longest_delay_ns / 1000000);
    finish_agent(&agent);
}

static void read_late(void)
{
    struct agent agent = open_agent(NULL, create("out"));

    sample_pid(&agent, target, 0, 999);
    usleep(400000);
    stackring_sampler_stop(agent.sampler);
    while (!stackring_reader_finished(agent.reader) && stackring_reader_wait(agent.reader, 5000))
        read_batch(&agent);
    close_agent(&agent);
}

static long sum_of_field(const char *pattern, const char *field)
{
    long sum = 0;
    char line[256];
    glob_t found;

    REQUIRE(glob(pattern, 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "re");

        while (file && fgets(line, sizeof line, file))
            if (strncmp(line, field, strlen(field)) == 0)
                sum += strtol(line + strlen(field), NULL, 10);
        if (file)
            fclose(file);
    }
    globfree(&found);
    return sum;
}

/* What is removed is freed in the background, so this waits until the descriptors hold still. */
static void print_resources(struct agent *agent)
{
    int descriptors = 0;

    for (uint64_t since = now_ns(); now_ns() < since + 700000000; turn(agent, true))
        if (descriptors != count_entries("/proc/self/fd")) {
            descriptors = count_entries("/proc/self/fd");
            since = now_ns();
        }
    printf("%d %zu %ld\n", descriptors, (mallinfo2().uordblks + mallinfo2().hblkhd) / 1024,
           sum_of_field("/proc/self/fdinfo/*", "memlock:") / 1024);
}

/* The slashes in front of the probe's path make each name another. */
static void cycle_event(struct agent *agent, int number, int for_target)
{
    char name[PATH_MAX] = "uprobe:", *end = name + strlen(name);
    struct stackring_event_options event = {sizeof event, name, .target = (uint32_t)for_target};

    for (int bit = 0; bit < 16; bit++)
        end = stpcpy(end, number >> bit & 1 ? "/." : "/");
    snprintf(end, sizeof name - 64, "%s", getenv("PROBE"));

    int id = check(stackring_sampler_enable_event(agent->sampler, &event, &error));

    check(stackring_sampler_disable_event(agent->sampler, id, &error));
}

static void churn(void)
{
    struct agent agent = open_agent(NULL, -1);
    char label[32];
    struct stackring_target_options options = {sizeof options, STACKRING_TARGET_PID, .pid = target,
                                               .labels = (const char *[]){label}, .label_count = 1};

    check(stackring_sampler_enable_event(agent.sampler, NULL, &error));
    for (int i = 1; i <= 10 * other; i++) {
        snprintf(label, sizeof label, "round=%d", i);

        int id = check(stackring_sampler_add_target(agent.sampler, &options, &error));

        if (i % 10 == 0)
            cycle_event(&agent, i / 10, i % 20 ? 0 : id);
        check(stackring_sampler_remove_target(agent.sampler, id, &error));
        read_batch(&agent);
        if (i % (2 * other) == 0)
            print_resources(&agent);
    }
    finish_agent(&agent);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } hosts[] = {{"two", two},         {"cycles", cycles},  {"fork", forks},
                 {"trickle", trickle}, {"late", read_late}, {"churn", churn}};

    target = (int)strtol(argv[2], NULL, 10);
    other = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0;
    for (size_t i = 0; i < sizeof hosts / sizeof hosts[0]; i++)
        if (strcmp(argv[1], hosts[i].name) == 0)
            return hosts[i].run(), 0;
    return EXIT_FAILURE;
}
