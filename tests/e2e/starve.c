/*
 * Does a job again and again, and fails its first allocation, then its second, and so on. It must
 * give an error, or else the right result. Built with AddressSanitizer, which finds any leak.
 * Prints how many allocations there were.
 *
 *   starve report CAPTURE FORMAT | symbolize CAPTURE | compare BEFORE AFTER | table ELF
 *   starve start PID        opens a sampler, with a target and an event
 *   starve follow COMMAND   samples it, each time under a new path, into the capture `out`
 *   starve serve PID        a server, and a client that attaches
 */
#include "tests/comparing.h"
#include "tests/e2e/agent.h"

#include <stackring/client.h>
#include <stackring/report.h>
#include <stackring/server.h>
#include <stackring/table.h>

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__interceptor_malloc(size_t size), *__interceptor_calloc(size_t count, size_t size);
void *__interceptor_realloc(void *block, size_t size);
extern const char __executable_start[], etext[];
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static char **arguments;
static long countdown;               /* the allocation that brings it to 0 fails */
static bool only_own;                /* libbpf makes thousands for each program */
static _Thread_local bool is_spared; /* the test's own work */

#define UNWATCHED __attribute__((no_sanitize("address", "undefined"), noinline))

/* libdw copes only with failures for its large blocks, and not for its hash tables and trees. */
static UNWATCHED bool is_unchecked(const char *caller, size_t size)
{
    Dl_info found;

    return dladdr(caller, &found) && ((strstr(found.dli_fname, "/libdw") && size < 4000) ||
                                      strstr(found.dli_sname ?: "", "tsearch"));
}

static UNWATCHED bool fails(const char *caller, size_t size)
{
    if (__atomic_load_n(&countdown, __ATOMIC_RELAXED) <= 0 || is_spared)
        return false;
    if ((caller < __executable_start || caller > etext) && (only_own || is_unchecked(caller, size)))
        return false;
    if (__atomic_sub_fetch(&countdown, 1, __ATOMIC_RELAXED) != 0)
        return false;
    errno = ENOMEM;
    return true;
}

#define FAILS(size) fails(__builtin_return_address(0), size)

UNWATCHED void *malloc(size_t size)
{
    return FAILS(size) ? NULL : __interceptor_malloc(size);
}

UNWATCHED void *calloc(size_t count, size_t size)
{
    return FAILS(count * size) ? NULL : __interceptor_calloc(count, size);
}

UNWATCHED void *realloc(void *block, size_t size)
{
    return FAILS(size) ? NULL : __interceptor_realloc(block, size);
}

UNWATCHED void *reallocarray(void *block, size_t count, size_t size)
{
    return FAILS(count * size) ? NULL : __interceptor_realloc(block, count * size);
}

UNWATCHED char *strdup(const char *text)
{
    size_t size = strlen(text) + 1;

    return FAILS(size) ? NULL : memcpy(__interceptor_malloc(size), text, size);
}

static int convert(int out)
{
    struct stackring_report_options options = {sizeof options, arguments[1]};
    struct stackring_reader *reader;
    int result = stackring_reader_open_path(arguments[0], &reader, &error);

    if (result == 0)
        result = options.format ? stackring_report_capture(reader, out, &options, &error)
                                : stackring_symbolize_capture(reader, NULL, out, &error);
    stackring_reader_close(reader);
    return result;
}

static int compare(int out)
{
    struct stackring_report_options options = {sizeof options};
    struct stackring_reader *readers[2] = {0};
    char text[1 << 14] = "";

    is_spared = true;

    FILE *file = fmemopen(text, sizeof text, "w");

    setbuf(file, NULL);
    is_spared = false;

    int result = stackring_reader_open_path(arguments[0], &readers[0], &error)
        ?: stackring_reader_open_path(arguments[1], &readers[1], &error)
        ?: compare_and_rank(readers, (struct stackring_symbolizer *[2]){0}, options, file, &error);

    fclose(file);
    REQUIRE(write(out, text, strlen(text)) >= 0);
    stackring_reader_close(readers[0]);
    stackring_reader_close(readers[1]);
    return result;
}

static int table(int out)
{
    struct stackring_table_stats stats = {sizeof stats};
    struct stackring_table *compiled;
    int result = stackring_table_open(arguments[0], &compiled, &error);

    if (result == 0) {
        stackring_table_stats(compiled, &stats);
        REQUIRE(write(out, &stats, sizeof stats) == sizeof stats);
    }
    stackring_table_close(compiled);
    return result;
}

static int start(int out)
{
    struct stackring_target_options target = {sizeof target, STACKRING_TARGET_PID,
                                              .pid = (int)strtol(arguments[0], NULL, 10)};
    struct stackring_sampler *sampler;
    int result = stackring_sampler_open(NULL, &sampler, &error);

    result = result < 0 ? result : stackring_sampler_enable_event(sampler, NULL, &error);
    result = result < 0 ? result : stackring_sampler_add_target(sampler, &target, &error);
    stackring_sampler_close(sampler);
    return result;
}

static struct agent agent;

