/*
 * A host that uses libbpf itself, and has functions with the names of some of the library's private
 * ones. Usage: neighbour PID OUT. It profiles that process, while another thread has libbpf
 * complain. Prints how many complaints it has caused, and how many its callback has had.
 */
#include "tests/e2e/agent.h"

#include <stackring/report.h>

#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define TAKEN_NAME(name)                                                                           \
    void name(void);                                                                               \
    void name(void)                                                                                \
    {                                                                                              \
        abort();                                                                                   \
    }

TAKEN_NAME(stackring_map_hash)
TAKEN_NAME(stackring_intern)
TAKEN_NAME(stackring_walker_open)
TAKEN_NAME(stackring_ranges_replace)
TAKEN_NAME(map_get)
TAKEN_NAME(vector_free)
TAKEN_NAME(fail)
TAKEN_NAME(print)
TAKEN_NAME(perftools__profiles__profile__pack)
TAKEN_NAME(opentelemetry__proto__common__v1__any_value__init)

static atomic_long caused, printed;
static atomic_bool is_over;

static int count_message(enum libbpf_print_level level, const char *format, va_list arguments)
{
    printed += level == LIBBPF_WARN;
    return 0;
}

static void *complain(void *unused)
{
    for (; !is_over; usleep(200), caused++)
        REQUIRE(!bpf_object__open_file("/no/such/object", NULL));
    return NULL;
}

int main(int argc, char **argv)
{
    struct stackring_report_options options = {sizeof options, "folded"};
    struct stackring_report *report;
    pthread_t thread;

    libbpf_set_print(count_message);
    pthread_create(&thread, NULL, complain, NULL);

    struct agent agent = open_agent(NULL, -1);

    sample_pid(&agent, (int)strtol(argv[1], NULL, 10), 0, 999);
    check(stackring_report_open(agent.reader, fopen(argv[2], "we"), &options, &report, &error));
    check(stackring_report_read(report, agent.reader, 500, &error));
    check(stackring_report_finish(report, &error));
    stackring_report_close(report);
    close_agent(&agent);
    is_over = true;
    pthread_join(thread, NULL);
    REQUIRE(libbpf_set_print(NULL) == count_message);
    printf("%ld %ld\n", caused, printed);
}