static int follow(int out)
{
    static int serial;
    char path[32];
    int result = 0, status;

    is_spared = true;
    snprintf(path, sizeof path, "./link%d", serial++);
    REQUIRE(link(arguments[0], path) == 0);

    pid_t child = fork();

    if (child == 0)
        _exit(execv(path, arguments));
    for (uint64_t end = UINT64_MAX; stackring_reader_watermark(agent.reader) < end;) {
        if (end == UINT64_MAX && waitpid(child, &status, WNOHANG) == child) {
            end = now_ns();
            stackring_sampler_flush(agent.sampler);
        }
        is_spared = false;
        result = stackring_sampler_poll(agent.sampler, 1, result ? NULL : &error) ?: result;
        is_spared = true;
        read_batch(&agent);
    }
    return result;
}

static void *attach(void *done)
{
    struct stackring_client *client;
    struct stackring_reader *reader = NULL;

    if (stackring_client_open("socket", &client, NULL) == 0)
        stackring_client_attach(client, 0, &reader, NULL);
    __atomic_store_n((struct stackring_reader **)done + 1, reader, __ATOMIC_RELAXED);
    stackring_client_close(client);
    __atomic_store_n((void **)done, done, __ATOMIC_RELEASE);
    return NULL;
}

static int serve(int out)
{
    struct stackring_server_options options = {sizeof options, "socket"};
    struct stackring_symbolizer *symbolizer = NULL;
    struct stackring_server *server;
    const struct stackring_record *batch[64];
    void *done[2] = {0}; /* a mark, and the client's reader */
    pthread_t client;
    int result = stackring_server_open(&options, &server, &error)
                     ?: stackring_symbolizer_open(agent.reader, NULL, &symbolizer, &error);

    if (result == 0) {
        stackring_server_start(server, agent.sampler, symbolizer);
        pthread_create(&client, NULL, attach, done);
        while (!__atomic_load_n(done, __ATOMIC_ACQUIRE))
            stackring_server_poll(server);
        pthread_join(client, NULL);
    }
    for (uint64_t end = totals_of(&agent).delivered + 2;
         done[1] && totals_of(&agent).delivered < end;) {
        is_spared = true;
        check(stackring_sampler_poll(agent.sampler, 1, &error));

        int count = check(stackring_reader_read(agent.reader, batch, 64, &error));

        is_spared = false;
        stackring_server_write(server, batch, (size_t)count);
    }
    stackring_server_close(server);
    /* The client's stream is sound as far as it goes. */
    while (done[1] && (result = stackring_reader_read(done[1], batch, 64, &error)) > 0)
        continue;
    stackring_reader_close(done[1]);
    stackring_symbolizer_close(symbolizer);
    return result == -ENODATA ? 0 : result;
}

static size_t run(int (*job)(int out), long failing, int *result, const char **output)
{
    static char outputs[2][1 << 20];
    int out = memfd_create("output", 0);

    countdown = failing;
    *result = job(out);
    is_spared = true;
    *output = outputs[failing != 0];

    size_t size = (size_t)pread(out, outputs[failing != 0], sizeof outputs[0] - 1, 0);

    outputs[failing != 0][size] = '\0';
    close(out);
    is_spared = false;
    return size;
}

static void fail_each(int (*job)(int out), bool is_repeatable)
{
    const char *right, *output;
    int result;
    size_t size = run(job, 0, &result, &right);
    int descriptors = count_entries("/proc/self/fd");
    long failing = 0;

    check(result);
    do {
        bool is_same =
            run(job, ++failing, &result, &output) == size && !memcmp(output, right, size);

        is_spared = true;
        if (result < 0 ? result != -ENOMEM || !strstr(error.message, "memory")
                       : is_repeatable && !is_same)
            errx(1, "allocation %ld gives\n%s\nand not\n%s", failing,
                 result < 0 ? error.message : output, right);
        REQUIRE(job == follow || count_entries("/proc/self/fd") == descriptors);
        is_spared = false;
    } while (countdown <= 0);
    countdown = 0;
    printf("%ld\n", failing - 1);
}

int main(int argc, char **argv)
{
    struct stackring_sampler_options options = {sizeof options, .latency_ms = 2};

    arguments = argv + 2;
    if (strcmp(argv[1], "report") == 0 || strcmp(argv[1], "symbolize") == 0) {
        fail_each(convert, !argv[3] || strcmp(argv[3], "otlp") != 0);
        return 0;
    }
    if (strcmp(argv[1], "compare") == 0) {
        fail_each(compare, true);
        return 0;
    }
    only_own = strcmp(argv[1], "table") != 0;
    if (!only_own || strcmp(argv[1], "start") == 0) {
        fail_each(only_own ? start : table, true);
        return 0;
    }

    bool follows = strcmp(argv[1], "follow") == 0;

    agent = open_agent(&options, follows ? creat("out", 0600) : -1);
    sample_pid(&agent, follows ? getpid() : (int)strtol(argv[2], NULL, 10),
               follows ? STACKRING_TARGET_DESCENDANTS | STACKRING_TARGET_AFTER_EXEC : 0, 997);
    if (!follows)
        await_walks(&agent, 10);
    fail_each(follows ? follow : serve, false);
    finish_agent(&agent);
    return 0;
}
